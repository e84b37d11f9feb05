"""Starts a swarm of node processes on this machine, beside any on others, and leaves nothing of it behind."""

import contextlib
import os
import shutil
import signal
import socket
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Protocol

import msgspec

from ..onboard.errors import CoveyError
from ..onboard.node.swarm_file import SCRATCH_PREFIX, Member, Swarm
from ..onboard.policy.policy_file import PolicyFile
from ..onboard.radio.sockets import make_key
from ..onboard.record.schema import POLICY_FILE
from .forking import NodeProcess, fork_nodes, log_file

EXIT_S, EXIT_EACH_S = 2.5, 0.1
"""How long nodes get to finish their records. They share the cores, so each adds to it."""
NODE_BYTES = 25e6
"""What each node has of its own. They share their libraries."""
MAX_FOLDER_BYTES = 60
"""A socket's whole path may have about 100."""


class Remote(Protocol):
    """Nodes on other machines, which fly as the first agents."""

    host: str
    """This machine's address, as they reach it."""
    addresses: list[str]

    def start(self, swarm: Swarm, secrets: list[str]) -> None: ...

    def trouble(self, agent: int) -> str | None: ...

    def stop(self, record: Path | None) -> None:
        """End them, and bring their records into this flight's folder."""


class Nodes:
    def __init__(self, swarm: Swarm, scratch: Path, remote: Remote | None) -> None:
        self.swarm, self.file, self._remote = swarm, scratch / "swarm.toml", remote
        self.file.write_bytes(msgspec.toml.encode(swarm))
        self.bridge_key = _key_file(scratch, "bridge") if remote else None
        self._processes: dict[int, NodeProcess] = {}
        self._lifeline = os.pipe()  # nothing is written to it; it closes when this process dies

    def start(self) -> None:
        scratch = self.file.parent
        first = len(self._remote.addresses) if self._remote else 0
        if self._remote:
            secrets = [_key_file(scratch, agent).read_text() for agent in range(first)]
            if first == len(self.swarm.members):  # no node here would remove it if this process were killed
                shutil.rmtree(scratch)
            self._remote.start(self.swarm, secrets)
        if local := {agent: self._arguments(agent) for agent in range(first, len(self.swarm.members))}:
            fork_nodes(local, scratch, self._lifeline[0], self._processes)

    def _arguments(self, agent: int) -> list[str]:
        words = [str(self.file), "--launched"] + [f"--control={self.control(agent)}"] * bool(self.swarm.map)
        return words + [f"--key={_key_file(self.file.parent, agent)}"] * bool(self._remote)

    def trouble(self, agent: int) -> str | None:
        """How a node has died or been stopped, if it has."""
        if self._remote and agent not in self._processes:
            return self._remote.trouble(agent)
        process = self._processes[agent]
        if (code := process.exit_code()) is None:
            return "is frozen" if process.is_frozen() else None
        last_words = log_file(self.file.parent, agent).read_text(errors="replace").strip().splitlines()[-1:]
        how = f"was killed ({signal.strsignal(-code)})" if code < 0 else f"ended with exit code {code}"
        return ": ".join([how, *last_words])

    def stop(self) -> None:
        for process in self._processes.values():
            process.send(signal.SIGTERM)
            process.send(signal.SIGCONT)
        deadline_s = time.monotonic() + EXIT_S + EXIT_EACH_S * len(self._processes)
        try:
            for process in self._processes.values():
                while process.exit_code() is None and time.monotonic() < deadline_s:
                    time.sleep(0.005)
        finally:
            for process in self._processes.values():
                process.send(signal.SIGKILL)
            for process in self._processes.values():
                process.exit_code(wait=True)
            for end in self._lifeline:
                os.close(end)
        if self._remote:
            self._remote.stop(Path(self.swarm.record) if self.swarm.record else None)

    def control(self, agent: int) -> Path:
        return self.file.with_name(f"{agent}.sock")


@contextlib.contextmanager
def prepare_nodes(
    policy: PolicyFile, groups: list[int], swarm: Swarm, remote: Remote | None, autopilots: Sequence[str] = ()
) -> Iterator[Nodes]:
    """Nodes that are ready to start, with addresses added to `swarm`. Those with autopilots have no bridge.

    Their sockets are files in a folder that only this user can enter. With remote nodes they are TCP ports, under keys
    that last for this flight.
    """
    parent = None if len(os.fsencode(tempfile.gettempdir())) <= MAX_FOLDER_BYTES else "/tmp"
    with tempfile.TemporaryDirectory(prefix=SCRATCH_PREFIX, dir=parent) as name:
        scratch, names = Path(name), [*map(str, range(len(groups))), "bridge"]
        (scratch / POLICY_FILE).write_bytes(policy.content)
        addresses = _tcp_addresses(remote, len(names)) if remote else [f"ipc://{scratch}/{each}" for each in names]
        *members, bridge = (
            Member(address, make_key(_key_file(scratch, each)) if remote else None, group)
            for each, address, group in zip(names, addresses, [*groups, 0], strict=True)
        )
        for agent, autopilot in enumerate(autopilots):
            members[agent] = msgspec.structs.replace(members[agent], autopilot=autopilot)
        swarm = msgspec.structs.replace(swarm, bridge=None if autopilots else bridge, members=tuple(members))
        nodes = Nodes(swarm, scratch, remote)
        try:
            yield nodes
        finally:
            nodes.stop()


def check_memory(nodes: int) -> None:
    """Or the kernel would begin to kill processes, and not only ours."""
    needed, present = nodes * NODE_BYTES, os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    if needed > 0.8 * present:
        raise CoveyError(
            f"{nodes:,} nodes need {needed / 1e9:.0f} GB of memory, and this machine has {present / 1e9:.0f} GB. "
            "Lower --agents, or use `covey eval`, which plays the same episodes in one process."
        )


def _tcp_addresses(remote: Remote, count: int) -> list[str]:
    if len(remote.addresses) >= count:
        raise CoveyError(f"The fleet has {len(remote.addresses)} vehicles, and the world {count - 1}. Raise --agents.")
    with contextlib.ExitStack() as stack:
        try:
            held = [
                stack.enter_context(socket.create_server((remote.host, 0)))
                for _ in range(count - len(remote.addresses))
            ]
        except OSError:
            raise CoveyError(
                f"The vehicles see this machine as {remote.host}, which is not one of its IPv4 addresses. "
                "Connect it to their network directly."
            ) from None
        return [*remote.addresses, *(f"tcp://{remote.host}:{each.getsockname()[1]}" for each in held)]


def _key_file(scratch: Path, name: object) -> Path:
    return scratch / f"{name}.key"
