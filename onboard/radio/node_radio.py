"""Puts a node's radio together.

Exchange            Beacons            ForeignNodes       these three share the PeerTable
pilots' messages    positions, clock   UAVs to avoid
    └──────────────────┼──────────────────┘
                    Channel            encodes, checks, counts and routes packets
                    LossyTransport     the radio model, if the swarm file sets one
                    Transport          bytes to and from a peer, such as ZmqTransport
"""

import time

from msgspec.structs import replace

from ..node.swarm_file import Swarm
from ..node.vehicle import MAX_COORDINATE, Health, Sensing
from ..policy.loading import Policy
from ..policy.world_spec import WorldSpec
from .beacons import Beacons
from .channel import Channel
from .clock import SwarmClock
from .exchange import Exchange
from .foreign_nodes import ForeignNodes
from .lossy_transport import LossyTransport
from .peers import PeerTable
from .transport import Transport

RETRY_S = 0.5
"""How often a peer that has stopped answering is asked for a beacon."""


class NodeRadio:
    def __init__(
        self, transport: Transport, swarm: Swarm, policy: Policy, agent: int, boot: int, health: Health
    ) -> None:
        self.peers = _new_peer_table(swarm, policy.manifest.world, agent)
        self._is_lossy = not swarm.radio.perfect
        if self._is_lossy:
            transport = LossyTransport(transport, swarm.radio, agent, lambda: self.peers.tick, health)
        largest_payload_bytes = max(policy.manifest.message_bytes, default=0)
        self.channel = Channel(transport, swarm, agent, boot, largest_payload_bytes, health)
        self.clock: SwarmClock | None = None
        """None in lockstep, where the bridge gives the tick and names the neighbours."""
        if swarm.rate_hz:
            self.clock = SwarmClock(swarm.rate_hz, time.monotonic())
            self._beacons = Beacons(self.channel, self.peers, self.clock)
            self._foreign_nodes = ForeignNodes(self.channel, self.peers)
        self.exchange = Exchange(self.channel, self.peers, self.clock, swarm, policy, health)

    def find_neighbours(self, tick: int, sensing: Sensing, deadline_s: float | None) -> None:
        """Begin a tick. Afterwards `peers.neighbours()` has the peers to exchange messages with."""
        self.peers.begin_tick(tick, sensing)
        self.exchange.begin_tick()
        if self._is_lossy:  # delayed frames fall due now, and lost ones would fill their senders' queues
            self.channel.read_backlog()
        if self.clock:
            self._foreign_nodes.begin_tick(sensing.fix)
            self._beacons.find_neighbours(sensing.fix, deadline_s)


def _new_peer_table(swarm: Swarm, world: WorldSpec, agent: int) -> PeerTable:
    if swarm.r_com is not None:
        world = replace(world, r_com=swarm.r_com)
    if swarm.map:  # separation counts every member, so each must be asked at every tick
        world = replace(world, top_speed=MAX_COORDINATE)
    peers = [peer for peer in range(len(swarm.members)) if peer != agent]
    retry_ticks = max(1, int(RETRY_S * (swarm.rate_hz or 1)))
    return PeerTable(world, peers, retry_ticks)
