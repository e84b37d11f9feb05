"""What a policy's messages take of the radio."""

from collections.abc import Sequence
from typing import NamedTuple

from .parts import split
from .sizes import SEAL_BYTES
from .transport import DEFAULT_MTU_BYTES
from .wire import MESSAGE_HEADER_BYTES

IP_AND_UDP_BYTES = 28


class Airtime(NamedTuple):
    """What a UAV sends one neighbour. Beacons come on top."""

    datagrams: int
    """In each tick."""
    bytes_per_tick: int
    """With IP and UDP headers, as is `kbit_per_s`."""
    kbit_per_s: float
    largest_datagram_bytes: int
    """Sealed, and without those headers: what a radio's frame must hold."""


def airtime(message_bytes: Sequence[int], rate_hz: float, mtu_bytes: int = DEFAULT_MTU_BYTES) -> Airtime:
    """`message_bytes` has the size of each exchange's payload."""
    sizes = [
        SEAL_BYTES + len(part)
        for payload_bytes in message_bytes
        for part in split(bytes(MESSAGE_HEADER_BYTES + payload_bytes), mtu_bytes - SEAL_BYTES)
    ]
    bytes_per_tick = sum(sizes) + IP_AND_UDP_BYTES * len(sizes)
    return Airtime(len(sizes), bytes_per_tick, bytes_per_tick * 8 * rate_hz / 1000, max(sizes, default=0))
