"""Writes records to MCAP segments from a thread of its own, so that no tick waits for the disk."""

import logging
import threading
import time
from collections import deque
from pathlib import Path

from msgspec import Struct

from ..policy.policy_file import PolicyFile
from .record_folder import RecordFolder
from .segment_writer import QueuedRecord, SegmentWriter

FLUSH_INTERVAL_S = 0.4
"""A killed process loses what it has not flushed."""
QUEUE_RECORDS = 4096
SEGMENT_BYTES = 8 << 20
CLOSE_TIMEOUT_S = 5.0
"""How long `close` waits for a disk that has stalled."""

logger = logging.getLogger(__name__)


class Recorder:
    """Keeps about the newest `limit_bytes`. What the disk will not take, or not in time, is counted and left out.

    If `policy` is given, a copy of it is kept in the folder for as long as the ticks that it flew.
    """

    def __init__(self, folder: Path, header: Struct, limit_bytes: int, policy: PolicyFile | None = None) -> None:
        self._folder = RecordFolder(folder, limit_bytes, policy)
        self._header = header
        self._segment_bytes = min(SEGMENT_BYTES, limit_bytes // 8)
        self._queue: deque[QueuedRecord] = deque()
        self._segment: SegmentWriter | None = None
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
            self._queue.append(QueuedRecord(self._added, time.monotonic_ns(), record, snapshot))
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

    def _write(self, waiting: list[QueuedRecord]) -> None:
        for queued in waiting:
            if self._segment and not self._segment.can_take(queued, self._segment_bytes):
                self._segment.finish()
                self._segment = None
            if self._segment is None:
                path = self._folder.prepare_segment(self._segment_bytes)
                self._segment = SegmentWriter(path, self._header, queued)
            self._segment.write(queued)
        if waiting and self._segment:
            self._segment.flush()
