"""The part of the world contract that Surviving, CTC and Pursuit fulfil in the same way."""

from abc import abstractmethod
from collections.abc import Sequence

import numpy as np

from ..onboard.policy.world_spec import WorldSpec
from .contract import (
    Array,
    Flags,
    Floats,
    HintedWorld,
    Scores,
    TrainingHints,
    action_counts,
    check_actions,
    episode_random,
)
from .grid import find_neighbours
from .grid_hints import apply_feature_map


class GridWorld(HintedWorld):
    """Owns the buffers, the random generators and the scores. A subclass gives the rules, and keeps `cell` current."""

    def __init__(self, spec: WorldSpec) -> None:
        self.spec = spec
        self._action_counts = action_counts(spec)

    @abstractmethod
    def _start_episodes(self, randoms: Sequence[np.random.Generator]) -> None:
        """Set up one copy from each generator."""

    @abstractmethod
    def _apply_actions(self, actions: Array, reward_parts: Floats) -> None:
        """Take one step, and write its rewards."""

    @abstractmethod
    def _write_observations(self, out: Floats) -> None: ...

    def reset(self, seed: int, episodes: Sequence[int]) -> None:
        copies = len(episodes)
        agents = self.spec.agents
        inputs = max(group.inputs for group in self.spec.groups)
        randoms = [episode_random(seed, episode) for episode in episodes]
        # The scripted baseline has a generator of its own, so that asking for its actions changes no episode.
        rng_states = np.array([random.integers(1 << 63, size=2) for random in randoms], np.uint64)
        self._rng = rng_states[:, 0].copy()
        self._scripted_rng = rng_states[:, 1].copy()
        self.cell = np.zeros((copies, agents, 2), np.int64)
        self._observation = np.zeros((copies, agents, inputs), np.float32)
        self._neighbours = np.zeros((copies, agents, agents), bool)
        self._reward_parts = np.zeros((copies, agents, len(self.reward_names)), np.float32)
        self._total_reward = np.zeros((copies, len(self.reward_names)))
        self._steps = 0
        self._start_episodes(randoms)

    def step(self, actions: Array) -> Floats:
        check_actions(actions, len(self.cell), self._action_counts)
        self._apply_actions(actions, self._reward_parts)
        self._steps += 1
        self._total_reward += self._reward_parts.sum(1, np.float64)
        reward: Floats = np.einsum("cap->ca", self._reward_parts)  # faster than sum() over so short an axis
        return reward

    def observe(self) -> Floats:
        self._write_observations(self._observation)
        return self._observation

    def positions(self) -> Array:
        return self.cell

    def neighbours(self) -> Flags:
        find_neighbours(self.cell, int(self.spec.r_com), self.spec.metric == "euclidean", self._neighbours)
        return self._neighbours

    def reward_parts(self) -> Floats:
        return self._reward_parts

    def scores(self) -> Scores:
        return {"reward": self._total_reward.sum(1) / (self._steps * self.spec.agents)}

    def features(self, hints: TrainingHints) -> Floats:
        observation = self.observe()
        out = np.empty((*observation.shape[:2], len(hints.feature_biases[0])), np.float32)
        first = 0
        for group, weights, bias in zip(self.spec.groups, hints.feature_weights, hints.feature_biases, strict=True):
            apply_feature_map(observation, first, first + group.agents, weights, bias, out)
            first += group.agents
        return out

    def credit(self) -> Floats:
        reward: Floats = self._reward_parts.sum(-1)
        return reward
