"""Nodes of another swarm, rate or map. A UAV avoids them and lets them avoid it, and takes nothing else from them."""

import logging
import time
from typing import NamedTuple

from ..node.vehicle import Sighting
from . import wire
from .channel import Channel
from .drops import DropCause
from .identity import Identity
from .peers import PeerTable

FORGET_GROUNDED_S = 15.0
"""Three of the longest ticks. A foreign UAV that falls silent in the air is never forgotten."""

logger = logging.getLogger(__name__)


class _ForeignNode(NamedTuple):
    """What stays the same when a foreign node restarts."""

    fingerprint: int
    agent: int


class ForeignNodes:
    """Keeps `PeerTable.foreign_sightings`.

    A foreign node's ticks mean nothing here, so its fix is timed by its arrival. Its requests go unanswered,
    since each side hears of the other by the requests alone.
    """

    def __init__(self, channel: Channel, peers: PeerTable) -> None:
        self._peers = peers
        self._boots: dict[_ForeignNode, int] = {}
        channel.subscribe_to_foreign(wire.Beacon, self._receive)

    def begin_tick(self) -> None:
        now_s = time.monotonic()
        sightings = self._peers.foreign_sightings
        for boot, (fix, time_s) in list(sightings.items()):
            switched_off = not fix.airborne and now_s - (time_s + fix.age_s) > FORGET_GROUNDED_S
            if switched_off or self._peers.is_members_boot(boot):
                del sightings[boot]

    def _receive(self, sender: Identity, beacon: wire.Beacon) -> DropCause:
        node = _ForeignNode(sender.fingerprint, sender.agent)
        if node not in self._boots:
            logger.warning(
                "The node of agent %d has other members, another rate or another map in its swarm file. "
                "This UAV only avoids it. Flash every vehicle from one fleet file.",
                sender.agent,
            )
        last_boot = self._boots.setdefault(node, sender.boot)
        if beacon.fix:
            self._peers.foreign_sightings[sender.boot] = Sighting(beacon.fix, time.monotonic() - beacon.fix.age_s)
            if last_boot != sender.boot:  # the node has restarted, and has now said where it is
                self._peers.foreign_sightings.pop(last_boot, None)
                self._boots[node] = sender.boot
        return DropCause.FOREIGN
