"""What a UAV and the UAV-MBS simulator share: the observation and the actions.

The functions are plain Python here, and the simulator compiles them. Arrays start with the copy's index.
"""

from typing import Any

import numpy as np

from ..policy.world_spec import Array

BITS = 10
TOP_SPEED_CELLS = 4.0
_ANGLES = np.arange(8) * -np.pi / 4
DIRECTIONS = np.stack([np.cos(_ANGLES), np.sin(_ANGLES)], axis=1)
"""The unit vectors of a ring [8, 2], at −45°·k from +x."""
_HEADINGS = DIRECTIONS * np.tile([[1], [1 + 1e-15]], (4, 1))
THRUST = np.concatenate([_HEADINGS, _HEADINGS / 2, np.zeros((1, 2))])
"""Each action's thrust, in top speeds. As in the authors' simulator, a diagonal is a rounding error over 1."""


def accelerate(vx: float, vy: float, action: int, top: float) -> tuple[float, float]:
    """The velocity after an action, in the unit of `top`."""
    vx += top * THRUST[action, 0]
    vy += top * THRUST[action, 1]
    speed = np.sqrt(vx * vx + vy * vy)
    scale = top / (speed + 5e-4 * top) if speed > top else 1.0
    return vx * scale, vy * scale


def to_cell(place: float, size: int, r_obs: int) -> int:
    """`place` is in cells from the map's corner. Cells count from the outside of a wall that is R_obs thick."""
    return min(max(int(place + r_obs), r_obs), size + r_obs - 1)


def visible_offsets(r_obs: int) -> Array:
    """[cells, 2], in the observation's order. Like the authors' simulator, it stops one short of +R_obs."""
    span = range(-r_obs, r_obs)
    return np.array([(dx, dy) for dx in span for dy in span if dx * dx + dy * dy <= r_obs**2])


def visible_slots(r_obs: int) -> Array:
    """[2·R_obs + 1, 2·R_obs + 1]: each offset's place among the visible cells, or −1."""
    offsets = visible_offsets(r_obs) + r_obs
    slots = np.full((2 * r_obs + 1, 2 * r_obs + 1), -1, np.int32)
    slots[offsets[:, 0], offsets[:, 1]] = np.arange(len(offsets))
    return slots


def new_listing(copies: int, observers: int, things: int, slots: Array) -> tuple[Array, Array, Array]:
    """Buffers for `list_observations` to write in. `things` counts the UAVs and ground users (PoIs)."""
    shape = (copies, observers, 3 + 3 * BITS + things + int(slots.max()) + 1)
    return np.zeros(shape, np.int32), np.ones(shape, np.float32), np.zeros(shape[:2], np.int32)


def list_observations(
    uavs: tuple[Array, Array, float, int],
    pois: tuple[Array, Array, Array],
    size: int,
    slots: Array,
    listing: tuple[Array, Array, Array],
) -> None:
    """Write the observations of the first UAVs, each as `count` entries that add `value` at `index`.

    `uavs` has their cells, the observers' velocities, the top speed, and the first one's number. `pois` has their
    cells [copies, 2, pois], and for each observer a list of those that may be in view, and its length.
    """
    cell, velocity, top, first = uavs
    poi, near, near_count = pois
    index, value, count = listing
    radius = len(slots) // 2
    last = size + radius
    cells = slots[2 * radius - 1].max() + 1

    # Where each part of the observation begins.
    uavs_at = 2 * BITS
    pois_at = uavs_at + cells
    walls_at = pois_at + cells
    velocity_at = walls_at + cells

    for copy in range(count.shape[0]):
        for uav in range(count.shape[1]):
            x, y = cell[copy, uav, 0], cell[copy, uav, 1]
            for axis in range(2):
                index[copy, uav, axis] = velocity_at + axis
                value[copy, uav, axis] = velocity[copy, uav, axis] / top
            n = 2  # `value` is 1 from here on
            for bit in range(BITS):  # an entry stays only if the count moves past it
                index[copy, uav, n] = bit
                n += x >> bit & 1
                index[copy, uav, n] = BITS + bit
                n += y >> bit & 1
                index[copy, uav, n] = velocity_at + 2 + bit
                n += (first + uav) >> bit & 1
            for other in range(cell.shape[1]):
                dx, dy = cell[copy, other, 0] - x, cell[copy, other, 1] - y
                if dx * dx + dy * dy <= radius * radius and slots[dx + radius, dy + radius] >= 0:
                    index[copy, uav, n] = uavs_at + slots[dx + radius, dy + radius]
                    n += 1
            for slot in range(near_count[copy, uav]):
                dx, dy = poi[copy, 0, near[copy, uav, slot]] - x, poi[copy, 1, near[copy, uav, slot]] - y
                if dx * dx + dy * dy <= radius * radius and slots[dx + radius, dy + radius] >= 0:
                    index[copy, uav, n] = pois_at + slots[dx + radius, dy + radius]
                    n += 1
            if min(x, y) < 2 * radius or max(x, y) + radius > last:
                for dx in range(-radius, radius):
                    for dy in range(-radius, radius):
                        wall = min(x + dx, y + dy) < radius or max(x + dx, y + dy) > last
                        if wall and slots[dx + radius, dy + radius] >= 0:
                            index[copy, uav, n] = walls_at + slots[dx + radius, dy + radius]
                            n += 1
            count[copy, uav] = n


class ObservationBuilder:
    """One UAV's observation, built on board."""

    def __init__(self, agent: int, size: int, r_obs: int) -> None:
        self._agent = agent
        self._size = size
        self._r_obs = r_obs
        self._slots = visible_slots(r_obs)
        self._inputs = 3 * BITS + 3 * len(visible_offsets(r_obs)) + 2

    def cell(self, x: float, y: float) -> tuple[int, int]:
        return to_cell(x, self._size, self._r_obs), to_cell(y, self._size, self._r_obs)

    def observe(self, cells: list[Any], velocity: tuple[float, float], users: Array) -> Array:
        """`cells` has this UAV's, then the others'. The velocity is in cells a tick, and `users` are places [n, 2]."""
        users = users[np.abs(users + self._r_obs - cells[0]).max(1) <= self._r_obs + 2]
        poi = np.array([self.cell(*place) for place in users.tolist()], np.int64).reshape(-1, 2)
        listing = new_listing(1, 1, len(cells) + len(poi), self._slots)
        uavs = np.array([cells], np.int64), np.array([[velocity]]), TOP_SPEED_CELLS, self._agent
        pois = poi.T[None], np.arange(len(poi))[None, None], np.array([[len(poi)]])
        list_observations(uavs, pois, self._size, self._slots, listing)
        index, value, count = listing
        listed = count[0, 0]
        return np.bincount(index[0, 0, :listed], value[0, 0, :listed], self._inputs).astype("<f4")
