"""What the ground station and a node say to each other. Each packet is its kind, and then compressed msgpack."""

import zlib
from typing import Any, Literal, TypeVar

import msgspec
from msgspec import Struct

from .wire import Kind

MAX_PACKET_BYTES = 1 << 16
MAX_UNPACKED_BYTES = 1 << 20
SESSION_LIFE_S = 20.0
"""A node takes nothing from a session that is older than this, so that nobody can hold an order back for later."""
COMMIT_WITHIN_S = 12.0
"""A UAV whose start was confirmed over the radio holds again unless `commit` follows within this time."""

Word = Literal["status", "start", "confirm", "commit", "recall", "hold", "land"]


class Request(Struct, frozen=True, array_like=True):
    """The ground station repeats it until it has the result. A node carries it out once for each boot id."""

    word: Word
    assumed_clear: tuple[bytes, ...] = ()
    """For `land`: the key ids of silent UAVs that the operator knows are beneath no other."""


class Answer(Struct, frozen=True, array_like=True):
    result: dict[str, Any] | None
    """None while the node is still carrying out the order. UAVs in it are given by their key ids."""


Packet = TypeVar("Packet", Request, Answer)
_KINDS = {Request: Kind.ORDER, Answer: Kind.ANSWER}


def encode(packet: Request | Answer) -> bytes:
    return bytes([_KINDS[type(packet)]]) + zlib.compress(msgspec.msgpack.encode(packet))


def decode(frame: bytes, kind: type[Packet]) -> Packet | None:
    """None if the frame is not a packet of this kind."""
    if frame[:1] != bytes([_KINDS[kind]]):
        return None
    try:
        return msgspec.msgpack.decode(zlib.decompressobj().decompress(frame[1:], MAX_UNPACKED_BYTES), type=kind)
    except (zlib.error, ValueError, RecursionError):
        return None
