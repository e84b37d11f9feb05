"""Reads one MCAP file of a record. A file that was cut off, as by `kill -9`, is read as far as it is whole."""

import contextlib
import io
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Generic, TypeVar

import msgspec
import zstandard
from mcap.exceptions import McapError
from mcap.records import Channel, Chunk, Footer, McapRecord, Message, Metadata, Statistics
from mcap.stream_reader import StreamReader, breakup_chunk
from mcap.writer import MCAP0_MAGIC

from ..errors import CoveyError
from ..files.versions import decode_versioned
from .schema import FORMAT, NodeHeader, WorldHeader

MAX_CHUNK_BYTES = 64 << 20
_SIGNS_OF_DAMAGE = (McapError, EOFError, ValueError, KeyError, OverflowError, struct.error, zstandard.ZstdError)

Header = TypeVar("Header", NodeHeader, WorldHeader)


class SegmentReader(Generic[Header]):
    """Each call of `ticks` goes on where the last one ended, so the file may still be growing."""

    def __init__(self, path: Path, header_type: type[Header]) -> None:
        self.path = path
        self._header_type: type[Header] = header_type
        self._header: Header | None = None
        self._snapshot: bytes | None = None
        self._topics: dict[int, str] = {}
        self._offset = 0
        self._messages_read = 0
        self._messages_declared: int | None = None
        self._finished = False

    def ticks(self) -> Iterator[tuple[Header, bytes | None, bytes]]:
        """Yield the header, the snapshot (with the first tick only) and the encoded record of each new tick."""
        if self._finished:
            return
        try:
            for part in self._parts():
                if isinstance(part, Metadata):
                    self._header = self._decode_header(part.metadata["header"])
                elif isinstance(part, Channel):
                    self._topics[part.id] = part.topic
                elif isinstance(part, Message) and self._topics[part.channel_id] == "snapshot":
                    self._snapshot = msgspec.msgpack.decode(part.data, type=bytes)
                elif isinstance(part, Message):
                    if self._header is None:
                        raise ValueError("its header is missing")
                    snapshot = self._snapshot
                    self._snapshot = None
                    yield self._header, snapshot, part.data
        except _SIGNS_OF_DAMAGE as error:
            raise self.damaged(error) from None

    def skip_rest(self) -> None:
        self._finished = True

    def damaged(self, cause: Exception) -> CoveyError:
        return CoveyError(f"{self.path} is damaged ({cause}). Remove it to read the rest.")

    def _decode_header(self, text: str) -> Header:
        is_of_world = "world" in msgspec.json.decode(text, type=dict[str, Any])
        if is_of_world and self._header_type is NodeHeader:
            raise CoveyError(f"{self.path.parent} holds the world's record, not a node's. Give an agent-NNN folder.")
        if not is_of_world and self._header_type is WorldHeader:
            raise CoveyError(f"{self.path.parent} holds a node's record, not the world's. Give the folder `world`.")
        return decode_versioned(text, self._header_type, FORMAT, self.path)

    def _parts(self) -> Iterator[McapRecord]:
        """Yield the file's MCAP records, with each chunk unpacked."""
        with _WholeReads(io.FileIO(self.path)) as file:
            harmless_errors = _errors_that_end(file)
            file.seek(self._offset)
            with contextlib.suppress(*harmless_errors):
                for part in StreamReader(file, skip_magic=self._offset > 0, emit_chunks=True).records:
                    self._check_count(part)
                    for inner in _unpack(part) if isinstance(part, Chunk) else [part]:
                        if isinstance(inner, Message):
                            self._messages_read += 1
                        yield inner
                    self._offset = file.tell()
                    self._finished = isinstance(part, Footer)

    def _check_count(self, part: McapRecord) -> None:
        """Checksums cover only the chunks' contents, so a finished segment must also add up to its own count."""
        if isinstance(part, Statistics):
            self._messages_declared = part.message_count
        # The footer is where to check, because a wrong length may skip the count itself.
        if isinstance(part, Footer) and self._messages_declared != self._messages_read:
            raise ValueError(f"only {self._messages_read} of its messages can be read")


class _WholeReads(io.BufferedReader):
    """Raises EOFError on a short read, which mcap would take for a whole one."""

    def read(self, size: int | None = -1, /) -> bytes:
        wanted = size or 0
        if wanted > MAX_CHUNK_BYTES:
            raise ValueError(f"a part has more than {MAX_CHUNK_BYTES >> 20} MB")
        content = super().read(size)
        if len(content) < wanted:
            raise EOFError("the file ends too soon")
        return content


def _errors_that_end(file: _WholeReads) -> tuple[type[Exception], ...]:
    """The errors that only mean that this file's writer got no further."""
    ending = b""
    if file.seek(0, io.SEEK_END) > len(MCAP0_MAGIC):
        file.seek(-len(MCAP0_MAGIC), io.SEEK_END)
        ending = file.read()
    if ending == MCAP0_MAGIC:  # the writer finished the file
        return ()
    if any(ending):
        return (EOFError,)
    return _SIGNS_OF_DAMAGE  # a power cut can leave zeros where the last writes should be


def _unpack(chunk: Chunk) -> list[McapRecord]:
    if max(chunk.uncompressed_size, zstandard.frame_content_size(chunk.data)) > MAX_CHUNK_BYTES:
        raise ValueError(f"a chunk unpacks to more than {MAX_CHUNK_BYTES >> 20} MB")
    return breakup_chunk(chunk, validate_crc=True)


def policy_of_segment(path: Path) -> str | None:
    """The id of the policy that flew a node's segment, or None if the segment holds no tick."""
    for header, _, _ in SegmentReader(path, NodeHeader).ticks():
        return header.policy
    return None
