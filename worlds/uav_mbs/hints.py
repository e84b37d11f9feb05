"""What UAV-MBS offers the `fast` preset: a first map, facts about the true map, and credit for the score."""

from functools import cache

import numpy as np

from ...onboard.tasks.uav_mbs import BITS, visible_offsets
from ..contract import Array, TrainingHints
from ..kernel import kernel
from ..layout import DIRECTIONS, RING, SCALAR, bumps, ring_squares
from .rules import Ranges, State
from .settings import UavMbsSettings

FEATURE_RINGS = 10
FEATURES = RING * FEATURE_RINGS + SCALAR * 3
BELIEF, PRIVILEGED = RING * 5, RING * 7 + SCALAR * 3
_GAINS, _BUMPS, _UAV_BUMPS = 16, 24, 16
SIGHT_CELLS = 56
"""How far the privileged facts reach."""
WEAR, SPEED_COST = 0.8, 0.9


def _gain(offsets: Array, radius: float, r_cov: int) -> Array:
    """[..., 8]: what a PoI at each offset adds to the PoIs covered when the UAV moves to a point of a ring."""
    after = np.clip(r_cov + 0.7 - np.sqrt(ring_squares(offsets, radius)), 0, 1)
    return np.asarray(after - (ring_squares(offsets, 0) <= r_cov**2))


@cache
def make_hints(r_cov: int, r_obs: int, size: int) -> TrainingHints:
    """The first map leaves out the agent's index, so a policy on it flies the same under any numbering."""
    settings = UavMbsSettings(r_cov=r_cov, r_obs=r_obs, size=size)
    group = settings.spec().groups[0]
    offsets = visible_offsets(r_obs)
    paired = (offsets.min(axis=1) > -r_obs)[:, None]  # two cells have no mirror image in the view
    centre = ring_squares(offsets, 0)[:, :1]

    weights = np.zeros((group.inputs, FEATURES.size + 2))
    bias = np.zeros(FEATURES.size + 2)
    x, y, uavs, pois, walls, velocity, _ = np.split(weights, np.cumsum([n for _, n in group.observation])[:-1])
    x[:, -2] = y[:, -1] = 2.0 ** np.arange(BITS)

    rings = [slice(8 * ring, 8 * ring + 8) for ring in range(FEATURE_RINGS)]
    pois[:, rings[0]] = 0.6 * _gain(offsets, 0.2 * r_cov, r_cov) * paired
    pois[:, rings[1]] = 0.4 * _gain(offsets, 0.5 * r_cov, r_cov) * paired
    pois[:, rings[2]] = 0.6 * bumps(offsets, 0.4 * r_obs, 0.22 * r_obs) * paired
    pois[:, rings[3]] = 0.7 * bumps(offsets, 0.9 * r_obs, 0.26 * r_obs) * paired
    uavs[:, rings[4]] = 1.5 * bumps(offsets, 0.4 * r_obs, 0.25 * r_obs) * paired
    uavs[:, rings[5]] = 1.5 * bumps(offsets, 0.9 * r_obs, 0.3 * r_obs) * paired
    wall_bumps = bumps(offsets, 0.8 * r_obs, 0.35 * r_obs) * paired
    walls[:, rings[6]] = wall_bumps / wall_bumps.sum(axis=0)
    velocity[:, rings[7]] = 1.5 * DIRECTIONS.T
    weights[:, rings[8]] = weights[:, -2:] @ DIRECTIONS.T / (size / 2)
    bias[rings[8]] = -(r_obs + (size - 1) / 2) * DIRECTIONS.sum(axis=1) / (size / 2)
    pois[:, rings[9]] = 0.7 * bumps(offsets, 0.7 * r_obs, 0.2 * r_obs) * paired

    scalars = 8 * FEATURE_RINGS
    pois[:, scalars : scalars + 1] = 0.25 * (centre <= r_cov**2) * paired
    pois[:, scalars + 1 : scalars + 2] = 0.2 * paired
    uavs[:, scalars + 2 : scalars + 3] = 0.7 * paired
    bias[:-2] -= uavs[centre.argmin(), :-2]  # a UAV always sees itself
    weights[np.abs(weights) < 1e-4] = 0
    maps, biases = (weights.astype(np.float32),), (bias.astype(np.float32),)
    return TrainingHints(maps, biases, FEATURES, (RING * 2 + SCALAR,), BELIEF, PRIVILEGED)


@cache
def sight_tables(r_cov: int) -> tuple[Array, Array, Array]:
    """What each offset adds to the privileged rings [side, side, facts]: a PoI's gains, its bumps, and a UAV's bumps.

    They are apart because the gains reach only 2·R_cov, and reading the tables is most of the cost.
    """
    span = np.arange(-SIGHT_CELLS, SIGHT_CELLS + 1)
    offsets = np.stack(np.meshgrid(span, span, indexing="ij"), axis=-1)
    gains = [0.6 * _gain(offsets, 0.3 * r_cov, r_cov), 0.4 * _gain(offsets, 0.7 * r_cov, r_cov)]
    pois = [0.5 * bumps(offsets, 14, 6), 0.35 * bumps(offsets, 24, 8), 0.2 * bumps(offsets, 40, 12)]
    uavs = [bumps(offsets, 14, 7), 0.5 * bumps(offsets, 32, 12)]
    first, second, third = (np.concatenate(rings, -1, dtype=np.float32) for rings in (gains, pois, uavs))
    return first, second, third


