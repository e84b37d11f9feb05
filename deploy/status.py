"""`deploy status`: what each vehicle has and runs, and whether the fleet is fit to fly."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ..onboard.radio.operator_wire import Request
from .addresses import RadioAddress, known_radios
from .bench import paced_timing
from .connection import VehicleConnection
from .destinations import Destination, without
from .differences import differences
from .fleet import Fleet, read_fleet
from .fleet_connection import FleetConnection, Progress, StepResults, connect
from .release import InstalledRelease, fleet_digest, installed_releases
from .roster import NO_ANSWER, NOT_ON_ROSTER, FleetRadio, Link, open_radio

MIN_FREE_BYTES = 20 << 20
"""With less disk than this, a flight might not be recorded to its end."""
MAX_NAMED_FILES = 3


@dataclass
class LinkStatus:
    """How well a vehicle hears one peer."""

    peer: str
    loss: float | None
    """The share of the peer's last datagrams that were lost."""
    delay_ms: float | None = None
    """One way. It is known only if the peer hears this vehicle too."""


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
    links: list[LinkStatus] = field(default_factory=list)
    reached_by: str | None = None
    """Either "ssh" or "radio"."""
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


def status(
    fleet_file: str | Path, *, skip: Sequence[str] = (), link: Link = "auto", progress: Progress | None = None
) -> FleetStatus:
    """With the `link` "auto", a vehicle that SSH does not reach is asked over the radio."""
    fleet = read_fleet(fleet_file)
    destinations = without(fleet.vehicles, skip)
    with (
        open_radio(fleet.path, link) as radio,
        connect([] if link == "radio" else destinations, progress) as connection,
    ):
        return survey(connection, fleet, known_radios(fleet), radio=radio, destinations=destinations)


def survey(
    connection: FleetConnection,
    fleet: Fleet,
    radios: dict[str, RadioAddress],
    wait_s: float = 0,
    radio: FleetRadio | None = None,
    destinations: Sequence[Destination] = (),
) -> FleetStatus:
    """Examine the connection's vehicles over SSH, and with a `radio` any of the `destinations` that this leaves.

    For up to `wait_s`, a node that has a problem is asked again, since it may only just have started.
    """
    names = [destination.name for destination in destinations] or connection.names
    examiner = _Examiner(fleet, radios, names, time.monotonic() + wait_s)
    examined = connection.try_on_each("Listening", examiner.over_ssh) if connection.vehicles else StepResults()
    found = examined.results | {
        name: VehicleStatus(name, problems=[str(error)]) for name, error in examined.errors.items()
    }
    if radio:
        unreached = [destination for destination in destinations if destination.name not in examined.results]
        for name, vehicle in examiner.over_radio(radio, unreached).items():
            if name in found and vehicle.reached_by:
                vehicle.notes += found[name].problems
            if name not in found or vehicle.reached_by:
                found[name] = vehicle

    vehicles = [found[name] for name in names]
    examiner.add_delays(vehicles)
    if len({vehicle.release for vehicle in vehicles} - {None}) > 1:
        for vehicle in vehicles:
            vehicle.problems.append("The fleet has mixed releases.")
    return FleetStatus(vehicles, left_out=[name for name in fleet.names if name not in names])


def name_files(files: list[str]) -> str:
    named = ", ".join(files[:MAX_NAMED_FILES])
    return f"{named} and {len(files) - MAX_NAMED_FILES} more files" if len(files) > MAX_NAMED_FILES else named


