"""The fleet file."""

import ast
import ipaddress
import re
from collections import Counter
from pathlib import Path
from typing import Annotated, Any

from msgspec import Meta, Struct

from ..onboard.controllers.transport import check_address
from ..onboard.errors import CoveyError, unknown
from ..onboard.files.settings import MAX_TOML_BYTES, parse_settings
from ..onboard.files.versions import read_versioned_toml
from ..onboard.files.writing import check_writable, write_atomically
from ..onboard.policy.world_spec import MAX_AGENTS, WorldSpec
from ..onboard.radio.own_transport import OwnTransport
from ..onboard.safety.airspace import Airspace, read_map
from .destinations import Destination, check_fleet_file_exists, keys_folder

FORMAT = 1
FIRST_PORT = 7450
TEMPLATE = f"""\
# A Covey fleet. Your SSH config, agent and known hosts apply: `ssh user@host` must work without a prompt.
# Keys are made on first use, in a private folder beside this file. Keep that folder, and out of version control.

format = {FORMAT}

# To fly, tie the map to the earth, and give each vehicle its autopilot. docs/first-flight.md has the other keys.
# [map]
# origin = [47.3977, 8.5456]  # the map's centre
# heading_deg = 0             # of its y axis, clockwise from north
# size = 200                  # the map's side in cells; no UAV leaves it
# fence = "field.geojson"     # or .kml, .kmz or .plan; holes are no-fly zones
# cell_m = 2
# tick_s = 2
# altitude_m = 10             # of the lowest layer
# site = "users.csv"          # the ground users; or sensor = true

# One table for each UAV. Their order gives their agent numbers, from 0.
[[vehicle]]
name = "uav1"
ssh = "jetson@192.0.2.11"  # user@host, or user@host:port
# radio = "192.0.2.11:{FIRST_PORT}"  # where its peers reach it (default: that host, at {FIRST_PORT} plus its number)
# autopilot = "/dev/ttyTHS1:921600"  # or "udpin:IP:PORT", or "udpout:IP:PORT"
# system_id = 1  # the autopilot's MAVLink system id, if others can be heard on the same link

[[vehicle]]
name = "uav2"
ssh = "jetson@192.0.2.12"
"""


class FleetVehicle(Destination, frozen=True):
    """One [[vehicle]] table."""

    radio: str | None = None
    group: str | None = None
    autopilot: str | None = None
    system_id: Annotated[int, Meta(ge=1, le=255)] | None = None


class _FleetFile(Struct, frozen=True):
    format: int = FORMAT
    rate_hz: Annotated[float, Meta(ge=1, le=1000)] = 10
    map: dict[str, Any] | None = None
    transport: dict[str, Any] | None = None
    vehicle: Annotated[list[dict[str, Any]], Meta(max_length=MAX_AGENTS)] = []


class Fleet(Struct, frozen=True):
    """A fleet file that has been checked, with the ground users of any site file that it names."""

    path: Path
    rate_hz: float
    vehicles: list[FleetVehicle]
    """In the order of their agent numbers."""
    map: Airspace | None = None
    transport: OwnTransport | None = None
    modules: dict[str, str] = {}
    """The text of each of the user's Python files that is flashed with the release, by its name."""

    @property
    def names(self) -> list[str]:
        return [vehicle.name for vehicle in self.vehicles]

    @property
    def keys_folder(self) -> Path:
        return keys_folder(self.path)

    def agent(self, name: str) -> int:
        return self.names.index(name)

    def check_policy(self, world: WorldSpec) -> None:
        """Refuse a policy that does not fit this fleet's map or groups."""
        if self.map:
            self.map.check_policy(world)
        self.groups(world)

    def groups(self, world: WorldSpec) -> list[int]:
        """The number of each vehicle's group: the group that it names, or else that of its agent in training."""
        names = [group.name for group in world.groups]
        in_training = world.membership().tolist()
        groups = []
        for agent, vehicle in enumerate(self.vehicles):
            if vehicle.group is not None:
                if vehicle.group not in names:
                    raise unknown("group", vehicle.group, names)
                groups.append(names.index(vehicle.group))
            elif len(names) == 1:
                groups.append(0)
            elif len(self.vehicles) == len(in_training):
                groups.append(in_training[agent])
            else:
                raise CoveyError(
                    f"The policy has {len(in_training)} agents in the groups {', '.join(names)}. "
                    f'Give {vehicle.name} a group = "NAME".'
                )
        return groups


