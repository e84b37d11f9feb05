"""Navigation's motion, collisions, rewards and sensors, as kernels over many copies."""

import math
from typing import NamedTuple

from ..contract import Array
from ..grid import random_int
from ..kernel import kernel
from .settings import (
    ARRIVAL_M,
    COLLISION_M,
    FAR_M,
    POSITION_NOISE_M,
    STEP_S,
    TOP_ACCELERATION_MPS2,
    TOP_SPEED_MPS,
    VELOCITY_NOISE_MPS,
)

REWARD_NAMES = ("progress", "arrival", "proximity")
PROGRESS, ARRIVAL, PROXIMITY = range(len(REWARD_NAMES))
ARRIVAL_REWARD = 0.15
"""For each step at the goal. Progress pays 1 for each metre."""
COLLISION_COST = 2.0
"""For each step within COLLISION_M of another UAV."""
CAUTION_M = 0.5
CAUTION_COST = 0.2
"""From CAUTION_M inwards a cost grows with the square, up to this, so that a near miss teaches something too."""


class State(NamedTuple):
    """Each array is [copies, agents, ...], unless it says otherwise."""

    position: Array
    previous: Array
    """The position before the last step."""
    velocity: Array
    goal: Array
    response: Array
    """[copies]: the share of the gap to the wanted velocity that one step closes."""
    rng: Array
    """[copies]: the state of the generator of the sensors' noise."""
    observation: Array
    neighbours: Array
    collided: Array
    steps_to_arrive: Array
    """The steps until the UAV came to its goal for the last time, or all steps so far if it is not there."""
    at_goal: Array
    reward_parts: Array


@kernel
def step(state: State, wanted_mps: Array, size_m: float, r_com: float, steps_done: int) -> None:
    """`steps_done` counts this step too."""
    for copy in range(len(wanted_mps)):
        for uav in range(wanted_mps.shape[1]):
            _move(state, copy, uav, wanted_mps[copy, uav, 0], wanted_mps[copy, uav, 1], size_m)
            _score_progress(state, copy, uav, steps_done)
        _score_proximity(state, copy)
    sense(state, r_com)


@kernel
def _move(state: State, copy: int, uav: int, wanted_x: float, wanted_y: float, size_m: float) -> None:
    """The velocity follows the wanted one with a lag and a limited acceleration. A wall stops the UAV."""
    wanted_x, wanted_y = limited(wanted_x, wanted_y, TOP_SPEED_MPS)
    change = limited(
        state.response[copy] * (wanted_x - state.velocity[copy, uav, 0]),
        state.response[copy] * (wanted_y - state.velocity[copy, uav, 1]),
        TOP_ACCELERATION_MPS2 * STEP_S,
    )
    for axis in range(2):
        before = state.position[copy, uav, axis]
        after = before + (state.velocity[copy, uav, axis] + change[axis] / 2) * STEP_S
        state.previous[copy, uav, axis] = before
        state.position[copy, uav, axis] = min(max(after, 0.0), size_m)
        if 0 <= after <= size_m:
            state.velocity[copy, uav, axis] += change[axis]
        else:
            state.velocity[copy, uav, axis] = 0.0


@kernel
def _score_progress(state: State, copy: int, uav: int, steps_done: int) -> None:
    goal_x = state.goal[copy, uav, 0]
    goal_y = state.goal[copy, uav, 1]
    before_m = length(goal_x - state.previous[copy, uav, 0], goal_y - state.previous[copy, uav, 1])
    after_m = length(goal_x - state.position[copy, uav, 0], goal_y - state.position[copy, uav, 1])
    at_goal = after_m <= ARRIVAL_M
    if not (at_goal and state.at_goal[copy, uav]):
        state.steps_to_arrive[copy, uav] = steps_done
    state.at_goal[copy, uav] = at_goal
    state.reward_parts[copy, uav, PROGRESS] = before_m - after_m
    state.reward_parts[copy, uav, ARRIVAL] = ARRIVAL_REWARD if at_goal else 0.0
    state.reward_parts[copy, uav, PROXIMITY] = 0.0


