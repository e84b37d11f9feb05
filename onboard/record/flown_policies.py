"""Finds the policy that flew a tick among the policy files in a flight's folder."""

import contextlib
import hashlib
from pathlib import Path

from ..errors import CoveyError
from ..policy import policy_file
from ..policy.backends import COMPILED, REFERENCE
from ..policy.loading import Policy, checked, load_default
from ..policy.policy_file import PolicyFile
from .reader import find_node_folders, vehicle_folders


class FlownPolicies:
    """A policy is known by its id, so any .covey file that holds it will do, from any vehicle."""

    def __init__(self, flight: Path) -> None:
        self._flight = flight
        folders = dict.fromkeys([flight, *vehicle_folders(flight), *find_node_folders(flight)])
        self._unopened = [path for folder in folders for path in sorted(folder.glob("*.covey"))]
        self._checksums: set[bytes] = set()
        self._files: dict[str, PolicyFile] = {}
        self._policies: dict[tuple[str, str], Policy] = {}
        self._faults: list[CoveyError] = []

    def file(self, policy_id: str) -> PolicyFile | None:
        """The policy's file, or None if the folder has no whole copy of it."""
        while policy_id not in self._files and self._unopened:
            self._open(self._unopened.pop(0))
        return self._files.get(policy_id)

    def load(self, policy_id: str, backend: str = COMPILED) -> Policy | None:
        """The policy, ready to run as it flew on `backend`, or None if the folder has no whole copy of it."""
        file = self.file(policy_id)
        return self.as_flown(file, backend) if file else None

    def as_flown(self, file: PolicyFile, backend: str) -> Policy:
        """Back ends round differently, so only the one that flew replays to the bit. For a GPU's, the default runs."""
        key = file.id, backend
        if key not in self._policies and backend == REFERENCE:
            with contextlib.suppress(CoveyError):
                self._policies[key] = checked(Policy(file, backend))
        if key not in self._policies:
            self._policies[key] = load_default(file)
        return self._policies[key]

    def describe_missing(self, policy_id: str) -> str:
        """Tell the user that this policy was not found, and what to do."""
        words = f"The file of policy {policy_id} is not in {self._flight}. If you have it, copy it into that folder."
        if self._faults:
            words += f" One policy file there cannot be read: {self._faults[0]}"
        return words

    def _open(self, path: Path) -> None:
        try:
            if self._is_a_copy(path):
                return
            file = policy_file.read(path)
        except CoveyError as fault:
            self._faults.append(fault)
        else:
            self._files[file.id] = file

    def _is_a_copy(self, path: Path) -> bool:
        """A fleet's vehicles mostly hold the same files, and hashing one is quicker than unpacking it."""
        if not path.is_file() or path.stat().st_size > policy_file.MAX_BYTES:
            return False
        checksum = hashlib.sha256(path.read_bytes()).digest()
        is_known = checksum in self._checksums
        self._checksums.add(checksum)
        return is_known
