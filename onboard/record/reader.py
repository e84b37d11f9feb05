"""Finds the records in a folder, and reads each across its segments."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Generic, NamedTuple, TypeVar

import msgspec

from ..errors import CoveyError
from ..files.writing import check_folder
from .schema import (
    FETCHED_LOG,
    NODE_FOLDERS,
    WORLD_FOLDER,
    NodeHeader,
    TickRecord,
    WorldHeader,
    WorldRecord,
    segments,
)
from .segment_reader import Header, SegmentReader

Record = TypeVar("Record")


class RecordReader(Generic[Header, Record]):
    """Each call of `read` gives the ticks that have been added to the folder since the last call.

    A segment whose header is not `wanted` is skipped.
    """

    def __init__(
        self,
        folder: Path,
        header_type: type[Header],
        record_type: type[Record],
        wanted: Callable[[Header], bool] | None = None,
    ) -> None:
        self._folder = folder
        self._header_type: type[Header] = header_type
        self._decode = msgspec.msgpack.Decoder(record_type).decode
        self._wanted: Callable[[Header], bool] | None = wanted
        self._segment: SegmentReader[Header] | None = None

    def read(self) -> Iterator[tuple[Header, bytes | None, Record, bytes]]:
        """Yield each tick's header, its snapshot if it begins a segment, its record, and that record's bytes."""
        for path in segments(self._folder):
            if self._segment is None or int(path.stem) > int(self._segment.path.stem):
                self._segment = SegmentReader(path, self._header_type)
            if path == self._segment.path:
                yield from self._read_segment(self._segment)

    def _read_segment(self, segment: SegmentReader[Header]) -> Iterator[tuple[Header, bytes | None, Record, bytes]]:
        for header, snapshot, content in segment.ticks():
            if self._wanted and not self._wanted(header):
                segment.skip_rest()
                return
            try:
                record = self._decode(content)
            except ValueError as error:
                raise segment.damaged(error) from None
            yield header, snapshot, record, content


class NodeTick(NamedTuple):
    header: NodeHeader
    snapshot: bytes | None
    """The pilot's recurrent state before this tick, if the tick begins a segment."""
    record: TickRecord


def read_node(folder: str | Path, wanted: Callable[[NodeHeader], bool] | None = None) -> Iterator[NodeTick]:
    """Read one node's ticks, oldest first, from a folder such as `flight/agent-007`."""
    folder = Path(folder)
    _check_holds_segments(folder, example=next(iter(find_node_folders(folder)), None))
    reader = RecordReader(folder, NodeHeader, TickRecord, wanted)
    return (NodeTick(header, snapshot, record) for header, snapshot, record, _ in reader.read())


def read_world(folder: str | Path) -> Iterator[tuple[WorldHeader, WorldRecord]]:
    """Read the simulated world's steps, oldest first, from a folder such as `flight/world`."""
    folder = Path(folder)
    _check_holds_segments(folder, example=folder / WORLD_FOLDER if has_world(folder) else None)
    reader = RecordReader(folder, WorldHeader, WorldRecord)
    return ((header, record) for header, _, record, _ in reader.read())


def _check_holds_segments(folder: Path, example: Path | None) -> None:
    """`example` is a record inside the folder that the user may have meant."""
    check_folder(folder)
    if segments(folder):
        return
    if example:
        raise CoveyError(f"{folder} holds a whole flight. Give the folder of one record in it, such as {example}.")
    raise CoveyError(
        f"{folder} holds no record: it has no file such as 000000.mcap. "
        "Give a record's folder inside what `covey hil --out` or `deploy logs` wrote."
    )


def has_world(flight: Path) -> bool:
    """A flight of `covey hil` has a record of its simulated world. Records from vehicles have none."""
    return bool(segments(flight / WORLD_FOLDER))


def vehicle_folders(flight: Path) -> list[Path]:
    """The folder that `deploy logs` made for each vehicle. `flight` may be such a folder itself."""
    logs = [*flight.glob(FETCHED_LOG), *flight.glob(f"*/{FETCHED_LOG}")]
    return sorted(log.parent for log in logs)


def was_fetched(node_folder: Path) -> bool:
    """Whether this record lies in a vehicle's folder from `deploy logs`."""
    return (node_folder.parent / FETCHED_LOG).exists()


def find_node_folders(flight: Path) -> list[Path]:
    """The nodes' records in a flight's folder, or in what `deploy logs` fetched."""
    parents = {flight, *vehicle_folders(flight)}
    return sorted(folder for parent in parents for folder in parent.glob(NODE_FOLDERS) if segments(folder))


def require_node_folders(flight: Path) -> list[Path]:
    """Like `find_node_folders`, but a folder that has none is refused."""
    check_folder(flight)
    folders = find_node_folders(flight)
    if folders:
        return folders
    if segments(flight):
        raise CoveyError(f"{flight} is only one record of a flight. Give the folder above it.")
    raise CoveyError(f"{flight} holds no node's record. Give a folder of `covey hil --out` or `deploy logs`.")
