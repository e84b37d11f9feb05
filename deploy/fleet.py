"""The fleet file."""

import re
from pathlib import Path
from typing import Annotated, Any
from urllib.parse import quote

import msgspec
from msgspec import Meta, Struct

from ..onboard.controllers.transport import check_address
from ..onboard.errors import CoveyError, unknown
from ..onboard.files.settings import parse_settings
from ..onboard.files.versions import read_versioned_toml
from ..onboard.policy.world_spec import MAX_AGENTS, WorldSpec
from ..onboard.safety.airspace import Airspace, check_flyable
from ..onboard.tasks.site import read_site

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

[[vehicle]]
name = "uav2"
ssh = "jetson@192.0.2.12"
"""

_SSH = re.compile(r"(?P<login>(?:\w[\w.$-]*@)?\w[\w.-]*)(?::(?P<port>\d{1,5}))?", re.ASCII)
_RADIO = re.compile(r"\d+(\.\d+){3}(:\d{1,5})?")


class Vehicle(Struct, frozen=True):
    name: Annotated[str, Meta(min_length=1, max_length=64)] = ""
    ssh: str = ""
    radio: str | None = None
    group: str | None = None
    autopilot: str | None = None

    @property
    def destination(self) -> list[str]:
        """For ssh's command line."""
        login, _, port = self.ssh.partition(":")
        return [*(["-p", port] if port else []), "--", login]

    @property
    def file_name(self) -> str:
        return re.sub(r"^\.", "%2E", quote(self.name, safe=" "))


class _File(Struct, frozen=True):
    format: int = FORMAT
    rate_hz: Annotated[float, Meta(ge=1, le=1000)] = 10
    map: dict[str, Any] | None = None
    vehicle: Annotated[list[dict[str, Any]], Meta(max_length=MAX_AGENTS)] = []


class Fleet(Struct, frozen=True):
    path: Path
    rate_hz: float
    vehicles: list[Vehicle]
    map: Airspace | None = None
    site: Path | None = None

    def airspace(self, world: WorldSpec) -> Airspace | None:
        """The map, with the size of this policy's world, and any site's users."""
        if self.map is None:
            return None
        check_flyable(world)
        space, size = self.map, world.settings["size"]
        if "users" in world.settings and world.settings["cell_m"] != space.cell_m:
            trained_m = world.settings["cell_m"]
            raise CoveyError(
                f"The policy learnt its site with cell_m = {trained_m:g}, and the [map] has {space.cell_m:g}."
            )
        users = read_site(self.site, size, space.cell_m, space.origin, space.heading_deg).users if self.site else ()
        return msgspec.structs.replace(space, size=size, users=tuple(users))

    def groups(self, world: WorldSpec) -> list[int]:
        """Each vehicle's: the one that it names, or else that of its agent number."""
        names, usual, groups = [group.name for group in world.groups], world.membership().tolist(), []
        for agent, vehicle in enumerate(self.vehicles):
            if vehicle.group is not None and vehicle.group not in names:
                raise unknown("group", vehicle.group, names)
            if vehicle.group is None and len(names) > 1 and len(self.vehicles) != len(usual):
                raise CoveyError(
                    f"The policy has {len(usual)} agents in the groups {', '.join(names)}. "
                    f'Give {vehicle.name} a group = "NAME".'
                )
            groups.append(names.index(vehicle.group) if vehicle.group else usual[min(agent, len(usual) - 1)])
        return groups

    @property
    def keys_folder(self) -> Path:
        return self.path.with_suffix(".keys")

    def named(self, names: list[str]) -> set[str]:
        known = [vehicle.name for vehicle in self.vehicles]
        if strangers := [name for name in names if name not in known]:
            raise unknown("vehicle", strangers[0], known)
        return set(names)

    def without(self, names: list[str]) -> list[Vehicle]:
        left_out = self.named(names)
        if not (rest := [vehicle for vehicle in self.vehicles if vehicle.name not in left_out]):
            raise CoveyError("Every vehicle is left out. Skip fewer.")
        return rest


def read_fleet(path: Path) -> Fleet:
    if not path.exists():
        raise CoveyError(f"There is no fleet file {path}. `deploy init` writes one.")
    values = read_versioned_toml(path, FORMAT)
    try:
        file = parse_settings(_File, values)
        vehicles = [_vehicle(table, number) for number, table in enumerate(file.vehicle, 1)]
        if not vehicles:
            raise CoveyError("It has no [[vehicle]] table. Add one for each UAV.")
        for key in "name", "ssh":
            given = [getattr(vehicle, key) for vehicle in vehicles]
            if len(set(given)) < len(given):
                raise CoveyError(f"Two vehicles have {key} = {max(given, key=given.count)!r}. Give each its own.")
        if lacking := [each.name for each in vehicles if (each.autopilot is None) != (file.map is None)]:
            raise CoveyError(f"A [map] and an autopilot for every vehicle go together, and {lacking[0]} has only one.")
        if file.map is None:
            return Fleet(path, file.rate_hz, vehicles)
        if "rate_hz" in values:
            raise CoveyError("The [map]'s tick_s sets the rate. Leave out rate_hz.")
        space, site = _map(file.map)
    except CoveyError as error:
        raise CoveyError(f"{path}: {error}") from None
    return Fleet(path, 1 / space.tick_s, vehicles, space, path.parent / site if site else None)


def _map(table: dict[str, Any]) -> tuple[Airspace, str]:
    known = {*Airspace.__struct_fields__, "site", "sensor"} - {"size", "users", "simulated"}
    if strangers := [key for key in table if key not in known]:
        raise unknown("key of [map]", strangers[0], known)
    site, sensor = table.pop("site", ""), table.pop("sensor", False)
    space = parse_settings(Airspace, table)
    if not isinstance(site, str) or sensor is not (not site):
        raise CoveyError('[map] needs the ground users: either site = "FILE.csv" or sensor = true.')
    return space, site


def _vehicle(table: dict[str, Any], number: int) -> Vehicle:
    vehicle = parse_settings(Vehicle, table)
    if not vehicle.name or not vehicle.name.isprintable():
        raise CoveyError(f"Vehicle {number} needs a name, of printable characters.")
    if not _SSH.fullmatch(vehicle.ssh):
        raise CoveyError(f'{vehicle.name} has ssh = {vehicle.ssh!r}. Write "user@host" or "user@host:port".')
    if vehicle.radio is not None and not _RADIO.fullmatch(vehicle.radio):
        raise CoveyError(
            f'{vehicle.name} has radio = {vehicle.radio!r}. Write "IP" or "IP:port", with an IPv4 address.'
        )
    for address in vehicle.ssh, vehicle.radio or "":
        if not 0 < int(address.partition(":")[2] or 1) < 1 << 16:
            raise CoveyError(f"{vehicle.name} has the address {address!r}. A port is from 1 to 65535.")
    if vehicle.autopilot is not None:
        check_address(vehicle.autopilot)
    return vehicle
