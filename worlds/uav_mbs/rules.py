"""UAV-MBS's rules: motion, neighbours, reward and observation.

Arrays start with the copy's index. A PoI (point of interest) is a ground user. The kernels take arrays out of the
state before their loops, and index them in full, because slicing costs more than the arithmetic.
"""

from typing import Any, NamedTuple

import numpy as np

from ...onboard.policy.world_spec import HOLD
from ...onboard.tasks import uav_mbs
from ...onboard.tasks.uav_mbs import TOP_SPEED_CELLS
from ..contract import Array
from ..kernel import kernel
from .settings import BORDER_CELLS

# A real UAV runs these three as plain Python, so it acts and observes exactly as a simulated one.
_accelerate = kernel(uav_mbs.accelerate)
_to_cell = kernel(uav_mbs.to_cell)
list_observations = kernel(uav_mbs.list_observations)

TEAM_WEIGHT = 0.1
_NOBODY = -1


class State(NamedTuple):
    position: Array  # [copies, uavs, 2] in [0, 1]
    velocity: Array  # [copies, uavs, 2] in maps a step
    cell: Array  # [copies, uavs, 2]
    energy: Array  # [copies, uavs] of the last step
    neighbours: Array  # [copies, uavs, uavs]
    poi: Array  # [copies, 2, pois] cells
    near: Array  # [copies, uavs, pois]: the first `near_count` entries are the PoIs within R_obs or R_cov of the UAV
    near_count: Array  # [copies, uavs]
    cover: Array  # [copies, pois]: how many UAVs cover each
    covered_steps: Array  # [copies, pois]
    reward_parts: Array  # [copies, uavs, 3]: the reward for own PoIs, for the team's, and for the border


class Ranges(NamedTuple):
    """In cells."""

    size: int
    r_cov: int
    r_obs: int
    r_com: int


@kernel
def move(state: State, ranges: Ranges, actions: Array) -> None:
    top_speed = TOP_SPEED_CELLS / ranges.size
    position = state.position
    velocity = state.velocity
    energy = state.energy
    for copy in range(position.shape[0]):
        for uav in range(position.shape[1]):
            vx, vy = _accelerate(velocity[copy, uav, 0], velocity[copy, uav, 1], actions[copy, uav], top_speed)
            if actions[copy, uav] == HOLD:  # one step's thrust can cancel any speed
                vx = vy = 0.0
            velocity[copy, uav, 0] = vx
            velocity[copy, uav, 1] = vy
            position[copy, uav, 0] = min(max(position[copy, uav, 0] + vx, 0.0), 1.0)
            position[copy, uav, 1] = min(max(position[copy, uav, 1] + vy, 0.0), 1.0)
            energy[copy, uav] = energy_at(np.sqrt(vx * vx + vy * vy) / top_speed)


@kernel
def energy_at(share_of_top_speed: Any) -> Any:
    return 0.5 + 0.5 * share_of_top_speed


@kernel
def locate(state: State, ranges: Ranges) -> None:
    """Work out cells, neighbours, the PoIs near each UAV and each PoI's cover from the positions."""
    position = state.position
    cell = state.cell
    neighbours = state.neighbours
    poi = state.poi
    near = state.near
    near_count = state.near_count
    cover = state.cover
    copies, uavs, pois = near.shape
    near_squared = max(ranges.r_obs, ranges.r_cov) ** 2
    squared_distance = np.empty(pois, np.int32)
    for copy in range(copies):
        for uav in range(uavs):
            for axis in range(2):
                cell[copy, uav, axis] = _to_cell(position[copy, uav, axis] * ranges.size, ranges.size, ranges.r_obs)
        for point in range(pois):
            cover[copy, point] = 0
        for uav in range(uavs):
            x, y = cell[copy, uav, 0], cell[copy, uav, 1]
            for other in range(uavs):
                dx = cell[copy, other, 0] - x
                dy = cell[copy, other, 1] - y
                neighbours[copy, uav, other] = dx * dx + dy * dy <= ranges.r_com * ranges.r_com
            for point in range(pois):  # a loop of its own, which the compiler can vectorise
                dx = poi[copy, 0, point] - x
                dy = poi[copy, 1, point] - y
                squared_distance[point] = dx * dx + dy * dy
            count = 0
            for point in range(pois):
                if squared_distance[point] <= near_squared:
                    near[copy, uav, count] = point
                    count += 1
                    cover[copy, point] += squared_distance[point] <= ranges.r_cov * ranges.r_cov
            near_count[copy, uav] = count