@kernel
def _score_proximity(state: State, copy: int) -> None:
    """A pair's distance is the least along the step, so that no collision is missed between two steps."""
    reach_m = CAUTION_M + 2 * TOP_SPEED_MPS * STEP_S
    for uav in range(state.position.shape[1]):
        for other in range(uav):
            x = state.position[copy, other, 0] - state.position[copy, uav, 0]
            y = state.position[copy, other, 1] - state.position[copy, uav, 1]
            if x * x + y * y > reach_m**2:
                continue
            back_x = state.previous[copy, other, 0] - state.previous[copy, uav, 0] - x
            back_y = state.previous[copy, other, 1] - state.previous[copy, uav, 1] - y
            share = time_of_closest_approach(x, y, back_x, back_y, 1.0)
            distance_m = length(x + share * back_x, y + share * back_y)
            cost = CAUTION_COST * min(1.0, max(0.0, CAUTION_M - distance_m) / (CAUTION_M - COLLISION_M)) ** 2
            if distance_m <= COLLISION_M:
                cost += COLLISION_COST
                state.collided[copy, uav] = True
                state.collided[copy, other] = True
            state.reward_parts[copy, uav, PROXIMITY] -= cost
            state.reward_parts[copy, other, PROXIMITY] -= cost


@kernel
def sense(state: State, r_com: float) -> None:
    """Write each UAV's observation, as settings.OBSERVATION lays it out, and its neighbours."""
    copies, uavs = state.collided.shape
    for copy in range(copies):
        for uav in range(uavs):
            x = state.position[copy, uav, 0]
            y = state.position[copy, uav, 1]
            position_error = _normal_pair(state.rng, copy, POSITION_NOISE_M)
            velocity_error = _normal_pair(state.rng, copy, VELOCITY_NOISE_MPS)
            sensed = (x + position_error[0], y + position_error[1])
            to_goal = _shortened(state.goal[copy, uav, 0] - sensed[0], state.goal[copy, uav, 1] - sensed[1])
            for axis in range(2):
                state.observation[copy, uav, axis] = sensed[axis]
                state.observation[copy, uav, 2 + axis] = state.velocity[copy, uav, axis] + velocity_error[axis]
                state.observation[copy, uav, 4 + axis] = state.goal[copy, uav, axis]
                state.observation[copy, uav, 6 + axis] = to_goal[axis]
            for other in range(uavs):
                squared_m2 = (state.position[copy, other, 0] - x) ** 2 + (state.position[copy, other, 1] - y) ** 2
                state.neighbours[copy, uav, other] = squared_m2 <= r_com**2


@kernel
def _shortened(x: float, y: float) -> tuple[float, float]:
    return limited(x, y, max(1e-9, math.log1p(min(length(x, y), FAR_M))))


@kernel
def _normal_pair(rng: Array, copy: int, sigma: float) -> tuple[float, float]:
    """Two independent normal numbers, by Marsaglia's polar method."""
    resolution = 1 << 24
    while True:
        x = random_int(rng, copy, -resolution, resolution) / resolution
        y = random_int(rng, copy, -resolution, resolution) / resolution
        squared = x * x + y * y
        if 0 < squared < 1:
            scale = sigma * math.sqrt(-2 * math.log(squared) / squared)
            return x * scale, y * scale


@kernel
def time_of_closest_approach(x: float, y: float, speed_x: float, speed_y: float, latest: float) -> float:
    """When, from 0 to `latest`, a point that leaves (x, y) at this velocity is nearest to (0, 0)."""
    squared_speed = speed_x * speed_x + speed_y * speed_y
    if squared_speed == 0:
        return 0.0
    return min(max(-(x * speed_x + y * speed_y) / squared_speed, 0.0), latest)


@kernel
def limited(x: float, y: float, longest: float) -> tuple[float, float]:
    """The vector, shortened if it is longer than `longest`."""
    scale = longest / max(length(x, y), longest)
    return x * scale, y * scale


@kernel
def length(x: float, y: float) -> float:
    return math.sqrt(x * x + y * y)  # math.hypot guards against overflow, and is several times slower
