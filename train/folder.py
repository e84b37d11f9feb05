"""A run's folder: making it, finding what it holds, and keeping other writers out. Needs no torch."""

import fcntl
import os
import reprlib
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from ..onboard.errors import CoveyError
from ..onboard.files.settings import read_toml
from ..onboard.files.versions import decode_versioned
from ..onboard.files.writing import check_new_folder, write_atomically
from .resolve import override, resolve
from .settings import Settings

FORMAT = 1
RECORD = "run.json"
SETTINGS = "settings.toml"
LAST = "last.safetensors"
BEST = "best.safetensors"
SCORES = "scores.json"
"""In a sweep's finished run: its best checkpoint's score in each test episode."""
HARDWARE_SETTINGS = ("device", "threads")


class RunRecord(Struct, frozen=True):
    world: str
    seed: int
    versions: dict[str, str]
    format: int = FORMAT


def check_new(folder: Path) -> None:
    check_new_folder(folder, "Choose another --out, or add --resume to go on with a run that is there.")


def create(folder: Path, world: str, settings: Settings) -> None:
    import platform
    from importlib.metadata import version  # slow, and every command imports this file

    check_new(folder)
    versions = {"python": platform.python_version()}
    versions |= {package: version(package) for package in ("covey", "torch", "numpy", "numba")}
    save_settings(folder, settings)
    record = msgspec.json.encode(RunRecord(world, settings.run.seed, versions))
    write_atomically(folder / RECORD, msgspec.json.format(record) + b"\n")


def describe(folder: Path) -> tuple[RunRecord, Settings]:
    """What a run was started with. A setting that is newer than the run has the value that keeps it as it was."""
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


def settings_to_resume(
    folder: Path, world: str, given: Mapping[str, Any], may_change: Collection[str] = ()
) -> Settings:
    """The run's settings with `given` on top, which may change only the hardware and those in `may_change`."""
    record, started_with = describe(folder)
    if world != record.world:
        raise CoveyError(f"{folder} was started with the world {record.world}, not {world}. Name that, or start anew.")
    settings = resolve(override(started_with.flat(), given))
    if changed := differences(started_with.flat(), settings, may_change):
        raise CoveyError(f"{folder} was started with {changed}. Leave that out, or start a new run.")
    return settings


def differences(before: Mapping[str, Any], settings: Settings, may_change: Collection[str] = ()) -> str:
    """Words for each setting that is not as it was, apart from the hardware. Empty if there is none."""
    old, new = msgspec.json.decode(msgspec.json.encode([before, settings.flat()]))  # as a checkpoint keeps them
    old_world = old.pop("world", {})
    new_world = new.pop("world")
    compared = [name for name in old if name not in (*HARDWARE_SETTINGS, *may_change)]
    found = [_difference(name, old[name], new.get(name)) for name in compared if old[name] != new.get(name)]
    for name in old_world | new_world:
        if old_world.get(name) != new_world.get(name):
            found.append(_difference(f"the world's {name}", old_world.get(name), new_world.get(name)))
    return "; ".join(found)


def _difference(name: str, old: object, new: object) -> str:
    if isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        index = next(index for index in range(len(old)) if old[index] != new[index])
        return f"{name}[{index}] = {_brief(old[index])}, not {_brief(new[index])}"
    return f"{name} = {_brief(old)}, not {_brief(new)}"


def _brief(value: object) -> str:
    """A site's ground users may be thousands."""
    if value is None:
        return "the default"
    if isinstance(value, list) and len(value) > reprlib.aRepr.maxlist:
        return f"a list of {len(value):,}"
    return repr(value) if isinstance(value, str) else reprlib.repr(value)


def save_settings(folder: Path, settings: Settings) -> None:
    write_atomically(folder / SETTINGS, msgspec.toml.encode(settings.flat()))


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Keep other trainers out. The lock ends with the process, however that ends."""
    handle = os.open(folder, os.O_RDONLY)
    try:
        try:
            fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise CoveyError(f"Another process is training in {folder}. Stop it, or wait for it to end.") from None
        yield
    finally:
        os.close(handle)
