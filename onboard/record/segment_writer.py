"""Writes one MCAP file of a record."""

import contextlib
import os
import time
from pathlib import Path
from typing import NamedTuple

import msgspec
from mcap.writer import IndexType, Writer
from msgspec import Struct

SYNC_INTERVAL_S = 5.0
"""A power cut loses what has not been synced."""
SEGMENT_FLUSHES = 1500
"""The MCAP writer keeps an index entry in memory for each flush."""


class QueuedRecord(NamedTuple):
    number: int
    """Counts every record that was added, so a skipped number is a gap."""
    time_ns: int
    record: Struct
    snapshot: bytes


class SegmentWriter:
    """A segment begins with the header and a snapshot, so it can be read when every other segment is gone."""

    def __init__(self, path: Path, header: Struct, first: QueuedRecord) -> None:
        self._path = path
        self._file = path.open("xb")
        self._flushes = 0
        self._next_number = first.number
        self._synced_s = time.monotonic()
        self._writer = Writer(self._file, index_types=IndexType.CHUNK)
        self._writer.start(library="covey")
        self._writer.add_metadata("covey", {"header": msgspec.json.encode(header).decode()})
        snapshot_channel = self._writer.register_channel("snapshot", "msgpack", schema_id=0)
        self._tick_channel = self._writer.register_channel("tick", "msgpack", schema_id=0)
        self._add_message(snapshot_channel, first.time_ns, first.snapshot)

    def can_take(self, queued: QueuedRecord, limit_bytes: int) -> bool:
        """After a gap the snapshot must be written again, so a gap begins a new segment too."""
        has_space = self._file.tell() < limit_bytes and self._flushes < SEGMENT_FLUSHES
        return has_space and queued.number == self._next_number

    def write(self, queued: QueuedRecord) -> None:
        self._add_message(self._tick_channel, queued.time_ns, queued.record)
        self._next_number = queued.number + 1

    def flush(self) -> None:
        self._writer.flush()
        self._flushes += 1
        if time.monotonic() - self._synced_s > SYNC_INTERVAL_S:
            os.fsync(self._file.fileno())
            self._synced_s = time.monotonic()

    def finish(self) -> None:
        with self._file:
            self._writer.finish()

    def abandon(self) -> None:
        """Leave the segment as far as it got. An empty one is deleted, so that a full disk collects none."""
        with contextlib.suppress(OSError):
            self._file.close()
        if not self._flushes:
            with contextlib.suppress(OSError):
                self._path.unlink()

    def _add_message(self, channel: int, time_ns: int, content: object) -> None:
        self._writer.add_message(channel, log_time=time_ns, data=msgspec.msgpack.encode(content), publish_time=time_ns)
