"""The transport between machines: one ZeroMQ DGRAM socket on udp://, which serves all peers."""

import contextlib
import fcntl
import math
import os
import socket
import sys
import termios
import time
from collections import deque
from collections.abc import Iterator, Mapping

import zmq

from ..errors import CoveyError
from .transport import GROUND_STATION, Transport

QUEUE_DATAGRAMS = 4096
KERNEL_BUFFER_BYTES = 1 << 20
"""The kernel grants less if its settings say so."""
CHECK_PERIOD_S = 0.02
LONGEST_POLL_S = 0.1
"""A wait is cut into pieces of this length, so that the socket is checked during it."""
OPEN_TIMEOUT_S = 5.0


class UdpTransport(Transport):
    """Addresses are "IP:PORT". With port 0 the transport takes any free one.

    ZeroMQ hides two faults that would silence every link, so the transport watches the kernel's socket beneath it and
    opens a new one when either shows. A send that fails, as when the Wi-Fi drops, can close that socket for good. And
    datagrams to switched-off peers wait in its buffer for an answer to ARP, until no others get out.
    """

    def __init__(self, address: str, peers: Mapping[int, str]) -> None:
        self._address = _claim(address)
        self._peers = {peer: text.encode() for peer, text in peers.items()}
        self._context = zmq.Context()
        self._socket: _DgramSocket | None = _DgramSocket(self._context, self._address)
        self._rescued: deque[tuple[bytes, bytes]] = deque()
        """What a replaced socket had received, with each datagram's source."""
        self._last_source = b""
        self._checked_s = time.monotonic()

    def send(self, peer: int, datagram: bytes) -> bool:
        return self._send_to(self._peers.get(peer), datagram)

    def receive(self, timeout_s: float) -> bytes | None:
        deadline_s = time.monotonic() + timeout_s
        while True:
            self._check_socket()
            wait_s = min(timeout_s, LONGEST_POLL_S)
            if self._rescued:
                self._last_source, datagram = self._rescued.popleft()
                return datagram
            if self._socket is None:
                time.sleep(wait_s)
            elif received := self._socket.receive(wait_s):
                self._last_source, datagram = received
                return datagram
            timeout_s = deadline_s - time.monotonic()
            if timeout_s <= 0:
                return None

    def reply(self, datagram: bytes) -> bool:
        """Send a datagram to wherever the last one came from."""
        return self._send_to(self._last_source, datagram)

    def locate_ground_station(self) -> None:
        """The ground station has no fixed address. Call this once the last datagram has proved to be from it."""
        self._peers[GROUND_STATION] = self._last_source

    def close(self) -> None:
        self._context.destroy()

    def _send_to(self, address: bytes | None, datagram: bytes) -> bool:
        self._check_socket()
        return self._socket is not None and address is not None and self._socket.send(address, datagram)

    def _check_socket(self) -> None:
        now_s = time.monotonic()
        if now_s - self._checked_s < CHECK_PERIOD_S:
            return
        self._checked_s = now_s
        old = self._socket
        if old and old.is_healthy():
            return
        self._socket = None
        if _is_own_host(self._address[0]):  # this machine may have lost its address for now
            with contextlib.suppress(CoveyError):
                self._socket = _DgramSocket(self._context, self._address)
        if old:
            while len(self._rescued) < QUEUE_DATAGRAMS and (received := old.receive(0)):
                self._rescued.append(received)
            old.close()


