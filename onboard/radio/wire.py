"""What nodes send each other, as msgpack arrays. docs/formats.md describes it."""

from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from ..node.vehicle import Coordinate, Fix
from ..policy.message import MAX_TICK, Agent, Message, Tick

BEACON_EXCHANGE = 255
"""The exchange under which the radio model decides a beacon's fate."""
LAST_TICK = MAX_TICK >> 8
"""The highest count that a node will adopt; it leaves room to go on counting."""
MAX_ELAPSED = 1e6

Position = tuple[Coordinate, Coordinate]
Boot = Annotated[int, Meta(ge=0, lt=1 << 32)]


class Beacon(Struct, frozen=True, array_like=True, gc=False, omit_defaults=True, tag=1):
    """Where the sender was at `tick`. A changed layout takes a new tag; items may be added at the end."""

    sender: Agent
    boot: Boot
    tick: Tick
    position: Position
    elapsed: Annotated[float, Meta(ge=0, le=MAX_ELAPSED)]
    """The ticks on the sender's clock since `tick` began."""
    asks: bool
    """The sender wants a beacon back."""
    fix: Fix | None = None


class Letter(Struct, frozen=True, array_like=True, gc=False, tag=2):
    """An HGAT message, and where its sender was."""

    boot: Boot
    position: Position
    message: Message


encode = msgspec.msgpack.Encoder().encode
_DECODER: msgspec.msgpack.Decoder[Beacon | Letter] = msgspec.msgpack.Decoder(Beacon | Letter)


def decode(frame: bytes) -> Beacon | Letter | None:
    try:
        return _DECODER.decode(frame)
    except (ValueError, RecursionError):
        return None
