"""The hand-written baseline: greedy on each UAV's own view, with no radio."""

import numpy as np

from ...onboard.tasks.uav_mbs import THRUST, TOP_SPEED_CELLS
from ..contract import Array
from ..kernel import kernel
from .rules import Ranges, State

MOVE_COST_POIS = 1.0
"""What a step at top speed must gain to be worth its energy."""
SEARCH_CELLS = 8
"""A UAV weighs up every other cell within this offset as a place to settle."""


@kernel
def scripted(state: State, ranges: Ranges, heading: Array, actions: Array) -> None:
    """Settle where most visible PoIs are left by the visible UAVs; with none, cruise and bounce off the walls."""
    free_offsets = np.empty((state.poi.shape[2], 2))
    for copy in range(actions.shape[0]):
        for uav in range(actions.shape[1]):
            for axis in range(2):
                place = state.position[copy, uav, axis]
                if place < 0.1:
                    heading[copy, uav, axis] = abs(heading[copy, uav, axis])
                elif place > 0.9:
                    heading[copy, uav, axis] = -abs(heading[copy, uav, axis])
            cruise = TOP_SPEED_CELLS * heading[copy, uav, 0], TOP_SPEED_CELLS * heading[copy, uav, 1]
            count = _list_free_pois(state, ranges, copy, uav, free_offsets)
            wanted = _best_offset(free_offsets, count, ranges.r_cov, cruise)
            velocity = state.velocity[copy, uav, 0] * ranges.size, state.velocity[copy, uav, 1] * ranges.size
            actions[copy, uav] = _nearest_action(velocity, wanted)


@kernel
def _list_free_pois(state: State, ranges: Ranges, copy: int, uav: int, out: Array) -> int:
    """Write the offsets of the visible PoIs that no visible UAV takes, and return their number.

    Of two UAVs that both serve a PoI, the one with the lower number takes it.
    """
    cell = state.cell
    poi = state.poi
    served_squared = ranges.r_cov**2
    seen_squared = ranges.r_obs**2
    x, y = cell[copy, uav, 0], cell[copy, uav, 1]
    count = 0
    for slot in range(state.near_count[copy, uav]):
        point = state.near[copy, uav, slot]
        poi_x, poi_y = poi[copy, 0, point], poi[copy, 1, point]
        own_squared = (poi_x - x) ** 2 + (poi_y - y) ** 2
        is_free = own_squared <= seen_squared
        for other in range(cell.shape[1]):
            other_x, other_y = cell[copy, other, 0], cell[copy, other, 1]
            if other != uav and (other_x - x) ** 2 + (other_y - y) ** 2 <= seen_squared:
                other_serves = (poi_x - other_x) ** 2 + (poi_y - other_y) ** 2 < served_squared
                if other_serves and (other < uav or own_squared >= served_squared):
                    is_free = False
        if is_free:
            out[count, 0] = poi_x - x
            out[count, 1] = poi_y - y
            count += 1
    return count


@kernel
def _best_offset(pois: Array, count: int, r_cov: int, otherwise: tuple[float, float]) -> tuple[float, float]:
    """The offset from which most of these PoIs are served, less the cost of going there, if that is over one PoI."""
    best_worth = 1.0
    best = otherwise
    for dx in range(-SEARCH_CELLS, SEARCH_CELLS + 1, 2):
        for dy in range(-SEARCH_CELLS, SEARCH_CELLS + 1, 2):
            worth = -MOVE_COST_POIS * np.hypot(dx, dy) / (2 * TOP_SPEED_CELLS)
            for slot in range(count):
                worth += (pois[slot, 0] - dx) ** 2 + (pois[slot, 1] - dy) ** 2 < r_cov**2
            if worth > best_worth:
                best_worth = worth
                best = float(dx), float(dy)
    return best


@kernel
def _nearest_action(velocity: tuple[float, float], wanted: tuple[float, float]) -> int:
    """The thrust that brings the velocity nearest to the wanted one. Both are in cells a step."""
    least_miss = np.inf
    best = 0
    for action in range(len(THRUST)):
        vx = velocity[0] + TOP_SPEED_CELLS * THRUST[action, 0]
        vy = velocity[1] + TOP_SPEED_CELLS * THRUST[action, 1]
        scale = TOP_SPEED_CELLS / max(np.hypot(vx, vy), TOP_SPEED_CELLS)
        miss = np.hypot(vx * scale - wanted[0], vy * scale - wanted[1])
        if miss < least_miss:
            least_miss = miss
            best = action
    return best