class _Examiner:
    """Finds out what each vehicle has and runs, and the problems in that."""

    def __init__(self, fleet: Fleet, radios: dict[str, RadioAddress], names: list[str], deadline_s: float) -> None:
        """Each of the vehicles in `names` must hear all the others."""
        self._fleet = fleet
        self._radios = radios
        self._names = names
        self._deadline_s = deadline_s
        self._lags_us: dict[tuple[str, str], int | None] = {}
        """By receiver and sender. See `Beacons.lags_s`."""

    def over_ssh(self, vehicle: VehicleConnection) -> VehicleStatus:
        releases = installed_releases(vehicle)
        if not releases:
            return VehicleStatus(vehicle.name, reached_by="ssh", problems=["The vehicle has no release."])
        lasting_problems = _release_problems(vehicle, releases[0], self._fleet, self._radios)
        lasting_problems += _disk_problems(vehicle.installer.free_record_bytes())
        while True:
            found = self._node_over_ssh(vehicle, releases)
            if found.go or time.monotonic() >= self._deadline_s:
                found.problems = lasting_problems + found.problems
                return found
            time.sleep(0.1)

    def over_radio(self, radio: FleetRadio, destinations: list[Destination]) -> dict[str, VehicleStatus]:
        agents = radio.agents(destinations)
        replies = radio.station.ask(agents.values(), Request("status"))
        found = {each.name: VehicleStatus(each.name, problems=[NOT_ON_ROSTER]) for each in destinations}
        for name, agent in agents.items():
            if node := replies[agent].result:
                found[name] = self._node_over_radio(name, node)
            else:
                found[name] = VehicleStatus(name, problems=[NO_ANSWER])
        return found

    def add_delays(self, vehicles: list[VehicleStatus]) -> None:
        """The difference between two nodes' clocks cancels in the mean of their lags."""
        for vehicle in vehicles:
            for link in vehicle.links:
                there_us = self._lags_us.get((link.peer, vehicle.name))
                back_us = self._lags_us.get((vehicle.name, link.peer))
                if there_us is not None and back_us is not None:
                    link.delay_ms = round((there_us + back_us) / 2 / 1000, 2)

    def _node_over_ssh(self, vehicle: VehicleConnection, releases: list[InstalledRelease]) -> VehicleStatus:
        current = releases[0]
        previous = releases[1].id if len(releases) > 1 else None
        found = VehicleStatus(vehicle.name, release=current.id, previous=previous, reached_by="ssh")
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
        self._add_node(found, node, current.description.names)
        if timing := paced_timing(current.self_test, node["backend"]):
            self._add_timing(found, timing["tick"]["p99_us"])
        return found

    def _node_over_radio(self, name: str, node: dict[str, Any]) -> VehicleStatus:
        """The node gives its peers by agent number, which names them only if its release is of this fleet file."""
        flashed = node["flashed"] or {}
        found = VehicleStatus(name, release=flashed.get("id"), policy=node["policy"], reached_by="radio")
        found.notes.append("The node was asked over the radio, so the vehicle's files were not checked.")
        is_current = flashed.get("fleet_digest") == fleet_digest(self._fleet, self._radios)
        if not is_current:
            found.problems.append(f"The release differs from {self._fleet.path}. Flash the fleet again.")
        found.problems += _disk_problems(node["free_record_bytes"])
        self._add_node(found, node, self._fleet.names if is_current else None)
        if node["self_test"] and (timing := paced_timing(node["self_test"], node["backend"])):
            self._add_timing(found, timing["tick"]["p99_us"])
        return found

    def _add_node(self, found: VehicleStatus, node: dict[str, Any], names: list[str] | None) -> None:
        """Add what a running node says of itself. `names` has its peers' by agent number, if they are known."""
        found.backend = node["backend"]
        found.armed = node["armed"]
        found.autopilot = node.get("autopilot")
        if found.autopilot:
            found.problems += _autopilot_problems(found.autopilot)
        if names is None:
            return

        found.hears = [names[agent] for agent in node["hears"] if agent < len(names)]
        if unheard := [name for name in self._names if name != found.name and name not in found.hears]:
            found.problems.append(f"The node does not hear {', '.join(unheard)}.")
        for agent, loss_thousandths, lag_us in node.get("links", []):  # the first release's node gives none
            if agent < len(names):
                found.links.append(
                    LinkStatus(names[agent], None if loss_thousandths is None else loss_thousandths / 1000)
                )
                self._lags_us[found.name, names[agent]] = lag_us

    def _add_timing(self, found: VehicleStatus, p99_us: float) -> None:
        found.p99_us = p99_us
        if p99_us > 1e6 / self._fleet.rate_hz:
            found.problems.append(f"The node's tick is too slow for {self._fleet.rate_hz:g} Hz.")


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


def _disk_problems(free_bytes: int) -> list[str]:
    if free_bytes >= MIN_FREE_BYTES:
        return []
    return [
        f"The vehicle's disk is full or read-only: {free_bytes >> 20} MB can be written, and flight records need "
        f"{MIN_FREE_BYTES >> 20} MB. Free some space."
    ]


def _autopilot_problems(autopilot: dict[str, Any]) -> list[str]:
    """With no link to the autopilot, the other checks mean nothing."""
    if autopilot["link"]:
        return [autopilot["link"]]
    return [autopilot[check] for check in ("fix", "failsafe", "sensor") if autopilot[check]]