class _DgramSocket:
    """A ZeroMQ DGRAM socket. Each of its messages has two parts: an address and a datagram."""

    def __init__(self, context: "zmq.Context[zmq.Socket[bytes]]", address: tuple[str, int]) -> None:
        known_inodes = {inode for _, inode in _kernel_sockets(address)}
        self._socket = context.socket(zmq.DGRAM)
        self._socket.linger = 0
        self._socket.sndhwm = QUEUE_DATAGRAMS
        self._socket.rcvhwm = QUEUE_DATAGRAMS
        self._socket.bind(f"udp://{address[0]}:{address[1]}")
        self._poller = zmq.Poller()
        self._poller.register(self._socket, zmq.POLLIN)

        deadline_s = time.monotonic() + OPEN_TIMEOUT_S
        while not (found := [each for each in _kernel_sockets(address) if each[1] not in known_inodes]):
            if time.monotonic() > deadline_s or not _is_own_host(address[0]):
                self.close()
                raise CoveyError(f"ZeroMQ could not open a UDP socket at {address[0]}:{address[1]}.")
            time.sleep(0.0002)  # ZeroMQ's own thread opens it
        self._descriptor, self._inode = found[0]
        self._clogged_bytes = 0
        with contextlib.suppress(OSError), _borrowed(self._descriptor) as kernel_socket:
            for option in socket.SO_RCVBUF, socket.SO_SNDBUF:
                kernel_socket.setsockopt(socket.SOL_SOCKET, option, KERNEL_BUFFER_BYTES)
            # ZeroMQ stops sending when the buffer is half full.
            self._clogged_bytes = kernel_socket.getsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF) // 4

    def send(self, address: bytes, datagram: bytes) -> bool:
        try:
            self._socket.send(address, _MORE_WITHOUT_WAITING)
            self._socket.send(datagram, _WITHOUT_WAITING)
        except zmq.Again:
            return False
        return True

    def receive(self, timeout_s: float) -> tuple[bytes, bytes] | None:
        if not self._poller.poll(math.ceil(timeout_s * 1000)):
            return None
        source = self._socket.recv().removesuffix(b"\0")
        return source, self._socket.recv()

    def is_healthy(self) -> bool:
        try:
            if os.fstat(self._descriptor).st_ino != self._inode:
                return False
            if sys.platform != "linux":  # only Linux says how much is waiting to be sent
                return True
            unsent_bytes = fcntl.ioctl(self._descriptor, termios.TIOCOUTQ, bytes(4))
        except OSError:
            return False
        return int.from_bytes(unsent_bytes, sys.byteorder) <= self._clogged_bytes

    def close(self) -> None:
        self._socket.close()


# Combining pyzmq's enums at each send would take longer than the send.
_WITHOUT_WAITING = int(zmq.NOBLOCK)
_MORE_WITHOUT_WAITING = int(zmq.SNDMORE | zmq.NOBLOCK)


def _claim(address: str) -> tuple[str, int]:
    """Check that an address is free. ZeroMQ would not say, and would let two nodes share one."""
    host, _, port = address.partition(":")
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as probe:
        try:
            probe.bind((host, int(port)))
        except (OSError, OverflowError) as error:
            cause = error.strerror if isinstance(error, OSError) else "the port is too high"
            raise CoveyError(
                f"Cannot listen on udp://{address}: {cause}. The address must be a free one of this machine."
            ) from None
        bound_host, bound_port = probe.getsockname()
    return bound_host, bound_port


def _is_own_host(host: str) -> bool:
    try:
        _claim(f"{host}:0")
    except CoveyError:
        return False
    return True


def _kernel_sockets(address: tuple[str, int]) -> list[tuple[int, int]]:
    """The descriptor and inode of each UDP socket that this process has at an address."""
    found = []
    for descriptor in map(int, os.listdir("/dev/fd")):  # noqa: PTH208
        with contextlib.suppress(OSError), _borrowed(descriptor) as candidate:
            if candidate.type == socket.SOCK_DGRAM and candidate.getsockname() == address:
                found.append((descriptor, os.fstat(descriptor).st_ino))
    return found


@contextlib.contextmanager
def _borrowed(descriptor: int) -> Iterator[socket.socket]:
    borrowed = socket.socket(fileno=descriptor)
    try:
        yield borrowed
    finally:
        borrowed.detach()
