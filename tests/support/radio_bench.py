"""Nodes' radios in the test's own process, on a simulated medium that the test can read, cut and write to."""

import hashlib
import time
from collections import defaultdict, deque

import zmq.utils.z85
from msgspec.structs import replace

from covey.onboard.node.swarm_file import Member, Swarm
from covey.onboard.node.vehicle import Health, Sensing
from covey.onboard.radio.identity import Identity, swarm_fingerprint
from covey.onboard.radio.keys import KeyPair
from covey.onboard.radio.node_radio import NodeRadio
from covey.onboard.radio.transport import OpenTransport

HERE = (100.0, 100.0)
SLOW_HZ = 0.01


def key_pair(name):
    secret = zmq.utils.z85.encode(hashlib.sha256(str(name).encode()).digest())
    return KeyPair(zmq.curve_public(secret), secret)


def keyed_swarm(members, rate_hz=SLOW_HZ, **changes):
    """Member n has `key_pair(n)`."""
    listed = tuple(Member(f"udp://127.0.0.1:{n + 1}", key_pair(n).public.decode()) for n in range(members))
    return replace(Swarm(1, "uav-mbs", None, listed, rate_hz), **changes)


class Air:
    def __init__(self, mtu_bytes=1200):
        self.mtu_bytes = mtu_bytes
        self.queues = defaultdict(deque)
        self.sent = []
        """Each (sender, receiver, datagram), lost or not."""
        self.loses = lambda sender, receiver: False
        self.radios = {}

    def transport(self, agent):
        return OpenTransport(_Antenna(self, agent), self.mtu_bytes)

    def boot(self, swarm, policy, agent, boot=1, keys=None, place=None):
        """Start or restart a node's radio. `place` is where the others' datagrams find it, by default its number."""
        place = agent if place is None else place
        identity = Identity(agent, boot, swarm_fingerprint(swarm), policy.id)
        health = Health()
        keys = keys or (key_pair(agent) if swarm.members[agent].key else None)
        self.queues[place].clear()
        radio = NodeRadio(self.transport(place), swarm, policy, identity, keys, health)
        radio.health = health
        self.radios[place] = radio
        return radio

    def settle(self):
        """Deliver datagrams until none is left for any node."""
        while busy := [place for place in self.radios if self.queues[place]]:
            for place in busy:
                self.radios[place].channel.deliver(self.queues[place].popleft())

    def tick(self, tick, fix=None):
        """Begin a tick on every node, and let their beacons through."""
        for radio in self.radios.values():
            radio.clock.follow(tick, time.monotonic())
            radio.find_neighbours(tick, Sensing(0, tick, HERE, None, fix=fix), time.monotonic())
        self.settle()


class _Antenna:
    def __init__(self, air, agent):
        self._air = air
        self._agent = agent

    def send(self, peer, datagram):
        assert len(datagram) <= self._air.mtu_bytes
        self._air.sent.append((self._agent, peer, datagram))
        if not self._air.loses(self._agent, peer):
            self._air.queues[peer].append(datagram)
        return True

    def receive(self, timeout_s):
        queue = self._air.queues[self._agent]
        if not queue and self._agent not in self._air.radios:  # the nodes work while the ground station waits
            self._air.settle()
        if not queue:
            time.sleep(min(timeout_s, 0.002))
        return queue.popleft() if queue else None
