"""What training may know of UAV-MBS's true map, and a UAV may not: privileged facts, and credit for the score."""

from functools import cache
from typing import NamedTuple

import numpy as np

from ..contract import Array
from ..kernel import kernel
from ..layout import RING, SCALAR, bumps, square, squared_distances_to_ring
from .rules import Ranges, State

BELIEF = RING * 5
"""The rings about PoIs, which a UAV learns to predict."""
PRIVILEGED = RING * 7 + SCALAR * 3
SIGHT_CELLS = 56
"""How far the privileged facts reach."""
COVERED_DISCOUNT = 0.8
SPEED_COST = 0.9

# Where each kind of fact begins. The last is the share of the episode that has passed, which the world adds.
_GAINS_AT = 0
_POIS_AT = 16
_UAVS_AT = 40
_SCALARS_AT = 56
_TABLE_SIDE = 2 * SIGHT_CELLS + 1


class RingTables(NamedTuple):
    """What one thing at each offset adds to the rings, each [offsets, facts].

    The tables are kept apart because the gains reach only 2·R_cov, and reading the tables is most of the cost.
    """

    poi_gains: Array
    poi_bumps: Array
    uav_bumps: Array


def coverage_gain(offsets: Array, radius: float, r_cov: int) -> Array:
    """[..., 8]: what a PoI at each offset adds to the PoIs covered when the UAV moves to a point of a ring."""
    covered_after = np.clip(r_cov + 0.7 - np.sqrt(squared_distances_to_ring(offsets, radius)), 0, 1)
    covered_now = squared_distances_to_ring(offsets, 0) <= r_cov**2
    return np.asarray(covered_after - covered_now)


@cache
def ring_tables(r_cov: int) -> RingTables:
    offsets = square(SIGHT_CELLS)
    gains = [0.6 * coverage_gain(offsets, 0.3 * r_cov, r_cov), 0.4 * coverage_gain(offsets, 0.7 * r_cov, r_cov)]
    pois = [0.5 * bumps(offsets, 14, 6), 0.35 * bumps(offsets, 24, 8), 0.2 * bumps(offsets, 40, 12)]
    uavs = [bumps(offsets, 14, 7), 0.5 * bumps(offsets, 32, 12)]
    return RingTables(*(np.concatenate(rings, -1, dtype=np.float32) for rings in (gains, pois, uavs)))


