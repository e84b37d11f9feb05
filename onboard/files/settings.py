"""Turns what a user typed into checked settings, or into one message that names the setting and its value."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import msgspec.inspect

from ..errors import CoveyError, unknown

MAX_TOML_BYTES = 4 << 20

S = TypeVar("S", bound=msgspec.Struct)


def parse_settings(kind: type[S], values: Mapping[str, Any]) -> S:
    """Build `kind` from TOML values or from flags' text."""
    fields = {field.name: field.type for field in msgspec.structs.fields(kind)}
    parsed = {}
    for name, value in values.items():
        if name not in fields:
            raise unknown("setting", name, fields)
        try:
            parsed[name] = msgspec.convert(value, fields[name], strict=False)
        except msgspec.ValidationError as error:
            described = msgspec.inspect.type_info(fields[name])
            if choices := getattr(getattr(described, "type", described), "values", None):
                raise unknown(name, str(value), choices) from None
            share = " Write 0.3 for 30%." * str(value).endswith("%")
            raise CoveyError(f"The setting {name} cannot be {value!r}. {error}.{share}") from None
    return kind(**parsed)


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
