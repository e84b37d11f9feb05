"""Opens every ZeroMQ socket. If any address of a swarm is beyond this host, all use CURVE with an allow-list."""

import contextlib
import fcntl
import ipaddress
import os
import resource
import struct
import threading
from pathlib import Path
from typing import TypeAlias
from urllib.parse import urlsplit

import zmq
import zmq.utils.z85

from ..errors import CoveyError
from ..files.writing import clear_for_socket
from ..node.swarm_file import Member, Swarm

Socket: TypeAlias = "zmq.Socket[bytes]"

MAX_FRAME_BYTES = 1 << 20
"""ZeroMQ cuts off a peer that sends more, before it takes the memory."""
QUEUE_MESSAGES = 64
_ZAP = "inproc://zeromq.zap.01"


def is_local(address: str) -> bool:
    try:
        parts = urlsplit(address)
        return parts.scheme == "ipc" or ipaddress.ip_address(parts.hostname or "").is_loopback
    except ValueError:
        return False


def make_key(path: Path) -> str:
    """Write a new secret key that only its owner can read, and return the public one."""
    public, secret = zmq.curve_keypair()
    try:
        with os.fdopen(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
            file.write(secret + b"\n")
    except FileExistsError:
        raise CoveyError(f"{path} already exists, and Covey will not write over a key. Choose another name.") from None
    return public.decode()


class Sockets:
    """One process's sockets. `own` is its entry in the swarm, and `key_file` holds its secret key."""

    def __init__(self, swarm: Swarm, own: Member, key_file: Path | None = None) -> None:
        everyone = swarm.everyone
        self._own = own
        keyed = any(member.key or not is_local(member.address) for member in everyone)
        if key_file and not keyed:
            raise CoveyError(f"The swarm file lists no public keys, so {key_file} would go unused. Add them.")
        self._keys = _check_keys(everyone, own, key_file) if keyed else None
        _allow_files(6 * len(everyone) + 256)
        self._context = zmq.Context()
        self._context.set(zmq.MAX_SOCKETS, 2 * len(everyone) + 16)  # a closed socket keeps its place for a moment
        self._open: list[Socket] = []
        self._claims = contextlib.ExitStack()
        if keyed:
            doorkeeper = self._context.socket(zmq.REP)
            doorkeeper.bind(_ZAP)
            allowed = {zmq.utils.z85.decode(member.key or "") for member in everyone}
            threading.Thread(target=_admit, args=(doorkeeper, allowed), daemon=True).start()

    def listen(self, kind: int) -> Socket:
        socket = self._socket(kind)
        socket.maxmsgsize = MAX_FRAME_BYTES
        if kind == zmq.ROUTER:
            socket.router_handover = 1  # a restarted node takes its own place again
        if self._keys:
            socket.curve_server, socket.curve_secretkey = True, self._keys[1]
            socket.zap_domain = b"covey"
        try:
            if self._own.address.startswith("ipc://"):
                self._claim(Path(self._own.address.removeprefix("ipc://")))
            socket.bind(self._own.address)
        except (zmq.ZMQError, OSError) as error:
            cause = "another process is there" if isinstance(error, BlockingIOError) else os.strerror(error.errno or 0)
            raise CoveyError(
                f"Cannot listen on {self._own.address}: {cause}. It must be a free address of "
                "this machine, as tcp://IP:PORT or ipc://PATH."
            ) from None
        return socket

    def connect(self, kind: int, peer: Member, name: bytes | None = None) -> Socket:
        socket = self._socket(kind)
        socket.reconnect_ivl = 100
        if name:
            socket.routing_id = name
        if self._keys:
            socket.curve_publickey, socket.curve_secretkey = self._keys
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
        self._context.term()
        self._claims.close()

    def _claim(self, path: Path) -> None:
        """ZeroMQ lets a second process take over an ipc address, and leaves its file behind."""
        lock = self._claims.enter_context(path.with_name(f"{path.name}.covey-lock").open("wb"))
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        self._claims.callback(Path(lock.name).unlink, missing_ok=True)
        clear_for_socket(path)
        self._claims.callback(path.unlink, missing_ok=True)

    def _socket(self, kind: int) -> Socket:
        socket = self._context.socket(kind)
        socket.linger, socket.sndhwm, socket.rcvhwm = 0, QUEUE_MESSAGES, QUEUE_MESSAGES
        # After a long outage TCP would wait minutes to retransmit, so such a link is dropped and made anew.
        socket.tcp_maxrt = socket.connect_timeout = 2000
        socket.handshake_ivl = 5000
        # A listener sends nothing, so without probes it would keep a vanished peer's connection for ever.
        socket.tcp_keepalive, socket.tcp_keepalive_idle, socket.tcp_keepalive_intvl = 1, 5, 1
        self._open.append(socket)
        return socket


def _check_keys(everyone: tuple[Member, ...], own: Member, key_file: Path | None) -> tuple[bytes, bytes]:
    """This process's public and secret key."""
    for member in sorted(everyone, key=lambda member: is_local(member.address)):
        if not _is_key(member.key or ""):
            raise CoveyError(
                f"{member.address} has no valid public key. A swarm that reaches beyond this host needs one for the "
                "bridge and for each member: `covey keygen FILE` makes a pair."
            )
    if key_file is None:
        raise CoveyError("This swarm's links are encrypted. Give the secret key's file with --key.")
    if not _is_key(text := key_file.read_text("utf-8-sig", "replace").strip()):
        raise CoveyError(f"{key_file} is cut off, or is no key: `covey keygen` writes 40 characters. Copy it again.")
    secret = text.encode()
    if (public := zmq.curve_public(secret)) != (own.key or "").encode():
        raise CoveyError(f"{key_file} is not the secret key of {own.address}. Give that one's own key.")
    return public, secret


def _is_key(text: str) -> bool:
    try:
        return len(zmq.utils.z85.decode(text)) == 32
    except (ValueError, KeyError, struct.error):
        return False


def _admit(doorkeeper: Socket, allowed: set[bytes]) -> None:
    """Answer ZeroMQ's authentication requests (RFC 27). pyzmq's own handler would bring asyncio into every node."""
    try:
        while True:
            version, request, _domain, _address, _name, mechanism, *credentials = doorkeeper.recv_multipart()
            known = mechanism == b"CURVE" and credentials[0] in allowed
            doorkeeper.send_multipart([version, request, b"200" if known else b"400", b"", b"", b""])
    except zmq.ContextTerminated:
        doorkeeper.close(0)


def _allow_files(count: int) -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 <= soft < count:
        resource.setrlimit(resource.RLIMIT_NOFILE, (count if hard < 0 else min(count, hard), hard))
