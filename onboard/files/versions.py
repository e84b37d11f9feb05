"""Every stored format carries a version, and this is how a reader checks it."""

from pathlib import Path
from typing import Any, TypeVar

import msgspec

from ..errors import CoveyError
from .settings import read_toml

T = TypeVar("T")


class _Versioned(msgspec.Struct):
    format: int


def decode_versioned(text: bytes | str, kind: type[T], known: int, what: object) -> T:
    """Decode JSON that has a `format` key. Raises msgspec.DecodeError if it is not what `kind` describes."""
    _check(msgspec.json.decode(text, type=_Versioned).format, known, what)
    return msgspec.json.decode(text, type=kind)


def read_versioned_toml(path: Path, known: int) -> dict[str, Any]:
    values = read_toml(path)
    _check(values.get("format"), known, path)
    return values


def _check(version: object, known: int, what: object) -> None:
    if isinstance(version, int) and version > known:
        raise CoveyError(f"{what} has format version {version}, and this Covey reads up to {known}. Upgrade Covey.")
