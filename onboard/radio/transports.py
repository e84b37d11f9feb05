"""Opens the transport that a swarm file calls for: UDP, pipes within this machine, or the user's own radio."""

import contextlib
import importlib.util
import sys
from pathlib import Path
from typing import NamedTuple

from ..errors import CoveyError
from ..node.swarm_file import OwnTransport, Swarm
from .local_address import ipc_path
from .pipe_transport import PIPE_MTU_BYTES, PipeTransport
from .transport import DEFAULT_MTU_BYTES, Transport
from .udp_transport import UdpTransport


class OpenTransport(NamedTuple):
    transport: Transport
    mtu_bytes: int
    is_reliable: bool = False
    """Whether every datagram that the transport takes will arrive."""


def open_transport(stack: contextlib.ExitStack, swarm: Swarm, agent: int) -> OpenTransport:
    """Whatever must be closed afterwards goes on the stack."""
    if swarm.transport:
        return open_own_transport(stack, swarm.transport, agent)

    addresses = dict(enumerate(member.address for member in swarm.members))
    paths = {peer: path for peer, address in addresses.items() if (path := ipc_path(address))}
    # Older swarm files say tcp:// for a member. That means the UDP port of the same number.
    ports = {peer: address.partition("://")[2] for peer, address in addresses.items() if peer not in paths}
    if paths:
        pipes = PipeTransport(paths.get(agent), paths, lockstep=not swarm.rate_hz)
        stack.callback(pipes.close)
        if not ports:
            return OpenTransport(pipes, PIPE_MTU_BYTES, is_reliable=True)
    udp = UdpTransport(ports.get(agent, "127.0.0.1:0"), ports)
    stack.callback(udp.close)
    if not paths:
        return OpenTransport(udp, DEFAULT_MTU_BYTES)
    by_peer: list[Transport] = [pipes if peer in paths else udp for peer in addresses]
    return OpenTransport(_MixedTransport(by_peer, agent), min(DEFAULT_MTU_BYTES, PIPE_MTU_BYTES))


def open_own_transport(stack: contextlib.ExitStack, description: OwnTransport, agent: int) -> OpenTransport:
    """Import the user's module and call its factory. `agent` is GROUND_STATION on the workstation."""
    path = description.module_file
    if not path.is_file():
        raise CoveyError(f"[transport] names the module {path.stem}, and there is no file {path}.")
    try:
        transport = getattr(_import_file(path), description.function)(agent, **description.settings)
    except Exception as error:
        raise CoveyError(
            f"The transport {path.stem}:{description.function} could not be opened: {type(error).__name__}: {error}"
        ) from error
    if callable(close := getattr(transport, "close", None)):
        stack.callback(close)
    for method in "send", "receive":
        if not callable(getattr(transport, method, None)):
            raise CoveyError(
                f"What {path.stem}:{description.function} returned has no method {method}. A transport needs "
                "send(peer, datagram) and receive(timeout_s)."
            )
    return OpenTransport(_OwnTransport(transport), description.mtu_bytes)


def _import_file(path: Path) -> object:
    spec = importlib.util.spec_from_file_location(f"covey_transport_{path.stem}", path)
    assert spec and spec.loader
    module = importlib.util.module_from_spec(spec)
    sys.modules[spec.name] = module
    spec.loader.exec_module(module)
    return module


class _OwnTransport(Transport):
    """Lets a user's `send` return nothing, and a user's `receive` return any kind of bytes."""

    def __init__(self, transport: Transport) -> None:
        self._transport = transport

    def send(self, peer: int, datagram: bytes) -> bool:
        return self._transport.send(peer, datagram) is not False

    def receive(self, timeout_s: float) -> bytes | None:
        datagram = self._transport.receive(timeout_s)
        return None if datagram is None else bytes(datagram)


class _MixedTransport(Transport):
    """For a swarm in which some members have an ipc:// address and others a port."""

    def __init__(self, by_agent: list[Transport], agent: int) -> None:
        self._by_agent = by_agent
        self._own = by_agent[agent]

    def send(self, peer: int, datagram: bytes) -> bool:
        return peer < len(self._by_agent) and self._by_agent[peer].send(peer, datagram)

    def receive(self, timeout_s: float) -> bytes | None:
        return self._own.receive(timeout_s)
