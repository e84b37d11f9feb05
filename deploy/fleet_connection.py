"""Connections to several vehicles, and the same step on all of them at once."""

import contextlib
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import dataclass, field
from typing import Generic, TypeVar

from ..onboard.errors import CoveyError
from .connection import ConnectionLost, VehicleConnection
from .destinations import Destination

T = TypeVar("T")

Progress = Callable[[str, float], None]
"""Is called with a step's name, and the share of the vehicles that have finished the step."""
CLOSE_S = 15
MAX_REPEATS = 3
"""When more vehicles than this fail in the same words, a message gives those words once."""


@dataclass
class StepResults(Generic[T]):
    """Each vehicle is in one of these, by its name and in the fleet's order."""

    results: dict[str, T] = field(default_factory=dict)
    errors: dict[str, CoveyError] = field(default_factory=dict)


class FleetConnection:
    def __init__(self, vehicles: list[VehicleConnection], progress: Progress | None) -> None:
        self.vehicles = vehicles
        self._progress = progress

    @property
    def names(self) -> list[str]:
        return [vehicle.name for vehicle in self.vehicles]

    def try_on_each(self, step: str, work: Callable[[VehicleConnection], T]) -> StepResults[T]:
        """No vehicle waits for another, and one's failure stops no other."""
        self._report(step, 0)
        pool = ThreadPoolExecutor(len(self.vehicles))
        try:
            futures = {vehicle.name: pool.submit(work, vehicle) for vehicle in self.vehicles}
            for finished, _ in enumerate(as_completed(futures.values()), 1):
                self._report(step, finished / len(futures))
        finally:
            pool.shutdown(wait=False)  # After Ctrl-C, closing the connections is what ends the threads.

        outcome = StepResults[T]()
        for name, future in futures.items():
            try:
                outcome.results[name] = future.result()
            except CoveyError as error:
                outcome.errors[name] = error
        return outcome

    def require_of_each(self, step: str, work: Callable[[VehicleConnection], T], if_any_fails: str) -> dict[str, T]:
        """Unless every vehicle passes, raises a CoveyError that says `if_any_fails` and lists each failure."""
        outcome = self.try_on_each(step, work)
        if outcome.errors:
            raise CoveyError(list_by_vehicle(if_any_fails, outcome.errors))
        return outcome.results

    def hang_up(self) -> None:
        for vehicle in self.vehicles:
            vehicle.hang_up()

    def close(self) -> None:
        self.hang_up()
        deadline_s = time.monotonic() + CLOSE_S
        for vehicle in self.vehicles:
            vehicle.close(max(0, deadline_s - time.monotonic()))

    def _report(self, step: str, share: float) -> None:
        if self._progress:
            self._progress(step, share)


@contextlib.contextmanager
def connect(destinations: Sequence[Destination], progress: Progress | None = None) -> Iterator[FleetConnection]:
    """A vehicle that cannot be reached fails at its first request, not here."""
    connection = FleetConnection([], progress)
    try:
        for destination in destinations:
            connection.vehicles.append(VehicleConnection(destination))
        yield connection
    finally:
        connection.close()


def over_new_connection(vehicle: VehicleConnection, work: Callable[[VehicleConnection], T]) -> T:
    """For a vehicle whose connection is lost, or is still busy with a request that Ctrl-C has cut short."""
    with connect([vehicle.destination]) as connection:
        return work(connection.vehicles[0])


def reconnecting_once(vehicle: VehicleConnection, work: Callable[[VehicleConnection], T]) -> T:
    """For work that does no harm if it is done twice."""
    try:
        return work(vehicle)
    except ConnectionLost:
        return over_new_connection(vehicle, work)


def list_by_vehicle(heading: str, messages: Mapping[str, object]) -> str:
    """A heading, and under it a line for each vehicle."""
    names_by_message: dict[str, list[str]] = {}
    for name, message in messages.items():
        names_by_message.setdefault(str(message), []).append(name)
    lines = [heading]
    for message, names in names_by_message.items():
        if len(names) > MAX_REPEATS:
            lines.append(f"  {', '.join(names)}: {message}")
        else:
            lines += [f"  {name}: {message}" for name in names]
    return "\n".join(lines)
