"""The link between the sim bridge and nodes on other machines. With keys, it uses CURVE with an allow-list."""

import contextlib
import math
import os
from collections.abc import Iterable
from typing import TypeAlias

import zmq
from zmq.auth.thread import ThreadAuthenticator

from ..errors import CoveyError
from ..radio.keys import KeyPair
from ..radio.local_address import claim_path, ipc_path
from .bridge_sockets import BridgeEnd, NodeEnd
from .swarm_file import Member, Swarm

Socket: TypeAlias = "zmq.Socket[bytes]"

MAX_FRAME_BYTES = 1 << 20
"""ZeroMQ cuts off a node that sends more, before it takes the memory."""
QUEUE_FRAMES = 64
ZAP_DOMAIN = "covey"


class _AllowList:
    """Tells pyzmq's authenticator to admit the members' keys, and no other."""

    def __init__(self, members: Iterable[Member]) -> None:
        self._keys = {member.key.encode() for member in members if member.key}

    def callback(self, domain: str, key: bytes) -> bool:
        return key in self._keys


class ZmqBridgeEnd(BridgeEnd):
    def __init__(self, stack: contextlib.ExitStack, swarm: Swarm, keys: KeyPair | None) -> None:
        assert swarm.bridge
        address = swarm.bridge.address
        if path := ipc_path(address):
            stack.enter_context(claim_path(path))
        context = stack.enter_context(zmq.Context())
        if keys:
            authenticator = ThreadAuthenticator(context)
            authenticator.configure_curve_callback(ZAP_DOMAIN, _AllowList(swarm.members))
            authenticator.start()
            stack.callback(authenticator.stop)  # after the socket has closed, since without it any key is admitted

        self._socket = _new_socket(stack, context, zmq.ROUTER)
        self._socket.linger = 200
        self._socket.maxmsgsize = MAX_FRAME_BYTES
        self._socket.router_handover = 1  # a restarted node takes its own place again
        if keys:
            self._socket.curve_server = True
            self._socket.curve_secretkey = keys.secret
            self._socket.zap_domain = ZAP_DOMAIN.encode()
        try:
            self._socket.bind(address)
        except zmq.ZMQError as error:
            raise CoveyError(
                f"Cannot listen on {address}: {os.strerror(error.errno or 0)}. The address must be a free one of this "
                "machine, as tcp://IP:PORT or ipc://PATH."
            ) from None
        self._agents = {_routing_id(agent): agent for agent in range(len(swarm.members))}

    def send(self, agent: int, frame: bytes) -> None:
        self._socket.send(_routing_id(agent), zmq.SNDMORE)
        self._socket.send(frame)

    def receive(self, timeout_s: float) -> tuple[int, bytes] | None:
        if not self._socket.poll(_milliseconds(timeout_s)):
            return None
        sender, frame, *_ = self._socket.recv_multipart()
        return self._agents.get(sender, -1), frame


class ZmqNodeEnd(NodeEnd):
    def __init__(self, stack: contextlib.ExitStack, bridge: Member, agent: int, keys: KeyPair | None) -> None:
        self._socket = _new_socket(stack, stack.enter_context(zmq.Context()), zmq.DEALER)
        self._socket.reconnect_ivl = 100
        self._socket.routing_id = _routing_id(agent)
        if keys and bridge.key:
            self._socket.curve_publickey = keys.public
            self._socket.curve_secretkey = keys.secret
            self._socket.curve_serverkey = bridge.key.encode()
        try:
            self._socket.connect(bridge.address)
        except zmq.ZMQError as error:
            raise CoveyError(f"Cannot use the address {bridge.address}: {error}. Write tcp://IP:PORT.") from None

    def send(self, frame: bytes) -> None:
        with contextlib.suppress(zmq.Again):
            self._socket.send(frame, zmq.NOBLOCK)

    def receive(self, timeout_s: float | None) -> bytes | None:
        if timeout_s is not None and not self._socket.poll(_milliseconds(timeout_s)):
            return None
        return self._socket.recv()


def _routing_id(agent: int) -> bytes:
    return b"%d" % agent


def _milliseconds(timeout_s: float) -> int:
    return max(0, math.ceil(timeout_s * 1000))


def _new_socket(stack: contextlib.ExitStack, context: "zmq.Context[Socket]", kind: int) -> Socket:
    socket = stack.enter_context(context.socket(kind))
    socket.linger = 0
    socket.sndhwm = QUEUE_FRAMES
    socket.rcvhwm = QUEUE_FRAMES
    # After a long outage TCP would wait minutes to retransmit, so such a link is dropped and made anew.
    socket.tcp_maxrt = 2000
    socket.connect_timeout = 2000
    socket.handshake_ivl = 5000
    socket.tcp_keepalive = 1
    socket.tcp_keepalive_idle = 5
    socket.tcp_keepalive_intvl = 1
    return socket
