"""The packets that nodes send each other, and the bytes of their frames. docs/formats.md describes them.

A frame's first byte is its kind, and a changed layout takes a new kind. The link says who sent a frame.
"""

import math
import struct
from collections.abc import Callable
from enum import IntEnum

from msgspec import Struct

from ..node.vehicle import MAX_COORDINATE, Fix
from ..policy.message import MAX_TICK

BEACON_EXCHANGE = 255
"""The exchange under which the radio model decides a beacon's fate."""
LAST_TICK = MAX_TICK >> 8
"""The highest count that a node will adopt. It leaves room to go on counting."""
KEY_ID_BYTES = 4
"""On the operator's link a UAV is known by the start of its public key, which no change of fleet file alters."""
MAX_HOPS = 8

Position = tuple[float, float]


class Kind(IntEnum):
    MESSAGE = 1
    BEACON = 2
    RESEND = 3
    RELAY = 4
    ORDER = 5
    ANSWER = 6
    """The last two pass only between the ground station and a node: see `operator_wire.py`."""


# These three begin alike: the kind, one further byte, and the tick in 48 bits.
_MESSAGE = struct.Struct("<BBHIff")
_BEACON = struct.Struct("<BBHIffH")
_RESEND = struct.Struct("<BBHI")
_FIX = struct.Struct("<fffffHHii")
MESSAGE_HEADER_BYTES = _MESSAGE.size

_ASKS = 1
_HAS_FIX = 2
_AIRBORNE = 4
_NODE_IN_CONTROL = 8
_HAS_DEGREES = 16
_HAS_GROUND = 32
_ELAPSED_STEPS = 4096
_DEGREE_STEPS = 1e7
_LOW_BITS = 0xFFFFFFFF
_MESSAGE_KIND = int(Kind.MESSAGE)


class MessagePacket(Struct, frozen=True, gc=False):
    """A pilot's message, and where its sender was."""

    tick: int
    exchange: int
    position: Position
    payload: bytes

    def to_bytes(self) -> bytes:
        tick = self.tick
        x, y = self.position
        return _MESSAGE.pack(_MESSAGE_KIND, self.exchange, tick >> 32, tick & _LOW_BITS, x, y) + self.payload


class Beacon(Struct, frozen=True, gc=False):
    """Where the sender was at `tick`, and what its clock reads."""

    tick: int
    position: Position
    elapsed: float
    """The ticks on the sender's clock since `tick` began. It is rounded down, and so is never ahead."""
    asks: bool
    """The sender wants a beacon back."""
    fix: Fix | None = None

    @property
    def exchange(self) -> int:
        return BEACON_EXCHANGE

    def to_bytes(self) -> bytes:
        flags = _ASKS if self.asks else 0
        fix = b""
        if self.fix:
            flags |= _fix_flags(self.fix)
            fix = _encode_fix(self.fix)
        elapsed = min(int(self.elapsed * _ELAPSED_STEPS), 0xFFFF)
        return _BEACON.pack(Kind.BEACON, flags, self.tick >> 32, self.tick & _LOW_BITS, *self.position, elapsed) + fix


class Resend(Struct, frozen=True, gc=False):
    """In lockstep, asks for a message that has not come."""

    tick: int
    exchange: int

    def to_bytes(self) -> bytes:
        return _RESEND.pack(Kind.RESEND, self.exchange, self.tick >> 32, self.tick & _LOW_BITS)


class Relay(Struct, frozen=True):
    """A sealed datagram between the ground station and a UAV, which other UAVs pass on and cannot read."""

    route: tuple[bytes, ...]
    """The key id of each UAV on the way from the ground station. The last is the other end."""
    outward: bool
    """Whether the datagram is from the ground station."""
    datagram: bytes

    def to_bytes(self) -> bytes:
        return bytes([Kind.RELAY, self.outward, len(self.route)]) + b"".join(self.route) + self.datagram


Packet = MessagePacket | Beacon | Resend | Relay


def decode(frame: bytes) -> Packet | None:
    """The packet in a frame, or None if the frame is malformed."""
    try:
        return _DECODERS[frame[0]](frame)
    except (LookupError, ValueError, struct.error):
        return None


