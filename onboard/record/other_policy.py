"""Flies another policy's pilots in the nodes' places. They exchange their own messages, over the recorded links."""

import heapq
import itertools
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator
from functools import partial
from operator import itemgetter
from typing import NamedTuple

import numpy as np

from ..errors import CoveyError
from ..policy.in_process import fly_tick
from ..policy.loading import Policy
from ..policy.message import Message
from ..policy.pilot import Pilot
from ..policy.world_spec import Action
from .reader import NodeTick
from .replay_pilot import ReplayPilot

KEPT_MESSAGES = 16
"""For each sender and exchange. That covers those young enough to be used, and a restarted node's first ones."""


class OtherDecision(NamedTuple):
    step: NodeTick
    action: Action
    after_gap: bool
    """The decision may follow from a tick that no record holds."""


class _SentMessage(NamedTuple):
    message: Message
    after_gap: bool


class OtherPolicySwarm:
    """Replays records that were made together: those of one flight, or of one power-up of a fleet."""

    def __init__(self, policy: Policy) -> None:
        self._policy = policy
        self._pilots: dict[int, ReplayPilot] = defaultdict(partial(ReplayPilot, policy, use_snapshots=False))
        self._previous_steps: dict[int, NodeTick] = {}
        self._sent: dict[tuple[int, int], deque[_SentMessage]] = defaultdict(lambda: deque(maxlen=KEPT_MESSAGES))
        """By exchange and sender, newest first."""
        self._agents_after_gap: set[int] = set()

    def fly(self, records: Iterable[Iterator[NodeTick]]) -> Iterator[OtherDecision]:
        """Yield what the policy decides at each recorded decision. `records` has each node's ticks."""
        merged = heapq.merge(*map(_with_swarm_order, records), key=itemgetter(0))
        for _, simultaneous in itertools.groupby(merged, key=itemgetter(0)):
            yield from self._fly_tick([step for _, step in simultaneous])

    def _fly_tick(self, steps: list[NodeTick]) -> Iterator[OtherDecision]:
        deciding: dict[Pilot, NodeTick] = {}
        for step in steps:
            self._watch_for_gap(step)
            pilot = self._pilots[step.header.agent].before(step)
            if step.record.scores is not None:
                deciding[pilot] = step
        if not deciding:
            return
        steps = list(deciding.values())
        observations = [np.frombuffer(step.record.observation or b"", "<f4") for step in steps]
        masks = [step.record.allowed for step in steps]
        decisions, _ = fly_tick(list(deciding), observations, partial(self._deliver, steps), masks)
        for step, decision in zip(steps, decisions, strict=True):
            yield OtherDecision(step, decision.plain_action, step.header.agent in self._agents_after_gap)

    def _watch_for_gap(self, step: NodeTick) -> None:
        """A gap leaves the agent's recurrent state unknown, until a restart or a new episode clears that state."""
        agent = step.header.agent
        previous = self._previous_steps.get(agent)
        self._previous_steps[agent] = step
        if previous and previous.header.boot != step.header.boot:
            previous = None
        ticks_before = previous.record.health.ticks if previous else 0
        if step.record.health.ticks != ticks_before + 1:
            self._agents_after_gap.add(agent)
        elif previous is None or previous.record.episode != step.record.episode:
            self._agents_after_gap.discard(agent)

    def _deliver(self, steps: list[NodeTick], receiver: int, exchange: int, sent: list[Message]) -> list[Message]:
        """What the pilot of `steps[receiver]` hears: messages over the links that worked, each as old as it was."""
        if receiver == 0:  # the first call of this exchange
            for message in sent:
                after_gap = message.sender in self._agents_after_gap
                self._sent[exchange, message.sender].appendleft(_SentMessage(message, after_gap))
        header, _, record = steps[receiver]
        if not record.heard:
            raise CoveyError(
                f"Policy {header.policy} flew with no messages, so its record does not say who could hear whom. "
                f"Policy {self._policy.id} needs to know that. Fly it with `covey hil` instead."
            )
        heard = []
        # A policy with more exchanges than were flown uses the links of the last one again.
        for recorded in record.heard[min(exchange, len(record.heard) - 1)]:
            candidates = self._sent[exchange, recorded.sender]
            found = next((each for each in candidates if each.message.tick == recorded.tick), None)
            if found:
                heard.append(found.message)
            if found is None or found.after_gap:
                self._agents_after_gap.add(header.agent)
        return heard


def _with_swarm_order(steps: Iterator[NodeTick]) -> Iterator[tuple[tuple[int, int], NodeTick]]:
    """Give each step a key that only rises. A restarted node counts from 0 until it has heard its peers."""
    highest_tick = -1
    steps_since = 0
    for step in steps:
        if step.record.tick > highest_tick:
            highest_tick = step.record.tick
            steps_since = 0
        else:
            steps_since += 1
        yield (highest_tick, steps_since), step
