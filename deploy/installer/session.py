"""The requests that a workstation can make of a vehicle during one command."""

from __future__ import annotations

import base64
import contextlib
import fcntl
import os
import time
from pathlib import Path
from typing import Any

from ...onboard.node.control_client import ask
from . import board, parts, releases, service
from .hil_node import HilNode
from .releases import CONTROL_SOCKET
from .system import Refusal, read_text

HOME = Path.home() / "covey"
STATUS_TIMEOUT_S = 3
SILENCE_S = 30
"""After this long with no heartbeat the connection counts as cut, and the session ends."""
SILENCE_IN_START_S = 12
"""The same during a start, when a UAV may be flying with nobody to recall it."""


class Session:
    """A switch and a start each last only if they are committed. `close` undoes one that is not."""

    def __init__(self) -> None:
        self._active_before_switch: list[str] | None = None
        self._start_is_uncommitted = False
        self._whole_parts: set[str] = set()
        self._hil_node: HilNode | None = None
        os.chdir(HOME if HOME.is_dir() else "/proc")  # None of our relative paths exists in /proc.

    @property
    def silence_limit_s(self) -> int:
        return SILENCE_IN_START_S if self._start_is_uncommitted else SILENCE_S

    def close(self) -> None:
        if self._start_is_uncommitted:
            self.recall()
        if self._hil_node:
            self._hil_node.close()
        if self._active_before_switch is not None:
            with contextlib.suppress(Refusal):
                self.restore(self._active_before_switch)

    # Questions, which change nothing.

    def describe_board(self) -> dict[str, Any]:
        return board.describe()

    def find_free_port(self, host: str) -> int:
        return board.find_free_port(host)

    def free_record_bytes(self) -> int:
        return board.free_bytes("records")

    def trusted_signer(self) -> str | None:
        """The public key whose releases this vehicle takes, or None if it has never been flashed."""
        return read_text(releases.SIGNERS).partition(" ")[2] if releases.SIGNERS.exists() else None

    def installed_releases(self) -> list[dict[str, Any]]:
        """The current release, then the previous one."""
        return [releases.summary(name) for name in releases.active()]

    def node_status(self) -> dict[str, Any]:
        """Empty if the node does not answer."""
        return ask(CONTROL_SOCKET, timeout_s=STATUS_TIMEOUT_S)

    def missing_parts(self, checksums: list[str]) -> list[str]:
        """A damaged part counts as missing."""
        return [part for part in checksums if self._damaged_in_part(part)]

    def damaged_files(self, name: str) -> list[str]:
        """Every file of a release, its code included, that is not as it was flashed."""
        damaged = releases.damaged_files(name)
        if release := releases.description(name):
            for part in release["wheels"]:
                damaged += self._damaged_in_part(part)
        if name in releases.active()[:1] and not service.is_installed():
            damaged.append(service.NAME)
        return damaged

    def check_disarmed(self, assume: bool) -> None:
        """With `assume`, a node that cannot say passes. An armed one never does."""
        armed = self.node_status().get("armed")
        if armed:
            raise Refusal("The UAV is armed. Land and disarm it first.")
        if armed is not None or assume or not releases.active():
            return
        cause = ""
        release = releases.description(releases.current())
        if release and not board.has_address(release["host"]):
            cause = f": the vehicle's IP address has changed, and the node cannot listen at {release['host']}"
        raise Refusal(
            f"The node cannot say whether it is armed{cause}. If you see that the UAV is not, use "
            "--assume-disarmed NAME."
        )

    def _damaged_in_part(self, part: str) -> list[str]:
        """A session reads each whole part only once."""
        damaged = [] if part in self._whole_parts else parts.damaged_files(part)
        if not damaged:
            self._whole_parts.add(part)
        return damaged

    # The steps of a flash, in their order.

    def lock(self, wait_s: float = 0) -> None:
        """Keep other flashes, rollbacks and flights off this vehicle until the session ends."""
        for folder in HOME, HOME / parts.PARTS, HOME / releases.RELEASES:
            folder.mkdir(mode=0o700, exist_ok=True)
        os.chdir(HOME)
        descriptor = os.open(HOME, os.O_RDONLY)
        deadline_s = time.monotonic() + wait_s
        while not _try_to_lock(descriptor):
            if time.monotonic() >= deadline_s:
                raise Refusal("Another flash, rollback or flight is using the vehicle. Try again when it has ended.")
            time.sleep(0.1)
        releases.remove_unfinished()

    def receive(self, sha256: str, content: bytes, unzip: bool) -> None:
        parts.store(sha256, content, unzip)
        self._whole_parts.add(sha256)

    def stage(self, text: str, signature: str, signer: str, secret_key: str) -> str:
        name = releases.stage(text, signature, signer, secret_key)
        service.allow_at_boot()
        return name

    def switch(self, name: str, assume_disarmed: bool) -> None:
        """Make a staged release the current one, and restart the node on it."""
        self.check_disarmed(assume_disarmed)
        before = releases.active()
        is_current = before[:1] == [name]
        if is_current and self.node_status().get("release") == name and service.is_installed():
            return
        self._active_before_switch = before
        if not is_current:
            releases.activate([name, *before[:1]])
        service.restart()

    def commit_switch(self) -> None:
        self._active_before_switch = None
        releases.remove_unused()

    def restore(self, names: list[str]) -> None:
        """Make these the current and the previous release again."""
        has_switched = self._active_before_switch is not None
        self._active_before_switch = None
        names = names[:1] + [name for name in names[1:] if (releases.RELEASES / name).is_dir()]  # A commit removes it.
        if not has_switched and releases.active() == names:
            return
        self.check_disarmed(assume=True)  # The node that is being replaced may never have started.
        releases.activate(names)
        if names:
            service.restart()
        else:
            service.remove()

    # Orders. The answer to each is empty if the node gives none.

    def order(self, order: str) -> dict[str, Any]:
        return ask(CONTROL_SOCKET, order)

    def start(self) -> dict[str, Any]:
        self._start_is_uncommitted = True
        return self.order("start")

    def commit_start(self) -> None:
        self._start_is_uncommitted = False

    def recall(self) -> dict[str, Any]:
        answer = self.order("recall")
        if answer.get("done"):
            self._start_is_uncommitted = False
        return answer

    # Benchmarks, and flights of `covey hil --fleet`.

    def bench(self, flags: list[str]) -> Any:
        return releases.bench(releases.current(), flags)

    def start_hil_node(self, swarm: str, agent: int, secret_key: str) -> None:
        self._hil_node = HilNode(swarm, agent, secret_key)

    def hil_node_exit(self) -> dict[str, Any] | None:
        return self._hil_node.exit_report() if self._hil_node else None

    def stop_hil_node(self) -> None:
        if self._hil_node:
            self._hil_node.stop()

    # Logs and records. A file comes as Base64, or as None if it is gone.

    def journal(self, lines: int) -> str:
        return service.journal(lines)

    def record_files(self) -> list[str]:
        """The segments and policies of this session's own node if it has one, or else of the service's."""
        return sorted(str(path.relative_to(self._records)) for path in self._records.glob("agent-*/*"))

    def read_record_file(self, name: str) -> str | None:
        return _read_base64(self._records / name)

    def read_policies(self) -> list[str | None]:
        """The current release's policy, then the previous one's."""
        return [_read_base64(releases.RELEASES / name / parts.POLICY) for name in releases.active()]

    @property
    def _records(self) -> Path:
        return (self._hil_node.folder if self._hil_node else HOME) / "records"


def _try_to_lock(descriptor: int) -> bool:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def _read_base64(path: Path) -> str | None:
    try:
        return base64.b64encode(path.read_bytes()).decode()
    except FileNotFoundError:  # The node removes its oldest records as it needs space.
        return None
