"""CTC's rules. Arrays start with the copy's index. Colour 0 is red and 1 is blue; group 1 + colour are its banks."""

from typing import NamedTuple

import numpy as np

from ..contract import Array
from ..grid import scatter, walk, write_bits
from ..kernel import kernel
from .settings import BANK_CHANNELS, BITS, DEPOSIT, HUNTER_CHANNELS, PICK

CAPACITY = 5
"""The most treasure that a hunter carries."""
STEP_REWARD = -0.01
PICK_REWARD = 0.2
TREASURE_LIMIT = 12
"""No treasure of a colour appears while the map holds this much for each resource point. The default five make 60."""
SCATTER_CELLS = 5
MOST_SCATTERED = 3

# The channels in which each cell's contents are counted. All but the first are a pair: red, then blue.
HUNTERS = 0
BANKS = 1
POINTS = 3
TREASURE = 5
CARRIED = 7
CHANNELS = 9


class State(NamedTuple):
    cell: Array  # [copies, agents, 2]
    group: Array  # [agents]
    carried: Array  # [copies, hunters, colour]
    treasure: Array  # [copies, colour, x, y]
    points: Array  # [copies, colour, resources, (x, y, stock)]
    deposited: Array  # [copies]


@kernel
def step(state: State, actions: Array, wall: int, rng: Array, reward_parts: Array) -> None:
    """The reward's parts are the cost of time, the reward for picking, and the reward for deposits."""
    size = state.treasure.shape[2] - 2 * wall
    for copy in range(len(actions)):
        cell = state.cell[copy]
        for agent in range(len(cell)):
            reward_parts[copy, agent, 0] = STEP_REWARD
            reward_parts[copy, agent, 1] = 0
            reward_parts[copy, agent, 2] = 0
        for agent in range(len(cell)):  # the hunters come first
            walk(cell[agent], actions[copy, agent], wall, size)
            for colour in range(2):
                if actions[copy, agent] == PICK:
                    x, y = cell[agent, 0], cell[agent, 1]
                    carried = state.carried[copy, agent]
                    taken = min(state.treasure[copy, colour, x, y], CAPACITY - carried[0] - carried[1])
                    state.treasure[copy, colour, x, y] -= taken
                    carried[colour] += taken
                    reward_parts[copy, agent, 1] += PICK_REWARD * taken
                elif actions[copy, agent] == DEPOSIT and state.carried[copy, agent, colour]:
                    _deposit(state, copy, agent, colour, reward_parts[copy, :, 2])
        for colour in range(2):
            treasure = state.treasure[copy, colour]
            if treasure.sum() < TREASURE_LIMIT * state.points.shape[2]:
                scatter(treasure, state.points[copy, colour], rng, copy, wall, SCATTER_CELLS, MOST_SCATTERED)


@kernel
def _deposit(state: State, copy: int, hunter: int, colour: int, reward: Array) -> None:
    """Hand all of one colour to the banks in the hunter's 3 × 3 cells, if there are any. They share their reward."""
    cell = state.cell[copy]
    amount = state.carried[copy, hunter, colour]
    banks = [
        bank
        for bank in range(state.carried.shape[1], len(cell))
        if state.group[bank] == 1 + colour
        and max(abs(cell[bank, 0] - cell[hunter, 0]), abs(cell[bank, 1] - cell[hunter, 1])) <= 1
    ]
    for bank in banks:
        reward[bank] += amount / len(banks)
    if banks:
        reward[hunter] += amount
        state.deposited[copy] += amount
        state.carried[copy, hunter, colour] = 0


@kernel
def count_contents(state: State, contents: Array) -> None:
    """Count what is in each cell, into contents [copies, x, y, channel]."""
    contents.reshape(-1)[:] = 0
    for copy in range(len(contents)):
        for agent in range(len(state.group)):
            contents[copy, state.cell[copy, agent, 0], state.cell[copy, agent, 1], state.group[agent]] += 1
        for colour in range(2):
            for hunter in range(state.carried.shape[1]):
                x, y = state.cell[copy, hunter, 0], state.cell[copy, hunter, 1]
                contents[copy, x, y, CARRIED + colour] += state.carried[copy, hunter, colour]
            for point in state.points[copy, colour]:
                contents[copy, point[0], point[1], POINTS + colour] += 1
            for x in range(contents.shape[1]):
                for y in range(contents.shape[2]):
                    contents[copy, x, y, TREASURE + colour] = state.treasure[copy, colour, x, y]


@kernel
def observe(state: State, contents: Array, radius: int, out: Array) -> None:
    """A hunter sees both colours, and a bank only its own. Unsigned indices spare numba its checks for negatives."""
    for copy in range(len(out)):
        for agent in range(len(state.group)):
            row = out[copy, agent]
            colour = state.group[agent] - 1
            is_hunter = colour < 0
            own_x, own_y = state.cell[copy, agent, 0], state.cell[copy, agent, 1]
            write_bits(own_x, row, 0, BITS)
            write_bits(own_y, row, BITS, BITS)
            entry = np.uint64(2 * BITS)
            for x in range(np.uint64(own_x - radius), np.uint64(own_x + radius + 1)):
                for y in range(np.uint64(own_y - radius), np.uint64(own_y + radius + 1)):
                    if is_hunter:
                        for channel in range(np.uint64(HUNTER_CHANNELS)):
                            row[entry + channel] = contents[copy, x, y, channel]
                        entry += np.uint64(HUNTER_CHANNELS)
                    else:
                        row[entry] = contents[copy, x, y, HUNTERS]
                        for pair in range(1, BANK_CHANNELS):
                            row[entry + np.uint64(pair)] = contents[copy, x, y, np.uint64(2 * pair - 1 + colour)]
                        entry += np.uint64(BANK_CHANNELS)
            if is_hunter:
                row[-2] = state.carried[copy, agent, 0]
                row[-1] = state.carried[copy, agent, 1]
