"""Every stored format carries a version, and this is how a reader checks it."""

from pathlib import Path
from typing import Any, TypeVar

import msgspec

from ..errors import CoveyError
from .settings import read_toml

T = TypeVar("T")


class _Versioned(msgspec.Struct):
    format: int


def decode_versioned(text: bytes | str, kind: type[T], known: int, source: object) -> T:
    """Decode JSON that has a `format` key. `known` is the newest version that `kind` describes.

    Raises msgspec.DecodeError if the JSON is not of that kind.
    """
    _check_version(msgspec.json.decode(text, type=_Versioned).format, known, source)
    return msgspec.json.decode(text, type=kind)


def read_versioned_toml(path: Path, known: int) -> dict[str, Any]:
    values = read_toml(path)
    _check_version(values.get("format"), known, path)
    return values


def _check_version(version: object, known: int, source: object) -> None:
    if isinstance(version, int) and version > known:
        raise CoveyError(f"{source} has format version {version}, and this Covey reads up to {known}. Upgrade Covey.")
