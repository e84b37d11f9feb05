"""The table of peers: where each was last heard to be, who is inside R_com, and whom to ask again."""

import math
from collections.abc import Collection
from typing import NamedTuple

from ..node.vehicle import MAX_COORDINATE, Sensing, Sighting
from ..policy.world_spec import WorldSpec
from .model import MAX_AGE_TICKS
from .wire import Position

ROUNDING_CELLS = 1.5
"""Positions are whole cells, so a move can look longer than it was by a cell's diagonal."""
MAX_UNANSWERED = 8
"""A peer that leaves this many requests in a row unanswered is silent."""
SEARCH_S = 30.0
"""For this long, one of a pair that has fallen silent asks the other at each tick, so that a link is used at once."""
RETRY_S = 0.5
"""After that, a silent peer is asked this often."""
FAR_AWAY = (-MAX_COORDINATE, -MAX_COORDINATE)
"""A position that is nobody's neighbour, and in nobody's observation."""


class _Location(NamedTuple):
    tick: int
    position: Position


class PeerTable:
    """What a node knows of the others. Positions are in the world's units, and sightings in metres."""

    def __init__(self, world: WorldSpec, agent: int, members: int, rate_hz: float, sight: float = 0.0) -> None:
        """`sight` is how far an observation shows the peers, if the node makes it from their beacons."""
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
        self._agent = agent
        self._peers = [peer for peer in range(members) if peer != agent]
        self._reach = max(world.r_com, sight)
        self._search_ticks = SEARCH_S * rate_hz
        self._retry_ticks = max(1, int(RETRY_S * rate_hz))
        self._heard: set[int] = set()
        self._locations: dict[int, _Location] = {}
        self._unanswered = dict.fromkeys(self._peers, 0)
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
        self._heard.add(peer)
        self._unanswered[peer] = 0
        known = self._locations.get(peer)
        if tick >= (known.tick if known else self._episode_first_tick):
            self._locations[peer] = _Location(tick, position)
        if tick >= self.tick:
            self.awaited.discard(peer)

    def update_boot(self, peer: int, boot: int) -> None:
        self._boots[peer] = boot

    def choose_peers_to_ask(self, far_peers: Collection[int] | None = None) -> list[int]:
        """Choose whom to ask for a beacon at this tick, and whose answer to wait for.

        A peer is asked once it could have flown to within a tick of R_com. So far peers are asked rarely, and no
        neighbour is found late. If `far_peers` is given, separation needs a beacon from every peer that is not in it.
        """
        asked = []
        self.awaited = set()
        for peer in self._peers:
            known = self._locations.get(peer)
            if known and known.tick >= self.tick:
                continue
            least_distance = self._least_distance(known) if known else -math.inf
            could_conflict = far_peers is not None and peer not in far_peers
            if least_distance > self._reach + self._world.top_speed and not could_conflict:
                continue
            unanswered = self._unanswered[peer]
            self._unanswered[peer] += 1
            if unanswered < MAX_UNANSWERED or self._is_turn_of_silent(peer):
                asked.append(peer)
            if least_distance <= self._reach and unanswered <= MAX_AGE_TICKS:
                self.awaited.add(peer)
        return asked

    def _is_turn_of_silent(self, peer: int) -> bool:
        if self.foreign_sightings:  # the peer may be the foreign node, which needs a beacon to avoid this UAV
            return True
        if self._retry_ticks > 1 and peer in self._heard and self._unanswered[peer] < self._search_ticks:
            return self.tick % 2 == (peer > self._agent)
        return (self.tick + peer) % self._retry_ticks == 0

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

    def possible_neighbours(self) -> set[int]:
        """The awaited peers that were last seen within a tick's flight of R_com."""
        if self._given_neighbours is not None:
            return set()
        world = self._world
        near = world.r_com + min(world.top_speed, world.r_com)
        return {peer for peer in self.awaited if world.distance(self.own_position, self.position(peer)) <= near}

    def position(self, peer: int) -> Position:
        """The last position that a peer gave."""
        known = self._locations.get(peer)
        return known.position if known else FAR_AWAY

    def answering(self) -> list[int]:
        """The peers, near or far, that have been heard and have not stopped answering."""
        return sorted(peer for peer in self._heard if self._unanswered[peer] < MAX_UNANSWERED)

    def is_members_boot(self, boot: int) -> bool:
        return boot in self._boots.values()

    def take_new_boots(self) -> list[int]:
        """The members' boot ids that beacons have brought since the last call."""
        boots = set(self._boots.values())
        new_boots = boots - self._reported_boots
        self._reported_boots = boots
        return sorted(new_boots)
