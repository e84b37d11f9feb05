"""The safety envelope: it turns what the policy wants into what may be flown. It does no I/O.

Its one rule: a velocity is commanded only if the UAV could still brake from it, inside the fence and clear of wherever
each other UAV may be by now. Otherwise the UAV brakes, which the step before had shown to be safe. Vectors are complex
numbers, in metres along the map's axes from its centre. docs/safety.md has the assumptions.
"""

import cmath
import math
from collections.abc import Mapping
from typing import NamedTuple

from ..node.vehicle import Fix, Sighting
from .airspace import Airspace

SETPOINT_PERIOD_S = 0.2
TIMEOUT_S = 1.0
"""The longest that an autopilot may fly on without a setpoint. Braking distances allow for it, so a node may die."""
STALE_S = 1.0
"""A position that is older is not flown on."""
CLIMB_MPS, CLIMB_GAIN = 1.5, 0.6
DRIFT_M = 2.0
"""How far wind may push a UAV off its commanded path. Past half of this, it is steered back."""
DRIFT_GAIN, DRIFT_SHARE = 0.6, 0.15
"""Steering back may use this share of the acceleration limit."""
_DETOURS = [cmath.rect(scale, math.radians(turn)) for scale, turn in ((1, 0), (1, -45), (1, 45), (0.5, -90), (0.5, 90))]


class Motion(NamedTuple):
    place: complex
    height_m: float
    velocity: complex
    time_s: float


class Setpoint(NamedTuple):
    velocity: complex
    climb_mps: float
    reasons: set[str]
    """Each way in which it is not what was wanted."""


