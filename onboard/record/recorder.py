"""Writes records to MCAP segments from a thread of its own, so that no tick waits for the disk."""

import contextlib
import logging
import os
import threading
import time
from collections import deque
from pathlib import Path
from typing import NamedTuple

import msgspec
from mcap.writer import IndexType, Writer
from msgspec import Struct

from ..policy.policy_file import PolicyFile
from .record_folder import RecordFolder

FLUSH_INTERVAL_S = 0.4
"""A killed process loses what it has not flushed."""
SYNC_INTERVAL_S = 5.0
"""A power cut loses what has not been synced."""
QUEUE_RECORDS = 4096
SEGMENT_BYTES = 8 << 20
SEGMENT_FLUSHES = 1500
"""The MCAP writer keeps an index entry in memory for each flush."""
CLOSE_TIMEOUT_S = 5.0
"""How long `close` waits for a disk that has stalled."""

logger = logging.getLogger(__name__)


class _QueuedRecord(NamedTuple):
    number: int
    """Counts every record that was added, so a skipped number is a gap."""
    time_ns: int
    record: Struct
    snapshot: bytes


class _SegmentWriter:
    """A segment begins with the header and a snapshot, so it can be read when every other segment is gone."""

    def __init__(self, path: Path, header: Struct, first: _QueuedRecord) -> None:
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

    def can_take(self, queued: _QueuedRecord, limit_bytes: int) -> bool:
        """After a gap the snapshot must be written again, so a gap begins a new segment too."""
        has_space = self._file.tell() < limit_bytes and self._flushes < SEGMENT_FLUSHES
        return has_space and queued.number == self._next_number

    def write(self, queued: _QueuedRecord) -> None:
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


class Recorder:
    """Keeps about the newest `limit_bytes`. What the disk will not take, or not in time, is counted and left out.

    If `policy` is given, a copy of it is kept in the folder for as long as the ticks that it flew.
    """

    def __init__(self, folder: Path, header: Struct, limit_bytes: int, policy: PolicyFile | None = None) -> None:
        self._folder = RecordFolder(folder, limit_bytes, policy)
        self._header = header
        self._segment_bytes = min(SEGMENT_BYTES, limit_bytes // 8)
        self._queue: deque[_QueuedRecord] = deque()
        self._segment: _SegmentWriter | None = None
        self._added = 0
        self._lost_to_full_queue = 0
        self._lost_to_disk_errors = 0
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    @property
    def unrecorded(self) -> int:
        return self._lost_to_full_queue + self._lost_to_disk_errors

    def add(self, record: Struct, snapshot: bytes = b"") -> None:
        """`snapshot` is the pilot's state before this record. It is written only if the record begins a segment."""
        if len(self._queue) < QUEUE_RECORDS:
            self._queue.append(_QueuedRecord(self._added, time.monotonic_ns(), record, snapshot))
        else:
            self._lost_to_full_queue += 1
        self._added += 1

    def close(self) -> None:
        self._closing.set()
        self._thread.join(CLOSE_TIMEOUT_S)

    def _run(self) -> None:
        closing = False
        while not closing:
            closing = self._closing.wait(FLUSH_INTERVAL_S)
            waiting = [self._queue.popleft() for _ in range(len(self._queue))]
            try:
                self._write(waiting)
                if closing and self._segment:
                    self._segment.finish()
            except OSError as error:
                if not self._lost_to_disk_errors:
                    logger.warning(
                        "The record in %s cannot be written: %s. The flight goes on.", self._folder.path, error
                    )
                self._lost_to_disk_errors += len(waiting)
                if self._segment:
                    self._segment.abandon()
                self._segment = None

    def _write(self, waiting: list[_QueuedRecord]) -> None:
        for queued in waiting:
            if self._segment and not self._segment.can_take(queued, self._segment_bytes):
                self._segment.finish()
                self._segment = None
            if self._segment is None:
                path = self._folder.prepare_segment(self._segment_bytes)
                self._segment = _SegmentWriter(path, self._header, queued)
            self._segment.write(queued)
        if waiting and self._segment:
            self._segment.flush()
