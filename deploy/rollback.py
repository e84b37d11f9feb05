"""`deploy rollback`: swaps each vehicle's current and previous release."""

from collections.abc import Collection, Sequence
from pathlib import Path

from ..onboard.errors import CoveyError
from .addresses import known_radios
from .connection import VehicleConnection
from .destinations import check_names, without
from .fleet import read_fleet
from .fleet_connection import Progress, connect, list_by_vehicle
from .probe import check_disarmed, probe_boards
from .release import installed_releases
from .status import FleetStatus, name_files
from .switch import NONE_SWITCHED, Switch, if_interrupted, report_after_switch, switch_fleet


def rollback(
    fleet_file: str | Path,
    *,
    skip: Sequence[str] = (),
    assume_disarmed: Sequence[str] = (),
    progress: Progress | None = None,
) -> FleetStatus:
    fleet = read_fleet(fleet_file)
    check_names(fleet.vehicles, assume_disarmed)
    with if_interrupted(NONE_SWITCHED), connect(without(fleet.vehicles, skip), progress) as connection:
        radios = known_radios(fleet)
        probe_boards(connection, radios, NONE_SWITCHED)
        switches = connection.require_of_each("Probing", lambda each: _plan(each, assume_disarmed), NONE_SWITCHED)
        _check_one_release(switches)
        switch_fleet(connection, fleet, switches, assume_disarmed)
        return report_after_switch(connection, fleet, radios)


def _plan(vehicle: VehicleConnection, assume_disarmed: Collection[str]) -> Switch:
    vehicle.installer.lock()
    releases = installed_releases(vehicle)
    previous = releases[1] if len(releases) > 1 else None
    if previous and previous.description and not previous.has_address:
        raise CoveyError(
            f"The vehicle's IP address has changed. Its previous release listens at {previous.description.host}, so "
            f"it could not start. Give the vehicle that address again, or flash that release's policy "
            f"({previous.description.policy_id}), which `deploy logs` fetches as previous.covey."
        )
    check_disarmed(vehicle, assume_disarmed)
    if previous is None:
        raise CoveyError("The vehicle has no earlier release.")
    damaged = vehicle.installer.damaged_files(previous.name)
    if damaged or previous.description is None:
        raise CoveyError(f"The vehicle's previous release is damaged: {name_files(damaged)}. Flash its policy instead.")
    return Switch(previous.name, previous.description, releases)


def _check_one_release(switches: dict[str, Switch]) -> None:
    if len({switch.before[1].id for switch in switches.values()}) > 1:
        moves = {name: f"from {switch.before[0].id} to {switch.before[1].id}" for name, switch in switches.items()}
        heading = "The vehicles would go back to different releases. Leave some out with --skip."
        raise CoveyError(list_by_vehicle(heading, moves))