@kernel
def privileged(state: State, ranges: Ranges, steps: int, tables: RingTables, out: Array) -> None:
    """Around each UAV: rings of the PoIs that no other UAV covers, and of the other UAVs.

    Then the number of PoIs that the UAV covers alone, and how long those have been covered. The lists are filled
    without a branch: an entry is always written, and stays only if the count then moves past it.
    """
    cell = state.cell
    poi = state.poi
    near = state.near
    near_count = state.near_count
    cover = state.cover
    covered_steps = state.covered_steps
    copies, uavs, pois = near.shape
    # These shapes are given so that the compiler knows each table's width.
    poi_gains = tables.poi_gains.reshape(_TABLE_SIDE**2, _POIS_AT - _GAINS_AT)
    poi_bumps = tables.poi_bumps.reshape(_TABLE_SIDE**2, _UAVS_AT - _POIS_AT)
    uav_bumps = tables.uav_bumps.reshape(_TABLE_SIDE**2, _SCALARS_AT - _UAVS_AT)
    free_pois = np.empty(pois, np.int64)
    rows_in_sight = np.empty(max(pois, uavs), np.uint32)
    rows_in_reach = np.empty(pois, np.uint32)
    reach = min(2 * ranges.r_cov, SIGHT_CELLS)
    for copy in range(copies):
        uncovered = 0
        for point in range(pois):
            free_pois[uncovered] = point
            uncovered += cover[copy, point] == 0
        for uav in range(uavs):
            x, y = cell[copy, uav, 0], cell[copy, uav, 1]
            free = uncovered
            own_covered_steps = 0
            for slot in range(near_count[copy, uav]):
                point = near[copy, uav, slot]
                dx = poi[copy, 0, point] - x
                dy = poi[copy, 1, point] - y
                if cover[copy, point] == 1 and dx * dx + dy * dy <= ranges.r_cov * ranges.r_cov:
                    free_pois[free] = point
                    free += 1
                    own_covered_steps += covered_steps[copy, point]

            in_sight = 0
            in_reach = 0
            for slot in range(free):
                dx = poi[copy, 0, free_pois[slot]] - x
                dy = poi[copy, 1, free_pois[slot]] - y
                rows_in_sight[in_sight] = rows_in_reach[in_reach] = _table_row(dx, dy)
                in_sight += dx * dx + dy * dy <= SIGHT_CELLS * SIGHT_CELLS
                in_reach += dx * dx + dy * dy <= reach * reach
            _sum_rows(poi_gains, rows_in_reach, in_reach, out[copy, uav], _GAINS_AT)
            _sum_rows(poi_bumps, rows_in_sight, in_sight, out[copy, uav], _POIS_AT)

            in_sight = 0
            for other in range(uavs):
                dx = cell[copy, other, 0] - x
                dy = cell[copy, other, 1] - y
                rows_in_sight[in_sight] = _table_row(dx, dy)
                in_sight += other != uav and dx * dx + dy * dy <= SIGHT_CELLS * SIGHT_CELLS
            _sum_rows(uav_bumps, rows_in_sight, in_sight, out[copy, uav], _UAVS_AT)
            out[copy, uav, _SCALARS_AT] = 0.25 * (free - uncovered)
            out[copy, uav, _SCALARS_AT + 1] = 0.25 * own_covered_steps / steps


@kernel
def _table_row(dx: int, dy: int) -> int:
    return (dx + SIGHT_CELLS) * _TABLE_SIDE + dy + SIGHT_CELLS


@kernel
def _sum_rows(table: Array, rows: Array, count: int, out: Array, first: int) -> None:
    """Write the sum of the first `count` of these rows from out[first] on.

    It takes a ring at a time, with a variable for each of the eight sums, so that they stay in registers.
    """
    for ring in range(0, table.shape[1], 8):
        a = b = c = d = e = f = g = h = np.float32(0)
        column = np.uint64(ring)
        for slot in range(count):
            row = table[rows[slot], column:]
            a, b, c, d = a + row[0], b + row[1], c + row[2], d + row[3]
            e, f, g, h = e + row[4], f + row[5], g + row[6], h + row[7]
        for direction, total in enumerate((a, b, c, d, e, f, g, h)):
            out[first + ring + direction] = total


@kernel
def credit(state: State, ranges: Ranges, steps: int, out: Array) -> None:
    """The first-order effect of each UAV's last step on log CFE, in steps of covering a new PoI, times 3.

    log CFE = 3·log Σc − log Σc² − log energy, plus a constant. So a PoI is worth less the longer it has been
    covered. COVERED_DISCOUNT and SPEED_COST are that formula's slopes at a good policy's scores.
    """
    cell = state.cell
    energy = state.energy
    poi = state.poi
    near = state.near
    near_count = state.near_count
    cover = state.cover
    covered_steps = state.covered_steps
    for copy in range(out.shape[0]):
        for uav in range(out.shape[1]):
            total = SPEED_COST * (1 - 2 * energy[copy, uav])
            for slot in range(near_count[copy, uav]):
                point = near[copy, uav, slot]
                dx = poi[copy, 0, point] - cell[copy, uav, 0]
                dy = poi[copy, 1, point] - cell[copy, uav, 1]
                if cover[copy, point] == 1 and dx * dx + dy * dy <= ranges.r_cov * ranges.r_cov:
                    total += 1 - COVERED_DISCOUNT * covered_steps[copy, point] / steps
            out[copy, uav] = 3 * total