@kernel
def reward(state: State, ranges: Ranges) -> None:
    """Reward each UAV within its connected component of the neighbour graph, and count the covered PoIs.

    A UAV earns 1 for each PoI that no other member serves (or −1 with none), a tenth of the mean that the other
    members serve, and −1 at the border. All that is divided by its energy.
    """
    position = state.position
    cell = state.cell
    energy = state.energy
    neighbours = state.neighbours
    poi = state.poi
    near = state.near
    near_count = state.near_count
    cover = state.cover
    covered_steps = state.covered_steps
    reward_parts = state.reward_parts
    copies, uavs, pois = near.shape
    border = BORDER_CELLS / ranges.size
    members = np.empty(uavs, np.int64)  # of one component, in the order of a breadth-first search
    served_alone = np.empty(uavs, np.int64)
    visited_in = np.full(uavs, _NOBODY)  # the last copy in which each UAV joined a component
    component_of = np.full(pois, _NOBODY)  # the last component that served each PoI
    only_server = np.empty(pois, np.int64)  # each PoI's in that component, or _NOBODY if there are several

    for copy in range(copies):
        for root in range(uavs):
            if visited_in[root] == copy:
                continue
            component = copy * uavs + root
            members[0] = root
            visited_in[root] = copy
            member_count = 1
            searched = 0
            served = 0
            while searched < member_count:
                uav = members[searched]
                searched += 1
                for other in range(uavs):
                    if neighbours[copy, uav, other] and visited_in[other] != copy:
                        members[member_count] = other
                        visited_in[other] = copy
                        member_count += 1
                served_alone[uav] = 0
                for slot in range(near_count[copy, uav]):
                    point = near[copy, uav, slot]
                    dx = poi[copy, 0, point] - cell[copy, uav, 0]
                    dy = poi[copy, 1, point] - cell[copy, uav, 1]
                    if dx * dx + dy * dy >= ranges.r_cov * ranges.r_cov:
                        continue
                    if component_of[point] != component:
                        component_of[point] = component
                        only_server[point] = uav
                        served_alone[uav] += 1
                        served += 1
                    elif only_server[point] != _NOBODY:
                        served_alone[only_server[point]] -= 1
                        only_server[point] = _NOBODY
            for slot in range(member_count):
                uav = members[slot]
                own = served_alone[uav]
                inside = border < position[copy, uav, 0] < 1 and border < position[copy, uav, 1] < 1
                reward_parts[copy, uav, 0] = (own if own > 0 else -1) / energy[copy, uav]
                reward_parts[copy, uav, 1] = TEAM_WEIGHT * (served - own) / max(member_count - 1, 1) / energy[copy, uav]
                reward_parts[copy, uav, 2] = (0 if inside else -1) / energy[copy, uav]
        for point in range(pois):
            covered_steps[copy, point] += cover[copy, point] > 0


@kernel
def to_dense(index: Array, value: Array, count: Array, out: Array) -> None:
    """Sparse observations, as `list_observations` writes them -> dense ones [copies, uavs, inputs]."""
    for copy in range(out.shape[0]):
        for uav in range(out.shape[1]):
            for entry in range(out.shape[2]):
                out[copy, uav, entry] = 0
            for entry in range(count[copy, uav]):
                out[copy, uav, index[copy, uav, entry]] += value[copy, uav, entry]
