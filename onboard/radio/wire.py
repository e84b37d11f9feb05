"""The packets that nodes send each other, each as one msgpack array in one frame. docs/formats.md describes them.

A changed layout takes a new tag. Items may be added at the end.
"""

import hashlib
from typing import TYPE_CHECKING, Annotated

import msgspec
from msgspec import Meta, Struct

from ..node.vehicle import Coordinate, Fix
from ..policy.message import MAX_TICK, Agent, Message, Tick

if TYPE_CHECKING:
    from ..node.swarm_file import Swarm

BEACON_EXCHANGE = 255
"""The exchange under which the radio model decides a beacon's fate."""
LAST_TICK = MAX_TICK >> 8
"""The highest count that a node will adopt. It leaves room to go on counting."""
MAX_ELAPSED = 1e6
MAX_OVERHEAD_BYTES = 256
"""More than a beacon takes, and more than a message's packet takes besides the payload."""

Position = tuple[Coordinate, Coordinate]
BootId = Annotated[int, Meta(ge=0, lt=1 << 32)]
"""A random number that a node draws as it starts."""
Fingerprint = Annotated[int, Meta(ge=0, lt=1 << 32)]


class Beacon(Struct, frozen=True, array_like=True, gc=False, omit_defaults=True, tag=3):
    """Where the sender was at `tick`, and what its clock reads."""

    sender: Agent
    boot: BootId
    tick: Tick
    position: Position
    elapsed: Annotated[float, Meta(ge=0, le=MAX_ELAPSED)]
    """The ticks on the sender's clock since `tick` began."""
    asks: bool
    """The sender wants a beacon back."""
    fix: Fix | None = None
    fingerprint: Fingerprint | None = None


class BeaconV1(Beacon, frozen=True, tag=1):
    """The beacon of a node that knows of no fingerprints, and so is foreign to every swarm.

    Such a node follows the clock of any beacon that it can read, which is why `Beacon` has another tag.
    """


class MessagePacket(Struct, frozen=True, array_like=True, gc=False, tag=2):
    """A pilot's message, and where its sender was."""

    boot: BootId
    position: Position
    message: Message
    fingerprint: Fingerprint | None = None

    @property
    def sender(self) -> int:
        return self.message.sender


Packet = Beacon | MessagePacket

encode = msgspec.msgpack.Encoder().encode
_DECODER: msgspec.msgpack.Decoder[Packet] = msgspec.msgpack.Decoder(Beacon | BeaconV1 | MessagePacket)


def decode(frame: bytes) -> Packet | None:
    """The packet in a frame, or None if the frame is malformed."""
    try:
        return _DECODER.decode(frame)
    except (ValueError, RecursionError):
        return None


def swarm_fingerprint(swarm: "Swarm") -> int:
    """A hash of what gives agent numbers, ticks and positions their meaning: the members, the rate and the map.

    The policy, the back end and the paths may differ between the members of one swarm. A member is known by its key,
    if it has one, so that its address may change.
    """
    members = [(member.key or member.address, member.group) for member in swarm.members]
    description = msgspec.json.encode([members, float(swarm.rate_hz or 0), swarm.map], order="sorted")
    return int.from_bytes(hashlib.sha256(description).digest()[:4], "big")
