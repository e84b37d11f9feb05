"""Packets over a node's links. The channel encodes and splits what a node sends, and checks and routes what it gets."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Any

from ..errors import CoveyError
from ..node.vehicle import Health
from . import wire
from .drops import DropCause
from .identity import Identity
from .links import Links
from .modelled_faults import ModelledFaults
from .parts import PART, Reassembly, longest_frame_bytes, split

BACKLOG_S = 0.002
"""How long past a deadline a node goes on reading what has already come."""
MAX_CONTROL_FRAME_BYTES = 1 << 14
"""No frame but a message is longer than this."""

Handler = Callable[[Identity, Any], DropCause | None]
"""Takes a sender and its packet, and returns the cause if it drops the packet."""


class Channel:
    """Nothing here blocks past a deadline. Deadlines are on the monotonic clock."""

    def __init__(
        self,
        links: Links,
        mtu_bytes: int,
        member_count: int,
        largest_payload_bytes: int,
        health: Health,
        faults: ModelledFaults | None = None,
    ) -> None:
        self.agent = links.identity.agent
        self.frame_limit_bytes = mtu_bytes - links.overhead_bytes
        """The longest frame that fits one datagram."""
        self._links = links
        self._receive = links.transport.receive
        self._fingerprint = links.identity.fingerprint
        self._member_count = member_count
        self._health = health
        self._faults = faults
        self._handlers: dict[type, Handler] = {}
        self._foreign_handlers: dict[type, Handler] = {}
        largest_frame_bytes = max(wire.MESSAGE_HEADER_BYTES + largest_payload_bytes, MAX_CONTROL_FRAME_BYTES)
        if largest_frame_bytes > longest_frame_bytes(self.frame_limit_bytes):
            raise CoveyError(
                f"This policy's messages of {largest_payload_bytes:,} bytes are too long for datagrams of {mtu_bytes}. "
                "Export a policy with shorter messages."
            )
        self._reassemblies: dict[int, Reassembly] = defaultdict(lambda: Reassembly(largest_frame_bytes))

    def subscribe(self, kind: type, handler: Handler) -> None:
        """Hand the members' packets of this kind to `handler`."""
        self._handlers[kind] = handler

    def subscribe_to_foreign(self, kind: type, handler: Handler) -> None:
        """Nothing else ever sees a packet of another swarm."""
        self._foreign_handlers[kind] = handler

    def is_peer(self, agent: int) -> bool:
        return agent < self._member_count and agent != self.agent

    def send(self, packet: wire.Packet, peers: Iterable[int]) -> None:
        parts = split(packet.to_bytes(), self.frame_limit_bytes)
        for peer in peers:
            for part in parts:
                self._links.send(peer, part)

    def begin_tick(self, tick: int) -> None:
        if self._faults:
            for sender, packet in self._faults.begin_tick(tick):
                if cause := self._route(sender, packet):
                    self._health.drop(cause.value)
            self.read_backlog()  # nobody waits for what the model loses, so that would fill the transport's queue

    def listen(self, until: Callable[[], bool], deadline_s: float) -> None:
        """Deliver datagrams as they come, until the condition holds or the deadline passes."""
        while not until():
            timeout_s = deadline_s - time.monotonic()
            if timeout_s <= 0:
                self.read_backlog()
                return
            datagram = self._receive(timeout_s)
            if datagram is not None:
                self.deliver(datagram)

    def read_backlog(self) -> None:
        """Deliver what has already come, but not for so long that a flood could keep a node from its tick."""
        until_s = time.monotonic() + BACKLOG_S
        while time.monotonic() < until_s and (datagram := self._receive(0.0)) is not None:
            self.deliver(datagram)

    def deliver(self, datagram: bytes) -> None:
        """Hand one datagram's packet to its subscriber, or count why it was dropped."""
        opened = self._links.open(datagram)
        if opened and (cause := self._deliver_frame(*opened)):
            self._health.drop(cause.value)

    def _deliver_frame(self, sender: Identity, frame: bytes) -> DropCause | None:
        if frame and frame[0] == PART:
            if not self.is_peer(sender.agent):
                return DropCause.STRANGER
            whole = self._reassemblies[sender.agent].whole_frame(frame)
            if not isinstance(whole, bytes):
                return whole
            frame = whole
        packet = wire.decode(frame)
        if packet is None:
            return DropCause.MALFORMED
        if self._faults and not self._faults.passes_now(sender, packet):
            return None
        return self._route(sender, packet)

    def _route(self, sender: Identity, packet: wire.Packet) -> DropCause | None:
        if sender.fingerprint != self._fingerprint:
            handler = self._foreign_handlers.get(type(packet))
            return handler(sender, packet) if handler else DropCause.FOREIGN
        if not self.is_peer(sender.agent):
            return DropCause.STRANGER
        handler = self._handlers.get(type(packet))
        if handler is None:  # lockstep has no beacons, and real time sends nothing again
            return DropCause.MALFORMED
        return handler(sender, packet)
