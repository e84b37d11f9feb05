"""How the release on a vehicle differs from what the fleet file, and the files that it names, say now."""

from collections.abc import Iterator

import msgspec
import numpy as np

from ..onboard.errors import CoveyError
from ..onboard.node.swarm_file import Swarm
from ..onboard.safety.airspace import Airspace
from .addresses import RadioAddress
from .fleet import Fleet
from .release import Release

MAX_LISTED = 6
SAME_PLACE_CELLS = 1e-6
"""Two workstations may round a site file's coordinates differently."""


def differences(fleet: Fleet, radios: dict[str, RadioAddress], name: str, release: Release) -> list[str]:
    """A phrase for each difference between the fleet file and the release on the vehicle with this name."""
    try:
        swarm = msgspec.toml.decode(release.swarm, type=Swarm)
    except (msgspec.DecodeError, CoveyError) as error:
        return [f"this Covey cannot read the release's swarm file ({error})"]
    found = list(_in_map(fleet, swarm))
    if fleet.transport != swarm.transport:
        found.append("the file has another [transport] than the release")
    elif fleet.modules != release.modules:
        found.append(f"{', '.join(fleet.modules)} has changed since the flash")
    if release.names != fleet.names:
        found.append(_in_names(fleet.names, release.names))
    else:
        found += _in_vehicles(fleet, radios, release, swarm)
    flashed_name = release.names[release.agent]
    if flashed_name != name and flashed_name in fleet.names:
        found.insert(
            0, f"this board was flashed as {flashed_name}, so it is listed twice or has taken another's address"
        )
    if len(found) > MAX_LISTED:
        return [*found[:MAX_LISTED], f"and {len(found) - MAX_LISTED} more"]
    return found


def _in_map(fleet: Fleet, swarm: Swarm) -> Iterator[str]:
    if fleet.map and swarm.map:
        for key in Airspace.__struct_fields__:
            if key not in ("users", "fence"):
                yield from _compare(key, getattr(fleet.map, key), getattr(swarm.map, key))
        if fleet.map.fence != swarm.map.fence:
            yield "the fence is not the same in the file as in the release"
        yield from _in_ground_users(fleet.map, swarm.map)
    elif fleet.map:
        yield "the file has a [map], and the release has none"
    elif swarm.map:
        yield "the release has a [map], and the file has none"
    else:
        yield from _compare("rate_hz", fleet.rate_hz, swarm.rate_hz)


def _in_ground_users(written: Airspace, flashed: Airspace) -> Iterator[str]:
    if bool(written.users) != bool(flashed.users):
        yield from _compare("sensor", not written.users, not flashed.users)
    elif len(written.users) != len(flashed.users):
        yield f"the site file has {len(written.users):,} ground users, and the release has {len(flashed.users):,}"
    elif not np.allclose(written.users, flashed.users, rtol=0, atol=SAME_PLACE_CELLS):
        yield "the site file's ground users lie elsewhere on the map than the release's"


def _in_names(written: list[str], flashed: list[str]) -> str:
    added = [name for name in written if name not in flashed]
    removed = [name for name in flashed if name not in written]
    changes = []
    if added:
        changes.append(f"the release does not list {', '.join(added)}")
    if removed:
        changes.append(f"the file no longer lists {', '.join(removed)}")
    return ", and ".join(changes) or "the vehicles are in another order, which gives them other agent numbers"


def _in_vehicles(fleet: Fleet, radios: dict[str, RadioAddress], release: Release, swarm: Swarm) -> Iterator[str]:
    for agent, (vehicle, member) in enumerate(zip(fleet.vehicles, swarm.members, strict=True)):
        if radio := radios.get(vehicle.name):
            yield from _compare(f"the radio address of {vehicle.name}", str(radio), member.address.partition("://")[2])
        yield from _compare(f"the autopilot of {vehicle.name}", vehicle.autopilot, member.autopilot)
        yield from _compare(f"the system_id of {vehicle.name}", vehicle.system_id, member.system_id)
        if release.groups is not None:
            yield from _compare(f"the group of {vehicle.name}", vehicle.group, release.groups[agent])


def _compare(subject: str, written: object, flashed: object) -> Iterator[str]:
    if written != flashed:
        yield f"{subject} is {_as_written(written)} in the file and {_as_written(flashed)} in the release"


def _as_written(value: object) -> str:
    if value is None:
        return "not set"
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float):
        return str(value).removesuffix(".0")
    if isinstance(value, tuple):
        return f"[{', '.join(map(_as_written, value))}]"
    return str(value)
