"""A world of random observations and links, in which a policy is checked when its own world may not be imported."""

from collections.abc import Sequence

import numpy as np

from ..onboard.policy.world_spec import WorldSpec
from ..train.network.hgrn import Hgrn
from ..worlds.contract import Array, Flags, Floats, Scores, World, episode_random

MEAN_NEIGHBOURS = 3


class NoiseWorld(World):
    def __init__(self, spec: WorldSpec, means: Floats, spreads: Floats) -> None:
        """`means` and `spreads` are those of each group's observation [groups, inputs]."""
        self.spec = spec
        self._means = means[spec.membership()]
        self._spreads = spreads[spec.membership()]

    @staticmethod
    def like_training(spec: WorldSpec, network: Hgrn) -> "NoiseWorld":
        """Each input has the mean and the spread that it had in training, where the network recorded those."""
        shape = len(spec.groups), max(group.inputs for group in spec.groups)
        means = np.zeros(shape, np.float32)
        spreads = np.zeros(shape, np.float32)
        for number, group in enumerate(spec.groups):
            spreads[number, : group.inputs] = 1
            if (normaliser := network.group(number).normaliser) is not None:
                inverse_scale = normaliser.inverse_scale.numpy()
                means[number, : group.inputs] = normaliser.mean.numpy()
                np.divide(1, inverse_scale, out=spreads[number, : group.inputs], where=inverse_scale > 0)
        return NoiseWorld(spec, means, spreads)

    def reset(self, seed: int, episodes: Sequence[int]) -> None:
        self._random = episode_random(seed, episodes[0])
        self._copies = len(episodes)
        self._team_shape = len(episodes), self.spec.agents
        self._draw()

    def step(self, actions: Array) -> Floats:
        self._draw()
        return np.zeros(self._team_shape, np.float32)

    def observe(self) -> Floats:
        return self._observations

    def positions(self) -> Array:
        return np.zeros((*self._team_shape, 2))

    def neighbours(self) -> Flags:
        return self._links

    def reward_parts(self) -> Floats:
        return np.zeros((*self._team_shape, 1), np.float32)

    def scores(self) -> Scores:
        return {"reward": np.zeros(self._copies)}

    def scripted(self) -> Array:
        return np.zeros(self._team_shape, np.int64)

    def _draw(self) -> None:
        agents = self.spec.agents
        noise = self._random.standard_normal((self._copies, *self._means.shape), np.float32)
        self._observations: Floats = self._means + noise * self._spreads
        links = self._random.random((*self._team_shape, agents)) < MEAN_NEIGHBOURS / (2 * agents + 4)
        self._links: Flags = links | links.transpose(0, 2, 1) | np.eye(agents, dtype=bool)
