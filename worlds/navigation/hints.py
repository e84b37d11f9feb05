"""Navigation's training hints: the input features, and the facts about other UAVs that only training sees."""

import math

import numpy as np

from ..contract import Array, TrainingHints
from ..grid_hints import observation_slices
from ..kernel import kernel
from ..layout import DIRECTIONS, RING, SCALAR
from .rules import State, length, time_of_closest_approach
from .settings import NavigationSettings

FEATURES = RING * 2
"""The way to the goal, and the velocity. The position is left out, so a policy flies the same anywhere in any room."""

BELIEF = RING * 3
"""By direction: the UAVs that are about to touch, those nearby, and those on a collision course."""
PRIVILEGED = BELIEF + SCALAR
"""The last value is the distance to the goal."""

BIN_REACH_M = 1.0
"""Bins at R_com would be too wide to tell a near miss from a collision."""

TOUCHING_M = 0.5
NEARBY_M = 1.0
HORIZON_S = 1.5
SIGHT_M = 2.0


def make_hints(settings: NavigationSettings) -> TrainingHints:
    group = settings.spec().groups[0]
    weights = np.zeros((group.inputs, FEATURES.size + 2), np.float32)
    part = {name: weights[rows] for name, rows in observation_slices(group).items()}
    part["to_goal"][:, : RING.size] = DIRECTIONS.T
    part["velocity"][:, RING.size : FEATURES.size] = 1.5 * DIRECTIONS.T
    part["position"][:, FEATURES.size :] = np.eye(2)
    return TrainingHints(
        feature_weights=(weights,),
        feature_biases=(np.zeros(FEATURES.size + 2, np.float32),),
        features=FEATURES,
        actions=(RING,),
        belief=BELIEF,
        privileged=PRIVILEGED,
        bin_reach=BIN_REACH_M,
        mirrored=False,  # a crowd crosses a circle fastest as a roundabout
        other_teams=(2.5, 5.0),  # a larger team's crossing is much harder, and a smaller one's teaches nothing new
        other_settings={"crossing": 0.4},
        always_lossy=True,  # most collisions follow a lost message
    )


@kernel
def privileged(state: State, out: Array) -> None:
    """Add each UAV's facts to out [copies, agents, PRIVILEGED], which starts as zeros."""
    copies, uavs = state.collided.shape
    for copy in range(copies):
        position = state.position[copy]
        velocity = state.velocity[copy]
        for uav in range(uavs):
            facts = out[copy, uav]
            for other in range(uavs):
                x = position[other, 0] - position[uav, 0]
                y = position[other, 1] - position[uav, 1]
                distance_m = length(x, y)
                if not 0 < distance_m < SIGHT_M:
                    continue
                speed_x = velocity[other, 0] - velocity[uav, 0]
                speed_y = velocity[other, 1] - velocity[uav, 1]
                time_s = time_of_closest_approach(x, y, speed_x, speed_y, HORIZON_S)
                miss_m = length(x + time_s * speed_x, y + time_s * speed_y)
                touching = 3 * math.exp(-((distance_m / TOUCHING_M) ** 2))
                nearby = 1.5 * math.exp(-((distance_m / NEARBY_M) ** 2))
                on_course = 2 * math.exp(-((miss_m / TOUCHING_M) ** 2)) * (1 - time_s / HORIZON_S)
                for direction in range(len(DIRECTIONS)):
                    facing = max(0.0, (x * DIRECTIONS[direction, 0] + y * DIRECTIONS[direction, 1]) / distance_m) ** 2
                    facts[direction] += touching * facing
                    facts[len(DIRECTIONS) + direction] += nearby * facing
                    facts[2 * len(DIRECTIONS) + direction] += on_course * facing
            to_goal_m = length(state.goal[copy, uav, 0] - position[uav, 0], state.goal[copy, uav, 1] - position[uav, 1])
            facts[-1] = min(to_goal_m / 2, 2.0)
