"""`deploy hold` and `deploy land`.

These orders make things safer, so nothing may keep one from a vehicle. They take no lock, read only the vehicles'
addresses from the fleet file, and go to each vehicle as soon as it is reached, whatever becomes of the others.
"""

import shlex
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..onboard.errors import CoveyError
from .connection import VehicleConnection
from .destinations import Destination, read_destinations, without
from .fleet_connection import Progress, connect
from .release import Release, installed_releases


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


def hold(
    fleet_file: str | Path, *, skip: Sequence[str] = (), progress: Progress | None = None
) -> dict[str, OrderOutcome]:
    def order_hold(vehicle: VehicleConnection) -> OrderOutcome:
        return OrderOutcome.of(vehicle.installer.order("hold"))

    return _order_each(Path(fleet_file), skip, "Ordering to hold", order_hold, progress)


def land(
    fleet_file: str | Path,
    *,
    skip: Sequence[str] = (),
    assume_clear: Sequence[str] = (),
    progress: Progress | None = None,
) -> dict[str, OrderOutcome]:
    """`assume_clear` names silent UAVs which the operator can see are beneath no other."""
    return _order_each(Path(fleet_file), skip, "Ordering to land", lambda each: _land(each, assume_clear), progress)


def _order_each(
    fleet_file: Path,
    skip: Sequence[str],
    step: str,
    give_order: Callable[[VehicleConnection], OrderOutcome],
    progress: Progress | None,
) -> dict[str, OrderOutcome]:
    destinations = without(read_destinations(fleet_file), skip)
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
            ordered = connection.try_on_each(step, give_order)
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
    outcome = OrderOutcome.of(answer)
    blockers = [release.names[agent] for agent in answer.get("blocked_by", []) if agent < len(release.names)]
    if not blockers:
        return outcome
    flags = " ".join(f"--assume-clear {shlex.quote(name)}" for name in blockers)
    return OrderOutcome(
        False,
        f"{outcome.words} The node no longer hears {', '.join(blockers)}. If you can see that the way down is clear, "
        f"land again with {flags}.",
    )


def _current_release(vehicle: VehicleConnection) -> Release | None:
    """None if it cannot be read, which must not stop a landing."""
    try:
        releases = installed_releases(vehicle)
    except CoveyError:
        return None
    return releases[0].description if releases else None
