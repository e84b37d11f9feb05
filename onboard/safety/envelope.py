"""The safety envelope: it turns the velocity that the policy wants into one that may be flown. It does no I/O.

Its one rule: a velocity is commanded only if the UAV could still brake from it, inside the geofence and clear of
wherever each other UAV may be by now. Otherwise the UAV brakes, which the step before had shown to be safe. Vectors are
complex numbers, in metres along the map's axes from its centre. docs/safety.md has the assumptions.
"""

import cmath
import math
from collections.abc import Sequence
from enum import Enum
from typing import NamedTuple

from ..controllers.contract import SETPOINT_PERIOD_S, STALE_POSITION_S, Motion
from .airspace import Airspace
from .braking import DRIFT_M, Braking
from .geofence import Geofence
from .separation import Disc, OtherUav, Separation

CLIMB_MPS = 1.5
CLIMB_GAIN_PER_S = 0.6
DRIFT_GAIN_PER_S = 0.6
_DETOURS = [
    cmath.rect(share, math.radians(turn_deg)) for share, turn_deg in [(1, 0), (1, -45), (1, 45), (0.5, -90), (0.5, 90)]
]
"""Factors that slow and turn a velocity, in the order in which they are tried."""


class Intervention(Enum):
    """Why a UAV did not fly as its policy wanted. Flight records count these by their values."""

    FENCE = "fence"
    SEPARATION = "separation"
    SPEED = "speed"
    ACCELERATION = "acceleration"
    STALE_POSITION = "stale_position"
    POOR_ACCURACY = "poor_accuracy"
    STALE_SENSOR = "stale_sensor"
    STALLED_POLICY = "stalled_policy"
    OVERRUN = "overrun"
    RELEASED = "released"


class Setpoint(NamedTuple):
    velocity: complex
    climb_mps: float
    interventions: set[Intervention]


class Envelope:
    """One is made for each start, so it begins from rest."""

    def __init__(self, space: Airspace, agent: int, firmware_lag_s: float = 0.0) -> None:
        self._space = space
        self._lag_s = max(space.lag_s, firmware_lag_s)
        self._braking = Braking(space)
        self._geofence = Geofence(space)
        self._separation = Separation(space, agent)
        self.planned = 0j
        """The velocity before any correction for drift."""
        self._sent = 0j
        self._climb_mps = 0.0
        self._path: complex | None = None

    def step(
        self, wanted: complex, own: Motion | None, others: Sequence[OtherUav], now_s: float, elapsed_s: float
    ) -> Setpoint:
        if own is None or now_s - own.time_s > STALE_POSITION_S:
            return self.brake(elapsed_s, Intervention.STALE_POSITION)
        elapsed_s = min(elapsed_s, 2 * SETPOINT_PERIOD_S)
        own = own._replace(position=own.position + own.velocity * (now_s - own.time_s))
        interventions = set[Intervention]()

        limited = limit_length(wanted, self._space.top_speed_mps)
        if _differ(limited, wanted):
            interventions.add(Intervention.SPEED)

        fenced = self._geofence.limit(own.position, limited)
        if _differ(fenced, limited):
            interventions.add(Intervention.FENCE)

        discs = self._separation.discs(own, others, now_s)
        planned = self._plan(fenced, own.position, discs, elapsed_s, interventions)
        drift_correction = self._drift_correction(own, elapsed_s)
        self.planned = planned

        height_error_m = self._separation.layer_m - own.height_m
        climb_mps = _clamp(CLIMB_GAIN_PER_S * height_error_m, CLIMB_MPS)
        if abs(height_error_m) > self._space.error_m and self._separation.in_the_way_to_layer(own, others):
            climb_mps = 0.0
            interventions.add(Intervention.SEPARATION)
        return self._smooth(planned + drift_correction, climb_mps, elapsed_s, interventions)

    def brake(self, elapsed_s: float, reason: Intervention) -> Setpoint:
        """Slow to a stop without using the position."""
        elapsed_s = min(elapsed_s, 2 * SETPOINT_PERIOD_S)
        self.planned = self._ramp(0j, elapsed_s)
        self._path = None
        return self._smooth(self.planned, 0.0, elapsed_s, {reason})

    def _plan(
        self, target: complex, position: complex, discs: list[Disc], elapsed_s: float, interventions: set[Intervention]
    ) -> complex:
        """Head for the target velocity, or for the first detour that is clear, or else brake."""
        for detour in _DETOURS:
            velocity = self._ramp(target * detour, elapsed_s)
            obstacle = self._obstacle(position, velocity, discs)
            if obstacle is None:
                if _differ(velocity, target * detour):
                    interventions.add(Intervention.ACCELERATION)
                return velocity
            interventions.add(obstacle)
        return self._ramp(0j, elapsed_s)

    def _obstacle(self, position: complex, velocity: complex, discs: list[Disc]) -> Intervention | None:
        """What the UAV could not brake for, from this velocity."""
        speed_mps = abs(velocity)
        if speed_mps == 0:
            return None
        braking_run = velocity / speed_mps * self._braking.distance_m(speed_mps)
        if self._geofence.blocks(position, braking_run):
            return Intervention.FENCE
        if self._separation.blocks(discs, braking_run):
            return Intervention.SEPARATION
        return None

    def _ramp(self, target: complex, elapsed_s: float) -> complex:
        return self.planned + limit_length(target - self.planned, self._braking.deceleration_mps2 * elapsed_s)

    def _drift_correction(self, own: Motion, elapsed_s: float) -> complex:
        """A velocity setpoint holds no position, so this follows where the planned velocities should have led.

        A UAV that is off that path by more than half of DRIFT_M is steered back.
        """
        settles_at = own.position + own.velocity * self._lag_s
        error = 0j
        if self._path is not None:
            error = limit_length(self._path + self.planned * elapsed_s - settles_at, DRIFT_M)
        self._path = settles_at + error
        return DRIFT_GAIN_PER_S * (error - limit_length(error, DRIFT_M / 2))

    def _smooth(
        self, velocity: complex, climb_mps: float, elapsed_s: float, interventions: set[Intervention]
    ) -> Setpoint:
        """Keep the setpoint itself within the limits on speed and acceleration."""
        most_change_mps = self._space.acceleration_mps2 * elapsed_s
        self._sent += limit_length(limit_length(velocity, self._space.top_speed_mps) - self._sent, most_change_mps)
        self._climb_mps += _clamp(climb_mps - self._climb_mps, most_change_mps)
        return Setpoint(self._sent, self._climb_mps, interventions)


def limit_length(vector: complex, length: float) -> complex:
    return vector * (length / abs(vector)) if abs(vector) > length else vector


def _clamp(value: float, most: float) -> float:
    return max(-most, min(most, value))


def _differ(first: complex, second: complex) -> bool:
    return abs(first - second) > 1e-6
