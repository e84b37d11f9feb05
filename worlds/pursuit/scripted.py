"""The hand-written baselines: each agent acts on its own view, with no radio."""

import numpy as np

from ..contract import Array
from ..grid import random_int
from ..kernel import kernel
from .settings import ATTACKS, BITS, PREDATOR_MOVES, PREY_MOVES

EXIT_COST_CELLS = 1.0
"""How much farther a predator goes for a prey that has one way out fewer."""
BLOCKED_COST_CELLS = 9

# What a predator's map of its view holds in a cell.
FREE = 0
OBSTACLE = 1
PREY_HERE = 2


@kernel
def chase(observation: Array, offsets: Array, rng: Array, actions: Array) -> None:
    """Strike a prey that is in reach, which never misses. Otherwise close on one that is near and hemmed in.

    `offsets` [cells, 2] are those of the visible cells, from the middle of the predator's 2 × 2 body.
    """
    cells = len(offsets)
    corner = int(offsets.max()) + 2  # of the body, on the map of the view
    seen = np.zeros((2 * corner + 2, 2 * corner + 2), np.int8)
    xs = (offsets[:, 0] + corner + 0.5).astype(np.int64)
    ys = (offsets[:, 1] + corner + 0.5).astype(np.int64)
    for copy in range(len(actions)):
        for agent in range(actions.shape[1]):
            view = observation[copy, agent, 2 * BITS :]  # walls, then predators, then prey
            for slot in range(cells):
                obstacles = view[slot] + view[cells + slot]
                seen[xs[slot], ys[slot]] = OBSTACLE * obstacles + PREY_HERE * view[2 * cells + slot]
            target_x, target_y = _easiest_prey(view[2 * cells :], offsets, seen, xs, ys)
            actions[copy, agent] = _best_move(seen, corner, target_x, target_y, rng, copy)
            for attack, offset in enumerate(ATTACKS):
                if seen[int(offset[0] + corner + 0.5), int(offset[1] + corner + 0.5)] == PREY_HERE:
                    actions[copy, agent] = len(PREDATOR_MOVES) + attack


@kernel
def _easiest_prey(prey: Array, offsets: Array, seen: Array, xs: Array, ys: Array) -> tuple[float, float]:
    """The offset of the prey that is nearest, counting its ways out as distance. With none in view, (0, 0)."""
    least_cost = np.inf
    target = (0.0, 0.0)
    for slot in range(len(offsets)):
        if prey[slot]:
            exits = 0
            for move in PREY_MOVES:
                exits += seen[xs[slot] + move[0], ys[slot] + move[1]] == FREE
            cost = abs(offsets[slot, 0]) + abs(offsets[slot, 1]) + EXIT_COST_CELLS * exits
            if cost < least_cost:
                least_cost = cost
                target = (offsets[slot, 0], offsets[slot, 1])
    return target


@kernel
def _best_move(seen: Array, corner: int, target_x: float, target_y: float, rng: Array, copy: int) -> int:
    """The free move that ends nearest to the target. Noise of up to a cell breaks ties, and a predator never stays."""
    least_cost = np.inf
    best = 0
    for action, move in enumerate(PREDATOR_MOVES):
        blocked = 0
        for x in range(move[0], move[0] + 2):
            for y in range(move[1], move[1] + 2):
                is_own_body = 0 <= x <= 1 and 0 <= y <= 1
                blocked += seen[corner + x, corner + y] != FREE and not is_own_body
        noise = random_int(rng, copy, 0, 100) / 100
        cost = np.hypot(target_x - move[0], target_y - move[1]) + BLOCKED_COST_CELLS * blocked + noise
        if cost < least_cost and (move[0] or move[1]):
            least_cost = cost
            best = action
    return best


def flee(observation: Array, offsets: Array) -> Array:
    """Step to the free cell that is farthest from the predators, and from walls."""
    walls, team, predators = np.split(observation[..., 2 * BITS :], 3, -1)
    squared_distances = ((offsets[:, None] - PREY_MOVES) ** 2).sum(-1)  # [visible cells, moves]
    is_destination = (squared_distances == 0) & PREY_MOVES.any(1)
    blocked = (walls + team + predators) @ is_destination
    danger = (predators + 0.1 * walls) @ np.exp(-np.sqrt(squared_distances))
    return np.asarray((100 * blocked + danger).argmin(-1))
