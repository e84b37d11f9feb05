"""Who is inside R_com, from the positions that peers have reported, and whom to ask again."""

import math

from ..node.vehicle import MAX_COORDINATE
from ..policy.world_spec import WorldSpec
from .model import MAX_AGE_TICKS
from .wire import Position

ROUNDING = 1.5
"""Positions are whole cells, so a move can look longer than it was by a cell's diagonal."""
PATIENCE_TICKS = 8
"""A peer that leaves this many requests in a row unanswered is asked only now and then."""


class Peers:
    """A peer is asked once it could have flown to within a tick of R_com. So far ones are asked rarely, none late."""

    def __init__(self, world: WorldSpec, others: list[int], retry_ticks: int) -> None:
        self._world, self._others, self._retry_ticks = world, others, retry_ticks
        self._seen: dict[int, tuple[int, Position]] = {}
        self._unanswered = dict.fromkeys(others, 0)
        self._own: tuple[int, Position] = (0, (0.0, 0.0))
        self.awaited: set[int] = set()
        """Those who may be inside R_com, and whose position at this tick has not come yet."""

    def forget(self) -> None:
        """Everyone may be anywhere."""
        self._seen.clear()

    def heard(self, peer: int, tick: int, position: Position) -> None:
        self._unanswered[peer] = 0
        if peer not in self._seen or tick >= self._seen[peer][0]:
            self._seen[peer] = tick, position
        if tick >= self._own[0]:
            self.awaited.discard(peer)

    def begin(self, tick: int, position: Position) -> list[int]:
        """Begin a tick at this position. Returns whom to ask."""
        self._own = tick, position
        world, asked = self._world, []
        self.awaited = set()
        for peer in self._others:
            then, there = self._seen.get(peer, (-math.inf, position))
            nearest = world.distance(position, there) - (tick - then) * world.top_speed - ROUNDING
            if then >= tick or nearest > world.r_com + world.top_speed:
                continue
            unanswered = self._unanswered[peer]
            self._unanswered[peer] += 1
            if unanswered < PATIENCE_TICKS or (tick + peer) % self._retry_ticks == 0:
                asked.append(peer)
            if nearest <= world.r_com and unanswered <= MAX_AGE_TICKS:
                self.awaited.add(peer)
        return asked

    def position(self, peer: int) -> Position:
        """The last that it gave."""
        return self._seen.get(peer, (0, (-MAX_COORDINATE, -MAX_COORDINATE)))[1]

    def answering(self) -> list[int]:
        """Those, near or far, that have been heard and have not stopped answering."""
        return sorted(peer for peer in self._seen if self._unanswered[peer] < PATIENCE_TICKS)

    def neighbours(self) -> list[int]:
        """Those inside R_com, by positions that are young enough."""
        tick, position = self._own
        return [
            peer
            for peer, (then, there) in self._seen.items()
            if tick - then <= MAX_AGE_TICKS and self._world.distance(position, there) <= self._world.r_com
        ]
