"""The geofence: a polygon, which may be concave and have holes. With no `fence`, it is the map's square edge."""

import math
from typing import NamedTuple

import numpy as np

from .airspace import Airspace
from .braking import DRIFT_M, Braking

RETURN_MPS = 1.0
"""The top speed at which a UAV that is past the margin heads back."""
PROJECTIONS = 4
"""How many edges may each turn a velocity. What is still wrong with it after that, `blocks` finds."""
SLACK_M = 1e-6


def margin_m(space: Airspace) -> float:
    """How far inside the fence a UAV must be able to stop. It covers position error and drift."""
    return space.error_m + DRIFT_M


class _Edge(NamedTuple):
    """One edge of the fence, as seen from the UAV."""

    start: complex
    end: complex
    nearest: complex


class _Surroundings(NamedTuple):
    position: complex
    is_inside: bool
    nearest: complex
    """From the UAV to the nearest point of the fence."""
    edges: list[_Edge]
    """Those that a braking run could come near."""


class Geofence:
    def __init__(self, space: Airspace) -> None:
        half_m = space.half_width_m
        square = ((-half_m, -half_m), (half_m, -half_m), (half_m, half_m), (-half_m, half_m))
        rings = [np.array(ring) @ (1, 1j) for ring in space.fence or [square]]
        starts = np.concatenate(rings)
        ends = np.concatenate([np.roll(ring, -1) for ring in rings])
        self._starts = starts[starts != ends]
        self._ends = ends[starts != ends]
        self._margin_m = margin_m(space)
        self._braking = Braking(space)
        self._reach_m = self._margin_m + self._braking.distance_m(space.top_speed_mps)
        self._last: _Surroundings | None = None

    def distance_outside_m(self, position: complex) -> float:
        """It is negative inside the fence."""
        around = self._surroundings(position)
        return -abs(around.nearest) if around.is_inside else abs(around.nearest)

    def limit(self, position: complex, velocity: complex) -> complex:
        """A velocity near this one, from which the UAV stops in time. Only its parts towards edges are cut, so the
        UAV slides along the fence. From outside, it heads straight back."""
        around = self._surroundings(position)
        if not around.is_inside:
            return RETURN_MPS * _direction(around.nearest)
        limits = [(_direction(edge.nearest), self._fastest_mps(abs(edge.nearest))) for edge in around.edges]
        for _ in range(PROJECTIONS if limits else 0):
            excess_mps, towards = max(
                ((_dot(velocity, towards) - fastest_mps, towards) for towards, fastest_mps in limits),
                key=lambda pair: pair[0],
            )
            if excess_mps <= 0:
                break
            velocity -= excess_mps * towards
        return velocity

    def blocks(self, position: complex, run: complex) -> bool:
        """Whether a braking run from this position would take the UAV into the margin, or deeper into it."""
        around = self._surroundings(position)
        if not around.is_inside:
            return _dot(_direction(run), _direction(around.nearest)) < math.cos(math.radians(50))
        return any(
            _gap_m(run, edge) < min(self._margin_m, abs(edge.nearest)) - SLACK_M
            for edge in around.edges
            if _dot(run, edge.nearest) > 0  # an edge is convex, so a run that begins away from it never comes nearer
        )

    def _fastest_mps(self, distance_m: float) -> float:
        """Towards an edge that is this far away. Inside the margin it is negative, which turns the UAV back."""
        gap_m = distance_m - self._margin_m
        if gap_m > 0:
            return self._braking.speed_mps(gap_m)
        return max(gap_m / 2, -RETURN_MPS)

    def _surroundings(self, position: complex) -> _Surroundings:
        """One step of the envelope asks several times about one position."""
        if self._last is None or self._last.position != position:
            self._last = self._look_around(position)
        return self._last

    def _look_around(self, position: complex) -> _Surroundings:
        starts = self._starts - position
        ends = self._ends - position
        along = ends - starts
        nearest = starts + along * (-starts / along).real.clip(0, 1)
        distances_m = np.abs(nearest)
        # A ray from the UAV along +x crosses the fence an odd number of times if the UAV is inside.
        straddles = (starts.imag > 0) != (ends.imag > 0)
        crosses = straddles & ((starts.conjugate() * ends).imag * along.imag > 0)
        near = distances_m < self._reach_m
        edges = list(map(_Edge, starts[near].tolist(), ends[near].tolist(), nearest[near].tolist()))
        return _Surroundings(position, bool(crosses.sum() % 2), complex(nearest[distances_m.argmin()]), edges)


def _gap_m(run: complex, edge: _Edge) -> float:
    """The least distance between an edge and a run that starts at the UAV."""
    along = edge.end - edge.start
    run_splits_edge = _cross(run, edge.start) * _cross(run, edge.end) < 0
    edge_splits_run = _cross(along, -edge.start) * _cross(along, run - edge.start) < 0
    if run_splits_edge and edge_splits_run:
        return 0.0
    from_the_runs_ends = min(abs(edge.nearest), _distance_m(run - edge.start, along))
    return min(from_the_runs_ends, _distance_m(edge.start, run), _distance_m(edge.end, run))


def _distance_m(point: complex, segment: complex) -> float:
    """From a point to the segment that begins at 0."""
    share = max(0.0, min(1.0, (point / segment).real))
    return abs(point - share * segment)


def _direction(vector: complex) -> complex:
    return vector / abs(vector) if vector else 0j


def _dot(first: complex, second: complex) -> float:
    return first.real * second.real + first.imag * second.imag


def _cross(first: complex, second: complex) -> float:
    return first.real * second.imag - first.imag * second.real
