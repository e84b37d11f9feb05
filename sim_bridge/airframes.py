"""Simulated multicopters in flight: a velocity loop with lag, in gusty wind, with a wandering position error."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np
import shapely

from ..onboard.safety.airspace import Airspace
from ..worlds.contract import Array
from .simulated_autopilot import SimulatedAutopilot

STEP_S = 0.05
DRAG_PER_S = 0.3
INTEGRAL_S = 5.0
"""How slowly the velocity loop learns to lean against the wind."""
MOST_THRUST_MPS2 = 8.0
GUST_SHARE = 1 / 3
"""The gusts' standard deviation, as a share of the wind."""
GUST_S = 4.0
NOISE_S = 3.0
"""How long a gust and a position error last."""


@dataclass(frozen=True)
class Conditions:
    lag_s: float = 0.3
    wind_mps: float = 3.0
    noise_m: float = 0.5
    """The standard deviation on each axis."""


class Airframes:
    """Arrays are [uavs, 3]: x and y in metres from the map's centre, and the height."""

    def __init__(self, space: Airspace, places: Array, conditions: Conditions, random: np.random.Generator) -> None:
        self._space = space
        self._allowed = _allowed_area(space)
        self.conditions = conditions
        self._random = random
        self.place = np.array(places, float)
        self.velocity = np.zeros(places.shape)
        self.setpoint = np.zeros(places.shape)
        angle = random.uniform(0, 2 * np.pi)
        self._wind = conditions.wind_mps * np.array([np.cos(angle), np.sin(angle), 0])
        self._trim = np.tile(-DRAG_PER_S * self._wind, (len(places), 1))
        self._gust, self._error = random.standard_normal((2, *places.shape))
        self._outside = np.zeros(len(places), bool)
        self._close = np.zeros((len(places), len(places)), bool)
        self.flown_m = np.zeros(len(places))
        self.fence_breaches = 0
        """How often a UAV has crossed the fence or the ceiling."""
        self.separation_breaches = 0
        """How often a pair has come too close."""

    def measured(self) -> Array:
        return np.asarray(self.place + self.conditions.noise_m * self._error)

    def talk(self, autopilots: Sequence[SimulatedAutopilot], now_s: float) -> None:
        """Give each autopilot its measurements, and take its setpoint."""
        x, y, height = self.measured().T
        places = np.column_stack([*self._space.frame.to_earth(x, y), np.where(self.place[:, 2] > 0, height, 0)])
        for uav, autopilot in enumerate(autopilots):
            self.setpoint[uav] = autopilot.step(now_s, places[uav].tolist(), self.velocity[uav].tolist())

    def step(self) -> None:
        """Advance by STEP_S. A UAV on the ground stays there."""
        kicks = self._random.standard_normal((2, *self.place.shape))
        for state, lasts_s, kick in zip((self._gust, self._error), (GUST_S, NOISE_S), kicks, strict=True):
            state += -state * STEP_S / lasts_s + np.sqrt(2 * STEP_S / lasts_s) * kick
        air = self._wind + GUST_SHARE * self.conditions.wind_mps * self._gust * (1, 1, 0.3)
        demand = (self.setpoint - self.velocity) / max(self.conditions.lag_s, STEP_S)
        self._trim += np.clip(demand, -1, 1) * STEP_S / INTEGRAL_S
        thrust = np.clip(demand + self._trim + DRAG_PER_S * self.setpoint, -MOST_THRUST_MPS2, MOST_THRUST_MPS2)
        self.velocity += (thrust + DRAG_PER_S * (air - self.velocity)) * STEP_S
        self.velocity[self.place[:, 2] <= 0] = 0
        self.place += self.velocity * STEP_S
        self.flown_m += np.hypot(self.velocity[:, 0], self.velocity[:, 1]) * STEP_S
        self._count_breaches()

    def _count_breaches(self) -> None:
        space = self._space
        place = self.place
        outside = ~shapely.intersects_xy(self._allowed, place[:, 0], place[:, 1]) | (place[:, 2] > space.ceiling_m)
        offsets = place[:, None] - place
        close = np.einsum("ijk,ijk->ij", offsets, offsets) < space.separation_m**2
        np.fill_diagonal(close, False)
        self.fence_breaches += int((outside & ~self._outside).sum())
        self.separation_breaches += int((close & ~self._close).sum()) // 2
        self._outside = outside
        self._close = close


def _allowed_area(space: Airspace) -> Any:
    """Breaches are counted with a library's geometry, apart from the node's own, so that a slip in that shows."""
    half_m = space.half_width_m
    polygons = [shapely.Polygon(ring) for ring in space.fence] or [shapely.box(-half_m, -half_m, half_m, half_m)]
    area = reduce(shapely.symmetric_difference, polygons)
    shapely.prepare(area)
    return area
