"""A run's folder: making it, finding what it holds, and keeping other writers out. Needs no torch."""

import fcntl
import os
import platform
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from ..onboard.errors import CoveyError
from ..onboard.files.settings import read_toml
from ..onboard.files.versions import decode_versioned
from ..onboard.files.writing import check_new_folder, write_atomically
from .settings import BUDGETS, Settings, resolve

FORMAT = 1
RECORD, SETTINGS, LAST, BEST = "run.json", "settings.toml", "last.safetensors", "best.safetensors"
SCORES = "scores.json"
"""In a sweep's finished run: its best checkpoint's score in each test episode."""


class RunRecord(Struct, frozen=True):
    world: str
    seed: int
    versions: dict[str, str]
    format: int = FORMAT


def check_new(folder: Path) -> None:
    check_new_folder(folder, "Choose another --out, or add --resume to go on with a run that is there.")


def create(folder: Path, world: str, settings: Settings) -> None:
    check_new(folder)
    versions = {"python": platform.python_version()} | {n: version(n) for n in ("covey", "torch", "numpy", "numba")}
    save_settings(folder, settings)
    record = msgspec.json.encode(RunRecord(world, settings.seed, versions))
    write_atomically(folder / RECORD, msgspec.json.format(record) + b"\n")


def describe(folder: Path) -> tuple[RunRecord, Settings]:
    if not (folder / RECORD).is_file():
        raise CoveyError(f"{folder} is not a run: it has no {RECORD}. `covey train --out` makes one.")
    try:
        record = decode_versioned((folder / RECORD).read_bytes(), RunRecord, FORMAT, folder)
    except msgspec.DecodeError as error:
        raise CoveyError(f"{folder / RECORD} is damaged: {error}.") from None
    given = read_toml(folder / SETTINGS)
    try:
        return record, resolve(given)
    except CoveyError as error:
        raise CoveyError(f"{folder / SETTINGS}: {error}") from None


def check_same(folder: Path, world: str, given: dict[str, Any], free: Collection[str] = ()) -> Settings:
    """The run's settings, unless the user has given others for going on with it. `free` and the hardware may change."""
    record, kept = describe(folder)
    before = msgspec.structs.asdict(kept)
    settings = resolve(before | (dict.fromkeys(BUDGETS, 0) if given.keys() & BUDGETS else {}) | given)
    changed = differences(before, settings, free)
    if world != record.world:
        changed.append(f"the world {record.world}, not {world}")
    if changed:
        raise CoveyError(f"{folder} was started with {'; '.join(changed)}. Leave that out, or start a new run.")
    return settings


def differences(before: dict[str, Any], settings: Settings, free: Collection[str] = ()) -> list[str]:
    before, now = msgspec.json.decode(msgspec.json.encode([before, settings]))  # as a checkpoint keeps them
    return [
        f"{name} = {value!r}, not {now.get(name)!r}"
        for name, value in before.items()
        if value != now.get(name) and name not in ("device", "threads", *free)
    ]


def save_settings(folder: Path, settings: Settings) -> None:
    write_atomically(folder / SETTINGS, msgspec.toml.encode(settings))


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """The lock ends with the process, however that ends."""
    handle = os.open(folder, os.O_RDONLY)
    try:
        try:
            fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise CoveyError(f"Another process is training in {folder}. Stop it, or wait for it to end.") from None
        yield
    finally:
        os.close(handle)
