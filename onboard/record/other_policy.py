"""Another policy's pilots in the nodes' places. The recorded messages mean nothing to them, so they swap their own."""

import heapq
import itertools
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from operator import itemgetter
from pathlib import Path
from typing import Any

import numpy as np

from ..policy.in_process import fly_tick
from ..policy.loading import Policy
from ..policy.message import Message
from ..policy.pilot import Pilot
from .reader import NodeTick, read_node
from .seat import Seat
from .sorties import flights

KEPT = 16
"""Messages of each sender and exchange: those young enough to be used, and a restart's first."""


def fly_other(policy: Policy, folders: Sequence[Path], one_flight: bool) -> Iterator[tuple[NodeTick, Any, bool]]:
    """Each recorded decision, the action that this policy takes there, and whether that comes after a gap."""
    if one_flight:
        yield from _Swarm(policy).fly(map(read_node, folders))
    for flight in () if one_flight else flights(folders):
        yield from _Swarm(policy).fly(read_node(folder, sortie.boots) for folder, sortie in flight.items())


class _Swarm:
    def __init__(self, policy: Policy) -> None:
        self._seats: dict[int, Seat] = defaultdict(partial(Seat, policy, snapshots=False))
        self._last: dict[int, NodeTick] = {}
        self._said: dict[tuple[int, int], deque[tuple[Message, bool]]] = defaultdict(lambda: deque(maxlen=KEPT))
        self._unsure: set[int] = set()  # agents whose state follows from a tick that no record holds

    def fly(self, records: Iterable[Iterator[NodeTick]]) -> Iterator[tuple[NodeTick, Any, bool]]:
        merged = heapq.merge(*map(_turns, records), key=itemgetter(0))
        for _, turn in itertools.groupby(merged, itemgetter(0)):
            seated = [(self._pilot_for(step), step) for _, step in turn]
            if deciding := {pilot: step for pilot, step in seated if step.record.scores is not None}:
                steps = list(deciding.values())
                observations = [np.frombuffer(step.record.observation or b"", "<f4") for step in steps]
                masks = [step.record.allowed for step in steps]
                decisions, _ = fly_tick(list(deciding), observations, partial(self._swap, steps), masks)
                for step, decision in zip(steps, decisions, strict=True):
                    yield step, decision.action, step.header.agent in self._unsure

    def _pilot_for(self, step: NodeTick) -> Pilot:
        agent, last = step.header.agent, self._last.get(step.header.agent)
        before = last.record if last and last.header.boot == step.header.boot else None
        if step.record.health.ticks != (before.health.ticks if before else 0) + 1:
            self._unsure.add(agent)
        elif before is None or before.episode != step.record.episode:
            self._unsure.discard(agent)
        self._last[agent] = step
        return self._seats[agent].take(step)

    def _swap(self, steps: list[NodeTick], place: int, exchange: int, sent: list[Message]) -> list[Message]:
        """Over the links that worked in the flight, each message as old as it was."""
        for message in sent if place == 0 else ():
            self._said[exchange, message.sender].appendleft((message, message.sender in self._unsure))
        header, _, record = steps[place]
        heard = []
        for link in record.heard[min(exchange, len(record.heard) - 1)] if record.heard else ():
            said = (each for each in self._said[exchange, link.sender] if each[0].tick == link.tick)
            found, unsure = next(said, (None, True))
            if found:
                heard.append(found)
            if unsure:
                self._unsure.add(header.agent)
        return heard


def _turns(steps: Iterator[NodeTick]) -> Iterator[tuple[tuple[int, int], NodeTick]]:
    """Each step with its place in the swarm's order. A restarted node counts from 0 until it has heard its peers."""
    turn = -1, 0
    for step in steps:
        turn = (step.record.tick, 0) if step.record.tick > turn[0] else (turn[0], turn[1] + 1)
        yield turn, step
