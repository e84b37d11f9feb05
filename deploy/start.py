"""`deploy start`: hands every airborne UAV to its policy, or none.

A start has three steps. Each begins only when every UAV has passed the one before, and any failure recalls them all.
If the workstation dies or a link drops, the UAV ends in a hold by its own doing:

1. start: the node takes control and keeps the UAV still. It holds unless `confirm` follows soon.
2. confirm: the policy flies. Over SSH the installer recalls the UAV if its connection ends, and over the radio the node
   recalls it unless `commit` follows soon.
3. commit: the flight now outlasts the link.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import Protocol

from ..onboard.errors import CoveyError
from ..onboard.radio.operator_wire import Request, Word
from .addresses import known_radios
from .connection import VehicleConnection
from .destinations import Destination, without
from .fleet import Fleet, read_fleet
from .fleet_connection import (
    FleetConnection,
    Progress,
    StepResults,
    connect,
    list_by_vehicle,
    over_new_connection,
    reconnecting_once,
)
from .orders import OrderOutcome, radio_outcome
from .roster import NOT_ON_ROSTER, FleetRadio, Link, open_radio
from .status import VehicleStatus, survey
from .switch import if_interrupted

NONE_STARTED = "No vehicle was started."
STEP_NAMES = {"start": "Starting", "confirm": "Confirming", "commit": "Committing", "recall": "Recalling"}


def start(
    fleet_file: str | Path, *, skip: Sequence[str] = (), link: Link = "auto", progress: Progress | None = None
) -> dict[str, OrderOutcome]:
    """Raises CoveyError, having ordered nothing, if the fleet is not fit to start.

    With the `link` "auto", the start goes by radio unless SSH reaches every vehicle.
    """
    fleet = read_fleet(fleet_file)
    destinations = without(fleet.vehicles, skip)
    with (
        open_radio(fleet.path, link) as radio,
        connect([] if link == "radio" else destinations, progress) as connection,
    ):
        with if_interrupted(NONE_STARTED):
            vehicles = survey(connection, fleet, known_radios(fleet), radio=radio, destinations=destinations).vehicles
            check_fit_to_start(fleet, vehicles)
        orders: _Orders = _OverSsh(connection)
        if radio and any(vehicle.reached_by == "radio" for vehicle in vehicles):
            orders = _OverRadio(radio, destinations, progress)
        try:
            return _start_all(orders)
        except KeyboardInterrupt:
            raise KeyboardInterrupt(_recall_after_interruption(orders)) from None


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


class _Orders(Protocol):
    """Gives every UAV one order at a time. A UAV that does not say that it obeyed is among the errors."""

    names: list[str]

    def give(self, word: Word) -> StepResults[OrderOutcome]: ...

    def recall_after_interruption(self) -> StepResults[OrderOutcome]: ...


class _OverSsh(_Orders):
    def __init__(self, connection: FleetConnection) -> None:
        self.names = connection.names
        self._connection = connection

    def give(self, word: Word) -> StepResults[OrderOutcome]:
        def give_to(vehicle: VehicleConnection) -> OrderOutcome:
            if word == "recall":
                return reconnecting_once(vehicle, _recall)
            if word == "commit":
                vehicle.installer.commit_start()
                return OrderOutcome(True, "")
            answer = vehicle.installer.start() if word == "start" else vehicle.installer.order(word)
            return _obeyed(OrderOutcome.of(answer))

        return self._connection.try_on_each(STEP_NAMES[word], give_to)

    def recall_after_interruption(self) -> StepResults[OrderOutcome]:
        self._connection.hang_up()
        return self._connection.try_on_each(STEP_NAMES["recall"], lambda vehicle: over_new_connection(vehicle, _recall))


class _OverRadio(_Orders):
    def __init__(self, radio: FleetRadio, destinations: Sequence[Destination], progress: Progress | None) -> None:
        self.names = [destination.name for destination in destinations]
        self._radio = radio
        self._agents = radio.agents(destinations)
        self._progress = progress
        if missing := {name: NOT_ON_ROSTER for name in self.names if name not in self._agents}:
            raise CoveyError(list_by_vehicle(NONE_STARTED, missing))

    def give(self, word: Word) -> StepResults[OrderOutcome]:
        if self._progress:
            self._progress(STEP_NAMES[word], 0)
        replies = self._radio.station.ask(self._agents.values(), Request(word))
        step = StepResults[OrderOutcome]()
        for name, agent in self._agents.items():
            try:
                step.results[name] = _obeyed(radio_outcome(replies[agent], self._radio))
            except CoveyError as error:
                step.errors[name] = error
        return step

    def recall_after_interruption(self) -> StepResults[OrderOutcome]:
        return self.give("recall")


def _start_all(orders: _Orders) -> dict[str, OrderOutcome]:
    started = orders.give("start")
    if started.errors:
        return _recall_after_failure(orders, started.errors)
    confirmed = orders.give("confirm")
    if confirmed.errors:
        return _recall_after_failure(orders, confirmed.errors)
    committed = orders.give("commit")
    if committed.errors:
        return _recall_after_failure(orders, committed.errors)
    return confirmed.results


def _obeyed(outcome: OrderOutcome) -> OrderOutcome:
    """Raises CoveyError unless the node says that it carried out the order."""
    if not outcome.done:
        raise CoveyError(outcome.words)
    return outcome


def _recall(vehicle: VehicleConnection) -> OrderOutcome:
    return _obeyed(OrderOutcome.of(vehicle.installer.recall()))


def _recall_after_failure(orders: _Orders, failures: dict[str, CoveyError]) -> dict[str, OrderOutcome]:
    """A UAV is reported as not started only if its node has answered the recall."""
    recalled = orders.give("recall")
    outcomes = {}
    for name in orders.names:
        cause = failures.get(name) or "The UAV was told to hold, since another did not start."
        if name in recalled.results:
            outcomes[name] = OrderOutcome(False, f"{cause} {recalled.results[name].words}")
        else:
            outcomes[name] = OrderOutcome(None, f"{cause} {_unrecalled(recalled.errors[name])}")
    return outcomes


def _recall_after_interruption(orders: _Orders) -> str:
    """Recall every UAV after Ctrl-C, and say what state each is in."""
    with if_interrupted("UAVs may be flying. Each should hold by itself: run `deploy hold` to be sure."):
        recalled = orders.recall_after_interruption()
    states = {name: outcome.words for name, outcome in recalled.results.items()}
    states |= {name: _unrecalled(error) for name, error in recalled.errors.items()}
    if recalled.errors:
        return list_by_vehicle("Interrupted. Not every UAV has answered the order to hold.", states)
    return list_by_vehicle("Interrupted. The start was recalled, and no UAV is flying its policy.", states)


def _unrecalled(error: CoveyError) -> str:
    return f"THE UAV MAY BE FLYING, since the recall failed: {error} Watch it, and run `deploy hold` or take over."
