"""The hand-written baseline: greedy on each UAV's own view, with no radio."""

import numpy as np

from ...onboard.tasks.uav_mbs import THRUST, TOP_SPEED_CELLS
from ..contract import Array
from ..kernel import kernel
from .rules import Ranges, State

MOVE_COST_POIS = 1.0
"""What a step at top speed must gain to be worth its energy."""


@kernel
def scripted(state: State, ranges: Ranges, heading: Array, actions: Array) -> None:
    """Settle where most visible PoIs are left by the visible UAVs; with none, cruise and bounce off the walls."""
    cell, poi = state.cell, state.poi
    top, served, seen = TOP_SPEED_CELLS, ranges.r_cov**2, ranges.r_obs**2
    free = np.empty((poi.shape[2], 2))
    for copy in range(cell.shape[0]):
        for uav in range(cell.shape[1]):
            x, y = cell[copy, uav, 0], cell[copy, uav, 1]
            count = 0
            for slot in range(state.near_count[copy, uav]):
                px, py = poi[copy, 0, state.near[copy, uav, slot]], poi[copy, 1, state.near[copy, uav, slot]]
                mine = (px - x) ** 2 + (py - y) ** 2
                taken = mine > seen
                for other in range(cell.shape[1]):
                    ox, oy = cell[copy, other, 0], cell[copy, other, 1]
                    if other != uav and (ox - x) ** 2 + (oy - y) ** 2 <= seen:
                        theirs = (px - ox) ** 2 + (py - oy) ** 2
                        taken |= theirs < served and (other < uav or mine >= served)
                if not taken:
                    free[count, 0], free[count, 1] = px - x, py - y
                    count += 1

            for axis in range(2):
                place = state.position[copy, uav, axis]
                if place < 0.1 or place > 0.9:
                    heading[copy, uav, axis] = abs(heading[copy, uav, axis]) * (1 if place < 0.5 else -1)
            want_x, want_y = top * heading[copy, uav, 0], top * heading[copy, uav, 1]
            best = 1.0
            for dx in range(-8, 9, 2):
                for dy in range(-8, 9, 2):
                    worth = -MOVE_COST_POIS * np.hypot(dx, dy) / (2 * top)
                    for slot in range(count):
                        worth += (free[slot, 0] - dx) ** 2 + (free[slot, 1] - dy) ** 2 < served
                    if worth > best:
                        best, want_x, want_y = worth, float(dx), float(dy)

            least = np.inf
            for action in range(len(THRUST)):
                vx = state.velocity[copy, uav, 0] * ranges.size + top * THRUST[action, 0]
                vy = state.velocity[copy, uav, 1] * ranges.size + top * THRUST[action, 1]
                scale = top / max(np.hypot(vx, vy), top)
                miss = np.hypot(vx * scale - want_x, vy * scale - want_y)
                if miss < least:
                    least, actions[copy, uav] = miss, action
