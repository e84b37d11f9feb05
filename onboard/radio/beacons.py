"""Beacons, by which the members of a real-time swarm find their neighbours and keep one clock."""

import time

from ..node.vehicle import Fix, Sighting
from . import wire
from .channel import Channel
from .clock import SwarmClock
from .drops import DropCause
from .peers import PeerTable


class Beacons:
    """Asks peers where they are, answers those that ask, and writes what it hears into the table of peers."""

    def __init__(self, channel: Channel, peers: PeerTable, clock: SwarmClock) -> None:
        self._channel = channel
        self._peers = peers
        self._clock = clock
        self._tick = -1
        self._fix: Fix | None = None
        self._requests: dict[int, int] = {}
        """The tick from which each peer has asked for a beacon that it has not had yet."""
        self._told: set[int] = set()
        """The peers that have had this tick's beacon."""
        channel.subscribe(wire.Beacon, self._receive)

    def find_neighbours(self, fix: Fix | None, deadline_s: float | None) -> None:
        """Ask the peers that could be near, and wait until the deadline for those that could be neighbours."""
        self._tick = self._peers.tick
        self._fix = fix
        self._told.clear()
        self._send(self._peers.choose_peers_to_ask(), asks=True)
        self._answer_requests()
        self._channel.listen(lambda: not self._peers.awaited, deadline_s)

    def _receive(self, beacon: wire.Beacon) -> DropCause | None:
        senders_count = beacon.tick + beacon.elapsed
        if senders_count > wire.LAST_TICK:
            return DropCause.FUTURE
        self._clock.follow(senders_count, time.monotonic())
        self._peers.update_position(beacon.sender, beacon.tick, beacon.position)
        self._peers.update_boot(beacon.sender, beacon.boot)
        if beacon.fix:
            self._update_sighting(beacon.sender, beacon.fix, self._clock.time_s(beacon.tick))
        if beacon.asks:
            self._requests[beacon.sender] = beacon.tick
        if self._tick == self._peers.tick:  # or else `find_neighbours` is about to answer, with the new tick's fix
            self._answer_requests()
        return None

    def _update_sighting(self, peer: int, fix: Fix, sent_s: float) -> None:
        """A delayed beacon never replaces one of a later tick."""
        last = self._peers.sightings.get(peer)
        if last is None or sent_s > last.time_s + last.fix.age_s - self._clock.period_s / 2:
            self._peers.sightings[peer] = Sighting(fix, sent_s - fix.age_s)

    def _answer_requests(self) -> None:
        """A request from a tick that has not begun here yet waits for that tick."""
        askers = [peer for peer, tick in self._requests.items() if tick <= self._tick]
        for peer in askers:
            del self._requests[peer]
        self._send([peer for peer in askers if peer not in self._told], asks=False)

    def _send(self, receivers: list[int], asks: bool) -> None:
        if not receivers:
            return
        self._told.update(receivers)
        elapsed = self._clock.ticks(time.monotonic()) - self._tick
        beacon = wire.Beacon(
            sender=self._channel.agent,
            boot=self._channel.boot,
            tick=self._tick,
            position=self._peers.own_position,
            elapsed=min(max(0.0, elapsed), wire.MAX_ELAPSED),
            asks=asks,
            fix=self._fix,
            fingerprint=self._channel.fingerprint,
        )
        self._channel.send(beacon, receivers)
