"""A chain with a reward at one end. The MRF appendix names this task without defining it, so the rules are ours."""

import numpy as np

from ...onboard.policy.world_spec import Group
from ..contract import Array
from .world import Outcome

STRIDE = 0.1
"""How far the action 1 moves the agent."""
SLIP = 0.02
"""The standard deviation of the noise on each move."""


class RandomWalk:
    """The agent starts near 0 on [−1, 1], and earns 1 for reaching +1."""

    group = Group("agent", 1, (("place", 1),), 1, continuous=True)
    steps = 60
    stretches_actions = False

    def __init__(self, misleading: bool) -> None:
        self._misleading = misleading

    def reset(self, seed: int) -> Array:
        self._random = np.random.default_rng(seed)
        self._place = self._random.uniform(-0.1, 0.1)
        return np.array([self._place])

    def step(self, action: Array) -> Outcome:
        before = self._place
        moved = before + STRIDE * float(action[0]) + SLIP * self._random.normal()
        self._place = min(1.0, max(-1.0, moved))
        shaping = {"progress": self._place - before, "nearness": -0.05 * (1 - self._place)}
        if self._misleading:  # this term outweighs the other two, and is greatest at the wrong end
            shaping["lure"] = -0.3 * self._place
        arrived = self._place == 1
        return Outcome(np.array([self._place]), float(arrived), arrived, False, shaping, goal=arrived)
