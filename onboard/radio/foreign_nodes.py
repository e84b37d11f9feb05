"""Nodes of another swarm, rate or map. A UAV avoids them and lets them avoid it, and takes nothing else from them."""

import logging
import time
from typing import NamedTuple

from msgspec.structs import replace

from ..node.vehicle import Fix, Sighting
from . import wire
from .channel import Channel
from .peers import FAR_AWAY, PeerTable

FORGET_GROUNDED_S = 15.0
"""Three of the longest ticks. A foreign UAV that falls silent in the air is never forgotten."""

logger = logging.getLogger(__name__)


class _ForeignNode(NamedTuple):
    """What stays the same when a foreign node restarts."""

    fingerprint: int | None
    agent: int


class ForeignNodes:
    """Keeps `PeerTable.foreign_sightings`.

    A foreign node's ticks mean nothing here, so its fix is timed by its arrival. Its agent number may be another
    UAV's in this swarm, so its requests go unanswered: each side hears of the other by the requests alone.
    """

    def __init__(self, channel: Channel, peers: PeerTable) -> None:
        self._channel = channel
        self._peers = peers
        self._boots: dict[_ForeignNode, int] = {}
        self._own: Sighting | None = None
        channel.subscribe_to_foreign_beacons(self._receive)

    def begin_tick(self, own_fix: Fix | None) -> None:
        now_s = time.monotonic()
        self._own = Sighting(own_fix, now_s - own_fix.age_s) if own_fix else None
        sightings = self._peers.foreign_sightings
        for boot, (fix, time_s) in list(sightings.items()):
            switched_off = not fix.airborne and now_s - (time_s + fix.age_s) > FORGET_GROUNDED_S
            if switched_off or self._peers.is_members_boot(boot):
                del sightings[boot]

    def _receive(self, beacon: wire.Beacon) -> None:
        node = _ForeignNode(beacon.fingerprint, beacon.sender)
        if node not in self._boots:
            logger.warning(
                "A node that calls itself agent %d has other members, another rate or another map in its swarm file, "
                "or an older Covey. This UAV only avoids it. Flash every vehicle from one fleet file.",
                beacon.sender,
            )
        last_boot = self._boots.setdefault(node, beacon.boot)
        if beacon.fix:
            self._peers.foreign_sightings[beacon.boot] = Sighting(beacon.fix, time.monotonic() - beacon.fix.age_s)
            if last_boot != beacon.boot:  # the node has restarted, and has now said where it is
                self._peers.foreign_sightings.pop(last_boot, None)
                self._boots[node] = beacon.boot
        if isinstance(beacon, wire.BeaconV1) and beacon.asks:
            self._answer_v1(beacon)

    def _answer_v1(self, request: wire.BeaconV1) -> None:
        """Such a node cannot read this one's requests, and trusts any beacon that it can read.

        The answer echoes its own tick, which cannot move its clock, and gives a position that is no neighbour's.
        """
        if self._own is None or not self._channel.is_peer(request.sender):
            return
        answer = wire.BeaconV1(
            sender=self._channel.agent,
            boot=self._channel.boot,
            tick=request.tick,
            position=FAR_AWAY,
            elapsed=0.0,
            asks=False,
            fix=replace(self._own.fix, age_s=time.monotonic() - self._own.time_s),
        )
        self._channel.send(answer, [request.sender])
