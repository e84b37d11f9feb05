"""From scores to an action, for one agent or a batch. Actions run along the last axis."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from .keyed_random import Stream, mix, stream_key, uniform
from .policy_file import Manifest

Floats = NDArray[np.floating[Any]]

LOG_SPREAD = -5.0, 2.0
"""A continuous action's log standard deviation is clipped to this."""
ALMOST_ONE = 1 - 1e-9
"""Keeps a draw below the probabilities' sum, however that was rounded."""


def agent_key(seed: int, agent: Any) -> Any:
    """The key of an agent's random stream; `agent` is an int or a uint64 array."""
    return mix(stream_key(Stream.ACTION, seed), agent)


def choose(manifest: Manifest, scores: Floats, key: Any, tick: Any) -> tuple[Any, Floats]:
    """The action and the probabilities. key and tick are ints, or uint64 arrays [..., 1]; −inf bars an action."""
    if manifest.choice == "continuous":
        return _squashed_normal(scores, key, tick), scores[..., :0]
    if manifest.choice == "greedy":
        action = scores.argmax(-1)
        return action, (action[..., None] == np.arange(scores.shape[-1])).astype(np.float64)
    logits = scores.astype(np.float64)
    if manifest.temperature != 1:
        logits /= manifest.temperature
    probabilities = np.exp(logits - np.logaddexp.reduce(logits, -1, keepdims=True))
    return (np.add.accumulate(probabilities, -1) > uniform(key, tick) * ALMOST_ONE).argmax(-1), probabilities


def _squashed_normal(scores: Floats, key: Any, tick: Any) -> Floats:
    """tanh of a normal draw (Box and Muller), from the means followed by the log standard deviations."""
    mean, log_spread = np.split(scores, 2, axis=-1)
    draws = uniform(mix(key, tick), np.arange(scores.shape[-1], dtype=np.uint64))
    radius, angle = np.split(draws, 2, axis=-1)
    return np.asarray(
        np.tanh(
            mean + np.exp(log_spread.clip(*LOG_SPREAD)) * np.sqrt(-2 * np.log1p(-radius)) * np.cos(2 * np.pi * angle)
        )
    )
