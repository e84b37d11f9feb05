"""`deploy status`: what each vehicle has and runs, and whether the fleet is fit to fly."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from .addresses import RadioAddress, known_radios
from .bench import paced_timing
from .connection import VehicleConnection
from .destinations import without
from .differences import differences
from .fleet import Fleet, read_fleet
from .fleet_connection import FleetConnection, Progress, connect
from .release import InstalledRelease, installed_releases

MIN_FREE_BYTES = 20 << 20
"""With less disk than this, a flight might not be recorded to its end."""
MAX_NAMED_FILES = 3


@dataclass
class VehicleStatus:
    name: str
    release: str | None = None
    previous: str | None = None
    policy: str | None = None
    backend: str | None = None
    """None if the node does not answer."""
    p99_us: float | None = None
    """The 99th percentile of a paced tick with 4 neighbours, when the release was staged."""
    armed: bool | None = None
    autopilot: dict[str, Any] | None = None
    """What the node reports of its autopilot."""
    hears: list[str] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    """Any one of these is a no-go."""
    notes: list[str] = field(default_factory=list)

    @property
    def go(self) -> bool:
        return not self.problems


@dataclass(frozen=True)
class FleetStatus:
    vehicles: list[VehicleStatus]
    left_out: list[str]
    """The vehicles of the fleet file that were skipped. Nothing is known of them, so the fleet is a no-go."""

    @property
    def go(self) -> bool:
        return not self.left_out and all(vehicle.go for vehicle in self.vehicles)


def status(fleet_file: str | Path, *, skip: Sequence[str] = (), progress: Progress | None = None) -> FleetStatus:
    fleet = read_fleet(fleet_file)
    with connect(without(fleet.vehicles, skip), progress) as connection:
        return survey(connection, fleet, known_radios(fleet))


def survey(
    connection: FleetConnection, fleet: Fleet, radios: dict[str, RadioAddress], wait_s: float = 0
) -> FleetStatus:
    """For up to `wait_s`, a node that has a problem is asked again, since it may only just have started."""
    deadline_s = time.monotonic() + wait_s

    def examine(vehicle: VehicleConnection) -> VehicleStatus:
        releases = installed_releases(vehicle)
        if not releases:
            return VehicleStatus(vehicle.name, problems=["The vehicle has no release."])
        lasting_problems = _release_problems(vehicle, releases[0], fleet, radios) + _disk_problems(vehicle)
        while True:
            found = _node_status(vehicle, releases, fleet, connection.names)
            if found.go or time.monotonic() >= deadline_s:
                found.problems = lasting_problems + found.problems
                return found
            time.sleep(0.1)

    examined = connection.try_on_each("Listening", examine)
    vehicles = [
        examined.results.get(name) or VehicleStatus(name, problems=[str(examined.errors[name])])
        for name in connection.names
    ]
    if len({vehicle.release for vehicle in vehicles} - {None}) > 1:
        for vehicle in vehicles:
            vehicle.problems.append("The fleet has mixed releases.")
    return FleetStatus(vehicles, left_out=[name for name in fleet.names if name not in connection.names])


def name_files(files: list[str]) -> str:
    named = ", ".join(files[:MAX_NAMED_FILES])
    return f"{named} and {len(files) - MAX_NAMED_FILES} more files" if len(files) > MAX_NAMED_FILES else named


def _release_problems(
    vehicle: VehicleConnection, current: InstalledRelease, fleet: Fleet, radios: dict[str, RadioAddress]
) -> list[str]:
    problems = []
    if damaged := vehicle.installer.damaged_files(current.name):
        problems.append(f"The release on the vehicle is damaged: {name_files(damaged)}. Flash it again.")
    release = current.description
    if release is None:
        return problems
    if not current.has_address:
        problems.append(
            f"The vehicle's IP address has changed: its release listens at {release.host}, which it no longer has. "
            "Give it that address again, or flash the fleet."
        )
    if found := differences(fleet, radios, vehicle.name, release):
        problems.append(f"The release differs from {fleet.path}: {'; '.join(found)}. Flash the fleet again.")
    if fleet.map and release.has_old_node:
        problems.append("An older Covey flashed this vehicle, and its node cannot confirm a start. Flash it again.")
    return problems


def _disk_problems(vehicle: VehicleConnection) -> list[str]:
    free_bytes = vehicle.installer.free_record_bytes()
    if free_bytes >= MIN_FREE_BYTES:
        return []
    return [
        f"The vehicle's disk is full or read-only: {free_bytes >> 20} MB can be written, and flight records need "
        f"{MIN_FREE_BYTES >> 20} MB. Free some space."
    ]


def _node_status(
    vehicle: VehicleConnection, releases: list[InstalledRelease], fleet: Fleet, expected_peers: list[str]
) -> VehicleStatus:
    """What the running node says of itself, and the problems in that."""
    current = releases[0]
    found = VehicleStatus(vehicle.name, release=current.id, previous=releases[1].id if len(releases) > 1 else None)
    if current.description is None or current.self_test is None:
        return found
    found.policy = current.description.policy_id
    if why_not_compiled := current.self_test["unavailable"].get("compiled"):
        found.notes.append(why_not_compiled)
    why_no_tensorrt = current.self_test["unavailable"].get("tensorrt")
    if why_no_tensorrt and "Jetson" in current.self_test["board"]:
        found.notes.append(why_no_tensorrt)

    node = vehicle.installer.node_status()
    if not node:
        found.problems.append("The node does not answer.")
        return found
    if node["release"] != current.name:
        found.problems.append(f"The node still runs another release, with policy {node['policy']}.")
    found.backend = node["backend"]
    found.armed = node["armed"]

    found.autopilot = node.get("autopilot")
    if found.autopilot:
        found.problems += _autopilot_problems(found.autopilot)

    if timing := paced_timing(current.self_test, node["backend"]):
        found.p99_us = timing["tick"]["p99_us"]
        if timing["tick"]["p99_us"] > 1e6 / fleet.rate_hz:
            found.problems.append(f"The node's tick is too slow for {fleet.rate_hz:g} Hz.")

    names = current.description.names
    found.hears = [names[agent] for agent in node["hears"] if agent < len(names)]
    if unheard := [name for name in expected_peers if name != vehicle.name and name not in found.hears]:
        found.problems.append(f"The node does not hear {', '.join(unheard)}.")
    return found


def _autopilot_problems(autopilot: dict[str, Any]) -> list[str]:
    """With no link to the autopilot, the other checks mean nothing."""
    if autopilot["link"]:
        return [autopilot["link"]]
    return [autopilot[check] for check in ("fix", "failsafe", "sensor") if autopilot[check]]
