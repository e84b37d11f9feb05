"""Opens every ZeroMQ socket. If any address of a swarm is beyond this host, all use CURVE with an allow-list."""

import contextlib
import fcntl
import ipaddress
import os
import resource
from pathlib import Path
from typing import TypeAlias
from urllib.parse import urlsplit

import zmq

from ..errors import CoveyError
from ..files.writing import clear_for_socket
from ..node.swarm_file import Member, Swarm
from .keys import AllowList, KeyPair, check_public_keys, read_key_pair
from .keys import make_key as make_key

Socket: TypeAlias = "zmq.Socket[bytes]"

MAX_FRAME_BYTES = 1 << 20
"""ZeroMQ cuts off a peer that sends more, before it takes the memory."""
QUEUE_FRAMES = 64
ZAP_DOMAIN = "covey"


def is_local(address: str) -> bool:
    try:
        parts = urlsplit(address)
        return parts.scheme == "ipc" or ipaddress.ip_address(parts.hostname or "").is_loopback
    except ValueError:
        return False


def allow_open_files(count: int) -> None:
    """Raise this process's limit on open files to `count`, or as far as the system lets it."""
    soft_limit, hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)
    if hard_limit != resource.RLIM_INFINITY:
        count = min(count, hard_limit)
    if soft_limit != resource.RLIM_INFINITY and soft_limit < count:
        resource.setrlimit(resource.RLIMIT_NOFILE, (count, hard_limit))


class Sockets:
    """One process's sockets. `own` is the process's entry in the swarm, and `key_file` holds its secret key."""

    def __init__(self, swarm: Swarm, own: Member, key_file: Path | None = None) -> None:
        everyone = swarm.everyone
        self._own = own
        self._keys = _own_keys(everyone, own, key_file)
        allow_open_files(8 * len(everyone) + 256)
        self._context = zmq.Context()
        self._context.set(zmq.MAX_SOCKETS, 2 * len(everyone) + 16)  # a closed socket keeps its place for a moment
        self._open: list[Socket] = []
        self._cleanup = contextlib.ExitStack()
        self._authenticator = None
        if self._keys:
            from zmq.auth.thread import ThreadAuthenticator  # it brings asyncio, 2.4 MB that a local node can spare

            self._authenticator = ThreadAuthenticator(self._context)
            self._authenticator.configure_curve_callback(ZAP_DOMAIN, AllowList(everyone))
            self._authenticator.start()

    def listen(self, kind: int) -> Socket:
        """Open a socket of this ZeroMQ type at the process's own address."""
        address = self._own.address
        socket = self._new_socket(kind)
        socket.maxmsgsize = MAX_FRAME_BYTES
        if kind == zmq.ROUTER:
            socket.router_handover = 1  # a restarted node takes its own place again
        if self._keys:
            socket.curve_server = True
            socket.curve_secretkey = self._keys.secret
            socket.zap_domain = ZAP_DOMAIN.encode()
        try:
            if address.startswith("ipc://"):
                self._claim_file(Path(address.removeprefix("ipc://")))
            socket.bind(address)
        except (zmq.ZMQError, OSError) as error:
            cause = "another process is there" if isinstance(error, BlockingIOError) else os.strerror(error.errno or 0)
            raise CoveyError(
                f"Cannot listen on {address}: {cause}. The address must be a free one of this machine, as "
                "tcp://IP:PORT or ipc://PATH."
            ) from None
        return socket

    def connect(self, kind: int, peer: Member, routing_id: bytes | None = None) -> Socket:
        socket = self._new_socket(kind)
        socket.reconnect_ivl = 100
        if routing_id:
            socket.routing_id = routing_id
        if self._keys:
            socket.curve_publickey = self._keys.public
            socket.curve_secretkey = self._keys.secret
            socket.curve_serverkey = (peer.key or "").encode()
        try:
            socket.connect(peer.address)
        except zmq.ZMQError as error:
            raise CoveyError(f"Cannot use the address {peer.address}: {error}. Write tcp://IP:PORT.") from None
        return socket

    def discard(self, socket: Socket) -> None:
        self._open.remove(socket)
        socket.close()

    def close(self) -> None:
        for socket in self._open:
            socket.close()
        if self._authenticator:  # only now, because without it ZeroMQ admits any key
            self._authenticator.stop()
        self._context.term()
        self._cleanup.close()

    def _claim_file(self, path: Path) -> None:
        """ZeroMQ would let a second process take over an ipc address, and would leave its file behind."""
        lock_path = path.with_name(f"{path.name}.covey-lock")
        lock = self._cleanup.enter_context(lock_path.open("wb"))
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        self._cleanup.callback(lock_path.unlink, missing_ok=True)
        clear_for_socket(path)
        self._cleanup.callback(path.unlink, missing_ok=True)

    def _new_socket(self, kind: int) -> Socket:
        socket = self._context.socket(kind)
        socket.linger = 0
        socket.sndhwm = QUEUE_FRAMES
        socket.rcvhwm = QUEUE_FRAMES
        # After a long outage TCP would wait minutes to retransmit, so such a link is dropped and made anew.
        socket.tcp_maxrt = 2000
        socket.connect_timeout = 2000
        socket.handshake_ivl = 5000
        # A listener sends nothing, so without probes it would keep a vanished peer's connection for ever.
        socket.tcp_keepalive = 1
        socket.tcp_keepalive_idle = 5
        socket.tcp_keepalive_intvl = 1
        self._open.append(socket)
        return socket


def _own_keys(everyone: tuple[Member, ...], own: Member, key_file: Path | None) -> KeyPair | None:
    """This process's keys, or None for a swarm that stays on this host and lists no keys."""
    if all(is_local(member.address) and not member.key for member in everyone):
        if key_file:
            raise CoveyError(f"The swarm file lists no public keys, so {key_file} would go unused. Add them.")
        return None
    remote_first = sorted(everyone, key=lambda member: is_local(member.address))
    check_public_keys(remote_first)
    if key_file is None:
        raise CoveyError("This swarm's links are encrypted. Give the secret key's file with --key.")
    return read_key_pair(key_file, own)
