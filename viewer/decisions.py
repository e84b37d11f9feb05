"""What one agent observed, heard and chose at a tick, from replaying its record through the pilot."""

from collections.abc import Sequence
from typing import NamedTuple

import msgspec
import numpy as np
from msgspec import Struct

from ..onboard.errors import CoveyError
from ..onboard.policy.message import Message
from ..onboard.policy.pilot import Decision, Pilot
from ..onboard.policy.world_spec import Action, Array
from ..onboard.radio.model import MAX_AGE_TICKS
from ..onboard.record.reader import NodeTick
from ..onboard.record.replay_pilot import ReplayPilot
from ..onboard.record.schema import Position, TickRecord
from .flight_folder import FlightFolder
from .legend import Legend, ObservationParts, make_legend
from .timeline import TimedTick, interventions_at

_decode_record = msgspec.msgpack.Decoder(TickRecord).decode


class HeardMessage(NamedTuple):
    sender: int
    age: int
    """In ticks."""
    attention: float | None
    """The mean over the heads, which sums to 1 over each group of senders. None if the network reports none."""
    lost: bool
    """The message of this tick was lost, so an older one was used. Only a simulated radio can tell."""


class ReplayedChoice(Struct):
    action: Action
    probabilities: list[float]
    """Empty for a continuous action."""


class DecisionDetails(Struct, omit_defaults=True):
    """Discrete actions are counted from 0 here."""

    tick: int
    agent: int
    group: int
    policy: str
    position: Position | None
    seen: ObservationParts | None = None
    flown: Action | None = None
    """The recorded action, or None if the agent held."""
    choice: ReplayedChoice | None = None
    """None if the agent held, or if the policy's file is missing."""
    alone: ReplayedChoice | None = None
    """The choice with the same recurrent state and the same random draw, but no message at this tick."""
    without: dict[int, ReplayedChoice] = {}
    """The choice without each neighbour's messages."""
    heard: list[list[HeardMessage]] = []
    """For each exchange. The agent's own message comes first."""
    interventions: list[str] = []


class Legends:
    """The legend of each policy's ticks. A fleet may have flown policies of different worlds."""

    def __init__(self, flight: FlightFolder) -> None:
        self._flight = flight
        self.by_policy: dict[str, Legend] = {}

    def of(self, policy_id: str) -> Legend:
        if policy_id not in self.by_policy:
            self.by_policy[policy_id] = make_legend(self._flight.spec_for(policy_id))
        return self.by_policy[policy_id]


class DecisionReplayer:
    """Follows one node's ticks, each of which must be passed to `skip` or `explain`, in order.

    Skipping is cheap: ticks are replayed only when a later one is explained, and only from the last known state.
    """

    def __init__(self, flight: FlightFolder, legends: Legends) -> None:
        self._flight = flight
        self._legends = legends
        self._follower: ReplayPilot | None = None
        self._skipped: list[TimedTick] = []
        self._previous: TimedTick | None = None

    def skip(self, step: TimedTick) -> None:
        begins_episode = self._previous is not None and step.summary.episode != self._previous.summary.episode
        if begins_episode or step.snapshot is not None:
            self._skipped.clear()
        self._skipped.append(step)
        self._previous = step

    def explain(self, step: TimedTick, without_each_neighbour: bool = False) -> DecisionDetails:
        assert step.flight_tick is not None
        header, summary = step.header, step.summary
        previous = self._previous
        health_before = previous.summary.health if previous and previous.header.boot == header.boot else None
        self._catch_up(step)
        record = _decode(step)
        pilot = self._pilot_before(step, record)

        position = summary.position if self._flight.has_positions else None
        details = DecisionDetails(step.flight_tick, header.agent, header.group, header.policy, position)
        details.interventions = interventions_at(summary.health, health_before) or []
        if summary.held:
            return details
        details.flown = record.action
        legend = self._legends.of(header.policy)
        if legend.groups:
            details.seen = legend.split_observation(header.group, _observation(record))
        attention = _replay_choices(details, pilot, record, without_each_neighbour) if pilot else None
        for exchange, messages in enumerate(record.heard):
            weights = attention[exchange] if attention else {}
            own = HeardMessage(header.agent, 0, _mean(weights.get(header.agent)), lost=False)
            others = [self._describe(message, header.agent, record.tick, weights) for message in messages]
            details.heard.append([own, *others])
        return details

    def _catch_up(self, step: TimedTick) -> None:
        """Replay the skipped ticks that the state before this one follows from."""
        self.skip(step)
        for earlier in self._skipped[:-1]:
            record = _decode(earlier)
            pilot = self._pilot_before(earlier, record)
            if pilot and not earlier.summary.held:
                _run_tick(pilot, record, record.heard)
        self._skipped.clear()

    def _pilot_before(self, step: TimedTick, record: TickRecord) -> Pilot | None:
        """A pilot of the policy that flew this tick, or None if that policy's file is missing."""
        if self._follower is None or self._follower.policy.id != step.header.policy:
            policy = self._flight.policies.load(step.header.policy)
            if policy is None:
                return None
            self._follower = ReplayPilot(policy, use_snapshots=True)
        return self._follower.before(NodeTick(step.header, step.snapshot, record))

    def _describe(self, message: Message, receiver: int, tick: int, weights: dict[int, Array]) -> HeardMessage:
        age = tick - message.tick
        radio = self._flight.radio
        lost = age > 0 and radio.ticks_late(message.sender, receiver, tick, message.exchange) > MAX_AGE_TICKS
        return HeardMessage(message.sender, age, _mean(weights.get(message.sender)), bool(lost))


def _replay_choices(
    details: DecisionDetails, pilot: Pilot, record: TickRecord, without_each_neighbour: bool
) -> Sequence[dict[int, Array]] | None:
    """Fill in the choices, leave the pilot in its state after the tick, and return its attention in each exchange."""
    state = pilot.save()
    senders = {message.sender for messages in record.heard for message in messages}

    def choice_without(left_out: set[int]) -> ReplayedChoice:
        heard = [[message for message in messages if message.sender not in left_out] for messages in record.heard]
        decision = _run_tick(pilot, record, heard)
        pilot.restore(state)
        return _choice_of(decision)

    if without_each_neighbour:
        details.without = {sender: choice_without({sender}) for sender in sorted(senders)}
    alone = choice_without(senders) if senders else None
    decision = _run_tick(pilot, record, record.heard, attention=True)
    details.choice = _choice_of(decision)
    details.alone = alone or details.choice
    return decision.attention


def _decode(step: TimedTick) -> TickRecord:
    try:
        return _decode_record(step.encoded_record)
    except ValueError as error:
        whose = f"Agent {step.header.agent}'s record of tick {step.flight_tick}"
        raise CoveyError(f"{whose} is damaged: {error}.") from None


def _observation(record: TickRecord) -> Array:
    return np.frombuffer(record.observation or b"", "<f4")


def _run_tick(pilot: Pilot, record: TickRecord, heard: Sequence[list[Message]], attention: bool = False) -> Decision:
    return pilot.run_tick(_observation(record), heard, record.tick, mask=record.allowed, attention=attention)


def _choice_of(decision: Decision) -> ReplayedChoice:
    return ReplayedChoice(decision.plain_action, decision.probabilities.round(4).tolist())


def _mean(head_weights: Array | None) -> float | None:
    if head_weights is None:
        return None
    return round(float(sum(head_weights.tolist())) / len(head_weights), 3)
