"""Starts many nodes quickly. Imports are most of a node's start, so one process does them, forks each node, and ends.

The nodes then pass to the caller as its own children. Each loads its own policy, and they share nothing that changes.
"""

import contextlib
import ctypes
import json
import os
import signal
import subprocess
import sys
import traceback
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path
from typing import NoReturn

from setproctitle import setproctitle, setthreadtitle

from ..onboard.commands import main
from ..onboard.errors import CoveyError

PR_SET_CHILD_SUBREAPER = 36
PRELOADED = ".node.process", ".policy.backends.onnx_runtime", ".record.recorder"
"""None starts a thread, which a fork would lose."""


ARGUMENTS, PIDS, LOG = "nodes.json", "nodes.pids", "nodes.log"
"""In the flight's scratch folder."""


class NodeProcess:
    """Its pid stays its own until it is reaped here, so a signal cannot reach another process."""

    def __init__(self, pid: int) -> None:
        self.pid = pid
        self._code: int | None = None

    def exit_code(self, wait: bool = False) -> int | None:
        if self._code is None and (found := os.waitpid(self.pid, 0 if wait else os.WNOHANG))[0]:
            self._code = os.waitstatus_to_exitcode(found[1])
        return self._code

    def is_frozen(self) -> bool:
        found = os.waitid(os.P_PID, self.pid, os.WEXITED | os.WSTOPPED | os.WNOHANG | os.WNOWAIT)
        return found is not None and found.si_code == os.CLD_STOPPED

    def send(self, number: signal.Signals) -> None:
        if self._code is None:
            os.kill(self.pid, number)


def log_file(folder: Path, agent: int) -> Path:
    return folder / f"{agent}.log"


def fork_nodes(arguments: dict[int, list[str]], folder: Path, lifeline: int, started: dict[int, NodeProcess]) -> None:
    """Run `covey node` with each agent's arguments. However this ends, each that has begun is added to `started`.

    `lifeline` is a node's standard input. Its errors go to its log, and its output to our standard error.
    """
    (folder / ARGUMENTS).write_text(json.dumps(list(arguments.items())))
    (folder / PIDS).touch()
    command, one_thread = [sys.executable, "-m", __name__], {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"}
    with _adopting(), (folder / LOG).open("wb") as log:
        parent = subprocess.Popen(
            command, cwd=folder, env=os.environ | one_thread, stdin=lifeline, stdout=2, stderr=log
        )
        try:
            parent.wait()
        finally:
            parent.wait()
            pids = map(int, (folder / PIDS).read_text().split())
            started.update(zip(arguments, map(NodeProcess, pids), strict=False))
    if parent.returncode:
        cause = "".join((folder / LOG).read_text(errors="replace").splitlines()[-1:])
        raise CoveyError(f"Only {len(started)} of {len(arguments)} nodes could be started. {cause}")


@contextlib.contextmanager
def _adopting() -> Iterator[None]:
    """Meanwhile, Linux hands our orphaned descendants to us."""
    if signal.getsignal(signal.SIGCHLD) == signal.SIG_IGN:  # as inherited, it would have them vanish as they end
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    prctl = getattr(ctypes.CDLL(None), "prctl", None)
    if prctl is None or prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0):
        raise CoveyError("A local swarm needs Linux, to adopt its nodes' processes. Use `covey eval` here.")
    try:
        yield
    finally:
        prctl(PR_SET_CHILD_SUBREAPER, 0, 0, 0, 0)


def _fork_all() -> None:
    os.setpgid(0, 0)  # so that Ctrl-C cannot come between a fork and its line
    for module in PRELOADED:
        import_module(module, "covey.onboard")
    for agent, arguments in json.loads(Path(ARGUMENTS).read_text()):
        if not (pid := os.fork()):
            _become_node(agent, ["node", *arguments, "--agent", str(agent)])
        with Path(PIDS).open("a") as pids:
            print(pid, file=pids)


def _become_node(agent: int, arguments: list[str]) -> NoReturn:
    code = 1
    try:
        os.dup2(os.open(log_file(Path(), agent), os.O_WRONLY | os.O_CREAT), 2)
        setproctitle(" ".join([sys.executable, "-m", "covey.onboard", *arguments]))
        setthreadtitle(f"covey-node-{agent}")
        code = main(arguments)
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(code)


if __name__ == "__main__":
    _fork_all()
