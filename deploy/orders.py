"""`deploy hold` and `deploy land`.

These orders make things safer, so nothing may keep one from a vehicle. They take no lock, read only the vehicles'
addresses from the fleet file, and go to each vehicle as soon as it is reached, whatever becomes of the others. They go
by radio, and also over SSH to any vehicle that the radio does not reach at once.
"""

import shlex
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..onboard.errors import CoveyError
from ..onboard.radio.operator_wire import Request
from .connection import VehicleConnection
from .destinations import Destination, read_destinations, without
from .fleet_connection import Progress, connect
from .ground_station import Call, Reply
from .roster import NO_ANSWER, NOT_ON_ROSTER, FleetRadio, Link, open_radio

if TYPE_CHECKING:
    from .release import Release

RADIO_ALONE_S = 0.5
"""How long the radio has to reach a vehicle before SSH is tried too."""


@dataclass(frozen=True)
class OrderOutcome:
    done: bool | None
    """Whether the UAV obeyed. None after a start that could not be recalled for certain: the UAV may be flying."""
    words: str

    @staticmethod
    def of(answer: dict[str, Any]) -> "OrderOutcome":
        """From a node's answer on its control socket."""
        if "done" not in answer:
            return OrderOutcome(False, "The node does not answer.")
        return OrderOutcome(answer["done"], answer["words"])


def radio_outcome(reply: Reply, radio: FleetRadio) -> OrderOutcome:
    if reply.reached_s is None:
        return OrderOutcome(False, NO_ANSWER)
    if reply.result is None:
        return OrderOutcome(False, "The node took the order over the radio, and then fell silent.")
    blockers = [entry.name for entry in radio.roster if entry.key_id in reply.result["blocked_by"]]
    return _with_advice(OrderOutcome.of(reply.result), blockers)


def hold(
    fleet_file: str | Path, *, skip: Sequence[str] = (), link: Link = "auto", progress: Progress | None = None
) -> dict[str, OrderOutcome]:
    def over_ssh(vehicle: VehicleConnection) -> OrderOutcome:
        return OrderOutcome.of(vehicle.installer.order("hold"))

    order = _Order("Ordering to hold", lambda radio: Request("hold"), over_ssh)
    return _order_each(Path(fleet_file), skip, link, order, progress)


def land(
    fleet_file: str | Path,
    *,
    skip: Sequence[str] = (),
    assume_clear: Sequence[str] = (),
    link: Link = "auto",
    progress: Progress | None = None,
) -> dict[str, OrderOutcome]:
    """`assume_clear` names silent UAVs which the operator can see are beneath no other."""

    def request(radio: FleetRadio) -> Request:
        return Request("land", tuple(entry.key_id for entry in radio.roster if entry.name in assume_clear))

    order = _Order("Ordering to land", request, lambda vehicle: _land(vehicle, assume_clear))
    return _order_each(Path(fleet_file), skip, link, order, progress)


@dataclass(frozen=True)
class _Order:
    step: str
    """For the progress bar."""
    request: Callable[[FleetRadio], Request]
    over_ssh: Callable[[VehicleConnection], OrderOutcome]


def _order_each(
    fleet_file: Path, skip: Sequence[str], link: Link, order: _Order, progress: Progress | None
) -> dict[str, OrderOutcome]:
    destinations = without(read_destinations(fleet_file), skip)
    with open_radio(fleet_file, link) as radio:
        if radio is None:
            return _order_over_ssh(destinations, order, progress)
        agents = radio.agents(destinations)
        call = Call(radio.station, agents.values(), order.request(radio))
        caller = threading.Thread(target=call.run)
        caller.start()
        outcomes: dict[str, OrderOutcome] = {}
        try:
            if progress:
                progress(order.step, 0)
            if link == "auto":
                if len(agents) == len(destinations):
                    call.all_reached.wait(RADIO_ALONE_S)
                reached = [name for name, agent in agents.items() if call.replies[agent].reached_s]
                outcomes = _order_over_ssh([each for each in destinations if each.name not in reached], order, progress)
                call.give_up_on(agents[name] for name, outcome in outcomes.items() if outcome.done and name in agents)
            caller.join()
        finally:
            call.give_up_on(agents.values())
            caller.join()

    for name, agent in agents.items():
        reply = call.replies[agent]
        if name not in outcomes or (reply.result and not outcomes[name].done):
            outcomes[name] = radio_outcome(reply, radio)
    return {each.name: outcomes.get(each.name, OrderOutcome(False, NOT_ON_ROSTER)) for each in destinations}


def _order_over_ssh(
    destinations: list[Destination], order: _Order, progress: Progress | None
) -> dict[str, OrderOutcome]:
    errors: dict[str, CoveyError] = {}
    by_address: dict[str, Destination] = {}  # A node that got the order twice would drop the first for the second.
    for destination in destinations:
        try:
            destination.check_ssh()
            by_address.setdefault(destination.ssh, destination)
        except CoveyError as error:
            errors[destination.name] = error

    outcomes: dict[str, OrderOutcome] = {}
    if by_address:
        with connect(list(by_address.values()), progress) as connection:
            ordered = connection.try_on_each(order.step, order.over_ssh)
        outcomes |= ordered.results
        errors |= ordered.errors
    outcomes |= {name: OrderOutcome(False, str(error)) for name, error in errors.items()}

    in_order = {}
    for destination in destinations:
        if destination.name in outcomes:
            in_order[destination.name] = outcomes[destination.name]
        else:
            twin = by_address[destination.ssh].name
            in_order[destination.name] = OrderOutcome(False, f"The fleet file gives it the ssh address of {twin}.")
    return in_order


def _land(vehicle: VehicleConnection, assume_clear: Sequence[str]) -> OrderOutcome:
    """Names become agent numbers by the vehicle's own release, since the fleet file may have changed since."""
    release = _current_release(vehicle)
    if release is None or release.has_old_node:
        return OrderOutcome.of(vehicle.installer.order("land"))

    clear = [str(agent) for agent, name in enumerate(release.names) if name in assume_clear]
    answer = vehicle.installer.order(" ".join(["land", *clear]))
    blockers = [release.names[agent] for agent in answer.get("blocked_by", []) if agent < len(release.names)]
    return _with_advice(OrderOutcome.of(answer), blockers)


def _with_advice(outcome: OrderOutcome, blockers: list[str]) -> OrderOutcome:
    """`blockers` names the silent UAVs that have stopped a landing."""
    if not blockers:
        return outcome
    flags = " ".join(f"--assume-clear {shlex.quote(name)}" for name in blockers)
    return OrderOutcome(
        False,
        f"{outcome.words} The node no longer hears {', '.join(blockers)}. If you can see that the way down is clear, "
        f"land again with {flags}.",
    )


def _current_release(vehicle: VehicleConnection) -> "Release | None":
    """None if it cannot be read, which must not stop a landing."""
    from .release import installed_releases  # this brings numpy, for which an order by radio must not wait

    try:
        releases = installed_releases(vehicle)
    except CoveyError:
        return None
    return releases[0].description if releases else None
