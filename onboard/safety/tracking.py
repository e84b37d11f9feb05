"""Checks in flight that a UAV follows its setpoints, which every braking distance assumes."""

from collections import deque

from ..controllers.contract import Motion
from .envelope import Setpoint

TOLERANCE_MPS = 1.5
PATIENCE_S = 2.0
"""A gust may take a UAV past the tolerance for this long."""
MEMORY_LAGS = 3
"""After this many times its lag, a vehicle has all but forgotten a setpoint."""


class Tracking:
    """A lagging vehicle's velocity lies between its recent setpoints. One that is blown away or runs wild does not."""

    def __init__(self, lag_s: float, now_s: float) -> None:
        self._memory_s = MEMORY_LAGS * lag_s
        self._recent = deque([(now_s, (0.0, 0.0, 0.0))])
        self._followed_s = now_s

    def add(self, setpoint: Setpoint, own: Motion | None, now_s: float) -> None:
        self._recent.append((now_s, (setpoint.velocity.real, setpoint.velocity.imag, setpoint.climb_mps)))
        while self._recent[0][0] < now_s - self._memory_s:
            self._recent.popleft()
        if own is None or self._follows(own):
            self._followed_s = now_s

    def has_failed(self, now_s: float) -> bool:
        return now_s - self._followed_s > PATIENCE_S

    def _follows(self, own: Motion) -> bool:
        for axis, measured_mps in enumerate([own.velocity.real, own.velocity.imag, own.climb_mps]):
            commanded_mps = [velocity[axis] for _, velocity in self._recent]
            if not min(commanded_mps) - TOLERANCE_MPS <= measured_mps <= max(commanded_mps) + TOLERANCE_MPS:
                return False
        return True
