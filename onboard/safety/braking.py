"""How far a UAV needs to stop, even if its node dies just after sending a setpoint."""

import math

from ..controllers.contract import LEAST_JERK_MPS3, SETPOINT_PERIOD_S, SETPOINT_TIMEOUT_S
from .airspace import Airspace

DRIFT_M = 2.0
"""How far wind may push a UAV off its commanded path."""
DRIFT_SHARE = 0.15
"""The share of the acceleration limit that is kept for steering against the wind."""
SLOWEST_AUTOPILOT_S = 1.0
"""ArduCopter trails a setpoint by up to this long. PX4 is quicker, but takes a moment to enter its failsafe."""


class Braking:
    """One formula serves every UAV, so that a node also knows how far its peers need."""

    def __init__(self, space: Airspace) -> None:
        self.deceleration_mps2 = space.acceleration_mps2 * (1 - DRIFT_SHARE)
        # Braking that builds up at a limited jerk goes as far as full braking that begins half as late.
        build_up_s = space.acceleration_mps2 / LEAST_JERK_MPS3 / 2
        lag_s = max(space.lag_s, SLOWEST_AUTOPILOT_S)
        self._reaction_s = SETPOINT_PERIOD_S + SETPOINT_TIMEOUT_S + lag_s + build_up_s

    def distance_m(self, speed_mps: float) -> float:
        return speed_mps * self._reaction_s + speed_mps**2 / (2 * self.deceleration_mps2)

    def speed_mps(self, distance_m: float) -> float:
        """The highest speed from which a UAV stops within this distance."""
        offset_mps = self.deceleration_mps2 * self._reaction_s
        return math.sqrt(offset_mps**2 + 2 * self.deceleration_mps2 * distance_m) - offset_mps
