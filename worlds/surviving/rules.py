"""Surviving's rules. Arrays start with the copy's index."""

from typing import NamedTuple

import numpy as np

from ..contract import Array
from ..grid import scatter, walk, write_bits
from ..kernel import kernel
from .settings import EAT, INDEX_BITS

CAPACITY = 10
"""The most food that an agent carries."""
FED_REWARD = 0.4
STARVING_REWARD = -0.2
FOOD_LIMIT = 25.5
"""No food appears while the map holds more than this for each resource point. The default eight make 204."""
SCATTER_CELLS = 3
MOST_SCATTERED = 5


class State(NamedTuple):
    cell: Array  # [copies, agents, 2]
    carried: Array  # [copies, agents]
    wasted: Array  # [copies, agents]: what the last step's meal had beyond what could be carried
    food: Array  # [copies, x, y], with −1 in the wall
    points: Array  # [copies, resources, (x, y, stock)]


@kernel
def step(state: State, actions: Array, wall: int, rng: Array, reward_parts: Array) -> None:
    """The reward's parts are for being fed, and for starving."""
    for copy in range(len(actions)):
        food = state.food[copy]
        carried = state.carried[copy]
        size = len(food) - 2 * wall
        for agent in range(actions.shape[1]):
            cell = state.cell[copy, agent]
            left = carried[agent] - 1
            walk(cell, actions[copy, agent], wall, size)
            if actions[copy, agent] == EAT:
                left += 2 * food[cell[0], cell[1]]
                food[cell[0], cell[1]] = 0
            carried[agent] = min(max(left, 0), CAPACITY)
            state.wasted[copy, agent] = max(left - CAPACITY, 0)
            reward_parts[copy, agent, 0] = FED_REWARD if left > 0 else 0.0
            reward_parts[copy, agent, 1] = 0.0 if left > 0 else STARVING_REWARD
        wall_cells = food.size - size * size  # each counts −1 in the sum
        if food.sum() + wall_cells <= FOOD_LIMIT * state.points.shape[1]:
            scatter(food, state.points[copy], rng, copy, wall, SCATTER_CELLS, MOST_SCATTERED)


@kernel
def observe(state: State, radius: int, bits: int, out: Array) -> None:
    """Write each agent's x and y, the food in view, the agents in view, its index, and what it carries."""
    occupied = np.zeros(state.food.shape[1:], np.float32)
    cells_in_view = (2 * radius + 1) ** 2
    for copy in range(len(out)):
        food = state.food[copy]
        cell = state.cell[copy]
        for agent in range(len(cell)):
            occupied[cell[agent, 0], cell[agent, 1]] = 1
        for agent in range(len(cell)):
            row = out[copy, agent]
            write_bits(cell[agent, 0], row, 0, bits)
            write_bits(cell[agent, 1], row, bits, bits)
            entry = 2 * bits
            for x in range(cell[agent, 0] - radius, cell[agent, 0] + radius + 1):
                for y in range(cell[agent, 1] - radius, cell[agent, 1] + radius + 1):
                    row[entry] = food[x, y]
                    row[entry + cells_in_view] = occupied[x, y]
                    entry += 1
            write_bits(agent, row, entry + cells_in_view, INDEX_BITS)
            row[-1] = state.carried[copy, agent]
        for agent in range(len(cell)):
            occupied[cell[agent, 0], cell[agent, 1]] = 0
