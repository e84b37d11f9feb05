"""What one pilot tells its neighbours at one exchange."""

from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from ..errors import CoveyError

MAX_TICK = 1 << 48

Agent = Annotated[int, Meta(ge=0, lt=1 << 32)]
Tick = Annotated[int, Meta(ge=0, lt=MAX_TICK)]
Byte = Annotated[int, Meta(ge=0, lt=255)]


class Message(Struct, frozen=True, array_like=True, gc=False):
    policy: str
    """The id of the sender's policy."""
    sender: Agent
    group: Byte
    tick: Tick
    exchange: Byte
    payload: bytes

    def to_bytes(self) -> bytes:
        """The message as one msgpack array."""
        return _ENCODER.encode(self)

    __bytes__ = to_bytes

    @staticmethod
    def from_bytes(content: bytes) -> "Message":
        try:
            return _DECODER.decode(content)
        except (ValueError, RecursionError) as error:
            raise CoveyError(f"These {len(content)} bytes are not a Covey message: {error}.") from None


_ENCODER = msgspec.msgpack.Encoder()
_DECODER = msgspec.msgpack.Decoder(Message)
