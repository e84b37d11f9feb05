"""A node's links to all its peers: frames with a known sender, over a transport that only carries bytes."""

from abc import ABC, abstractmethod

from ..node.vehicle import Health
from .drops import DropCause
from .identity import IDENTITY_BYTES, Identity
from .transport import Transport

MAX_KNOWN_SENDERS = 4096


class Links(ABC):
    overhead_bytes: int
    """What a datagram has besides its frame."""

    def __init__(self, transport: Transport, identity: Identity, health: Health) -> None:
        self.transport = transport
        self.identity = identity
        self._health = health

    @abstractmethod
    def send(self, peer: int, frame: bytes) -> None: ...

    @abstractmethod
    def open(self, datagram: bytes) -> tuple[Identity, bytes] | None:
        """The sender and the frame, or None if the datagram holds no frame. One that is dropped is counted."""

    def loss(self, peer: int) -> float | None:
        """The share of this peer's last datagrams that were lost, if that is known."""
        return None

    def transmit(self, peer: int, datagram: bytes) -> None:
        if self.transport.send(peer, datagram):
            self._health.bytes_sent += len(datagram)
        else:
            self._health.drop(DropCause.UNSENT.value)


class PlainLinks(Links):
    """For a swarm that stays on this machine and has no keys. Each datagram begins with its sender's identity."""

    overhead_bytes = IDENTITY_BYTES

    def __init__(self, transport: Transport, identity: Identity, health: Health) -> None:
        super().__init__(transport, identity, health)
        self._header = identity.to_bytes()
        self._senders: dict[bytes, Identity] = {}

    def send(self, peer: int, frame: bytes) -> None:
        self.transmit(peer, self._header + frame)

    def open(self, datagram: bytes) -> tuple[Identity, bytes] | None:
        header = datagram[:IDENTITY_BYTES]
        sender = self._senders.get(header)
        if sender is None:
            if len(header) < IDENTITY_BYTES:
                self._health.drop(DropCause.MALFORMED.value)
                return None
            if len(self._senders) >= MAX_KNOWN_SENDERS:
                self._senders.clear()
            sender = Identity.from_bytes(header)
            self._senders[header] = sender
        return sender, datagram[IDENTITY_BYTES:]
