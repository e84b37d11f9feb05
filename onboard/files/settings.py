"""Turns what a user typed into checked settings, or into one message that names the setting and its value."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import msgspec.inspect

from ..errors import CoveyError, unknown

MAX_TOML_BYTES = 4 << 20

Settings = TypeVar("Settings", bound=msgspec.Struct)


def parse_settings(kind: type[Settings], values: Mapping[str, Any]) -> Settings:
    """Build `kind` from TOML values or from flags' text."""
    fields = {field.name: field.type for field in msgspec.structs.fields(kind)}
    parsed = {}
    for name, value in values.items():
        if name not in fields:
            raise unknown("setting", name, fields)
        try:
            parsed[name] = msgspec.convert(value, fields[name], strict=False)
        except msgspec.ValidationError as error:
            raise _invalid_setting(name, value, fields[name], error) from None
    return kind(**parsed)


def _invalid_setting(name: str, value: Any, expected: Any, error: msgspec.ValidationError) -> CoveyError:
    described = msgspec.inspect.type_info(expected)
    if isinstance(described, msgspec.inspect.Metadata):
        described = described.type
    if isinstance(described, msgspec.inspect.LiteralType):
        return unknown(name, str(value), map(str, described.values))
    message = f"The setting {name} cannot be {value!r}. {error}."
    if str(value).endswith("%"):
        message += " Write 0.3 for 30%."
    return CoveyError(message)


def read_toml(path: Path) -> dict[str, Any]:
    with path.open("rb") as file:
        content = file.read(MAX_TOML_BYTES + 1)
    if len(content) > MAX_TOML_BYTES:
        raise CoveyError(f"{path} has over {MAX_TOML_BYTES >> 20} MB, which no settings file has. Check the path.")
    try:
        return msgspec.toml.decode(content.decode("utf-8-sig"), type=dict[str, Any])
    except UnicodeDecodeError:
        raise CoveyError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except msgspec.DecodeError as error:
        raise CoveyError(f"{path} is not valid TOML: {error}.") from None
    except RecursionError:
        raise CoveyError(f"{path} nests hundreds of levels deep, and no setting has more than three.") from None
