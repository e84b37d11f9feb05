"""PettingZoo environments with continuous and multi-discrete actions, whose best score is 10 and whose worst is 0."""

import numpy as np
from cue_worlds import CUES, Cue
from gymnasium import spaces

THRUST = spaces.Box(np.float32([[-0.1, 20]]), np.float32([[0.3, 50]]))
GEARS = spaces.MultiDiscrete([3, 4], start=[-1, 5])


class Steer(Cue):
    """Each cue has a right action in each agent's space. An action that is not in the space raises."""

    spaces = (THRUST, THRUST)

    def action_space(self, agent):
        return self.spaces[self.possible_agents.index(agent)]

    def reward(self, agent, action):
        space = self.action_space(agent)
        assert space.contains(action), f"{action!r} is not in {space}"
        cue = self.cues[agent]
        if isinstance(space, spaces.Box):
            shares = (action - space.low) / (space.high - space.low)
            return max(0.0, 1 - 2 * np.abs(shares - [0.2 + 0.3 * cue, 0.9 - 0.4 * cue]).mean().item())
        return np.mean(action - space.start == ([cue, 3 - cue] if space.shape else cue))


class Gears(Steer):
    """The second part's first choice is never right, and is masked."""

    spaces = (GEARS, GEARS)

    def observation_space(self, agent):
        masks = spaces.Tuple([spaces.MultiBinary(3), spaces.MultiBinary(4)])
        return spaces.Dict({"cue": super().observation_space(agent), "action_mask": masks})

    def observe(self, agent):
        return {"cue": super().observe(agent), "action_mask": (np.ones(3, np.int8), np.int8([0, 1, 1, 1]))}

    def reward(self, agent, action):
        assert action[1] != GEARS.start[1], "a masked action was taken"
        return super().reward(agent, action)


class Motley(Steer):
    """Three groups, each with another kind of action, in three dimensions. Only height keeps the UAV out of range."""

    spaces = (THRUST, GEARS, spaces.Discrete(CUES, start=1))

    def __init__(self):
        self.possible_agents = ["uav_0", "rover_0", "mast_0"]

    def positions(self):
        return {"uav_0": (0.0, 0.0, float(self.steps)), "rover_0": (3.0, 0.0), "mast_0": (3.0, 1.0, 0.0)}


def with_actions(space):
    env = Steer()
    env.spaces = (THRUST, space)
    return env