@kernel
def apply_map(index: Array, value: Array, count: Array, weights: Array, bias: Array, out: Array) -> None:
    """Listed observations -> features."""
    for copy in range(out.shape[0]):
        for uav in range(out.shape[1]):
            for feature in range(len(bias)):
                out[copy, uav, feature] = bias[feature]
            for entry in range(count[copy, uav]):
                row, amount = np.uint32(index[copy, uav, entry]), value[copy, uav, entry]
                for feature in range(len(bias)):
                    out[copy, uav, feature] += amount * weights[row, feature]


@kernel
def privileged(state: State, ranges: Ranges, steps: int, gains: Array, pois: Array, uavs: Array, out: Array) -> None:
    """Around each UAV: the PoIs that no other UAV covers, then the other UAVs; then its own PoIs and the time."""
    cell, poi, near, near_count, cover = state.cell, state.poi, state.near, state.near_count, state.cover
    covered_steps = state.covered_steps
    free = np.empty(cover.shape[1], np.int64)
    seen, close = np.empty(max(cover.shape[1], out.shape[1]), np.uint32), np.empty(cover.shape[1], np.uint32)
    side = 2 * SIGHT_CELLS + 1
    gains, pois = gains.reshape(side * side, _GAINS), pois.reshape(side * side, _BUMPS)
    uavs = uavs.reshape(side * side, _UAV_BUMPS)
    reach = min(2 * ranges.r_cov, SIGHT_CELLS)
    for copy in range(out.shape[0]):
        uncovered = 0
        for point in range(cover.shape[1]):
            free[uncovered] = point
            uncovered += cover[copy, point] == 0
        for uav in range(out.shape[1]):
            x, y, listed, worn = cell[copy, uav, 0], cell[copy, uav, 1], uncovered, 0
            for slot in range(near_count[copy, uav]):
                point = near[copy, uav, slot]
                dx, dy = poi[copy, 0, point] - x, poi[copy, 1, point] - y
                if cover[copy, point] == 1 and dx * dx + dy * dy <= ranges.r_cov * ranges.r_cov:
                    free[listed] = point
                    listed += 1
                    worn += covered_steps[copy, point]
            far = near_by = 0
            for slot in range(listed):  # an entry stays only if its count moves past it, which spares a branch
                dx, dy = poi[copy, 0, free[slot]] - x, poi[copy, 1, free[slot]] - y
                seen[far] = close[near_by] = (dx + SIGHT_CELLS) * side + dy + SIGHT_CELLS
                far += dx * dx + dy * dy <= SIGHT_CELLS * SIGHT_CELLS
                near_by += dx * dx + dy * dy <= reach * reach
            _sum_rows(gains, close, near_by, out[copy, uav], 0)
            _sum_rows(pois, seen, far, out[copy, uav], _GAINS)
            far = 0
            for other in range(out.shape[1]):
                dx, dy = cell[copy, other, 0] - x, cell[copy, other, 1] - y
                seen[far] = (dx + SIGHT_CELLS) * side + dy + SIGHT_CELLS
                far += other != uav and dx * dx + dy * dy <= SIGHT_CELLS * SIGHT_CELLS
            _sum_rows(uavs, seen, far, out[copy, uav], _GAINS + _BUMPS)
            out[copy, uav, _GAINS + _BUMPS + _UAV_BUMPS] = 0.25 * (listed - uncovered)
            out[copy, uav, _GAINS + _BUMPS + _UAV_BUMPS + 1] = 0.25 * worn / steps


@kernel
def _sum_rows(table: Array, rows: Array, count: int, out: Array, first: int) -> None:
    """A ring at a time, so that its eight sums stay in registers."""
    for ring in range(0, table.shape[1], 8):
        a = b = c = d = e = f = g = h = np.float32(0)
        at = np.uint64(ring)
        for slot in range(count):
            row = table[rows[slot], at:]
            a, b, c, d = a + row[0], b + row[1], c + row[2], d + row[3]
            e, f, g, h = e + row[4], f + row[5], g + row[6], h + row[7]
        for place, total in enumerate((a, b, c, d, e, f, g, h)):
            out[first + ring + place] = total


@kernel
def credit(state: State, ranges: Ranges, steps: int, out: Array) -> None:
    """The first-order effect of each UAV's last step on log CFE, in steps of covering a new PoI, times 3.

    log CFE = 3·log Σc − log Σc² − log energy, plus a constant. So a PoI is worth less the longer it has been
    covered. WEAR and SPEED_COST are that formula's slopes at a good policy's scores.
    """
    cell, poi, near, near_count, cover = state.cell, state.poi, state.near, state.near_count, state.cover
    covered_steps, energy = state.covered_steps, state.energy
    for copy in range(out.shape[0]):
        for uav in range(out.shape[1]):
            total = SPEED_COST * (1 - 2 * energy[copy, uav])
            for slot in range(near_count[copy, uav]):
                point = near[copy, uav, slot]
                dx, dy = poi[copy, 0, point] - cell[copy, uav, 0], poi[copy, 1, point] - cell[copy, uav, 1]
                if cover[copy, point] == 1 and dx * dx + dy * dy <= ranges.r_cov * ranges.r_cov:
                    total += 1 - WEAR * covered_steps[copy, point] / steps
            out[copy, uav] = 3 * total
