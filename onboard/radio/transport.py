"""The contract of a transport, which carries datagrams between the members of a swarm."""

from typing import NamedTuple, Protocol

GROUND_STATION = 0xFFFF
"""The number by which a transport knows the operator's ground station. The members have their agent numbers."""
DEFAULT_MTU_BYTES = 1200
"""The longest datagram that a node sends over UDP. With its IP headers it fits any Wi-Fi, mesh or VPN link whole."""


class Transport(Protocol):
    """A transport may lose, repeat, reorder and damage datagrams, and anyone may read them or add more."""

    def send(self, peer: int, datagram: bytes) -> bool:
        """Send a datagram to this peer, without waiting for the link. Returns False if it could not be taken."""

    def receive(self, timeout_s: float) -> bytes | None:
        """Return the next datagram from any peer, or None if none comes in time."""


class OpenTransport(NamedTuple):
    transport: Transport
    mtu_bytes: int
    is_reliable: bool = False
    """Whether every datagram that the transport takes will arrive."""
