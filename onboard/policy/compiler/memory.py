"""Gives each buffer its place: among the weights, in an agent's frame, or in an entry point's workspace."""

import numpy as np

from ..world_spec import Array
from .cpu import CACHE_LINE_BYTES
from .layout import Port
from .sizes import Size, coefficients, fixed, polynomial
from .tensors import Buffer


class Weights:
    """A whole policy's constants, in the order in which they are first read."""

    def __init__(self) -> None:
        self._offsets: dict[Buffer, int] = {}
        self._size_bytes = 0

    def offset(self, buffer: Buffer) -> int:
        if buffer not in self._offsets:
            self._offsets[buffer] = self._size_bytes
            self._size_bytes += fixed(bytes_in_lines(buffer))
        return self._offsets[buffer]

    def as_bytes(self) -> Array:
        block = np.zeros(self._size_bytes, np.uint8)
        for buffer, offset in self._offsets.items():
            assert buffer.content is not None
            block[offset : offset + buffer.content.nbytes] = buffer.content.view(np.uint8)
        return block


class Frame:
    """One group's ports."""

    def __init__(self) -> None:
        self.ports: dict[str, Port] = {}
        self.size_bytes = 0

    def add(self, buffer: Buffer) -> None:
        assert buffer.port is not None
        port = Port(self.size_bytes, fixed(buffer.size), buffer.dtype.name)
        known = self.ports.setdefault(buffer.port, port)
        if known is port:
            self.size_bytes += fixed(bytes_in_lines(buffer))
        elif (known.length, known.type) != (port.length, port.type):
            raise ValueError(f"{buffer.port} has two sizes or types")


class Workspace:
    """One entry point's temporary buffers. Where agents are taken in tiles, each buffer's copies lie side by side."""

    def __init__(self, copies: int) -> None:
        self.size_bytes: Size = 0
        self._copies = copies
        self._offsets: dict[Buffer, Size] = {}

    def offset(self, buffer: Buffer) -> Size:
        if buffer not in self._offsets:
            self._offsets[buffer] = self.size_bytes
            self.size_bytes += self._copies * bytes_in_lines(buffer)
        return self._offsets[buffer]


def bytes_in_lines(buffer: Buffer) -> Size:
    """Enough whole cache lines for any number of slots. This never falls as the slots grow."""
    terms = coefficients(buffer.size * buffer.dtype.itemsize)
    return polynomial([-(-max(term, 0) // CACHE_LINE_BYTES) * CACHE_LINE_BYTES for term in terms])
