"""A stand-in world of random observations and links, in which a policy is checked when its own may not be imported."""

from collections.abc import Sequence

import numpy as np

from ..onboard.policy.world_spec import WorldSpec
from ..worlds.contract import Array, Flags, Floats, Scores, World, episode_random

MEAN_NEIGHBOURS = 3


class Noise(World):
    def __init__(self, spec: WorldSpec) -> None:
        self.spec = spec
        inputs = np.array([group.inputs for group in spec.groups])[spec.membership()]
        self._used = np.arange(inputs.max()) < inputs[:, None]

    def reset(self, seed: int, episodes: Sequence[int]) -> None:
        self._random, self._team = episode_random(seed, episodes[0]), (len(episodes), self.spec.agents)

    def step(self, actions: Array) -> Floats:
        return np.zeros(self._team, np.float32)

    def observe(self) -> Floats:
        return self._random.standard_normal((self._team[0], *self._used.shape), np.float32) * self._used

    def positions(self) -> Array:
        return np.zeros((*self._team, 2))

    def neighbours(self) -> Flags:
        agents = self.spec.agents
        links = self._random.random((*self._team, agents)) < MEAN_NEIGHBOURS / (2 * agents + 4)
        return np.asarray(links | links.transpose(0, 2, 1) | np.eye(agents, dtype=bool))

    def reward_parts(self) -> Floats:
        return np.zeros((*self._team, 1), np.float32)

    def scores(self) -> Scores:
        return {"reward": np.zeros(self._team[0])}

    def scripted(self) -> Array:
        return np.zeros(self._team, np.int64)
