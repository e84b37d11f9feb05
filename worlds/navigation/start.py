"""Where the UAVs start an episode of Navigation, and where their goals are."""

import math
from typing import NamedTuple

import numpy as np

from ..contract import Array
from ..kernel import kernel
from .settings import LAG_RANGE_S, SPACING_M, NavigationSettings

WALL_MARGIN_M = 0.5
"""The circle of a crossing episode stays so far inside the walls."""


class Start(NamedTuple):
    positions: Array  # [agents, 2]
    goals: Array  # [agents, 2]
    lag_s: float


def draw_start(settings: NavigationSettings, random: np.random.Generator) -> Start:
    lag_s = random.uniform(*LAG_RANGE_S)
    if random.random() < settings.crossing:
        offsets = _on_circles(settings.agents, settings.size / 2, turn=random.uniform(0, 2 * math.pi))
        return Start(settings.size / 2 + offsets, settings.size / 2 - offsets, lag_s)
    return Start(_spaced_points(settings, random), _spaced_points(settings, random), lag_s)


def _on_circles(agents: int, half_side_m: float, turn: float) -> Array:
    """Evenly spaced points [agents, 2] on a circle around (0, 0). Those that do not fit go on smaller circles."""
    points: list[tuple[float, float]] = []
    radius_m = half_side_m - WALL_MARGIN_M
    while len(points) < agents:
        places = int(math.pi / math.asin(SPACING_M / 2 / radius_m)) if radius_m >= SPACING_M / 2 else 1
        count = min(places, agents - len(points))
        angles = turn + 2 * math.pi * np.arange(count) / count
        points += zip(radius_m * np.cos(angles), radius_m * np.sin(angles), strict=True)
        radius_m = max(0.0, radius_m - SPACING_M)
    return np.array(points)


def _spaced_points(settings: NavigationSettings, random: np.random.Generator) -> Array:
    """Uniform points [agents, 2]. One that falls too near an earlier one is drawn again."""
    points = np.empty((settings.agents, 2))
    placed = 0
    while placed < settings.agents:
        placed = _place(random.uniform(0, settings.size, (2 * settings.agents, 2)), points, placed)
    return points


@kernel
def _place(candidates: Array, points: Array, placed: int) -> int:
    """Add the candidates that keep their distance to the first `placed` points. Returns how many there are then."""
    for x, y in candidates:
        is_free = placed < len(points)
        for other in range(placed):
            is_free &= (points[other, 0] - x) ** 2 + (points[other, 1] - y) ** 2 >= SPACING_M**2
        if is_free:
            points[placed, 0] = x
            points[placed, 1] = y
            placed += 1
    return placed
