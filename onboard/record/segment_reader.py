"""Reads one MCAP file of a record. A file that was cut off, as by `kill -9`, is read as far as it is whole."""

import contextlib
import io
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO, Generic, TypeVar

import msgspec
import zstandard
from mcap.data_stream import ReadDataStream
from mcap.exceptions import McapError
from mcap.opcode import Opcode
from mcap.records import Channel, Chunk, Footer, McapRecord, Message, Metadata, Statistics
from mcap.stream_reader import breakup_chunk
from mcap.writer import MCAP0_MAGIC

from ..errors import CoveyError
from ..files.versions import decode_versioned
from .schema import FORMAT, NodeHeader, WorldHeader

MAX_CHUNK_BYTES = 64 << 20
_SIGNS_OF_DAMAGE = (McapError, EOFError, ValueError, KeyError, OverflowError, struct.error, zstandard.ZstdError)
_PART_START = struct.Struct("<BQ")
_CHUNK_START = struct.Struct("<QQQII")
_LENGTH = struct.Struct("<Q")
_PARSED_BY_MCAP: dict[int, Any] = {Opcode.METADATA: Metadata, Opcode.STATISTICS: Statistics, Opcode.FOOTER: Footer}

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
                if isinstance(part, Message):
                    if tick := self._take_message(part):
                        yield tick
                elif isinstance(part, Metadata):
                    self._header = self._decode_header(part.metadata["header"])
                elif isinstance(part, Channel):
                    self._topics[part.id] = part.topic
        except _SIGNS_OF_DAMAGE as error:
            raise self.damaged(error) from None

    def skip_rest(self) -> None:
        self._finished = True

    def damaged(self, cause: Exception) -> CoveyError:
        return CoveyError(f"{self.path} is damaged ({cause}). Remove it to read the rest.")

    def _take_message(self, message: Message) -> tuple[Header, bytes | None, bytes] | None:
        """A snapshot is kept for the tick that follows it."""
        self._messages_read += 1
        if self._topics[message.channel_id] == "snapshot":
            self._snapshot = msgspec.msgpack.decode(message.data, type=bytes)
            return None
        if self._header is None:
            raise ValueError("its header is missing")
        snapshot = self._snapshot
        self._snapshot = None
        return self._header, snapshot, message.data

    def _decode_header(self, text: str) -> Header:
        is_of_world = "world" in msgspec.json.decode(text, type=dict[str, Any])
        if is_of_world and self._header_type is NodeHeader:
            raise CoveyError(f"{self.path.parent} holds the world's record, not a node's. Give an agent-NNN folder.")
        if not is_of_world and self._header_type is WorldHeader:
            raise CoveyError(f"{self.path.parent} holds a node's record, not the world's. Give the folder `world`.")
        return decode_versioned(text, self._header_type, FORMAT, self.path)

    def _parts(self) -> Iterator[McapRecord]:
        """Yield the file's MCAP records, with each chunk unpacked."""
        with self.path.open("rb") as file:
            harmless_errors = _errors_that_end(file)
            file.seek(self._offset)
            with contextlib.suppress(*harmless_errors):
                for part in _read_parts(file):
                    if isinstance(part, Chunk):
                        yield from breakup_chunk(part, validate_crc=True)
                    else:
                        self._check_count(part)
                        yield part
                    self._offset = file.tell()
                    self._finished = isinstance(part, Footer)

    def _check_count(self, part: McapRecord) -> None:
        """Checksums cover only the chunks' contents, so a finished segment must also add up to its own count."""
        if isinstance(part, Statistics):
            self._messages_declared = part.message_count
        # The footer is where to check, because a wrong length may skip the count itself.
        if isinstance(part, Footer) and self._messages_declared != self._messages_read:
            raise ValueError(f"only {self._messages_read} of its messages can be read")


def _read_parts(file: BinaryIO) -> Iterator[McapRecord]:
    """Yield the MCAP records that matter here, from the file's position to its footer.

    mcap's own StreamReader makes a call for each field, parses every index, and makes a decompressor for each chunk.
    On a flight's many small chunks that doubled the time. It also takes a short read for a whole one.
    """
    if file.tell() == 0 and _read_exactly(file, len(MCAP0_MAGIC)) != MCAP0_MAGIC:
        raise ValueError("it is not an MCAP file")
    decompressor = zstandard.ZstdDecompressor()
    while True:
        opcode, length = _PART_START.unpack(_read_exactly(file, _PART_START.size))
        if opcode == 0:
            raise ValueError("a part has no opcode")
        body = _read_exactly(file, length)
        if opcode == Opcode.CHUNK:
            yield _decompress_chunk(body, decompressor)
        elif opcode in _PARSED_BY_MCAP:
            yield _PARSED_BY_MCAP[opcode].read(ReadDataStream(io.BytesIO(body)))
        if opcode == Opcode.FOOTER:
            return


def _read_exactly(file: BinaryIO, size: int) -> bytes:
    if size > MAX_CHUNK_BYTES:
        raise ValueError(f"a part has more than {MAX_CHUNK_BYTES >> 20} MB")
    content = file.read(size)
    if len(content) < size:
        raise EOFError("the file ends too soon")
    return content


def _decompress_chunk(body: bytes, decompressor: zstandard.ZstdDecompressor) -> Chunk:
    start_ns, end_ns, unpacked_size, checksum, name_length = _CHUNK_START.unpack_from(body)
    name_end = _CHUNK_START.size + name_length
    (data_length,) = _LENGTH.unpack_from(body, name_end)
    data_start = name_end + _LENGTH.size
    data = body[data_start : data_start + data_length]
    if max(unpacked_size, zstandard.frame_content_size(data)) > MAX_CHUNK_BYTES:
        raise ValueError(f"a chunk unpacks to more than {MAX_CHUNK_BYTES >> 20} MB")
    return Chunk(
        compression="",
        data=decompressor.decompress(data, max_output_size=unpacked_size),
        message_end_time=end_ns,
        message_start_time=start_ns,
        uncompressed_crc=checksum,
        uncompressed_size=unpacked_size,
    )


def _errors_that_end(file: BinaryIO) -> tuple[type[Exception], ...]:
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


def policy_of_segment(path: Path) -> str | None:
    """The id of the policy that flew a node's segment, or None if the segment holds no tick."""
    for header, _, _ in SegmentReader(path, NodeHeader).ticks():
        return header.policy
    return None
