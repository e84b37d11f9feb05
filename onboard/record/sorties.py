"""Tells a fleet's power-ups apart in its nodes' records, where each begins the count of ticks anew."""

import itertools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

import msgspec
from msgspec import Struct

from ..node.vehicle import Health
from ..policy.world_spec import HOLD
from ..radio.wire import Position
from .reader import Tail
from .schema import NodeHeader

SETTLING_TICKS = 8
"""A node that has just started has taken the swarm's count after so many."""


_HOLD = msgspec.msgpack.encode(HOLD)


class Brief(Struct, gc=False):
    """The light fields of a `TickRecord`. The rest is decoded only where it is shown."""

    tick: int
    episode: int
    sensed: int | None
    position: Position | None
    action: msgspec.Raw
    busy_s: float
    health: Health
    met: list[int] = []

    @property
    def held(self) -> bool:
        return bytes(self.action) == _HOLD


decode_brief = msgspec.msgpack.Decoder(Brief).decode


@dataclass
class Sortie:
    """One node's part in one power-up of the swarm."""

    boots: dict[int, int] = field(default_factory=dict)
    """Each with its first tick that counts. A restart in flight takes up the count again."""
    met: set[int] = field(default_factory=set)
    first_decision: int | None = None


def flights(folders: Iterable[Path]) -> Iterator[dict[Path, Sortie]]:
    """The sorties that were flown together, newest first. One that stayed off met only the others' earlier boots."""
    histories = {folder: _sorties(folder) for folder in folders}
    while latest := {node: history[-1] for node, history in histories.items() if history}:
        earlier = {boot for history in histories.values() for sortie in history[:-1] for boot in sortie.boots}
        together = {node: sortie for node, sortie in latest.items() if not sortie.met & earlier} or latest
        histories = {node: history[:-1] if node in together else history for node, history in histories.items()}
        yield together


def _sorties(folder: Path) -> list[Sortie]:
    """Oldest first."""
    found: list[Sortie] = []
    tail, latest = Tail(folder, NodeHeader), 0
    for boot, records in itertools.groupby(tail.read(), lambda record: record[0].boot):
        briefs = (tail.decoded(decode_brief, content) for _, _, content in records)
        first = list(itertools.islice(briefs, SETTLING_TICKS))
        if not found or first[-1].tick - len(first) < latest:
            found.append(Sortie())
        sortie = found[-1]
        sortie.boots[boot] = latest + 1 if sortie.boots else 0
        for brief in itertools.chain(first, briefs):
            latest = brief.tick
            sortie.met.update(brief.met)
            if sortie.first_decision is None and not brief.held:
                sortie.first_decision = brief.tick
    return found
