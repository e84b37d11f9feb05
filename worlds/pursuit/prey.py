"""The frozen prey: a policy file with no memory and no radio. docs/worlds.md says how it was trained."""

from functools import cache
from pathlib import Path

import numpy as np

from ...onboard.policy.keyed_random import mix
from ...onboard.policy.loading import Policy, load_policy
from ..contract import Array, Floats


@cache
def _policy() -> Policy:
    return load_policy(Path(__file__).with_name("prey.covey"))


class FrozenPrey:
    def __init__(self, keys: Array, count: int) -> None:
        """`keys` has a random number for each copy, and each copy has `count` prey."""
        self._runner = _policy().runner(0, len(keys) * count)
        self._chooser = _policy().chooser(0)
        self._keys = mix(keys[:, None], np.arange(count, dtype=np.uint64))[..., None]

    def act(self, observation: Floats, step: int) -> Array:
        """observation [copies, prey, inputs] -> actions [copies, prey]."""
        copies, count, inputs = observation.shape
        scores = self._runner.observe(observation.reshape(-1, inputs))
        actions, _ = self._chooser.choose(scores.reshape(copies, count, -1), self._keys, step)
        return np.asarray(actions)
