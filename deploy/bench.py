"""`deploy bench`: runs `covey bench` on every vehicle that is disarmed."""

from collections.abc import Sequence
from typing import Any

from .connection import VehicleConnection
from .destinations import check_names, without
from .fleet import Fleet
from .fleet_connection import Progress, StepResults, connect
from .probe import lock_if_disarmed

NEIGHBOURS = 4


def bench(
    fleet: Fleet, *, skip: Sequence[str] = (), assume_disarmed: Sequence[str] = (), progress: Progress | None = None
) -> StepResults[dict[str, Any]]:
    """Each vehicle's report, with its ticks paced at the fleet's rate."""

    def time_ticks(vehicle: VehicleConnection) -> dict[str, Any]:
        lock_if_disarmed(vehicle, assume_disarmed)
        return dict(vehicle.installer.bench(["--rate", str(fleet.rate_hz)]))

    check_names(fleet.vehicles, assume_disarmed)
    with connect(without(fleet.vehicles, skip), progress) as connection:
        return connection.try_on_each("Timing", time_ticks)


def paced_timing(report: dict[str, Any], backend: str) -> dict[str, Any] | None:
    """A back end's timing of a paced tick with 4 neighbours, from a report of `covey bench`."""
    for result in report["results"]:
        for timing in result["timings"]:
            if result["backend"] == backend and timing["paced"] and timing["neighbours"] == NEIGHBOURS:
                return dict(timing)
    return None
