"""Lets a rounded policy through only if a measurement shows that it loses little. A noisy one shows nothing."""

from collections.abc import Callable, Iterator

import numpy as np

from ..onboard.errors import CoveyError
from ..onboard.policy.choice import Chooser
from ..onboard.policy.loading import Policy
from ..onboard.radio.model import Radio
from ..sim_bridge.batched import BatchedSwarm
from ..sim_bridge.scoring import play_episodes
from ..worlds.contract import Array, World, is_over
from ..worlds.summary import Estimate, estimate
from .reports import Int8Effect
from .verify import MOST_TRIAL_TICKS

SMALL_LOSS = 0.01
"""As a share of the fp32 policy's headline score."""
SMALL_ACTION_CHANGE = 0.02
"""Of a decision on average, on the scale of `_action_changes`."""
RADIO = Radio(seed=1 << 34)
"""Lossless. Its seed gives other episodes than the one to which the messages' ranges were fitted."""
PAIRED_EPISODES = 16, 400
AFFORDABLE_WORK = 1e11
"""Weights times agent-steps that each policy may take, within those numbers of episodes."""
SHADOWED_EPISODES = 8
SHADOWED_AGENT_TICKS = 5000
"""Of each episode at most, but for FEWEST_SHADOWED_TICKS."""
FEWEST_SHADOWED_TICKS = 50
ENOUGH_DIFFERENT = 30
"""Student's interval is not to be trusted while fewer of the paired episodes differ, unless there are very many."""
VERY_MANY = 300


def check_int8(exact: Policy, int8: Policy, new_world: Callable[[], World], weights: int) -> Int8Effect:
    """Raises CoveyError unless the paired scores, or else the decisions on the same observations, stay close."""
    world = new_world()
    fewest, most = PAIRED_EPISODES
    affordable = int(AFFORDABLE_WORK / (weights * world.spec.agents * world.spec.steps))
    episodes = min(max(affordable, fewest), most)
    before = play_episodes(exact, new_world, episodes, RADIO)[world.headline]
    changes = play_episodes(int8, new_world, episodes, RADIO)[world.headline] - before
    score = float(before.mean())
    change = estimate(changes)
    lowest, highest = _interval(change)
    found = f"its {world.headline} of {score:.4f} changes by {change} over {episodes} paired episodes"
    allowed_loss = SMALL_LOSS * abs(score)
    if highest < -allowed_loss:
        raise CoveyError(f"int8 harms this policy: {found}, so nothing was written. Export it as fp32.")
    trustworthy = np.count_nonzero(changes) >= ENOUGH_DIFFERENT or episodes >= VERY_MANY
    if trustworthy and lowest >= -allowed_loss:
        return Int8Effect(world.headline, episodes, score, change.mean, change.margin, "score")

    action_change = bound_action_change(exact, int8, world)
    if not action_change <= SMALL_ACTION_CHANGE:
        raise CoveyError(
            f"int8 cannot be shown to be harmless to this policy, so nothing was written: {found}, which does not rule "
            f"out a loss of {SMALL_LOSS:.0%}, and on the same observations its decisions change by up to "
            f"{action_change:.1%} on average, where {SMALL_ACTION_CHANGE:.0%} is allowed. Export it as fp32."
        )
    return Int8Effect(world.headline, episodes, score, change.mean, change.margin, "outputs", action_change)


def bound_action_change(exact: Policy, rounded: Policy, world: World) -> float:
    """The top of the 95% interval of the mean change in a decision, on the same observations."""
    _, highest = _interval(estimate(_shadow(exact, rounded, world)))
    return highest


def _interval(value: Estimate) -> tuple[float, float]:
    margin = np.inf if value.margin is None else value.margin
    return value.mean - margin, value.mean + margin


def _shadow(exact: Policy, rounded: Policy, world: World) -> Array:
    """The mean change in a decision, in each of some episodes that the exact policy flies.

    The rounded swarm sees the same observations, but has its own messages and recurrent state, so its errors add up.
    """
    episodes = range(SHADOWED_EPISODES)
    world.reset(RADIO.seed, episodes)
    leader = BatchedSwarm(exact, world, episodes, RADIO)
    follower = BatchedSwarm(rounded, world, episodes, RADIO)
    choosers = [exact.chooser(group) for group in range(len(world.spec.groups))]
    total = np.zeros(len(episodes))
    decisions = np.zeros(len(episodes))
    affordable_ticks = max(SHADOWED_AGENT_TICKS // world.spec.agents, FEWEST_SHADOWED_TICKS)
    for tick in range(min(world.spec.steps, MOST_TRIAL_TICKS, affordable_ticks)):
        if is_over(world):
            break
        actions = leader.act()
        follower.act()
        changes = np.concatenate(list(_action_changes(choosers, leader.scores, follower.scores, world, tick)), 1)
        status = world.agent_status()
        active = status.active if status else np.ones(changes.shape, bool)
        total += (changes * active).sum(1)
        decisions += active.sum(1)
        world.step(actions)
    return np.asarray(total / decisions.clip(min=1))


def _action_changes(
    choosers: list[Chooser], exact: list[Array], rounded: list[Array], world: World, tick: int
) -> Iterator[Array]:
    """For each group, how far each decision [episodes, agents] moves, from 0 to 1.

    For a discrete action that is the probability that moves to other actions (the total variation distance). For a
    continuous one it is the largest move of a dimension under the same draw, as a share of that dimension's range.
    """
    status = world.agent_status()
    membership = world.spec.membership()
    for number, chooser in enumerate(choosers):
        group = chooser.group
        allowed = status.allowed[:, membership == number, : group.actions] if status and not group.continuous else None
        action, probabilities = chooser.choose(exact[number], 0, tick, allowed)
        rounded_action, rounded_probabilities = chooser.choose(rounded[number], 0, tick, allowed)
        if group.continuous:
            yield (np.abs(rounded_action - action) / _action_ranges(chooser, action)).max(-1)
        else:
            yield np.abs(rounded_probabilities - probabilities).sum(-1) / 2


def _action_ranges(chooser: Chooser, actions: Array) -> Array:
    """A network whose output is the action may have no bounds. Its largest `actions` then show their scale."""
    if chooser.group.action_bounds:
        ranges = np.ptp(chooser.group.action_bounds, axis=1)
    else:
        ranges = 2 * np.abs(actions).max((0, 1)) if chooser.choice == "direct" else np.array(2)
    return np.where(ranges > 0, ranges, 1)
