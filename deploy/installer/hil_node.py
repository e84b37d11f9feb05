"""A second node on a board, for `covey hil --fleet`. It runs the current release, and leaves the service alone."""

from __future__ import annotations

import contextlib
import shutil
import subprocess
import tempfile
from pathlib import Path

from . import releases
from .parts import POLICY
from .system import last_line, read_text, write_file

STOP_S = 3


class HilNode:
    """The node's files are in a temporary folder, which `close` removes."""

    def __init__(self, swarm: str, agent: int, secret_key: str) -> None:
        release = releases.RELEASES / releases.current()
        self._scratch = tempfile.TemporaryDirectory(prefix="covey-flight-")
        self.folder = Path(self._scratch.name)
        shutil.copyfile(release / POLICY, self.folder / POLICY)
        shutil.copyfile(release / "bench.json", self.folder / "bench.json")  # It names the back end to fly on.
        write_file(self.folder / "swarm.toml", swarm)
        write_file(self.folder / "node.key", secret_key)

        command = ["sh", str(release / "covey"), "node", str(self.folder / "swarm.toml")]
        command += ["--key", str(self.folder / "node.key"), "--agent", str(agent), "--launched"]
        with (self.folder / "log").open("wb") as log:
            self._process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=log, stderr=log)

    def exit_report(self) -> dict[str, object] | None:
        """None while the node runs."""
        code = self._process.poll()
        if code is None:
            return None
        return {"code": code, "last_line": last_line(read_text(self.folder / "log"))}

    def stop(self) -> None:
        self._process.terminate()
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(STOP_S)
        self._process.kill()

    def close(self) -> None:
        self.stop()
        self._scratch.cleanup()
