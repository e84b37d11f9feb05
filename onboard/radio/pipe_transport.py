"""The transport within one machine: each node reads a named pipe, and writes to its peers' pipes.

ZeroMQ's ipc:// cannot serve. It passes each datagram through a thread at each end, which cost more than the policy.
Unix datagram sockets cannot either: they queue only ten.
"""

import contextlib
import os
import select
import time
from collections import deque
from collections.abc import Mapping
from pathlib import Path

from ..errors import CoveyError
from .local_address import claim_path
from .transport import Transport

LENGTH_BYTES = 2
"""In a pipe, each datagram follows its length."""
PIPE_MTU_BYTES = select.PIPE_BUF - LENGTH_BYTES
"""The kernel never mixes a write of up to PIPE_BUF bytes with another's."""
PIPE_BYTES = 1 << 16
LOCKSTEP_PATIENCE_S = 0.2


class PipeTransport(Transport):
    def __init__(self, path: Path | None, peers: Mapping[int, Path], lockstep: bool) -> None:
        """With no `path` the transport only sends. In lockstep a send waits a little for room in a full pipe."""
        self._peers = peers
        self._patience_s = LOCKSTEP_PATIENCE_S if lockstep else 0.0
        self._outgoing: dict[int, int] = {}
        self._received: deque[bytes] = deque()
        self._unread = b""
        """The start of a datagram whose end is still in the pipe."""
        self._poller = select.poll()
        self._cleanup = contextlib.ExitStack()
        if path:
            self._listen(path)

    def send(self, peer: int, datagram: bytes) -> bool:
        content = len(datagram).to_bytes(LENGTH_BYTES, "little") + datagram
        try:
            os.write(self._outgoing[peer], content)
        except BlockingIOError:
            return self._write_when_there_is_room(self._outgoing[peer], content)
        except (KeyError, BrokenPipeError):  # the peer is new, or has restarted with a new pipe
            return self._connect(peer) and self.send(peer, datagram)
        return True

    def receive(self, timeout_s: float) -> bytes | None:
        if not self._received and self._poller.poll(timeout_s * 1000):
            self._read()
        return self._received.popleft() if self._received else None

    def close(self) -> None:
        while self._outgoing:
            os.close(self._outgoing.popitem()[1])
        self._cleanup.close()

    def _listen(self, path: Path) -> None:
        with contextlib.ExitStack() as stack:
            stack.enter_context(claim_path(path))
            try:
                os.mkfifo(path, 0o600)
            except OSError as error:
                raise CoveyError(f"Cannot listen on ipc://{path}: {error.strerror}. Choose another path.") from None
            self._incoming = os.open(path, os.O_RDWR | os.O_NONBLOCK)  # a pipe with no writer would always be readable
            stack.callback(os.close, self._incoming)
            self._poller.register(self._incoming, select.POLLIN)
            self._cleanup = stack.pop_all()

    def _read(self) -> None:
        content = self._unread + os.read(self._incoming, PIPE_BYTES)
        start = 0
        while start + LENGTH_BYTES <= len(content):
            end = start + LENGTH_BYTES + (content[start] | content[start + 1] << 8)
            if end > len(content):
                break
            self._received.append(content[start + LENGTH_BYTES : end])
            start = end
        self._unread = content[start:]

    def _connect(self, peer: int) -> bool:
        if peer in self._outgoing:
            os.close(self._outgoing.pop(peer))
        path = self._peers.get(peer)
        if path is None or not path.is_fifo():
            return False
        try:
            self._outgoing[peer] = os.open(path, os.O_WRONLY | os.O_NONBLOCK)
        except OSError:  # nobody reads it
            return False
        return True

    def _write_when_there_is_room(self, descriptor: int, content: bytes) -> bool:
        """The peer may itself be waiting for room in this node's pipe, so that is emptied meanwhile."""
        deadline_s = time.monotonic() + self._patience_s
        room = select.poll()
        room.register(descriptor, select.POLLOUT)
        while time.monotonic() < deadline_s:
            if self._poller.poll(0):
                self._read()
            if room.poll(1):
                with contextlib.suppress(OSError):
                    os.write(descriptor, content)
                    return True
        return False
