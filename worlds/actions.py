"""The array of actions that `World.step` takes, for groups with any kind of action.

If every group's action is one discrete number, the array is [copies, agents]. Otherwise it is [copies, agents, width],
and each agent's action fills the start of its row: a discrete number, one for each part, or a value for each dimension.
"""

import itertools
from collections.abc import Sequence

import numpy as np

from ..onboard.policy.keyed_random import uniform
from ..onboard.policy.world_spec import HOLD, Action, Array, Group, WorldSpec


def action_size(group: Group) -> int:
    """How many numbers one action is."""
    return group.actions if group.continuous else len(group.action_counts) or 1


def part_slices(group: Group) -> list[slice]:
    """Where each part of a discrete action has its choices, in a mask or in the scores."""
    return _slices(group.action_counts or [group.actions])


def agent_slices(spec: WorldSpec) -> list[slice]:
    """Each group's agents."""
    return _slices([group.agents for group in spec.groups])


def join_actions(spec: WorldSpec, by_group: Sequence[Array]) -> Array:
    """Each group's actions [copies, its agents, ...] -> all agents' actions."""
    if not spec.has_vector_actions:
        return np.concatenate(by_group, 1)
    width = max(action_size(group) for group in spec.groups)
    joined = np.zeros((len(by_group[0]), spec.agents, width), np.result_type(*by_group))
    for agents, group, actions in zip(agent_slices(spec), spec.groups, by_group, strict=True):
        joined[:, agents, : action_size(group)] = actions if group.has_vector_action else actions[..., None]
    return joined


def split_actions(spec: WorldSpec, actions: Array) -> list[Array]:
    """The inverse of `join_actions`."""
    by_group = []
    for agents, group in zip(agent_slices(spec), spec.groups, strict=True):
        own = actions[:, agents]
        if actions.ndim == 3:
            own = own[..., : action_size(group)] if group.has_vector_action else own[..., 0]
        by_group.append(own if group.continuous else own.astype(np.int64))
    return by_group


def actions_of_one_copy(spec: WorldSpec, by_agent: Sequence[Action | Array]) -> Array:
    """Each agent's action, or HOLD -> the array for a world with one copy."""
    by_group = []
    for agents, group in zip(agent_slices(spec), spec.groups, strict=True):
        rows = [_holding_action(group) if np.isscalar(each) and each == HOLD else each for each in by_agent[agents]]
        by_group.append(np.array([rows]))
    return join_actions(spec, by_group)


def stretch(group: Group, actions: Array) -> Array:
    """Continuous actions [..., dimensions] in [−1, 1] -> the same within the group's bounds, as a pilot gives them."""
    if not group.action_bounds:
        return actions
    low, high = np.array(group.action_bounds).T
    return np.asarray((low + (high - low) * (actions + 1) / 2).clip(low, high))


def random_actions(spec: WorldSpec, draws: Array, allowed: Array | None) -> Array:
    """Uniform actions, which depend only on each agent's draw [copies, agents] in [0, 1) and on the action mask."""
    by_group = []
    for agents, group in zip(agent_slices(spec), spec.groups, strict=True):
        own_draws = draws[:, agents, None]
        if group.has_vector_action:
            keys = (own_draws * 2**53).astype(np.uint64)
            own_draws = uniform(keys, np.arange(action_size(group), dtype=np.uint64))
        if group.continuous:
            by_group.append(stretch(group, 2 * own_draws - 1))
            continue
        mask = np.ones((1, 1, group.actions), bool) if allowed is None else allowed[:, agents]
        parts = [_any_allowed(mask[..., part], own_draws[..., n]) for n, part in enumerate(part_slices(group))]
        by_group.append(np.stack(parts, -1) if group.has_vector_action else parts[0])
    return join_actions(spec, by_group)


def _any_allowed(allowed: Array, draws: Array) -> Array:
    allowed_so_far = allowed.cumsum(-1)
    return np.asarray((allowed_so_far > draws[..., None] * allowed_so_far[..., -1:]).argmax(-1))


def _holding_action(group: Group) -> Action:
    """HOLD in the shape of a group's actions. A continuous one is as near to 0 as its bounds allow."""
    if group.continuous:
        return [min(max(0.0, low), high) for low, high in group.action_bounds] or [0.0] * group.actions
    return [HOLD] * len(group.action_counts) if group.action_counts else HOLD


def _slices(lengths: Sequence[int]) -> list[slice]:
    return [slice(start, end) for start, end in itertools.pairwise([0, *itertools.accumulate(lengths)])]