class Envelope:
    def __init__(self, space: Airspace, agent: int) -> None:
        self._space, self.layer_m = space, space.layer_m(agent)
        self._braking = space.acceleration_mps2 * (1 - DRIFT_SHARE)
        self._fence_m = space.half_width_m - space.error_m - DRIFT_M
        self._reaction_s = space.lag_s + SETPOINT_PERIOD_S + TIMEOUT_S
        self.engage()

    def engage(self) -> None:
        """Begin from rest."""
        self.planned = self._sent = 0j
        """The velocity before any correction for drift."""
        self._climb = 0.0
        self._path: complex | None = None

    def step(
        self, wanted: complex, own: Motion | None, peers: Mapping[int, Sighting], now_s: float, elapsed_s: float
    ) -> Setpoint:
        space, reasons, elapsed_s = self._space, set[str](), min(elapsed_s, 2 * SETPOINT_PERIOD_S)
        if own is None or now_s - own.time_s > STALE_S:
            reasons.add("stale_position")
            self.planned, self._path = self._ramp(0j, elapsed_s), None
            return self._send(0j, 0.0, elapsed_s, reasons)
        own = own._replace(place=own.place + own.velocity * (now_s - own.time_s))

        target = _limit(wanted, space.top_speed_mps)
        _note(reasons, "speed", target, wanted)
        fenced = complex(self._fenced(own.place.real, target.real), self._fenced(own.place.imag, target.imag))
        _note(reasons, "fence", fenced, target)
        discs = self._discs(own, peers, now_s)
        for detour in _DETOURS:
            planned = self._ramp(fenced * detour, elapsed_s)
            if not (obstacle := self._obstacle(own, planned, discs)):
                _note(reasons, "acceleration", planned, fenced * detour)
                break
            reasons.add(obstacle)
        else:
            planned = self._ramp(0j, elapsed_s)
        drift = self._drift(own, elapsed_s)
        self.planned = planned

        climb = max(-CLIMB_MPS, min(CLIMB_MPS, CLIMB_GAIN * (self.layer_m - own.height_m)))
        if abs(self.layer_m - own.height_m) > space.error_m and self.in_the_way(own, self.layer_m, peers):
            climb = 0.0
            reasons.add("separation")
        return self._send(drift, climb, elapsed_s, reasons)

    def in_the_way(self, own: Motion, height_m: float, peers: Mapping[int, Sighting], doubt_m: float = 0) -> list[int]:
        """Those that this UAV could meet on its way straight up or down to a height, if they may have moved so far."""
        reach_m, span = self._space.apart_m + 2 * DRIFT_M + doubt_m, (own.height_m, height_m)

        def ahead(peer: int, fix: Fix) -> bool:
            heights = fix.height_m, self._space.layer_m(peer) if fix.airborne else fix.height_m
            behind = all((theirs - own.height_m) * (height_m - own.height_m) < 0 for theirs in heights)
            return self._overlap(span, heights) and not behind

        return [
            peer
            for peer, (fix, _) in peers.items()
            if abs(complex(fix.x_m, fix.y_m) - own.place) < reach_m and ahead(peer, fix)
        ]

    def _ramp(self, target: complex, elapsed_s: float) -> complex:
        return self.planned + _limit(target - self.planned, self._braking * elapsed_s)

    def _stopping_m(self, speed: float) -> float:
        return speed * self._reaction_s + speed**2 / (2 * self._braking)

    def _fenced(self, place: float, speed: float) -> float:
        """Along one axis: no faster towards either edge than stops before it. From outside, head back."""

        def fastest(gap_m: float) -> float:
            lead = self._braking * self._reaction_s
            return math.sqrt(lead**2 + 2 * self._braking * gap_m) - lead if gap_m > 0 else max(gap_m / 2, -1.0)

        return max(-fastest(self._fence_m + place), min(fastest(self._fence_m - place), speed))

    def _discs(self, own: Motion, peers: Mapping[int, Sighting], now_s: float) -> list[tuple[complex, float]]:
        """For each UAV that is not kept away by height: the offset and radius of the disc that it must be in."""
        space = self._space

        def shares_heights(peer: int, fix: Fix) -> bool:
            heights = fix.height_m, space.layer_m(peer)
            return fix.airborne and (not fix.enveloped or self._overlap((own.height_m, self.layer_m), heights))

        return [
            (
                complex(fix.x_m, fix.y_m) - own.place,
                2 * space.error_m + space.top_speed_mps * (now_s - then_s + STALE_S),
            )
            for peer, (fix, then_s) in peers.items()
            if shares_heights(peer, fix)
        ]

    def _overlap(self, ours: tuple[float, float], theirs: tuple[float, float]) -> bool:
        return max(min(ours) - max(theirs), min(theirs) - max(ours)) < self._space.apart_m

    def _obstacle(self, own: Motion, velocity: complex, discs: list[tuple[complex, float]]) -> str | None:
        """What the UAV could not brake for, from this velocity."""
        if not (speed := abs(velocity)):
            return None
        heading, run_m = velocity / speed, self._stopping_m(speed)
        end = own.place + heading * run_m
        for at, towards in (end.real, velocity.real), (end.imag, velocity.imag):
            if abs(at) > self._fence_m + 1e-6 and at * towards > 0:
                return "fence"
        clear_m = self._space.separation_m + 2 * DRIFT_M + self._stopping_m(self._space.top_speed_mps)
        for offset, radius in discs:
            ahead_m = (offset / heading).real
            leaving = ahead_m <= -radius  # every point of the disc lies behind
            if not leaving and abs(offset - heading * max(0, min(ahead_m, run_m))) < radius + clear_m:
                return "separation"
        return None

    def _drift(self, own: Motion, elapsed_s: float) -> complex:
        """A velocity setpoint holds no position, so this follows where the planned velocities should have led."""
        ahead = own.place + own.velocity * self._space.lag_s
        error = 0j if self._path is None else _limit(self._path + self.planned * elapsed_s - ahead, DRIFT_M)
        self._path = ahead + error
        return DRIFT_GAIN * (error - _limit(error, DRIFT_M / 2))

    def _send(self, drift: complex, climb: float, elapsed_s: float, reasons: set[str]) -> Setpoint:
        space, most = self._space, self._space.acceleration_mps2 * elapsed_s
        self._sent += _limit(_limit(self.planned + drift, space.top_speed_mps) - self._sent, most)
        self._climb += max(-most, min(most, climb - self._climb))
        return Setpoint(self._sent, self._climb, reasons)


def _limit(vector: complex, length: float) -> complex:
    return vector * (length / abs(vector)) if abs(vector) > length else vector


def _note(reasons: set[str], reason: str, given: complex, wanted: complex) -> None:
    if abs(given - wanted) > 1e-6:
        reasons.add(reason)
