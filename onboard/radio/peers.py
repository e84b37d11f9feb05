"""The table of peers: where each was last heard to be, who is inside R_com, and whom to ask again."""

import math
from typing import NamedTuple

from ..node.vehicle import MAX_COORDINATE, Sensing, Sighting
from ..policy.world_spec import WorldSpec
from .model import MAX_AGE_TICKS
from .wire import Position

ROUNDING_CELLS = 1.5
"""Positions are whole cells, so a move can look longer than it was by a cell's diagonal."""
MAX_UNANSWERED = 8
"""A peer that leaves this many requests in a row unanswered is asked only now and then."""
FAR_AWAY = (-MAX_COORDINATE, -MAX_COORDINATE)
"""A position that is nobody's neighbour, and in nobody's observation."""


class _Location(NamedTuple):
    tick: int
    position: Position


class PeerTable:
    """What a node knows of the others. Positions are in the world's units, and sightings in metres."""

    def __init__(self, world: WorldSpec, peers: list[int], retry_ticks: int) -> None:
        """A peer that has stopped answering is asked once in `retry_ticks`."""
        self.tick = -1
        """The tick that this node has begun."""
        self.own_position: Position = (0.0, 0.0)
        self.awaited: set[int] = set()
        """The peers that may be inside R_com, and whose position at this tick has not come yet."""
        self.sightings: dict[int, Sighting] = {}
        """Each member's last fix, by agent, on the monotonic clock. Another thread may copy it."""
        self.foreign_sightings: dict[int, Sighting] = {}
        """The same for nodes of another swarm, rate or map, by boot id. They are only there to be avoided."""
        self._world = world
        self._peers = peers
        self._retry_ticks = retry_ticks
        self._locations: dict[int, _Location] = {}
        self._unanswered = dict.fromkeys(peers, 0)
        self._given_neighbours: list[int] | None = None
        self._episode = -1
        self._episode_first_tick = 0
        self._boots: dict[int, int] = {}
        self._reported_boots: set[int] = set()

    def begin_tick(self, tick: int, sensing: Sensing) -> None:
        self.tick = tick
        self.own_position = sensing.position
        self._given_neighbours = sensing.neighbours
        if sensing.episode != self._episode:  # everyone may have been put somewhere new
            self._episode = sensing.episode
            self._episode_first_tick = tick
            self._locations.clear()

    def update_position(self, peer: int, tick: int, position: Position) -> None:
        self._unanswered[peer] = 0
        known = self._locations.get(peer)
        if tick >= (known.tick if known else self._episode_first_tick):
            self._locations[peer] = _Location(tick, position)
        if tick >= self.tick:
            self.awaited.discard(peer)

    def update_boot(self, peer: int, boot: int) -> None:
        self._boots[peer] = boot

    def choose_peers_to_ask(self) -> list[int]:
        """Choose whom to ask for a beacon at this tick, and whose answer to wait for.

        A peer is asked once it could have flown to within a tick of R_com. So far peers are asked rarely, and no
        neighbour is found late.
        """
        world = self._world
        asked = []
        self.awaited = set()
        for peer in self._peers:
            known = self._locations.get(peer)
            if known and known.tick >= self.tick:
                continue
            least_distance = self._least_distance(known) if known else -math.inf
            if least_distance > world.r_com + world.top_speed:
                continue
            unanswered = self._unanswered[peer]
            self._unanswered[peer] += 1
            # A member that is silent may be the foreign node, which needs a beacon at every tick to avoid this UAV.
            if unanswered < MAX_UNANSWERED or self.foreign_sightings or (self.tick + peer) % self._retry_ticks == 0:
                asked.append(peer)
            if least_distance <= world.r_com and unanswered <= MAX_AGE_TICKS:
                self.awaited.add(peer)
        return asked

    def _least_distance(self, known: _Location) -> float:
        """How near a peer would be by now, had it flown straight here at top speed."""
        flown = (self.tick - known.tick) * self._world.top_speed
        return self._world.distance(self.own_position, known.position) - flown - ROUNDING_CELLS

    def neighbours(self) -> list[int]:
        """The peers that the vehicle has named, or else those inside R_com by positions that are young enough."""
        if self._given_neighbours is not None:
            return self._given_neighbours
        world = self._world
        return [
            peer
            for peer, (tick, position) in self._locations.items()
            if self.tick - tick <= MAX_AGE_TICKS and world.distance(self.own_position, position) <= world.r_com
        ]

    def position(self, peer: int) -> Position:
        """The last position that a peer gave."""
        known = self._locations.get(peer)
        return known.position if known else FAR_AWAY

    def answering(self) -> list[int]:
        """The peers, near or far, that have been heard and have not stopped answering."""
        return sorted(peer for peer in self._locations if self._unanswered[peer] < MAX_UNANSWERED)

    def is_members_boot(self, boot: int) -> bool:
        return boot in self._boots.values()

    def take_new_boots(self) -> list[int]:
        """The members' boot ids that beacons have brought since the last call."""
        boots = set(self._boots.values())
        new_boots = boots - self._reported_boots
        self._reported_boots = boots
        return sorted(new_boots)
