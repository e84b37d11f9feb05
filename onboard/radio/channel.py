"""Packets over a transport. The channel encodes and counts what a node sends, and checks and routes what it gets."""

import time
from collections.abc import Callable, Iterable
from typing import Any

from ..node.swarm_file import Swarm
from ..node.vehicle import Health
from . import wire
from .drops import DropCause
from .transport import Transport

BACKLOG_S = 0.002
"""How long past a deadline a node goes on reading what has already come."""


class Channel:
    """Nothing here blocks past a deadline. Deadlines are on the monotonic clock, and None means that there is none."""

    def __init__(
        self, transport: Transport, swarm: Swarm, agent: int, boot: int, largest_payload_bytes: int, health: Health
    ) -> None:
        self.agent = agent
        self.boot = boot
        self.fingerprint = wire.swarm_fingerprint(swarm)
        self._transport = transport
        self._member_count = len(swarm.members)
        self._largest_frame_bytes = largest_payload_bytes + wire.MAX_OVERHEAD_BYTES
        self._health = health
        self._handlers: dict[type, Callable[[Any], DropCause | None]] = {}
        self._on_foreign_beacon: Callable[[wire.Beacon], None] | None = None

    def subscribe(self, kind: type, handler: Callable[[Any], DropCause | None]) -> None:
        """Hand the members' packets of this kind to `handler`, which returns the cause if it drops one."""
        self._handlers[kind] = handler

    def subscribe_to_foreign_beacons(self, handler: Callable[[wire.Beacon], None]) -> None:
        """Nothing else ever sees a packet of another swarm."""
        self._on_foreign_beacon = handler

    def is_peer(self, agent: int) -> bool:
        return agent < self._member_count and agent != self.agent

    def send(self, packet: wire.Packet, peers: Iterable[int]) -> None:
        frame = wire.encode(packet)
        for peer in peers:
            if self._transport.send(peer, frame):
                self._health.bytes_sent += len(frame)
            else:
                self._health.drop(DropCause.UNSENT.value)

    def listen(self, until: Callable[[], bool], deadline_s: float | None) -> None:
        """Deliver frames as they come, until the condition holds or the deadline passes."""
        while not until():
            timeout_s = None if deadline_s is None else deadline_s - time.monotonic()
            if timeout_s is not None and timeout_s <= 0:
                self.read_backlog()
                return
            frame = self._transport.receive(timeout_s)
            if frame is None:
                return
            self.deliver(frame)

    def read_backlog(self) -> None:
        """Deliver what has already come, but not for so long that a flood could keep a node from its tick."""
        until_s = time.monotonic() + BACKLOG_S
        while time.monotonic() < until_s and (frame := self._transport.receive(0)) is not None:
            self.deliver(frame)

    def deliver(self, frame: bytes) -> None:
        """Hand one frame to its subscriber, or count why it was dropped."""
        cause = self._route(frame)
        if cause is not None:
            self._health.drop(cause.value)

    def _route(self, frame: bytes) -> DropCause | None:
        if len(frame) > self._largest_frame_bytes:
            return DropCause.OVERSIZED
        packet = wire.decode(frame)
        if packet is None:
            return DropCause.MALFORMED
        if packet.fingerprint != self.fingerprint:
            if isinstance(packet, wire.Beacon) and self._on_foreign_beacon:
                self._on_foreign_beacon(packet)
            return DropCause.FOREIGN
        if not self.is_peer(packet.sender):
            return DropCause.STRANGER
        handler = self._handlers.get(type(packet))
        if handler is None:  # lockstep has no beacons
            return DropCause.MALFORMED
        return handler(packet)
