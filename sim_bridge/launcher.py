"""Starts a swarm of node processes on this machine, beside any on others, and leaves nothing of it behind."""

import contextlib
import os
import shutil
import socket
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Literal, NamedTuple, Protocol

import msgspec
from msgspec.structs import replace

from ..onboard.errors import CoveyError
from ..onboard.node.bridge_sockets import allow_open_files
from ..onboard.node.swarm_file import SCRATCH_PREFIX, Member, Swarm
from ..onboard.policy.policy_file import PolicyFile
from ..onboard.radio.keys import make_key
from ..onboard.record.schema import POLICY_FILE
from .node_fault import NodeFault
from .node_processes import NodeProcesses

NODE_BYTES = 25e6
"""The memory that each node has of its own. The nodes share their libraries."""
MAX_FOLDER_BYTES = 60
"""A socket's whole path may have about 100."""
BRIDGE = "bridge"
"""The name of the bridge's socket and key in the scratch folder. A node's are named by its agent number."""
LOOPBACK = "127.0.0.1"

Link = Literal["local", "udp"]


class AutopilotAddress(NamedTuple):
    address: str
    system_id: int


class RemoteNodes(Protocol):
    """Nodes on other machines, which fly as the first agents."""

    host: str
    """This machine's address, as they reach it."""
    addresses: list[str]

    def start(self, swarm: Swarm, secrets: list[str]) -> None:
        """Start each node with its secret key."""

    def trouble(self, agent: int) -> str | None:
        """How a node has failed, if it has, in words that complete the sentence "The node ..."."""

    def stop(self, record: Path | None) -> None:
        """End the nodes, and bring their records into this flight's folder."""


class Nodes:
    """The nodes of one flight, local and remote. `prepare_nodes` makes them."""

    def __init__(self, swarm: Swarm, scratch: Path, remote: RemoteNodes | None) -> None:
        self.swarm = swarm
        self.bridge_key = _key_file(scratch, BRIDGE) if remote else None
        self._scratch = scratch
        self._swarm_file = scratch / "swarm.toml"
        self._swarm_file.write_bytes(msgspec.toml.encode(swarm))
        self._remote = remote
        self._remote_agents = range(len(remote.addresses) if remote else 0)
        self._local: NodeProcesses | None = None

    def start(self) -> None:
        local_agents = range(len(self._remote_agents), len(self.swarm.members))
        if self._remote:
            secrets = [_key_file(self._scratch, agent).read_text() for agent in self._remote_agents]
            if not local_agents:  # no node here would remove the folder if this process were killed
                shutil.rmtree(self._scratch)
            self._remote.start(self.swarm, secrets)
        if local_agents:
            self._local = NodeProcesses({agent: self._arguments(agent) for agent in local_agents}, self._scratch)

    def _arguments(self, agent: int) -> list[str]:
        arguments = [str(self._swarm_file), "--launched"]
        if self.swarm.map:
            arguments.append(f"--control={self.control_socket(agent)}")
        if self.swarm.members[agent].key:
            arguments.append(f"--key={_key_file(self._scratch, agent)}")
        return arguments

    def control_socket(self, agent: int) -> Path:
        return self._scratch / f"{agent}.sock"

    def faults(self) -> dict[int, NodeFault]:
        """The nodes that have ended, are frozen or are out of reach, by agent."""
        faults = self._local.faults() if self._local else {}
        for agent in self._remote_agents:
            if self._remote and (description := self._remote.trouble(agent)):
                faults[agent] = NodeFault(description)
        return faults

    def stop(self) -> None:
        if self._local:
            self._local.stop()
        if self._remote:
            self._remote.stop(Path(self.swarm.record) if self.swarm.record else None)


@contextlib.contextmanager
def prepare_nodes(
    policy: PolicyFile,
    groups: list[int],
    swarm: Swarm,
    remote: RemoteNodes | None = None,
    autopilots: Sequence[AutopilotAddress] = (),
    link: Link = "local",
) -> Iterator[Nodes]:
    """Nodes that are ready to start, one for each of `groups`. Nodes with `autopilots` have no bridge.

    Their links are files in a folder that only this user can enter. With remote nodes, or the `link` "udp", the nodes
    have UDP ports instead, under keys that last for this flight.
    """
    parent = None if len(os.fsencode(tempfile.gettempdir())) <= MAX_FOLDER_BYTES else "/tmp"
    with tempfile.TemporaryDirectory(prefix=SCRATCH_PREFIX, dir=parent) as folder:
        scratch = Path(folder)
        (scratch / POLICY_FILE).write_bytes(policy.content)
        *members, bridge = _new_members(len(groups), scratch, remote, link)
        members = [replace(member, group=group) for member, group in zip(members, groups, strict=True)]
        for agent, autopilot in enumerate(autopilots):
            members[agent] = replace(members[agent], autopilot=autopilot.address, system_id=autopilot.system_id)
        nodes = Nodes(replace(swarm, bridge=None if autopilots else bridge, members=tuple(members)), scratch, remote)
        try:
            yield nodes
        finally:
            nodes.stop()


def check_memory(nodes: int) -> None:
    """Refuse a swarm so large that the kernel would begin to kill processes, and not only Covey's."""
    needed_bytes = nodes * NODE_BYTES
    present_bytes = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    if needed_bytes > 0.8 * present_bytes:
        raise CoveyError(
            f"{nodes:,} nodes need {needed_bytes / 1e9:.0f} GB of memory, and this machine has "
            f"{present_bytes / 1e9:.0f} GB. Lower --agents, or use `covey eval`, which plays the same episodes in one "
            "process."
        )


def _new_members(agents: int, scratch: Path, remote: RemoteNodes | None, link: Link) -> list[Member]:
    """An address, and a key where one is needed, for each agent and lastly for the bridge."""
    local_bridge = Member(f"ipc://{scratch}/{BRIDGE}")
    if remote is None and link == "local":
        return [*(Member(f"ipc://{scratch}/{agent}") for agent in range(agents)), local_bridge]

    addresses = list(remote.addresses) if remote else []
    if len(addresses) > agents:
        raise CoveyError(f"The fleet has {len(addresses)} vehicles, and the world {agents}. Raise --agents.")
    addresses += _free_addresses("udp", remote.host if remote else LOOPBACK, agents - len(addresses))
    members = [Member(address, make_key(_key_file(scratch, agent))) for agent, address in enumerate(addresses)]
    if remote is None:
        return [*members, local_bridge]
    bridge_address = _free_addresses("tcp", remote.host, 1, taken=addresses)[0]
    return [*members, Member(bridge_address, make_key(_key_file(scratch, BRIDGE)))]


def _free_addresses(scheme: Literal["udp", "tcp"], host: str, count: int, taken: Sequence[str] = ()) -> list[str]:
    """A swarm file may not have one port twice, even under two schemes."""
    allow_open_files(count + 256)
    addresses: list[str] = []
    with contextlib.ExitStack() as stack:
        while len(addresses) < count:
            probe = stack.enter_context(
                socket.socket(type=socket.SOCK_DGRAM if scheme == "udp" else socket.SOCK_STREAM)
            )
            try:
                probe.bind((host, 0))
            except OSError:
                raise CoveyError(
                    f"The vehicles see this machine as {host}, which is not one of its IPv4 addresses. "
                    "Connect this machine to their network directly."
                ) from None
            place = f"{host}:{probe.getsockname()[1]}"
            if f"udp://{place}" not in taken:
                addresses.append(f"{scheme}://{place}")
    return addresses


def _key_file(scratch: Path, name: int | str) -> Path:
    return scratch / f"{name}.key"
