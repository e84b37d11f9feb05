"""Each vehicle's name and SSH address, which is all that an order to hold or land needs of a fleet file."""

import codecs
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Annotated, Any, TypeVar
from urllib.parse import quote

import msgspec
from msgspec import Meta, Struct

from ..onboard.errors import CoveyError, unknown
from ..onboard.files.settings import MAX_TOML_BYTES, read_toml

_SSH = re.compile(r"(\w[\w.$-]*@)?\w[\w.-]*(:\d{1,5})?", re.ASCII)
_NAME_OR_SSH = re.compile(r"""\s*["']?(?P<key>name|ssh)["']?\s*=(?P<value>.*)""")


class Destination(Struct, frozen=True):
    name: Annotated[str, Meta(min_length=1, max_length=64)] = ""
    ssh: str = ""

    @property
    def ssh_arguments(self) -> list[str]:
        login, _, port = self.ssh.partition(":")
        return ["-p", port, "--", login] if port else ["--", login]

    @property
    def file_name(self) -> str:
        """The vehicle's name, made safe as the name of a file or folder."""
        return re.sub(r"^\.", "%2E", quote(self.name, safe=" "))

    def check_ssh(self) -> None:
        if not _SSH.fullmatch(self.ssh):
            raise CoveyError(f'{self.name} has ssh = {self.ssh!r}. Write "user@host" or "user@host:port".')
        self.check_port(self.ssh)

    def check_port(self, address: str) -> None:
        _, _, port = address.partition(":")
        if port and not 1 <= int(port) <= 65535:
            raise CoveyError(f"{self.name} has the address {address!r}. A port is from 1 to 65535.")


D = TypeVar("D", bound=Destination)


def check_names(vehicles: Sequence[Destination], names: Iterable[str]) -> None:
    known = [vehicle.name for vehicle in vehicles]
    for name in names:
        if name not in known:
            raise unknown("vehicle", name, known)


def without(vehicles: Sequence[D], skip: Sequence[str]) -> list[D]:
    check_names(vehicles, skip)
    rest = [vehicle for vehicle in vehicles if vehicle.name not in skip]
    if not rest:
        raise CoveyError("Every vehicle is left out. Skip fewer.")
    return rest


def keys_folder(fleet_file: Path) -> Path:
    return fleet_file.with_suffix(".keys")


def check_fleet_file_exists(path: Path) -> None:
    if not path.exists():
        raise CoveyError(f"There is no fleet file {path}. `deploy init` writes one.")


def read_destinations(path: Path) -> list[Destination]:
    """Every vehicle of a fleet file, whatever is wrong in the file. The caller must `check_ssh` of each."""
    check_fleet_file_exists(path)
    try:
        tables = _vehicle_tables(read_toml(path))
    except CoveyError:
        tables = []
    tables = tables or _tables_line_by_line(path)

    destinations: dict[str, Destination] = {}
    for number, table in enumerate(tables, 1):
        name = str(table.get("name") or f"vehicle {number}")
        if name in destinations:
            name = f"{name} (vehicle {number})"
        destinations[name] = Destination(name, str(table.get("ssh", "")).strip())
    if not destinations:
        raise CoveyError(f'{path} lists no vehicle. Each needs a [[vehicle]] table with ssh = "user@host".')
    return list(destinations.values())


def _vehicle_tables(values: dict[str, Any]) -> list[dict[str, Any]]:
    """A table with an `ssh` counts as a vehicle's even if its heading is misspelt or missing."""
    tables = [values] if "ssh" in values else []
    for key, value in values.items():
        for table in value if isinstance(value, list) else [value]:
            if isinstance(table, dict) and (key == "vehicle" or "ssh" in table):
                tables.append(table)
    return tables


def _tables_line_by_line(path: Path) -> list[dict[str, Any]]:
    """The `name` and `ssh` lines of a file that is not valid TOML. A heading or a repeated key begins a new table."""
    with path.open("rb") as file:
        content = file.read(MAX_TOML_BYTES)
    is_utf_16 = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    tables: list[dict[str, Any]] = [{}]
    for line in content.decode("utf-16" if is_utf_16 else "utf-8-sig", errors="replace").splitlines():
        if line.lstrip().startswith("["):
            tables.append({})
        elif match := _NAME_OR_SSH.match(line):
            if match["key"] in tables[-1]:
                tables.append({})
            tables[-1][match["key"]] = _value(match["value"])
    return [table for table in tables if table]


def _value(text: str) -> Any:
    """A TOML value, or else the bare text of one whose quotes are missing or wrong."""
    try:
        return msgspec.toml.decode(f"value = {text}")["value"]
    except (msgspec.DecodeError, RecursionError):
        return text.partition("#")[0].strip(" \t\"'\u201c\u201d")
