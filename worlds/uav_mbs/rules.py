"""UAV-MBS's rules: motion, neighbours, reward and observation. Arrays start with the copy's index."""

from typing import Any, NamedTuple

import numpy as np

from ...onboard.policy.world_spec import HOLD
from ...onboard.tasks import uav_mbs
from ...onboard.tasks.uav_mbs import TOP_SPEED_CELLS
from ..contract import Array
from ..kernel import kernel
from .settings import BORDER_CELLS

_accelerate, _to_cell = kernel(uav_mbs.accelerate), kernel(uav_mbs.to_cell)
list_observations = kernel(uav_mbs.list_observations)


class State(NamedTuple):
    position: Array  # [copies, uavs, 2] in [0, 1]
    velocity: Array  # [copies, uavs, 2] in maps a step
    cell: Array  # [copies, uavs, 2]
    energy: Array  # [copies, uavs] of the last step
    neighbours: Array  # [copies, uavs, uavs]
    poi: Array  # [copies, 2, pois] cells
    near: Array  # [copies, uavs, pois]: first, the PoIs within R_obs or R_cov of the UAV
    near_count: Array  # [copies, uavs]
    cover: Array  # [copies, pois]: how many UAVs cover each
    covered_steps: Array  # [copies, pois]
    parts: Array  # [copies, uavs, 3]: the reward for own PoIs, for the team's, and for the border


class Ranges(NamedTuple):
    size: int
    r_cov: int
    r_obs: int
    r_com: int


@kernel
def move(state: State, ranges: Ranges, actions: Array) -> None:
    top = TOP_SPEED_CELLS / ranges.size
    position, velocity, energy = state.position, state.velocity, state.energy
    for copy in range(position.shape[0]):
        for uav in range(position.shape[1]):
            vx, vy = _accelerate(velocity[copy, uav, 0], velocity[copy, uav, 1], actions[copy, uav], top)
            if actions[copy, uav] == HOLD:  # one step's thrust can cancel any speed
                vx = vy = 0.0
            velocity[copy, uav, 0], velocity[copy, uav, 1] = vx, vy
            position[copy, uav, 0] = min(max(position[copy, uav, 0] + vx, 0.0), 1.0)
            position[copy, uav, 1] = min(max(position[copy, uav, 1] + vy, 0.0), 1.0)
            energy[copy, uav] = energy_at(np.sqrt(vx * vx + vy * vy) / top)


@kernel
def energy_at(top_speeds: Any) -> Any:
    return 0.5 + 0.5 * top_speeds


@kernel
def survey(state: State, ranges: Ranges) -> None:
    """Work out cells, neighbours and the PoIs near each UAV from the positions."""
    position, cell, poi, near, cover = state.position, state.cell, state.poi, state.near, state.cover
    neighbours, near_count = state.neighbours, state.near_count
    copies, uavs, pois = near.shape
    reach = max(ranges.r_obs, ranges.r_cov) ** 2
    squares = np.empty(pois, np.int32)
    for copy in range(copies):
        for uav in range(uavs):
            for axis in range(2):
                cell[copy, uav, axis] = _to_cell(position[copy, uav, axis] * ranges.size, ranges.size, ranges.r_obs)
        for point in range(pois):
            cover[copy, point] = 0
        for uav in range(uavs):
            x, y = cell[copy, uav, 0], cell[copy, uav, 1]
            for other in range(uavs):
                dx, dy = cell[copy, other, 0] - x, cell[copy, other, 1] - y
                neighbours[copy, uav, other] = dx * dx + dy * dy <= ranges.r_com * ranges.r_com
            for point in range(pois):
                dx, dy = poi[copy, 0, point] - x, poi[copy, 1, point] - y
                squares[point] = dx * dx + dy * dy
            count = 0
            for point in range(pois):
                if squares[point] <= reach:
                    near[copy, uav, count] = point
                    count += 1
                    cover[copy, point] += squares[point] <= ranges.r_cov * ranges.r_cov
            near_count[copy, uav] = count


@kernel
def reward(state: State, ranges: Ranges) -> None:
    """Reward each UAV within its connected component of the neighbour graph, and count the covered PoIs."""
    cell, poi, near, near_count, parts = state.cell, state.poi, state.near, state.near_count, state.parts
    neighbours, position, energy = state.neighbours, state.position, state.energy
    cover, covered_steps = state.cover, state.covered_steps
    copies, uavs, pois = near.shape
    border = BORDER_CELLS / ranges.size
    members = np.empty(uavs, np.int64)
    own = np.empty(uavs, np.int64)
    reached = np.empty(uavs, np.int64)  # the last copy in which each UAV joined a component
    component_of = np.empty(pois, np.int64)  # the last component that served each PoI
    server = np.empty(pois, np.int64)  # its only server there, or −1
    for uav in range(uavs):
        reached[uav] = -1
    for point in range(pois):
        component_of[point] = -1

    for copy in range(copies):
        for root in range(uavs):
            if reached[root] == copy:
                continue
            members[0], reached[root], size, done, total = root, copy, 1, 0, 0
            while done < size:
                uav = members[done]
                done += 1
                for other in range(uavs):
                    if neighbours[copy, uav, other] and reached[other] != copy:
                        members[size], reached[other] = other, copy
                        size += 1
                own[uav] = 0
                for slot in range(near_count[copy, uav]):
                    point = near[copy, uav, slot]
                    dx, dy = poi[copy, 0, point] - cell[copy, uav, 0], poi[copy, 1, point] - cell[copy, uav, 1]
                    if dx * dx + dy * dy >= ranges.r_cov * ranges.r_cov:
                        continue
                    if component_of[point] != copy * uavs + root:
                        component_of[point], server[point] = copy * uavs + root, uav
                        own[uav] += 1
                        total += 1
                    elif server[point] >= 0:
                        own[server[point]] -= 1
                        server[point] = -1
            for slot in range(size):
                uav = members[slot]
                inside = border < position[copy, uav, 0] < 1 and border < position[copy, uav, 1] < 1
                parts[copy, uav, 0] = (own[uav] if own[uav] > 0 else -1) / energy[copy, uav]
                parts[copy, uav, 1] = 0.1 * (total - own[uav]) / max(size - 1, 1) / energy[copy, uav]
                parts[copy, uav, 2] = (0 if inside else -1) / energy[copy, uav]
        for point in range(pois):
            covered_steps[copy, point] += cover[copy, point] > 0


@kernel
def spread(index: Array, value: Array, count: Array, out: Array) -> None:
    """Listed observations -> dense ones."""
    for copy in range(out.shape[0]):
        for uav in range(out.shape[1]):
            for entry in range(out.shape[2]):
                out[copy, uav, entry] = 0
            for entry in range(count[copy, uav]):
                out[copy, uav, index[copy, uav, entry]] += value[copy, uav, entry]