def write_template(path: Path) -> None:
    if path.exists():
        raise CoveyError(f"{path} already exists, and Covey will not write over it. Choose another --fleet.")
    check_writable(path, replace=False)
    write_atomically(path, TEMPLATE.encode())


def read_fleet(path: str | Path) -> Fleet:
    path = Path(path)
    check_fleet_file_exists(path)
    values = read_versioned_toml(path, FORMAT)
    try:
        return _parse_fleet(path, values)
    except CoveyError as error:
        raise CoveyError(f"{path}: {error}") from None


def _parse_fleet(path: Path, values: dict[str, Any]) -> Fleet:
    file = parse_settings(_FleetFile, values)
    vehicles = [_parse_vehicle(table, number) for number, table in enumerate(file.vehicle, 1)]
    if not vehicles:
        raise CoveyError("The file has no [[vehicle]] table. Add one for each UAV.")
    for key in "name", "ssh":
        value, count = Counter(getattr(vehicle, key) for vehicle in vehicles).most_common(1)[0]
        if count > 1:
            raise CoveyError(f"Two vehicles have {key} = {value!r}. Give each its own.")
    for vehicle in vehicles:
        if (vehicle.autopilot is None) != (file.map is None):
            raise CoveyError(f"A [map] and an autopilot for every vehicle go together: {vehicle.name} has only one.")

    transport = None if file.transport is None else parse_settings(OwnTransport, file.transport)
    modules = {transport.module_file.name: _read_module(path.parent, transport)} if transport else {}
    if file.map is None:
        return Fleet(path, file.rate_hz, vehicles, None, transport, modules)
    if "rate_hz" in values:
        raise CoveyError("The [map]'s tick_s sets the rate. Leave out rate_hz.")
    airspace = read_map(file.map, path.parent)
    return Fleet(path, 1 / airspace.tick_s, vehicles, airspace, transport, modules)


def _read_module(folder: Path, transport: OwnTransport) -> str:
    """The module is checked without being run, since it may need a driver that only the vehicles have."""
    if "/" in transport.factory:
        raise CoveyError(f"[transport] has factory = {transport.factory!r}. Put the module beside the fleet file.")
    path = folder / transport.module_file
    if not path.is_file():
        raise CoveyError(f"[transport] has factory = {transport.factory!r}, and there is no file {path}.")
    if path.stat().st_size > MAX_TOML_BYTES:
        raise CoveyError(f"{path} is over {MAX_TOML_BYTES >> 20} MB. Install large code on the vehicles themselves.")
    try:
        text = path.read_text("utf-8-sig")
        ast.parse(text)
    except (SyntaxError, ValueError) as error:
        raise CoveyError(f"{path} is not valid Python: {error}.") from None
    return text


def _parse_vehicle(table: dict[str, Any], number: int) -> FleetVehicle:
    vehicle = parse_settings(FleetVehicle, table)
    if not vehicle.name or not vehicle.name.isprintable():
        raise CoveyError(f"Vehicle {number} needs a name, of printable characters.")
    vehicle.check_ssh()
    if vehicle.radio is not None:
        if not _is_radio_address(vehicle.radio):
            raise CoveyError(
                f'{vehicle.name} has radio = {vehicle.radio!r}. Write "IP" or "IP:port", with the IPv4 address at '
                "which its peers reach it."
            )
        vehicle.check_port(vehicle.radio)
    if vehicle.autopilot is not None:
        check_address(vehicle.autopilot)
    elif vehicle.system_id is not None:
        raise CoveyError(f"{vehicle.name} has system_id = {vehicle.system_id}, but no autopilot. Give it one.")
    return vehicle


def _is_radio_address(text: str) -> bool:
    """A node can listen at 0.0.0.0 or at a multicast address, but its peers cannot reach it there."""
    if not re.fullmatch(r"[\d.]+(:\d{1,5})?", text, re.ASCII):
        return False
    try:
        host = ipaddress.IPv4Address(text.partition(":")[0])
    except ValueError:
        return False
    return not (host.is_unspecified or host.is_multicast or host.is_reserved)
