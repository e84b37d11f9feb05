"""The geofence: the square edge of the map."""

from .airspace import Airspace
from .braking import DRIFT_M, Braking

RETURN_MPS = 1.0
"""The top speed at which a UAV that is past the margin heads back."""


class Geofence:
    """A UAV must always be able to stop a margin inside the fence. The margin covers position error and drift."""

    def __init__(self, space: Airspace) -> None:
        self._half_width_m = space.half_width_m
        self._limit_m = space.half_width_m - space.error_m - DRIFT_M
        self._braking = Braking(space)

    def distance_outside_m(self, position: complex) -> float:
        """It is negative inside the fence."""
        return max(abs(position.real), abs(position.imag)) - self._half_width_m

    def limit(self, position: complex, velocity: complex) -> complex:
        """The nearest velocity from which the UAV stops in time. Each axis is limited alone, so the UAV slides."""
        return complex(self._limit_axis(position.real, velocity.real), self._limit_axis(position.imag, velocity.imag))

    def blocks(self, position: complex, run: complex) -> bool:
        """Whether a braking run from this position would end past the margin, on its way out."""
        end = position + run
        axes = (end.real, run.real), (end.imag, run.imag)
        return any(abs(at) > self._limit_m + 1e-6 and at * towards > 0 for at, towards in axes)

    def _limit_axis(self, position_m: float, speed_mps: float) -> float:
        lowest_mps = -self._fastest_mps(self._limit_m + position_m)
        highest_mps = self._fastest_mps(self._limit_m - position_m)
        return max(lowest_mps, min(highest_mps, speed_mps))

    def _fastest_mps(self, gap_m: float) -> float:
        """Towards an edge that is this far away. Past the edge it is negative, which turns the UAV back."""
        if gap_m > 0:
            return self._braking.speed_mps(gap_m)
        return max(gap_m / 2, -RETURN_MPS)
