"""Splits a frame that is too long for one datagram, and puts it together again. It is lost unless every part comes."""

import struct
import zlib

from .drops import DropCause

PART = 0
"""The first byte of a part. `wire.Kind` has those of whole frames."""
_HEADER = struct.Struct("<BIHH")
"""PART, the whole frame's CRC-32, this part's index, and the number of parts."""
MAX_PARTS = 0xFFFF
UNFINISHED_FRAMES = 8
"""How many of a peer's frames may lack parts at once. One more puts out the oldest."""


def split(frame: bytes, limit_bytes: int) -> list[bytes]:
    """The frame itself if it fits, or else parts that do."""
    if len(frame) <= limit_bytes:
        return [frame]
    step = limit_bytes - _HEADER.size
    starts = range(0, len(frame), step)
    checksum = zlib.crc32(frame)
    return [
        _HEADER.pack(PART, checksum, index, len(starts)) + frame[start : start + step]
        for index, start in enumerate(starts)
    ]


def longest_frame_bytes(limit_bytes: int) -> int:
    """The longest frame that can be split into parts of this length."""
    return MAX_PARTS * (limit_bytes - _HEADER.size)


class Reassembly:
    """One peer's unfinished frames. A frame is known by its checksum, so parts of one that is sent again add up."""

    def __init__(self, largest_frame_bytes: int) -> None:
        self._largest_frame_bytes = largest_frame_bytes
        self._frames: dict[tuple[int, int], dict[int, bytes]] = {}

    def whole_frame(self, part: bytes) -> bytes | DropCause | None:
        """The frame that this is or completes, None if parts of that are missing, or the cause for dropping it."""
        if not part or part[0] != PART:
            return part
        if len(part) <= _HEADER.size:
            return DropCause.MALFORMED
        _, checksum, index, count = _HEADER.unpack_from(part)
        piece = part[_HEADER.size :]
        if index >= count:
            return DropCause.MALFORMED
        # All parts but the last are of one length, and the last is no longer.
        if (count - 1) * len(piece) >= self._largest_frame_bytes:
            return DropCause.OVERSIZED

        pieces = self._frames.setdefault((checksum, count), {})
        pieces[index] = piece
        if len(self._frames) > UNFINISHED_FRAMES:
            del self._frames[next(iter(self._frames))]
        if len(pieces) < count:
            return None
        del self._frames[checksum, count]
        frame = b"".join(pieces[index] for index in range(count))
        return frame if zlib.crc32(frame) == checksum else DropCause.MALFORMED
