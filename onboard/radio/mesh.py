"""A node's side of the radio: it sends to its peers, and sorts what they send. Nothing here blocks past a deadline."""

import math
import time
from collections.abc import Callable

import msgspec
import zmq

from ..node.swarm_file import Swarm
from ..node.vehicle import MAX_COORDINATE, Fix, Health, Sensing, Sighting
from ..policy.loading import Policy
from ..policy.message import Message
from . import wire
from .clock import SwarmClock
from .inbox import Inbox
from .model import MAX_AGE_TICKS, NEVER
from .peers import Peers
from .sockets import Socket, Sockets

ENVELOPE_BYTES = 128
"""More than a letter takes besides its payload."""
RETRY_S = 0.5
BACKLOG_S = 0.002
"""How long past a deadline a node goes on reading what has already come."""


class Mesh:
    """Each node pulls from one socket of its own, and pushes to each peer through another.

    So a stalled link fills only its own queue, and nothing waits for a subscription.
    """

    def __init__(self, sockets: Sockets, swarm: Swarm, policy: Policy, agent: int, boot: int, health: Health) -> None:
        self._sockets, self._swarm, self._agent, self._boot, self._health = sockets, swarm, agent, boot, health
        self._policy = policy.id
        self._incoming = sockets.listen(zmq.PULL)
        self._poller = zmq.Poller()
        self._poller.register(self._incoming, zmq.POLLIN)
        self._outgoing: dict[int, Socket] = {}
        self._stuck_since_s: dict[int, float] = {}
        self._inbox = Inbox(policy.manifest, policy.id, [member.group for member in swarm.members])
        self._largest = max(self._inbox.sizes, default=0) + ENVELOPE_BYTES
        others = [peer for peer in range(len(swarm.members)) if peer != agent]
        world = policy.manifest.world
        world = world if swarm.r_com is None else msgspec.structs.replace(world, r_com=swarm.r_com)
        if swarm.map:  # separation counts every member, so each is asked at every tick
            world = msgspec.structs.replace(world, top_speed=MAX_COORDINATE)
        self._peers = Peers(world, others, max(1, int(RETRY_S * (swarm.rate_hz or 1))))
        self._tick, self._episode, self._position = -1, -1, (0.0, 0.0)
        self._given: list[int] | None = None  # the neighbours, if the vehicle names them
        self._owed: dict[int, int] = {}  # who has asked for a beacon, and of which tick
        self._told: set[int] = set()  # who has had this tick's beacon
        self._delayed: list[tuple[int, wire.Beacon]] = []
        self._boots: dict[int, int] = {}
        self._reported: set[int] = set()
        self._fix: Fix | None = None
        self.sightings: dict[int, Sighting] = {}
        """Each peer's last fix, whatever its policy, on the monotonic clock. Another thread may copy it."""
        self.clock: SwarmClock | None = None
        if swarm.rate_hz:
            for peer in others:
                self._link(peer)

    def begin(self, tick: int, sensing: Sensing, deadline_s: float | None) -> None:
        """Find this tick's neighbours."""
        self._tick, self._position, self._given = tick, sensing.position, sensing.neighbours
        self._fix = sensing.fix
        self._inbox.discard_old(tick)
        if self.clock is None:
            if not self._swarm.radio.perfect:  # messages that nobody waited for would fill the senders' queues
                self._catch_up()
            return
        if sensing.episode != self._episode:
            self._episode = sensing.episode
            self._peers.forget()
            self._delayed.clear()
        self._told.clear()
        arrived = [beacon for due, beacon in self._delayed if due <= tick]
        self._delayed = [(due, beacon) for due, beacon in self._delayed if due > tick]
        for beacon in arrived:
            self._note(beacon)
        for peer in self._peers.begin(tick, sensing.position):
            self._beacon(peer, asks=True)
        self._answer()
        self.listen(lambda: not self._peers.awaited, deadline_s)

    def swap(self, message: Message, deadline_s: float | None) -> list[Message]:
        """Send to the neighbours; wait for theirs until the deadline, if there is one; then take the newest."""
        tick, exchange, inbox = message.tick, message.exchange, self._inbox
        awaited = self._post(message)
        if deadline_s is None:  # with no deadline to end the wait, the radio model must say what will never come
            awaited = [peer for peer in awaited if self._late(peer, tick, exchange) <= MAX_AGE_TICKS]
        due_by = NEVER + tick if deadline_s is None else tick
        self.listen(lambda: all(inbox.has(peer, exchange, tick, due_by) for peer in awaited), deadline_s)
        heard = inbox.newest(self._neighbours(), exchange, tick)
        self._health.messages_used += len(heard)
        self._health.messages_fresh += sum(theirs.tick == tick for theirs in heard)
        return heard

    def hears(self) -> list[int]:
        return self._peers.answering()

    def met(self) -> list[int]:
        """The boot ids that beacons have brought since the last call."""
        before, self._reported = self._reported, set(self._boots.values())
        return sorted(self._reported - before)

    def position(self, peer: int) -> wire.Position:
        return self._peers.position(peer)

    def excuse(self, first_exchange: int) -> None:
        """Send empty messages for the rest of this tick, so that no neighbour waits for a node that holds."""
        group = self._swarm.members[self._agent].group
        for exchange in range(first_exchange, len(self._inbox.sizes)):
            self._post(Message(self._policy, self._agent, group, self._tick, exchange, b""))
        self._catch_up()

    def _post(self, message: Message) -> list[int]:
        frame, neighbours = wire.encode(wire.Letter(self._boot, self._position, message)), self._neighbours()
        for peer in neighbours:
            self._send(peer, frame)
        return neighbours

    def listen(self, enough: Callable[[], bool], deadline_s: float | None) -> None:
        while not enough():
            if deadline_s is not None:
                left_s = deadline_s - time.monotonic()
                if left_s <= 0:
                    self._catch_up()
                    return
                if not self._poller.poll(math.ceil(left_s * 1000)):
                    return
            self._sort(self._incoming.recv())

    def _catch_up(self) -> None:
        """Read what has already come, but not for so long that a flood could keep a node from its tick."""
        until_s = time.monotonic() + BACKLOG_S
        while time.monotonic() < until_s and self._poller.poll(0):
            self._sort(self._incoming.recv())

    def _neighbours(self) -> list[int]:
        return self._peers.neighbours() if self._given is None else self._given

    def _sort(self, frame: bytes) -> None:
        if cause := self._take(frame):
            self._health.drop(cause)

    def _take(self, frame: bytes) -> str | None:
        """Returns the cause if the frame is dropped."""
        if len(frame) > self._largest:
            return "oversized"
        if (packet := wire.decode(frame)) is None:
            return "malformed"
        head = packet if isinstance(packet, wire.Beacon) else packet.message
        if head.sender >= len(self._swarm.members) or head.sender == self._agent:
            return "stranger"
        late = self._late(head.sender, head.tick, head.exchange if isinstance(head, Message) else wire.BEACON_EXCHANGE)
        if late > MAX_AGE_TICKS:
            return "radio"
        if isinstance(packet, wire.Beacon):
            return self._take_beacon(packet, late)
        now = self._tick if self.clock is None else int(self.clock.ticks(time.monotonic()))
        cause = self._inbox.put(packet.message, packet.boot, late, now)
        if cause is None and not late and self.clock:
            self._peers.heard(head.sender, head.tick, packet.position)
        return cause

    def _take_beacon(self, beacon: wire.Beacon, late: int) -> str | None:
        if self.clock is None:
            return "malformed"  # lockstep has none
        if beacon.tick + beacon.elapsed > wire.LAST_TICK:
            return "future"
        self.clock.follow(beacon.tick + beacon.elapsed - late, time.monotonic())
        if late and beacon.tick + late > self._tick:
            if len(self._delayed) < (MAX_AGE_TICKS + 1) * len(self._swarm.members):
                self._delayed.append((beacon.tick + late, beacon))
        else:
            self._note(beacon)
            self._answer()
        return None

    def _note(self, beacon: wire.Beacon) -> None:
        self._peers.heard(beacon.sender, beacon.tick, beacon.position)
        self._boots[beacon.sender] = beacon.boot
        if beacon.fix and self.clock:
            sent_s, last = self.clock.time_s(beacon.tick), self.sightings.get(beacon.sender)
            if last is None or sent_s > last.time_s + last.fix.age_s - self.clock.period_s / 2:
                self.sightings[beacon.sender] = Sighting(beacon.fix, sent_s - beacon.fix.age_s)
        if beacon.asks:
            self._owed[beacon.sender] = beacon.tick

    def _answer(self) -> None:
        """A request from a tick that has not begun here yet waits for it."""
        for peer in [peer for peer, tick in self._owed.items() if tick <= self._tick]:
            del self._owed[peer]
            if peer not in self._told:
                self._beacon(peer, asks=False)

    def _beacon(self, peer: int, asks: bool) -> None:
        assert self.clock
        self._told.add(peer)
        elapsed = min(max(0.0, self.clock.ticks(time.monotonic()) - self._tick), wire.MAX_ELAPSED)
        self._send(
            peer,
            wire.encode(wire.Beacon(self._agent, self._boot, self._tick, self._position, elapsed, asks, self._fix)),
        )

    def _late(self, sender: int, tick: int, exchange: int) -> int:
        return int(self._swarm.radio.ticks_late(sender, self._agent, tick, exchange))

    def _send(self, peer: int, frame: bytes) -> None:
        try:
            self._link(peer).send(frame, zmq.NOBLOCK if self._swarm.rate_hz else 0)
            self._health.bytes_sent += len(frame)
            self._stuck_since_s.pop(peer, None)
        except zmq.Again:
            self._health.drop("unsent")
            if time.monotonic() - self._stuck_since_s.setdefault(peer, time.monotonic()) > RETRY_S:
                self._sockets.discard(self._outgoing.pop(peer))  # ZeroMQ never retries a link that was refused
                del self._stuck_since_s[peer]

    def _link(self, peer: int) -> Socket:
        if peer not in self._outgoing:
            self._outgoing[peer] = self._sockets.connect(zmq.PUSH, self._swarm.members[peer])
        return self._outgoing[peer]
