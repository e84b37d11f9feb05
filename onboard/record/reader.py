"""Reads a folder of segments. A segment that was cut off, as by `kill -9`, is read as far as it is whole."""

import contextlib
import io
import struct
from collections.abc import Callable, Container, Iterator
from pathlib import Path
from typing import Generic, NamedTuple, TypeVar

import msgspec
import zstandard
from mcap.exceptions import McapError
from mcap.records import Channel, Chunk, Footer, McapRecord, Message, Metadata, Statistics
from mcap.stream_reader import StreamReader, breakup_chunk
from mcap.writer import MCAP0_MAGIC

from ..errors import CoveyError
from ..files.versions import decode_versioned
from .schema import FORMAT, NodeHeader, TickRecord, WorldHeader, WorldRecord, segments

MAX_CHUNK_BYTES = 64 << 20
_DAMAGE = McapError, EOFError, ValueError, KeyError, OverflowError, struct.error, zstandard.ZstdError

Header = TypeVar("Header")
Record = TypeVar("Record")


class Tail(Generic[Header]):
    """Reads a folder's segments, and on each later call what has been added since."""

    def __init__(self, folder: Path, header: type[Header]) -> None:
        self._folder, self._kind = folder, header
        self._begin(folder / "-1.mcap")

    def _begin(self, path: Path) -> None:
        self._path, self._offset, self._messages, self._ended = path, 0, 0, False
        self._count: int | None = None
        self._header: Header | None = None
        self._snapshot: bytes | None = None
        self._topics: dict[int, str] = {}

    def read(self, wanted: Callable[[Header], bool] = lambda _: True) -> Iterator[tuple[Header, bytes | None, bytes]]:
        """Each record's bytes, with its segment's header, and with the snapshot if it is the segment's first.

        The rest of a segment is passed over once its header is not `wanted`.
        """
        for path in segments(self._folder):
            if int(path.stem) > int(self._path.stem):
                self._begin(path)
            with self._blame():
                for part in self._parts() if path == self._path and not self._ended else ():
                    if isinstance(part, Metadata):
                        self._header = decode_versioned(part.metadata["header"], self._kind, FORMAT, path)
                    elif isinstance(part, Channel):
                        self._topics[part.id] = part.topic
                    elif isinstance(part, Message) and self._topics[part.channel_id] == "snapshot":
                        self._snapshot = msgspec.msgpack.decode(part.data, type=bytes)
                    elif isinstance(part, Message):
                        if self._header is None:
                            raise ValueError("it has no header")
                        if not wanted(self._header):
                            self._ended = True
                            break
                        snapshot, self._snapshot = self._snapshot, None
                        yield self._header, snapshot, part.data

    def decoded(self, decode: Callable[[bytes], Record], content: bytes) -> Record:
        try:
            return decode(content)
        except ValueError:
            with self._blame():
                raise

    @contextlib.contextmanager
    def _blame(self) -> Iterator[None]:
        try:
            yield
        except _DAMAGE as error:
            raise CoveyError(f"{self._path} is damaged ({error}). Remove it to read the rest.") from None

    def _parts(self) -> Iterator[McapRecord]:
        """Checksums cover only the chunks' contents, so a finished segment must also add up to its own count."""
        with _WholeReads(io.FileIO(self._path)) as file:
            ending = _ending(file) if file.seek(0, io.SEEK_END) > len(MCAP0_MAGIC) else b""
            # A power cut can leave zeros where the last writes should be.
            expected = () if ending == MCAP0_MAGIC else (EOFError,) if any(ending) else _DAMAGE
            file.seek(self._offset)
            with contextlib.suppress(*expected):
                for part in StreamReader(file, skip_magic=self._offset > 0, emit_chunks=True).records:
                    if isinstance(part, Statistics):
                        self._count = part.message_count
                    if isinstance(part, Footer) and self._count != self._messages:  # a wrong length may skip the count
                        raise ValueError(f"only {self._messages} of its messages can be read")
                    for each in _unpack(part) if isinstance(part, Chunk) else [part]:
                        self._messages += isinstance(each, Message)
                        yield each
                    self._offset, self._ended = file.tell(), isinstance(part, Footer)


class _WholeReads(io.BufferedReader):
    """mcap takes a short read for a whole one."""

    def read(self, size: int | None = -1, /) -> bytes:
        if (size or 0) > MAX_CHUNK_BYTES:
            raise ValueError(f"a part has more than {MAX_CHUNK_BYTES >> 20} MB")
        if len(content := super().read(size)) < (size or 0):
            raise EOFError("it ends too soon")
        return content


def _ending(file: _WholeReads) -> bytes:
    file.seek(-len(MCAP0_MAGIC), io.SEEK_END)
    return file.read()


def _unpack(chunk: Chunk) -> list[McapRecord]:
    if max(chunk.uncompressed_size, zstandard.frame_content_size(chunk.data)) > MAX_CHUNK_BYTES:
        raise ValueError(f"a chunk unpacks to more than {MAX_CHUNK_BYTES >> 20} MB")
    return breakup_chunk(chunk, validate_crc=True)


class NodeTick(NamedTuple):
    header: NodeHeader
    snapshot: bytes | None
    """The GRU state before this tick, if it begins a segment."""
    record: TickRecord


def read_node(folder: Path, boots: Container[int] | None = None) -> Iterator[NodeTick]:
    tail, decode = Tail(folder, NodeHeader), msgspec.msgpack.Decoder(TickRecord).decode
    for header, snapshot, content in tail.read(lambda it: boots is None or it.boot in boots):
        yield NodeTick(header, snapshot, tail.decoded(decode, content))


def policies_flown(folder: Path) -> set[str]:
    flown = set()

    def only_note(header: NodeHeader) -> bool:
        flown.add(header.policy)
        return False

    list(Tail(folder, NodeHeader).read(only_note))
    return flown


def read_world(folder: Path) -> Iterator[tuple[WorldHeader, WorldRecord]]:
    tail, decode = Tail(folder, WorldHeader), msgspec.msgpack.Decoder(WorldRecord).decode
    return ((header, tail.decoded(decode, content)) for header, _, content in tail.read())