def _decode_message(frame: bytes) -> MessagePacket | None:
    _, exchange, tick_high, tick_low, x, y = _MESSAGE.unpack_from(frame)
    if not (abs(x) <= MAX_COORDINATE and abs(y) <= MAX_COORDINATE):  # NaN fails this too
        return None
    return MessagePacket(tick_high << 32 | tick_low, exchange, (x, y), frame[MESSAGE_HEADER_BYTES:])


def _decode_beacon(frame: bytes) -> Beacon:
    _, flags, tick_high, tick_low, x, y, elapsed = _BEACON.unpack_from(frame)
    _check_range(MAX_COORDINATE, x, y)
    fix = _decode_fix(flags, frame[_BEACON.size :]) if flags & _HAS_FIX else None
    return Beacon(tick_high << 32 | tick_low, (x, y), elapsed / _ELAPSED_STEPS, bool(flags & _ASKS), fix)


def _decode_resend(frame: bytes) -> Resend:
    _, exchange, tick_high, tick_low = _RESEND.unpack(frame)
    return Resend(tick_high << 32 | tick_low, exchange)


def _decode_relay(frame: bytes) -> Relay | None:
    hops = frame[2]
    end = 3 + hops * KEY_ID_BYTES
    route = tuple(frame[start : start + KEY_ID_BYTES] for start in range(3, end, KEY_ID_BYTES))
    if not 1 < hops <= MAX_HOPS or len(frame) <= end or len(set(route)) < hops:  # a repeated hop would be a loop
        return None
    return Relay(route, bool(frame[1]), frame[end:])


_DECODERS: dict[int, Callable[[bytes], Packet | None]] = {
    _MESSAGE_KIND: _decode_message,
    Kind.BEACON: _decode_beacon,
    Kind.RESEND: _decode_resend,
    Kind.RELAY: _decode_relay,
}


def _fix_flags(fix: Fix) -> int:
    is_set = {
        _HAS_FIX: True,
        _AIRBORNE: fix.airborne,
        _NODE_IN_CONTROL: fix.node_in_control,
        _HAS_DEGREES: fix.latitude is not None and fix.longitude is not None,
        _HAS_GROUND: fix.ground_m is not None,
    }
    return sum(flag for flag in is_set if is_set[flag])


def _encode_fix(fix: Fix) -> bytes:
    return _FIX.pack(
        fix.x_m,
        fix.y_m,
        fix.height_m,
        fix.ground_m or 0.0,
        fix.age_s,
        _hundredths(fix.speed_mps),
        _hundredths(fix.error_m),
        round((fix.latitude or 0.0) * _DEGREE_STEPS),
        round((fix.longitude or 0.0) * _DEGREE_STEPS),
    )


def _hundredths(value: float) -> int:
    """Rounded up, since a higher speed or error only makes the peers keep further away."""
    return math.ceil(value * 100) if value < 0xFFFF / 100 else 0xFFFF


def _decode_fix(flags: int, content: bytes) -> Fix:
    x_m, y_m, height_m, ground_m, age_s, speed, error, latitude, longitude = _FIX.unpack_from(content)
    _check_range(MAX_COORDINATE, x_m, y_m, height_m, ground_m, age_s)
    _check_range(90 * _DEGREE_STEPS, latitude)
    _check_range(180 * _DEGREE_STEPS, longitude)
    has_degrees = flags & _HAS_DEGREES
    return Fix(
        x_m=x_m,
        y_m=y_m,
        height_m=height_m,
        airborne=bool(flags & _AIRBORNE),
        node_in_control=bool(flags & _NODE_IN_CONTROL),
        age_s=abs(age_s),
        latitude=latitude / _DEGREE_STEPS if has_degrees else None,
        longitude=longitude / _DEGREE_STEPS if has_degrees else None,
        ground_m=ground_m if flags & _HAS_GROUND else None,
        speed_mps=speed / 100,
        error_m=error / 100,
    )


def _check_range(most: float, *values: float) -> None:
    if not all(abs(value) <= most for value in values):  # NaN fails this too
        raise ValueError
