"""What the worlds of whole cells share: their books, their neighbours, and the parts of their aids."""

from collections.abc import Sequence

import numpy as np

from ..onboard.policy.world_spec import Group, WorldSpec
from .contract import Array, Flags, Floats, HintedWorld, Scores, TrainingHints, check_actions, episode_random
from .kernel import kernel
from .layout import DIRECTIONS, bumps, square

MOVES = np.array([(-1, 0), (1, 0), (0, -1), (0, 1)])
"""The first four actions in Surviving and CTC."""
STOCK = 100, 121
"""The range of what a new resource point holds."""


class GridWorld(HintedWorld):
    """A subclass gives `_start`, `_advance` and `_look`, and keeps `cell` up to date."""

    def __init__(self, spec: WorldSpec) -> None:
        self.spec = spec
        self._group = spec.membership()
        self._actions = np.array([group.actions for group in spec.groups])[self._group]

    def _start(self, randoms: Sequence[np.random.Generator]) -> None:
        raise NotImplementedError

    def _advance(self, actions: Array, parts: Floats) -> None:
        raise NotImplementedError

    def _look(self, observation: Floats) -> None:
        raise NotImplementedError

    def reset(self, seed: int, episodes: Sequence[int]) -> None:
        shape = len(episodes), self.spec.agents
        randoms = [episode_random(seed, episode) for episode in episodes]
        self.cell = np.zeros((*shape, 2), np.int64)
        self._dice, self._whims = np.array([random.integers(1 << 63, size=2) for random in randoms], np.uint64).T.copy()
        self._observation = np.zeros((*shape, max(group.inputs for group in self.spec.groups)), np.float32)
        self._neighbours = np.zeros((*shape, shape[1]), bool)
        self._parts = np.zeros((*shape, len(self.reward_names)), np.float32)
        self._earned = np.zeros((shape[0], len(self.reward_names)))
        self._steps = 0
        self._start(randoms)

    def step(self, actions: Array) -> Floats:
        check_actions(actions, len(self.cell), self._actions)
        self._advance(actions, self._parts)
        self._steps += 1
        self._earned += self._parts.sum(1, np.float64)
        reward: Floats = np.einsum("cap->ca", self._parts)
        return reward

    def observe(self) -> Floats:
        self._look(self._observation)
        return self._observation

    def positions(self) -> Array:
        return self.cell

    def neighbours(self) -> Flags:
        _find_neighbours(self.cell, int(self.spec.r_com), self.spec.metric == "euclidean", self._neighbours)
        return self._neighbours

    def reward_parts(self) -> Floats:
        return self._parts

    def scores(self) -> Scores:
        return {"reward": self._earned.sum(1) / (self._steps * self.spec.agents)}

    def features(self, of: TrainingHints) -> Floats:
        observation, first = self.observe(), 0
        out = np.empty((*observation.shape[:2], len(of.feature_biases[0])), np.float32)
        for group, weights, bias in zip(self.spec.groups, of.feature_weights, of.feature_biases, strict=True):
            _apply_map(observation, first, first + group.agents, weights, bias, out)
            first += group.agents
        return out

    def credit(self) -> Floats:
        reward: Floats = self._parts.sum(-1)
        return reward

    @staticmethod
    def _count(things: Array, shape: tuple[int, ...]) -> Floats:
        """things [copies, n, (x, y, ...)] -> how many are in each cell [copies, x, y]."""
        field = np.zeros(shape, np.float32)
        np.add.at(field, (np.arange(len(things))[:, None], things[..., 0], things[..., 1]), np.float32(1))
        return field

    def _feel(self, field: Array, table: Floats) -> Floats:
        """field [copies, x, y] -> what it adds up to around each agent [copies, agents, facts]."""
        out = np.zeros((*self.cell.shape[:2], table.shape[2]), np.float32)
        _feel(self.cell, np.ascontiguousarray(field, np.float32), table, out)
        return out


def feeling(*rings: tuple[float, float, float]) -> Floats:
    """A table for `_feel` [side, side, facts], from each ring's radius, width and weight."""
    reach = round(max(radius + 2 * sigma for radius, sigma, _ in rings))
    offsets = square(reach).reshape(2 * reach + 1, -1, 2)
    return np.concatenate([weight * bumps(offsets, radius, sigma) for radius, sigma, weight in rings], -1, dtype="f4")


def first_map(group: Group, blocks: Sequence[tuple[str, Array]], centre: float, size: int) -> tuple[Floats, Floats]:
    """Weights and bias that give each block's features in turn, then the place on the map as a ring, then in cells.

    A block is a part of the observation, and that part's weights [length, features].
    """
    ends = np.cumsum([length for _, length in group.observation])
    rows = {name: slice(end - length, end) for (name, length), end in zip(group.observation, ends, strict=True)}
    position = np.zeros((group.inputs, 2))
    for axis, name in enumerate("xy"):
        position[rows[name], axis] = 2.0 ** np.arange(rows[name].stop - rows[name].start)
    columns = []
    for name, block in blocks:
        columns.append(np.zeros((group.inputs, block.shape[1])))
        columns[-1][rows[name]] = block
    weights = np.concatenate([*columns, position @ DIRECTIONS.T / (size / 2), position], 1)
    bias = np.zeros(weights.shape[1])
    bias[-10:-2] = -centre * DIRECTIONS.sum(1) / (size / 2)
    weights[np.abs(weights) < 1e-4] = 0
    return weights.astype(np.float32), bias.astype(np.float32)


