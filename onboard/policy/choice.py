"""From scores to an action, for one agent or a batch. The scores run along the last axis.

`compiler/decision.py` does the same in machine code, and changes with this file.
"""

from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ..errors import CoveyError
from .keyed_random import Purpose, mix, purpose_key, uniform
from .world_spec import Group

Choice = Literal["greedy", "sample", "continuous", "direct"]
"""The best score; a draw from the scores' softmax; a draw from a squashed normal; or the scores themselves."""
Floats = NDArray[np.floating[Any]]

LOG_SPREAD = -5.0, 2.0
"""A continuous action's log standard deviation is clipped to this."""
ALMOST_ONE = 1 - 1e-9
"""Keeps a draw below the probabilities' sum, however that was rounded."""


def agent_key(seed: int, agent: Any) -> Any:
    """The key of an agent's random numbers. `agent` is an int or a uint64 array."""
    return mix(purpose_key(Purpose.ACTION, seed), agent)


def score_count(group: Group, choice: Choice) -> int:
    """A sampled continuous action has a mean and a log standard deviation for each dimension."""
    return 2 * group.actions if choice == "continuous" else group.actions


class Chooser:
    """Chooses one group's actions. Discrete ones are counted from 0, and `Group.with_start` adds their start."""

    def __init__(self, group: Group, choice: Choice, temperature: float = 1.0) -> None:
        self.group = group
        self.choice = choice
        self.temperature = temperature
        ends = np.cumsum(group.action_counts or [group.actions]).tolist()
        self._parts = [slice(start, end) for start, end in zip([0, *ends], ends, strict=False)]
        self._bounds = np.array(group.action_bounds).T

    def choose(self, scores: Floats, key: Any, tick: Any, allowed: ArrayLike | None = None) -> tuple[Any, Floats]:
        """The action and the probabilities, of which a continuous action has none.

        `key` and `tick` are ints, or uint64 arrays [..., 1]. `allowed` is true for each action that may be taken.
        """
        if self.group.continuous:
            return self._continuous_action(scores, key, tick), scores[..., :0]
        if allowed is not None:
            scores = np.where(allowed, scores, -np.inf)
        if not self.group.action_counts:
            return self._discrete_action(scores, key, tick)
        tick_key = mix(key, tick)
        chosen = [self._discrete_action(scores[..., part], tick_key, n) for n, part in enumerate(self._parts)]
        actions, probabilities = zip(*chosen, strict=True)
        return np.stack(actions, -1), np.concatenate(probabilities, -1)

    def check_mask(self, mask: ArrayLike) -> NDArray[np.bool_]:
        """One agent's action mask as an array. It must leave a choice in each part of the action."""
        if self.group.continuous:
            raise CoveyError("This policy's actions are continuous, so it takes no action mask.")
        allowed = np.asarray(mask, bool)
        if allowed.shape == (self.group.actions,) and all(allowed[part].any() for part in self._parts):
            return allowed
        counts = " and one of ".join(str(part.stop - part.start) for part in self._parts)
        raise CoveyError(f"The mask must allow one of {counts} actions at least, but is {allowed.tolist()}.")

    def _discrete_action(self, scores: Floats, key: Any, draw_number: Any) -> tuple[Any, Floats]:
        if self.choice == "greedy":
            action = scores.argmax(-1)
            return action, (action[..., None] == np.arange(scores.shape[-1])).astype(np.float64)
        logits = scores.astype(np.float64)
        if self.temperature != 1:
            logits /= self.temperature
        probabilities = np.exp(logits - np.logaddexp.reduce(logits, -1, keepdims=True))
        draw = uniform(key, draw_number) * ALMOST_ONE
        return (np.add.accumulate(probabilities, -1) > draw).argmax(-1), probabilities

    def _continuous_action(self, scores: Floats, key: Any, tick: Any) -> Floats:
        sampled = self.choice == "continuous"
        scores = scores.astype(np.float64)
        action = _squashed_normal(scores, key, tick) if sampled else scores
        if not self.group.action_bounds:
            return action
        low, high = self._bounds
        if sampled:
            action = low + (high - low) * (action + 1) / 2
        return np.asarray(action.clip(low, high))


def _squashed_normal(scores: Floats, key: Any, tick: Any) -> Floats:
    """tanh of a normal draw (Box and Muller), from the means followed by the log standard deviations."""
    mean, log_spread = np.split(scores, 2, axis=-1)
    draws = uniform(mix(key, tick), np.arange(scores.shape[-1], dtype=np.uint64))
    radius, angle = np.split(draws, 2, axis=-1)
    spread = np.exp(log_spread.clip(*LOG_SPREAD))
    return np.asarray(np.tanh(mean + spread * np.sqrt(-2 * np.log1p(-radius)) * np.cos(2 * np.pi * angle)))
