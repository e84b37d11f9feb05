"""The frozen prey: a policy file with no memory and no radio. docs/worlds.md says how it was trained."""

from functools import cache
from pathlib import Path

import numpy as np

from ...onboard.policy.choice import choose
from ...onboard.policy.keyed_random import mix
from ...onboard.policy.loading import Policy, load_policy
from ..contract import Array, Floats


@cache
def _policy() -> Policy:
    return load_policy(Path(__file__).with_name("prey.covey"))


class FrozenPrey:
    def __init__(self, keys: Array, count: int) -> None:
        """`keys` has a random number for each copy."""
        self._runner = _policy().backend.runner(0, len(keys) * count)
        self._keys = mix(keys[:, None], np.arange(count, dtype=np.uint64))[..., None]

    def act(self, observation: Floats, step: int) -> Array:
        scores = self._runner.observe(observation.reshape(-1, observation.shape[-1]))
        return np.asarray(choose(_policy().manifest, scores.reshape(*self._keys.shape[:2], -1), self._keys, step)[0])