@kernel
def draw(dice: Array, copy: int, low: int, high: int) -> int:
    """A whole number from low to high − 1, by SplitMix64. Each copy has its own state, so batching changes nothing."""
    dice[copy] += np.uint64(0x9E3779B97F4A7C15)
    bits = (dice[copy] ^ (dice[copy] >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return low + (int(bits >> np.uint64(33)) * (high - low) >> 31)


@kernel
def walk(cell: Array, action: int, wall: int, size: int) -> None:
    """Move one agent's cell [2]. A move into the wall does nothing, and nor does any other action."""
    if 0 <= action < len(MOVES):
        for axis in range(2):
            cell[axis] = min(max(cell[axis] + MOVES[action, axis], wall), wall + size - 1)


@kernel
def scatter(field: Array, points: Array, dice: Array, copy: int, wall: int, reach: int, most: int) -> None:
    """Each resource point [points, (x, y, stock)] drops 1 to `most` within `reach` on field [x, y], which holds 5."""
    end = len(field) - wall
    for point in points:
        x, y = point[0] + draw(dice, copy, -reach, reach + 1), point[1] + draw(dice, copy, -reach, reach + 1)
        if wall <= x < end and wall <= y < end:
            amount = draw(dice, copy, 1, most + 1)
            field[x, y] = min(field[x, y] + amount, 5)
            point[2] -= amount
        if point[2] <= 0:
            point[0], point[1] = draw(dice, copy, wall, end), draw(dice, copy, wall, end)
            point[2] = draw(dice, copy, STOCK[0], STOCK[1])


def new_points(random: np.random.Generator, count: int, wall: int, size: int) -> Array:
    return np.column_stack([random.integers(wall, wall + size, (count, 2)), random.integers(*STOCK, count)])


@kernel
def write_bits(number: int, out: Array, first: int, bits: int) -> None:
    for bit in range(bits):
        out[first + bit] = number >> bit & 1


@kernel
def towards(dx: int, dy: int, dice: Array, copy: int) -> int:
    """A move that shortens this offset, along either axis in proportion."""
    if draw(dice, copy, 0, abs(dx) + abs(dy)) < abs(dx):
        return int(dx > 0)
    return 2 + int(dy > 0)


@kernel
def wander(cell: Array, goal: Array, dice: Array, copy: int, low: int, high: int) -> int:
    """A move towards the goal [2]. One that is reached, or is off the grid, gives way to a random cell."""
    while goal[0] < low or (goal[0] == cell[0] and goal[1] == cell[1]):
        goal[0], goal[1] = draw(dice, copy, low, high), draw(dice, copy, low, high)
    return towards(goal[0] - cell[0], goal[1] - cell[1], dice, copy)


@kernel
def _find_neighbours(cell: Array, r_com: int, round_range: bool, out: Array) -> None:
    for copy in range(len(cell)):
        xs, ys = cell[copy, :, 0].astype(np.int32), cell[copy, :, 1].astype(np.int32)
        for agent in range(len(xs)):
            for other in range(len(xs)):
                dx, dy = abs(xs[other] - xs[agent]), abs(ys[other] - ys[agent])
                out[copy, agent, other] = dx * dx + dy * dy <= r_com * r_com if round_range else max(dx, dy) <= r_com


@kernel
def _apply_map(observation: Array, first: int, last: int, weights: Array, bias: Array, out: Array) -> None:
    """Most of an observation is zero, so this beats a matrix product."""
    for copy in range(len(out)):
        for agent in range(first, last):
            features = out[copy, agent]
            for feature in range(len(bias)):
                features[feature] = bias[feature]
            for entry in range(len(weights)):
                amount = observation[copy, agent, entry]
                if amount:
                    for feature in range(len(bias)):
                        features[feature] += amount * weights[entry, feature]


@kernel
def _feel(cell: Array, field: Array, table: Array, out: Array) -> None:
    reach = len(table) // 2
    for copy in range(len(cell)):
        xs, ys = np.nonzero(field[copy] > 0)
        for agent in range(cell.shape[1]):
            facts = out[copy, agent]
            for spot in range(len(xs)):
                dx, dy = xs[spot] - cell[copy, agent, 0], ys[spot] - cell[copy, agent, 1]
                if abs(dx) <= reach and abs(dy) <= reach:
                    amount, row = field[copy, xs[spot], ys[spot]], table[dx + reach, dy + reach]
                    for fact in range(len(facts)):
                        facts[fact] += amount * row[fact]
