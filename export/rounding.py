"""From an exact policy to one with 8-bit messages. It needs only the policy's file, whatever network that holds."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from ..onboard.errors import CoveyError
from ..onboard.policy.loading import Policy
from ..onboard.policy.policy_file import PolicyFile
from ..onboard.radio.model import Radio
from ..sim_bridge.batched import BatchedSwarm
from ..worlds.contract import World, is_over
from .loss_gate import SMALL_ACTION_CHANGE, bound_action_change
from .message_code import round_messages
from .reports import MessageRounding
from .verify import MOST_TRIAL_TICKS, TrialFlight, TrialTick, repack

ENOUGH_SAMPLES = 5000
"""Agent-ticks, from which the centre and the spread of each channel of a message are taken."""


class Rounded(NamedTuple):
    file: PolicyFile
    rounding: MessageRounding | None


def round_if_harmless(exact: PolicyFile, new_world: Callable[[], World], required: bool) -> Rounded:
    """If the rounding changes the decisions by too much, the exact policy is kept, or refused if it is `required`."""
    if not exact.manifest.exchanges:
        return Rounded(exact, None)
    world = new_world()
    rounded = with_8_bit_messages(exact, world)
    action_change = bound_action_change(Policy(exact), Policy(rounded), world)
    if action_change <= SMALL_ACTION_CHANGE:
        return Rounded(rounded, MessageRounding(applied=True, action_change=action_change))
    if required:
        raise CoveyError(
            f"8-bit messages change this policy's decisions by up to {action_change:.1%} on average, where "
            f"{SMALL_ACTION_CHANGE:.0%} is allowed, so nothing was written. Export it with 32-bit messages."
        )
    return Rounded(exact, MessageRounding(applied=False, action_change=action_change))


def with_8_bit_messages(exact: PolicyFile, world: World) -> PolicyFile:
    trial = TrialFlight(world.spec.membership().tolist(), list(_play(Policy(exact), world)))
    samples = repack(exact, exact.stages, trial).messages
    return repack(exact, round_messages(exact, samples), trial, rounded_from=exact.id).file


def _play(policy: Policy, world: World) -> Iterator[TrialTick]:
    spec = world.spec
    inputs = [spec.groups[group].inputs for group in spec.membership()]
    world.reset(0, [0])
    swarm = BatchedSwarm(policy, world, [0], Radio())
    for _ in range(min(spec.steps, MOST_TRIAL_TICKS, ENOUGH_SAMPLES // spec.agents)):
        if is_over(world):
            return
        observations = [row[:count].copy() for row, count in zip(world.observe()[0], inputs, strict=True)]
        neighbours = world.neighbours()[0].copy()
        actions = swarm.act()
        yield TrialTick(observations, neighbours, [row.copy() for scores in swarm.scores for row in scores[0]])
        world.step(actions)
