"""The rules that the worlds of whole cells share: moves, resource points, random numbers and neighbours."""

import numpy as np

from .contract import Array
from .kernel import kernel

MOVES = np.array([(-1, 0), (1, 0), (0, -1), (0, 1)])
"""The first four actions in Surviving and CTC."""
LEAST_STOCK = 100
MOST_STOCK = 120
"""A new resource point holds between these two amounts."""
CELL_CAPACITY = 5


@kernel
def random_int(rng: Array, copy: int, low: int, high: int) -> int:
    """A whole number from low to high − 1, by SplitMix64.

    `rng` has one generator's state for each copy, so an episode is the same in any batch.
    """
    rng[copy] += np.uint64(0x9E3779B97F4A7C15)
    bits = (rng[copy] ^ (rng[copy] >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return low + (int(bits >> np.uint64(33)) * (high - low) >> 31)


@kernel
def walk(cell: Array, action: int, wall: int, size: int) -> None:
    """Move one agent's cell [2]. A move into the wall does nothing, and nor does any other action."""
    if 0 <= action < len(MOVES):
        for axis in range(2):
            cell[axis] = min(max(cell[axis] + MOVES[action, axis], wall), wall + size - 1)


def new_resource_points(random: np.random.Generator, count: int, wall: int, size: int) -> Array:
    """[count, (x, y, stock)]."""
    cells = random.integers(wall, wall + size, (count, 2))
    return np.column_stack([cells, random.integers(LEAST_STOCK, MOST_STOCK + 1, count)])


@kernel
def scatter(field: Array, points: Array, rng: Array, copy: int, wall: int, reach: int, most: int) -> None:
    """Each resource point [points, (x, y, stock)] drops 1 to `most` on a cell of field [x, y] within `reach`.

    A point whose stock has run out moves to a random cell, with a new stock.
    """
    end = len(field) - wall
    for point in points:
        x = point[0] + random_int(rng, copy, -reach, reach + 1)
        y = point[1] + random_int(rng, copy, -reach, reach + 1)
        if wall <= x < end and wall <= y < end:
            amount = random_int(rng, copy, 1, most + 1)
            field[x, y] = min(field[x, y] + amount, CELL_CAPACITY)
            point[2] -= amount
        if point[2] <= 0:
            point[0] = random_int(rng, copy, wall, end)
            point[1] = random_int(rng, copy, wall, end)
            point[2] = random_int(rng, copy, LEAST_STOCK, MOST_STOCK + 1)


@kernel
def write_bits(number: int, out: Array, first: int, bits: int) -> None:
    """Write a number in binary, lowest bit first, from out[first] on."""
    for bit in range(bits):
        out[first + bit] = number >> bit & 1


@kernel
def move_towards(dx: int, dy: int, rng: Array, copy: int) -> int:
    """A move that shortens this offset. The longer its part along an axis, the likelier is that axis."""
    if random_int(rng, copy, 0, abs(dx) + abs(dy)) < abs(dx):
        return int(dx > 0)
    return 2 + int(dy > 0)


@kernel
def wander(cell: Array, goal: Array, rng: Array, copy: int, low: int, high: int) -> int:
    """A move towards the goal [2]. A goal that is reached, or is off the grid, gives way to a random cell."""
    while goal[0] < low or (goal[0] == cell[0] and goal[1] == cell[1]):
        goal[0] = random_int(rng, copy, low, high)
        goal[1] = random_int(rng, copy, low, high)
    return move_towards(goal[0] - cell[0], goal[1] - cell[1], rng, copy)


@kernel
def find_neighbours(cell: Array, r_com: int, euclidean: bool, out: Array) -> None:
    """cell [copies, agents, 2] -> out [copies, agents, agents]. The range is a disc if `euclidean`, else a square."""
    for copy in range(len(cell)):
        xs = cell[copy, :, 0].astype(np.int32)
        ys = cell[copy, :, 1].astype(np.int32)
        for agent in range(len(xs)):
            for other in range(len(xs)):
                dx = abs(xs[other] - xs[agent])
                dy = abs(ys[other] - ys[agent])
                out[copy, agent, other] = dx * dx + dy * dy <= r_com * r_com if euclidean else max(dx, dy) <= r_com
