"""The files of a record while it is written: it keeps them within a size, and keeps the policies that flew them."""

import contextlib
from pathlib import Path

from ..errors import CoveyError
from ..files.writing import write_atomically
from ..policy.policy_file import PolicyFile
from .schema import NODE_FOLDERS, segments
from .segment_reader import policy_of_segment


class RecordFolder:
    """A vehicle keeps only two releases, so a record that is to be replayed must bring its own policies.

    Each is kept as ID.covey until the last segment that it flew is deleted.
    """

    def __init__(self, path: Path, limit_bytes: int, policy: PolicyFile | None) -> None:
        self.path = path
        self._limit_bytes = limit_bytes
        self._policy = policy
        self._policy_is_written = False

    def prepare_segment(self, segment_bytes: int) -> Path:
        """Delete the oldest files until a new segment of this size fits, and return the path for that segment."""
        self.path.mkdir(parents=True, exist_ok=True)
        number = self._next_segment_number()
        self._delete_oldest(segments(self.path), self._limit_bytes - segment_bytes)
        if self._policy and not self._policy_is_written:
            write_atomically(self.path / f"{self._policy.id}.covey", self._policy.content)
            self._policy_is_written = True
        return self.path / f"{number:06}.mcap"

    def _next_segment_number(self) -> int:
        """A vehicle whose agent number was changed counts on from its other record, which shows which is the later."""
        is_on_vehicle = self._policy is not None
        folders = {self.path, *self.path.parent.glob(NODE_FOLDERS)} if is_on_vehicle else {self.path}
        return max((int(path.stem) + 1 for folder in folders for path in segments(folder)), default=0)

    def _delete_oldest(self, paths: list[Path], allowed_bytes: int) -> None:
        """The flying policy's own file is not counted, or a large one would leave no space for its record."""
        flying = self._policy.id if self._policy else None
        earlier_policies = {path for path in self.path.glob("*.covey") if path.stem != flying}
        used_bytes = sum(path.stat().st_size for path in [*paths, *earlier_policies])
        while paths and used_bytes > allowed_bytes:
            used_bytes -= _delete(paths.pop(0))
            for unused in _unused_policies(earlier_policies, paths):
                earlier_policies.remove(unused)
                used_bytes -= _delete(unused)


def _unused_policies(policies: set[Path], segment_paths: list[Path]) -> set[Path]:
    unused = set(policies)
    for path in segment_paths:
        if not unused:
            break
        with contextlib.suppress(CoveyError):  # a segment that cannot be read needs no policy
            unused.discard(path.with_name(f"{policy_of_segment(path)}.covey"))
    return unused


def _delete(path: Path) -> int:
    """Returns the number of bytes freed."""
    size = path.stat().st_size
    path.unlink()
    return size
