"""`deploy start`: hands every airborne UAV to its policy, or none.

A start has three steps. Each begins only when every UAV has passed the one before, and any failure recalls them all.
If the workstation dies or a link drops, the UAV ends in a hold by its own doing:

1. start: the node takes control and keeps the UAV still. It holds unless `confirm` follows soon.
2. confirm: the policy flies. The installer recalls the UAV if its connection ends.
3. commit: the installer lets the flight outlast its connection.
"""

from collections.abc import Sequence
from pathlib import Path

from ..onboard.errors import CoveyError
from .addresses import known_radios
from .connection import VehicleConnection
from .destinations import without
from .fleet import Fleet, read_fleet
from .fleet_connection import (
    FleetConnection,
    Progress,
    connect,
    list_by_vehicle,
    over_new_connection,
    reconnecting_once,
)
from .orders import OrderOutcome
from .status import VehicleStatus, survey
from .switch import if_interrupted

NONE_STARTED = "No vehicle was started."


def start(
    fleet_file: str | Path, *, skip: Sequence[str] = (), progress: Progress | None = None
) -> dict[str, OrderOutcome]:
    """Raises CoveyError, having ordered nothing, if the fleet is not fit to start."""
    fleet = read_fleet(fleet_file)
    with connect(without(fleet.vehicles, skip), progress) as connection:
        with if_interrupted(NONE_STARTED):
            check_fit_to_start(fleet, survey(connection, fleet, known_radios(fleet)).vehicles)
        try:
            return _start_all(connection)
        except KeyboardInterrupt:
            raise KeyboardInterrupt(_recall_after_interruption(connection)) from None


def check_fit_to_start(fleet: Fleet, vehicles: list[VehicleStatus]) -> None:
    faults = {vehicle.name: _own_faults(vehicle) for vehicle in vehicles}
    if not any(faults.values()):
        faults = {vehicle.name: _peer_faults(fleet, vehicle, vehicles) for vehicle in vehicles}
    if not any(faults.values()):
        return
    heading = NONE_STARTED
    policies = sorted({vehicle.policy for vehicle in vehicles if vehicle.policy})
    if len(policies) > 1:
        heading += f"\nThe fleet has mixed policies: {', '.join(policies)}. Flash one to all."
    raise CoveyError(list_by_vehicle(heading, {name: " ".join(found) for name, found in faults.items() if found}))


def _own_faults(vehicle: VehicleStatus) -> list[str]:
    if vehicle.autopilot:
        return [*vehicle.problems, *vehicle.autopilot["start"]]
    if vehicle.backend:
        return [*vehicle.problems, "The vehicle has no autopilot. Name one in the fleet file, and flash it."]
    return vehicle.problems


def _peer_faults(fleet: Fleet, vehicle: VehicleStatus, vehicles: list[VehicleStatus]) -> list[str]:
    """A UAV can keep clear only of those that it knows to be in the air."""
    assert vehicle.autopilot
    others = [other.name for other in vehicles if other is not vehicle]
    unheard = [name for name in others if fleet.agent(name) not in vehicle.autopilot["airborne_peers"]]
    if unheard:
        return [f"The node has not lately heard {', '.join(unheard)} in the air. Try again."]
    return []


def _start_all(connection: FleetConnection) -> dict[str, OrderOutcome]:
    started = connection.try_on_each("Starting", lambda vehicle: _obeyed(vehicle.installer.start()))
    if started.errors:
        return _recall_after_failure(connection, started.errors)
    confirmed = connection.try_on_each("Confirming", lambda vehicle: _obeyed(vehicle.installer.order("confirm")))
    if confirmed.errors:
        return _recall_after_failure(connection, confirmed.errors)
    committed = connection.try_on_each("Committing", lambda vehicle: vehicle.installer.commit_start())
    if committed.errors:
        return _recall_after_failure(connection, committed.errors)
    return confirmed.results


def _obeyed(answer: dict[str, object]) -> OrderOutcome:
    """Raises CoveyError unless the node says that it carried out the order."""
    outcome = OrderOutcome.of(answer)
    if not outcome.done:
        raise CoveyError(outcome.words)
    return outcome


def _recall(vehicle: VehicleConnection) -> OrderOutcome:
    return _obeyed(vehicle.installer.recall())


def _recall_after_failure(connection: FleetConnection, failures: dict[str, CoveyError]) -> dict[str, OrderOutcome]:
    """A UAV is reported as not started only if its node has answered the recall."""
    recalled = connection.try_on_each("Recalling", lambda vehicle: reconnecting_once(vehicle, _recall))
    outcomes = {}
    for name in connection.names:
        cause = failures.get(name) or "The UAV was told to hold, since another did not start."
        if name in recalled.results:
            outcomes[name] = OrderOutcome(False, f"{cause} {recalled.results[name].words}")
        else:
            outcomes[name] = OrderOutcome(None, f"{cause} {_unrecalled(recalled.errors[name])}")
    return outcomes


def _recall_after_interruption(connection: FleetConnection) -> str:
    """Recall every UAV after Ctrl-C, and say what state each is in."""
    connection.hang_up()
    with if_interrupted("UAVs may be flying. Each should hold by itself: run `deploy hold` to be sure."):
        recalled = connection.try_on_each("Recalling", lambda vehicle: over_new_connection(vehicle, _recall))
    states = {name: outcome.words for name, outcome in recalled.results.items()}
    states |= {name: _unrecalled(error) for name, error in recalled.errors.items()}
    if recalled.errors:
        return list_by_vehicle("Interrupted. Not every UAV has answered the order to hold.", states)
    return list_by_vehicle("Interrupted. The start was recalled, and no UAV is flying its policy.", states)


def _unrecalled(error: CoveyError) -> str:
    return f"THE UAV MAY BE FLYING, since the recall failed: {error} Watch it, and run `deploy hold` or take over."
