"""The end of a tick in machine code: check the scores, choose the action, and advance the recurrent state.

The choice follows `choice.Chooser` step by step, in float64. In numpy it would take as long as a small network does.
"""

import math

import numpy as np

from ..choice import ALMOST_ONE, LOG_SPREAD
from ..keyed_random import mix
from ..manifest import Network
from ..world_spec import Group
from .llvm_ir import FLOAT64, INT64, UINT64
from .maths import exp, log, maximum, minimum, sqrt, tanh, unary
from .reductions import MAX, SUM, first_index, running_sum, softmax
from .shaping import concatenate, narrow, positions
from .tensors import Tensor, constant, elementwise, where


def choose(
    group: Group, network: Network, scores: Tensor, key: Tensor, tick: Tensor, allowed: Tensor
) -> tuple[Tensor, Tensor]:
    """The action [parts] and the probabilities."""
    scores = scores.cast(FLOAT64)
    if group.continuous:
        return _continuous_action(group, network, scores, elementwise(mix, key, tick)), narrow(scores, 0, 0, 0)
    scores = where(allowed, scores, -math.inf)
    if not group.action_counts:
        return _discrete_action(network, scores, _uniform(key, tick))
    chosen = []
    start = 0
    for part, count in enumerate(group.action_counts):
        draw = _uniform(elementwise(mix, key, tick), constant(part, UINT64))
        chosen.append(_discrete_action(network, narrow(scores, 0, start, count), draw))
        start += count
    actions, probabilities = zip(*chosen, strict=True)
    return concatenate(actions, 0), concatenate(probabilities, 0)


def _uniform(key: Tensor, number: Tensor) -> Tensor:
    return elementwise(lambda key, number: mix(key, number) >> 11, key, number).cast(FLOAT64) * 2.0**-53


def _discrete_action(network: Network, scores: Tensor, draw: Tensor) -> tuple[Tensor, Tensor]:
    if network.choice == "greedy":
        action = first_index(MAX, scores, 0)
        return action, positions(scores.shape, 0).equals(action).cast(FLOAT64)
    probabilities = softmax(scores / network.temperature, 0).stored()
    passed = SUM((running_sum(probabilities, 0) <= draw * ALMOST_ONE).cast(INT64), [0])
    return passed, probabilities


def _continuous_action(group: Group, network: Network, scores: Tensor, tick_key: Tensor) -> Tensor:
    sampled = network.choice == "continuous"
    action = _squashed_normal(scores, group.actions, tick_key) if sampled else scores
    if not group.action_bounds:
        return action
    low, high = (constant(ends, FLOAT64) for ends in np.array(group.action_bounds).T)
    if sampled:
        action = low + (high - low) * (action + 1) / 2
    return minimum(maximum(action, low), high)


def _squashed_normal(scores: Tensor, dimensions: int, tick_key: Tensor) -> Tensor:
    draws = _uniform(tick_key, positions(scores.shape, 0).cast(UINT64))
    mean, log_spread = (narrow(scores, 0, start, dimensions) for start in (0, dimensions))
    radius, angle = (narrow(draws, 0, start, dimensions) for start in (0, dimensions))
    spread = exp(minimum(maximum(log_spread, LOG_SPREAD[0]), LOG_SPREAD[1]))
    return tanh(mean + spread * sqrt(-2 * log(1 - radius)) * unary("cos")(2 * math.pi * angle))
