"""Moves every vehicle to another release, or none. A flash and a rollback both end with this.

Each vehicle switches, and only when all have done so is each told to commit. A vehicle whose connection ends before
that goes back by itself.
"""

import contextlib
from collections.abc import Collection, Iterator
from dataclasses import dataclass

from ..onboard.errors import CoveyError
from .addresses import RadioAddress
from .connection import ConnectionLost, VehicleConnection
from .fleet import Fleet
from .fleet_connection import FleetConnection, StepResults, list_by_vehicle, over_new_connection
from .installer.session import SILENCE_S
from .keys import write_roster
from .probe import check_disarmed
from .release import InstalledRelease, Release
from .status import FleetStatus, survey

NONE_SWITCHED = "No vehicle was switched."
ALL_SWITCHED = "Every vehicle has switched. Run `deploy status` to see whether the fleet is fit to fly."
HEARING_S = 6.0
"""How long nodes that have just started get to hear each other. They get three ticks, if that is longer."""
LOCK_WAIT_S = SILENCE_S + 15
"""How long a new connection waits for the installer of a lost one to notice, go back and end."""


@dataclass(frozen=True)
class Switch:
    """One vehicle's move."""

    target: str
    """The name of a release that is staged on the vehicle."""
    release: Release
    """That release's description."""
    before: list[InstalledRelease]


@contextlib.contextmanager
def if_interrupted(state_of_fleet: str) -> Iterator[None]:
    """Have Ctrl-C say what state it leaves the fleet in, unless an inner step has said so."""
    try:
        yield
    except KeyboardInterrupt as interruption:
        raise KeyboardInterrupt(str(interruption) or f"Interrupted. {state_of_fleet}") from None


def switch_fleet(
    connection: FleetConnection, fleet: Fleet, switches: dict[str, Switch], assume_disarmed: Collection[str]
) -> None:
    def switch(vehicle: VehicleConnection) -> None:
        vehicle.installer.switch(switches[vehicle.name].target, assume_disarmed=vehicle.name in assume_disarmed)

    connection.require_of_each("Checking", lambda vehicle: check_disarmed(vehicle, assume_disarmed), NONE_SWITCHED)
    try:
        switched = connection.try_on_each("Switching", switch)
        if switched.errors:
            went_back = connection.try_on_each("Going back", lambda vehicle: _go_back(vehicle, switches[vehicle.name]))
            causes = list_by_vehicle("A switch failed.", switched.errors)
            raise CoveyError(f"{causes}\n{_state_after(went_back, switches)}")
        committed = connection.try_on_each("Committing", lambda vehicle: vehicle.installer.commit_switch())
    except KeyboardInterrupt:
        raise KeyboardInterrupt(f"Interrupted during the switch. {_undo(connection, switches)}") from None

    with if_interrupted(ALL_SWITCHED):
        write_roster(fleet, next(iter(switches.values())).release)
    if committed.errors:
        heading = (
            "Every vehicle switched, but these may not have heard the commit, and would then go back alone. "
            "The fleet may be on mixed releases: run `deploy status`."
        )
        raise CoveyError(list_by_vehicle(heading, committed.errors))


def report_after_switch(connection: FleetConnection, fleet: Fleet, radios: dict[str, RadioAddress]) -> FleetStatus:
    """The status, once the new nodes have had time to hear each other. This closes the connection."""
    with if_interrupted(ALL_SWITCHED):
        status = survey(connection, fleet, radios, wait_s=max(HEARING_S, 3 / fleet.rate_hz))
        connection.close()
    return status


def _undo(connection: FleetConnection, switches: dict[str, Switch]) -> str:
    """Take every vehicle back after Ctrl-C, and say what state the fleet is in."""
    connection.hang_up()
    with if_interrupted("Vehicles are going back, and the fleet may be on mixed releases: run `deploy status`."):
        went_back = connection.try_on_each(
            "Going back", lambda vehicle: _go_back_over_new_connection(vehicle, switches[vehicle.name])
        )
    return _state_after(went_back, switches)


def _go_back(vehicle: VehicleConnection, switch: Switch) -> None:
    try:
        vehicle.installer.restore([release.name for release in switch.before])
    except ConnectionLost:
        _go_back_over_new_connection(vehicle, switch)


def _go_back_over_new_connection(vehicle: VehicleConnection, switch: Switch) -> None:
    def restore(reconnected: VehicleConnection) -> None:
        reconnected.installer.lock(wait_s=LOCK_WAIT_S)
        reconnected.installer.restore([release.name for release in switch.before])

    over_new_connection(vehicle, restore)


def _state_after(went_back: StepResults[None], switches: dict[str, Switch]) -> str:
    if went_back.errors:
        return list_by_vehicle(
            "The fleet may now be on mixed releases: run `deploy status`. One that has lost its link goes back by "
            "itself. These vehicles are not known to be running what they had:",
            went_back.errors,
        )
    releases = {name: _first_id(switch.before) for name, switch in switches.items()}
    if len(set(releases.values())) > 1:
        return list_by_vehicle("Each vehicle has what it had, so the fleet is still on mixed releases:", releases)
    return f"The fleet has gone back: every vehicle has {next(iter(releases.values()))}, as before."


def _first_id(releases: list[InstalledRelease]) -> str:
    if not releases:
        return "no release"
    return f"release {releases[0].id}" if releases[0].id else "a damaged release"
