"""What one agent saw, heard and weighed at a tick, from replaying its record through the pilot."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import msgspec
import numpy as np
from msgspec import Struct

from ..onboard.errors import CoveyError
from ..onboard.policy.loading import Policy
from ..onboard.policy.message import Message
from ..onboard.policy.pilot import Decision, Pilot
from ..onboard.radio.model import MAX_AGE_TICKS, Radio
from ..onboard.record.reader import NodeTick
from ..onboard.record.schema import TickRecord
from ..onboard.record.seat import Seat
from .legend import Legend, Seen
from .sources import Step

_decode = msgspec.msgpack.Decoder(TickRecord).decode


class Heard(NamedTuple):
    sender: int
    age: int
    attention: float | None
    """The mean over the heads. It sums to 1 over each group of senders."""
    lost: bool
    """This tick's own message was lost, so an older one stood in. Only a simulated radio can tell."""


class Choice(Struct):
    action: Any
    probabilities: list[float]


class Mind(Struct, omit_defaults=True):
    tick: int
    agent: int
    position: tuple[float, float] | None
    seen: Seen | None = None
    flown: Any = None
    """The recorded action, or None if it held."""
    choice: Choice | None = None
    """The replay's. It is missing if the record is of another policy than the folder's."""
    alone: Choice | None = None
    """With the same memory and the same random draw, and no message at this tick."""
    without: dict[int, Choice] = {}
    heard: list[list[Heard]] = []
    """For each exchange; the agent itself comes first."""
    interventions: list[str] = []


class MindReader:
    """Follows one node's steps. It replays only from the last known state before a step that is asked for."""

    def __init__(self, policy: Policy, legend: Legend, radio: Radio) -> None:
        self._policy, self._legend, self._radio = policy, legend, radio
        self._seat = Seat(policy, snapshots=True)
        self._behind: list[Step] = []
        self._last: Step | None = None

    def skip(self, step: Step) -> None:
        if self._last and (step.snapshot is not None or step.brief.episode != self._last.brief.episode):
            self._behind.clear()
        self._behind.append(step)
        self._last = step

    def read(self, step: Step, each_neighbour: bool = False) -> Mind:
        before = self._last.brief.health.interventions if self._last and self._last.header == step.header else {}
        self.skip(step)
        for earlier in self._behind:
            pilot, record = self._sit(earlier)
            if pilot and earlier is not step:
                _think(pilot, record, record.heard)
        self._behind.clear()
        assert step.time is not None
        mind = Mind(step.time, step.header.agent, record.position)
        mind.interventions = [name for name, n in record.health.interventions.items() if n > before.get(name, 0)]
        observation = np.frombuffer(record.observation or b"", "<f4")
        if record.scores is not None:
            mind.flown = record.action
        if pilot:
            mind.seen = self._legend.read(step.header.group, observation)
            self._weigh(mind, pilot, record, each_neighbour)
        elif record.scores is not None:
            mind.heard = [[self._heard(mind.agent, record, message, None) for message in each] for each in record.heard]
        return mind

    def _sit(self, step: Step) -> tuple[Pilot | None, TickRecord]:
        """The pilot as it was before this step, if the step was a decision of this policy."""
        try:
            record = _decode(step.content)
        except ValueError as error:
            raise CoveyError(f"Agent {step.header.agent}'s record of tick {step.time} is damaged: {error}.") from None
        if step.header.policy != self._policy.id:
            return None, record
        pilot = self._seat.take(NodeTick(step.header, step.snapshot, record))
        return (None if record.scores is None else pilot), record

    def _weigh(self, mind: Mind, pilot: Pilot, record: TickRecord, each_neighbour: bool) -> None:
        state, senders = pilot.save(), {message.sender for each in record.heard for message in each}

        def leaving_out(left_out: set[int]) -> Choice:
            decision = _think(pilot, record, [[m for m in each if m.sender not in left_out] for each in record.heard])
            pilot.restore(state)
            return _choice(decision)

        mind.without = {sender: leaving_out({sender}) for sender in sorted(senders) if each_neighbour}
        alone = leaving_out(senders) if senders else None
        decision = _think(pilot, record, record.heard, attention=True)
        mind.choice = _choice(decision)
        mind.alone = alone or mind.choice
        for each, weights in zip(record.heard, decision.attention or (), strict=True):
            mean = {sender: round(sum(heads.tolist()) / len(heads), 3) for sender, heads in weights.items()}
            others = (self._heard(mind.agent, record, message, mean[message.sender]) for message in each)
            mind.heard.append([Heard(mind.agent, 0, mean[mind.agent], False), *others])

    def _heard(self, agent: int, record: TickRecord, message: Message, attention: float | None) -> Heard:
        age = record.tick - message.tick
        lost = age > 0 and self._radio.ticks_late(message.sender, agent, record.tick, message.exchange) > MAX_AGE_TICKS
        return Heard(message.sender, age, attention, bool(lost))


def _think(pilot: Pilot, record: TickRecord, heard: Sequence[list[Message]], attention: bool = False) -> Decision:
    observation = np.frombuffer(record.observation or b"", "<f4")
    return pilot.run_tick(observation, heard, record.tick, mask=record.allowed, attention=attention)


def _choice(decision: Decision) -> Choice:
    return Choice(np.asarray(decision.action).tolist(), decision.probabilities.round(4).tolist())
