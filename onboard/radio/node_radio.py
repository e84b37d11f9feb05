"""Puts a node's radio together.

Exchange            Beacons            ForeignNodes       these three share the PeerTable
pilots' messages    positions, clock   UAVs to avoid
    └──────────────────┼──────────────────┘
                    Channel            encodes, splits, checks and routes packets, and applies any ModelledFaults
                    Links              says who sent a frame: SealedLinks, or PlainLinks within this machine
                    Transport          datagrams to and from a peer: UDP, pipes, or the user's own radio

The OperatorLink answers the ground station over the same links.
"""

import math
import time

from msgspec.structs import replace

from ..node.swarm_file import Swarm
from ..node.vehicle import Health, Sensing
from ..policy.loading import Policy
from ..policy.world_spec import WorldSpec
from .beacons import Beacons
from .channel import Channel
from .clock import SwarmClock
from .exchange import Exchange, LockstepExchange, RealTimeExchange
from .foreign_nodes import ForeignNodes
from .identity import Identity
from .keys import KeyPair, raw_key
from .links import Links, PlainLinks
from .modelled_faults import ModelledFaults
from .peers import PeerTable
from .transport import OpenTransport


class NodeRadio:
    def __init__(
        self,
        transport: OpenTransport,
        swarm: Swarm,
        policy: Policy,
        identity: Identity,
        keys: KeyPair | None,
        health: Health,
    ) -> None:
        agent = identity.agent
        self.peers = _new_peer_table(swarm, policy.manifest.world, agent)
        self.links = _new_links(transport, swarm, identity, keys, health)
        faults = None if swarm.radio.perfect else ModelledFaults(swarm.radio, agent, not swarm.rate_hz, health)
        largest_payload_bytes = max(policy.manifest.message_bytes, default=0)
        self.channel = Channel(
            self.links, transport.mtu_bytes, len(swarm.members), largest_payload_bytes, health, faults
        )
        self.clock: SwarmClock | None = None
        """None in lockstep, where the bridge gives the tick and names the neighbours."""
        self.exchange: Exchange
        if swarm.rate_hz:
            self.clock = SwarmClock(swarm.rate_hz, time.monotonic())
            self._beacons = Beacons(self.channel, self.peers, self.clock)
            self._foreign_nodes = ForeignNodes(self.channel, self.peers)
            self.exchange = RealTimeExchange(self.channel, self.peers, swarm, policy, health, self.clock)
        else:
            is_reliable = transport.is_reliable and not keys  # a handshake needs an answer, and so may be left waiting
            self.exchange = LockstepExchange(self.channel, self.peers, swarm, policy, health, is_reliable)

    def find_neighbours(self, tick: int, sensing: Sensing, deadline_s: float | None) -> None:
        """Begin a tick. Afterwards `peers.neighbours()` has the peers to exchange messages with."""
        self.peers.begin_tick(tick, sensing)
        self.exchange.begin_tick()
        self.channel.begin_tick(tick)
        if deadline_s is not None:
            self._foreign_nodes.begin_tick()
            self._beacons.find_neighbours(sensing.fix, sensing.far_peers, deadline_s)

    def link_quality(self) -> list[tuple[int, int | None, int | None]]:
        """For each peer that is heard: its number, its loss in thousandths, and its beacons' lag in microseconds.

        Any thread may call this.
        """
        rows = []
        for peer in self.peers.answering():
            loss = self.links.loss(peer)
            lag_s = self._beacons.lags_s.get(peer) if self.clock else None
            rows.append(
                (peer, None if loss is None else round(loss * 1e3), None if lag_s is None else round(lag_s * 1e6))
            )
        return rows


def _new_links(
    transport: OpenTransport, swarm: Swarm, identity: Identity, keys: KeyPair | None, health: Health
) -> Links:
    if keys is None:
        return PlainLinks(transport.transport, identity, health)
    from .sealed_links import SealedLinks  # a node that has no keys need not load the cryptography
    from .secure_link import OwnKey

    members = enumerate(swarm.members)
    peer_keys = {peer: raw_key(member.key or "") for peer, member in members if peer != identity.agent}
    return SealedLinks(transport.transport, OwnKey(raw_key(keys.secret), identity), peer_keys, health)


def _new_peer_table(swarm: Swarm, world: WorldSpec, agent: int) -> PeerTable:
    if swarm.r_com is not None:
        world = replace(world, r_com=swarm.r_com)
    sight = 0.0
    if space := swarm.map:
        fastest_mps = max(space.manual_speed_mps, space.top_speed_mps)
        world = replace(world, top_speed=fastest_mps * space.tick_s / space.cell_m)
        sight = math.sqrt(2) * world.settings.get("r_obs", 0)  # the square around the observation's disc
    return PeerTable(world, agent, len(swarm.members), swarm.rate_hz or 1, sight)
