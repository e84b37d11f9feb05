"""Opens the transport that a swarm file calls for: UDP, pipes within this machine, or the user's own radio."""

import contextlib

from ..node.swarm_file import Swarm
from .local_address import ipc_path
from .own_transport import open_own_transport
from .pipe_transport import PIPE_MTU_BYTES, PipeTransport
from .transport import DEFAULT_MTU_BYTES, OpenTransport, Transport
from .udp_transport import UdpTransport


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


class _MixedTransport(Transport):
    """For a swarm in which some members have an ipc:// address and others a port."""

    def __init__(self, by_agent: list[Transport], agent: int) -> None:
        self._by_agent = by_agent
        self._own = by_agent[agent]

    def send(self, peer: int, datagram: bytes) -> bool:
        return peer < len(self._by_agent) and self._by_agent[peer].send(peer, datagram)

    def receive(self, timeout_s: float) -> bytes | None:
        return self._own.receive(timeout_s)
