"""Beacons, by which the members of a real-time swarm find their neighbours and keep one clock."""

import time
from collections.abc import Collection

from ..node.vehicle import Fix, Sighting
from . import wire
from .channel import Channel
from .clock import SwarmClock
from .drops import DropCause
from .identity import Identity
from .peers import PeerTable

LAG_SMOOTHING = 0.1
"""The weight of the newest beacon in a link's lag."""


class Beacons:
    """Asks peers where they are, answers those that ask, and writes what it hears into the table of peers."""

    def __init__(self, channel: Channel, peers: PeerTable, clock: SwarmClock) -> None:
        self.lags_s: dict[int, float] = {}
        """How far each peer's beacons are behind this node's clock when they come.

        That is the link's delay plus the difference between the two clocks, which cancels in the mean of both ways.
        """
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

    def find_neighbours(self, fix: Fix | None, far_peers: Collection[int] | None, deadline_s: float) -> None:
        """Ask the peers that could be near, and wait until the deadline for those that could be neighbours."""
        self._tick = self._peers.tick
        self._fix = fix
        self._told.clear()
        self._send(self._peers.choose_peers_to_ask(far_peers), asks=True)
        self._answer_requests()
        self._channel.listen(lambda: not self._peers.awaited, deadline_s)

    def _receive(self, sender: Identity, beacon: wire.Beacon) -> DropCause | None:
        peer = sender.agent
        senders_count = beacon.tick + beacon.elapsed
        if senders_count > wire.LAST_TICK:
            return DropCause.FUTURE
        now_s = time.monotonic()
        self._clock.follow(senders_count, now_s)
        self._update_lag(peer, now_s - self._clock.time_s(senders_count))
        self._peers.update_position(peer, beacon.tick, beacon.position)
        self._peers.update_boot(peer, sender.boot)
        if beacon.fix:
            self._update_sighting(peer, beacon.fix, self._clock.time_s(beacon.tick))
        if beacon.asks:
            self._requests[peer] = beacon.tick
        if self._tick == self._peers.tick:  # or else `find_neighbours` is about to answer, with the new tick's fix
            self._answer_requests()
        return None

    def _update_lag(self, peer: int, lag_s: float) -> None:
        """The first beacons of a node that has just started are far behind, and say nothing of the link."""
        if lag_s < max(1.0, self._clock.period_s):
            smoothed_s = self.lags_s.get(peer, lag_s)
            self.lags_s[peer] = smoothed_s + LAG_SMOOTHING * (lag_s - smoothed_s)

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
        if receivers:
            self._told.update(receivers)
            elapsed = max(0.0, self._clock.ticks(time.monotonic()) - self._tick)
            self._channel.send(wire.Beacon(self._tick, self._peers.own_position, elapsed, asks, self._fix), receivers)
