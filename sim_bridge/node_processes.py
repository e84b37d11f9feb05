"""Starts many nodes quickly. Imports are most of a node's start, so one parent process does them and forks each node.

That parent is a fresh interpreter which runs this module and uses multiprocessing's "fork". The "forkserver" and
"spawn" methods cannot serve: they run the caller's script again in each node, which fails unless it has a main guard.
Each node loads its own policy, and the nodes share nothing that changes.
"""

import contextlib
import gc
import json
import multiprocessing
import os
import signal
import subprocess
import sys
import time
from enum import Enum
from importlib import import_module
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from pathlib import Path

from setproctitle import setproctitle, setthreadtitle

from ..onboard.commands import main
from ..onboard.errors import CoveyError
from ..onboard.node.bridge_sockets import allow_open_files
from .node_fault import NodeFault

PRELOADED = (".node.process", ".policy.backends.compiled", ".record.recorder")
"""None of these modules starts a thread, which a fork would lose."""
ONE_THREAD = {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"}
EXIT_S = 2.5
"""How long the nodes get to finish their records."""
EXIT_PER_NODE_S = 0.1
"""The nodes share the cores, so each adds to that time."""
STANDARD_ERROR = 2

# These files are in the flight's scratch folder, which is the working directory of the parent and of the nodes.
ARGUMENTS_FILE = "nodes.json"
PARENT_LOG = "nodes.log"
NODE_LOG = "{agent}.log"

Request = Enum("Request", ["FAULTS", "STOP"])


class NodeProcesses:
    """The caller's handle on the nodes. It touches no signal handler, so any thread may use it."""

    def __init__(self, arguments: dict[int, list[str]], folder: Path) -> None:
        """Begin to run `covey node` with each agent's arguments."""
        self._folder = folder
        (folder / ARGUMENTS_FILE).write_text(json.dumps(list(arguments.items())))
        self._connection, parents_end = multiprocessing.Pipe()
        with parents_end, (folder / PARENT_LOG).open("wb") as log:
            self._parent = subprocess.Popen(
                [sys.executable, "-m", __name__, str(parents_end.fileno())],
                cwd=folder,
                env=os.environ | ONE_THREAD,
                pass_fds=[parents_end.fileno()],
                stdin=subprocess.PIPE,  # the nodes inherit this pipe, and end if it closes with this process
                stdout=STANDARD_ERROR,
                stderr=log,
            )

    def faults(self) -> dict[int, NodeFault]:
        """The nodes that have ended or are frozen, by agent."""
        try:
            self._connection.send(Request.FAULTS.name)
            faults: dict[int, NodeFault] = self._connection.recv()
        except (EOFError, OSError):
            cause = _last_line(self._folder / PARENT_LOG) or "It may have been killed for want of memory."
            raise CoveyError(f"The flight has ended, because the process that starts the nodes has. {cause}") from None
        return faults

    def stop(self) -> None:
        """End every node, frozen or not, and wait until they are gone."""
        with self._parent, self._connection:
            with contextlib.suppress(OSError):
                self._connection.send(Request.STOP.name)
            self._parent.wait()


def _run_parent(caller: Connection) -> None:
    os.setpgid(0, 0)  # the terminal's Ctrl-C is for the caller, which then asks for a stop
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)  # if it were inherited as ignored, exit codes would be lost
    for module in PRELOADED:
        import_module(module, "covey.onboard")
    gc.freeze()  # a node's garbage collection would otherwise copy the pages that it shares
    arguments: dict[int, list[str]] = dict(json.loads(Path(ARGUMENTS_FILE).read_text()))
    allow_open_files(2 * len(arguments) + 256)  # multiprocessing keeps two for each child
    nodes: dict[int, BaseProcess] = {}
    try:
        for agent, words in arguments.items():
            node = multiprocessing.get_context("fork").Process(target=_run_node, args=(agent, words, caller))
            node.start()
            nodes[agent] = node
        while Request[caller.recv()] is Request.FAULTS:
            caller.send(_find_faults(nodes))
        for process in nodes.values():
            process.terminate()
    except (EOFError, ConnectionError):
        pass  # the caller has died, which the nodes see for themselves
    finally:
        _reap(list(nodes.values()))


def _run_node(agent: int, arguments: list[str], caller: Connection) -> None:
    caller.close()
    with Path(NODE_LOG.format(agent=agent)).open("wb") as log:
        os.dup2(log.fileno(), STANDARD_ERROR)
    command = ["node", *arguments, "--agent", str(agent)]
    setproctitle(" ".join([sys.executable, "-m", "covey.onboard", *command]))
    setthreadtitle(f"covey-node-{agent}")
    sys.exit(main(command))


def _find_faults(nodes: dict[int, BaseProcess]) -> dict[int, NodeFault]:
    faults = {}
    for agent, node in nodes.items():
        if node.exitcode is not None:
            faults[agent] = NodeFault.of_exit(node.exitcode, _last_line(Path(NODE_LOG.format(agent=agent))))
        elif _is_frozen(node):
            faults[agent] = NodeFault("is frozen", frozen=True)
    return faults


def _is_frozen(node: BaseProcess) -> bool:
    assert node.pid
    state = os.waitid(os.P_PID, node.pid, os.WEXITED | os.WSTOPPED | os.WNOHANG | os.WNOWAIT)
    return state is not None and state.si_code == os.CLD_STOPPED


def _reap(nodes: list[BaseProcess]) -> None:
    """Wake the frozen nodes, give all of them time to end, and kill those that do not."""
    for node in nodes:
        if node.pid and node.is_alive():
            os.kill(node.pid, signal.SIGCONT)
    deadline_s = time.monotonic() + EXIT_S + EXIT_PER_NODE_S * len(nodes)
    for node in nodes:
        node.join(max(0.0, deadline_s - time.monotonic()))
    for node in nodes:
        node.kill()
        node.join()


def _last_line(log: Path) -> str:
    """A node that is killed as it starts may have no log yet."""
    lines = log.read_text(errors="replace").strip().splitlines() if log.exists() else []
    return lines[-1] if lines else ""


if __name__ == "__main__":
    _run_parent(Connection(int(sys.argv[1])))
    os._exit(0)  # the caller is waiting, and unloading the libraries would take a tenth of a second
