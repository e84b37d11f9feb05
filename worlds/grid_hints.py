"""The pieces from which the grid worlds build their training hints: input features and privileged facts."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..onboard.policy.world_spec import Group
from .contract import Array, Floats
from .kernel import kernel
from .layout import DIRECTIONS, RING, bumps, square


class Ring(NamedTuple):
    """Eight Gaussian bumps on a circle around an agent. Lengths are in cells."""

    radius: float
    sigma: float
    weight: float


def ring_filter(*rings: Ring) -> Floats:
    """What one thing at each offset adds to each bump of these rings [side, side, 8 × rings]."""
    reach = round(max(ring.radius + 2 * ring.sigma for ring in rings))
    offsets = square(reach).reshape(2 * reach + 1, -1, 2)
    return np.concatenate([ring.weight * bumps(offsets, ring.radius, ring.sigma) for ring in rings], -1, dtype="f4")


def filter_around(cells: Array, field: Array, weights: Floats) -> Floats:
    """Apply a `ring_filter` to field [copies, x, y] around the agents' cells. Returns [copies, agents, bumps]."""
    out = np.zeros((*cells.shape[:2], weights.shape[2]), np.float32)
    _filter_around(cells, np.ascontiguousarray(field, np.float32), weights, out)
    return out


def count_by_cell(things: Array, shape: tuple[int, ...]) -> Floats:
    """things [copies, n, (x, y, ...)] -> how many are in each cell [copies, x, y]."""
    counts = np.zeros(shape, np.float32)
    copies = np.arange(len(things))[:, None]
    np.add.at(counts, (copies, things[..., 0], things[..., 1]), np.float32(1))
    return counts


def feature_map(group: Group, blocks: Sequence[tuple[str, Array]], centre: float, size: int) -> tuple[Floats, Floats]:
    """The weights and the bias of a linear map from a group's observation to its input features.

    A block is the name of a part of the observation, and that part's weights [length, features]. The map gives each
    block's features in turn, then the agent's offset from the map's centre along a ring's directions, then its (x, y).
    """
    rows = observation_slices(group)
    position = np.zeros((group.inputs, 2))
    for axis, name in enumerate("xy"):
        position[rows[name], axis] = 2.0 ** np.arange(rows[name].stop - rows[name].start)
    columns = []
    for name, block in blocks:
        column = np.zeros((group.inputs, block.shape[1]))
        column[rows[name]] = block
        columns.append(column)
    weights = np.concatenate([*columns, position @ DIRECTIONS.T / (size / 2), position], 1)
    weights[np.abs(weights) < 1e-4] = 0
    bias = np.zeros(weights.shape[1])
    bias[-2 - RING.size : -2] = -centre * DIRECTIONS.sum(1) / (size / 2)
    return weights.astype(np.float32), bias.astype(np.float32)


def observation_slices(group: Group) -> dict[str, slice]:
    """Where each part lies in the group's observation."""
    ends = np.cumsum([length for _, length in group.observation])
    return {name: slice(end - length, end) for (name, length), end in zip(group.observation, ends, strict=True)}


@kernel
def apply_feature_map(observation: Array, first: int, end: int, weights: Array, bias: Array, out: Array) -> None:
    """For agents `first` to `end` − 1. Most of an observation is zero, so this beats a matrix product."""
    for copy in range(len(out)):
        for agent in range(first, end):
            features = out[copy, agent]
            for feature in range(len(bias)):
                features[feature] = bias[feature]
            for entry in range(len(weights)):
                amount = observation[copy, agent, entry]
                if amount:
                    for feature in range(len(bias)):
                        features[feature] += amount * weights[entry, feature]


@kernel
def _filter_around(cells: Array, field: Array, weights: Array, out: Array) -> None:
    reach = len(weights) // 2
    for copy in range(len(cells)):
        xs, ys = np.nonzero(field[copy] > 0)
        for agent in range(cells.shape[1]):
            sums = out[copy, agent]
            for spot in range(len(xs)):
                dx = xs[spot] - cells[copy, agent, 0]
                dy = ys[spot] - cells[copy, agent, 1]
                if abs(dx) <= reach and abs(dy) <= reach:
                    amount = field[copy, xs[spot], ys[spot]]
                    row = weights[dx + reach, dy + reach]
                    for bump in range(len(sums)):
                        sums[bump] += amount * row[bump]
