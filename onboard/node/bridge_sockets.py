"""Carries frames between the sim bridge and the nodes: over a Unix socket at ipc://, or over ZeroMQ at tcp://.

ZeroMQ's own ipc:// passes each frame through a thread at each end, which makes a lockstep flight much slower.
"""

import contextlib
import math
import resource
import select
import socket
import time
from collections import deque
from pathlib import Path
from typing import Protocol

from ..errors import CoveyError
from ..radio.keys import KeyPair
from ..radio.local_address import claim_path, ipc_path
from .swarm_file import Swarm

LENGTH_BYTES = 4
READ_BYTES = 1 << 16
MAX_UNSENT_BYTES = 1 << 18
"""Once this much is waiting for a frozen process, further frames to it are dropped."""
RECONNECT_S = 0.02


class BridgeEnd(Protocol):
    def send(self, agent: int, frame: bytes) -> None:
        """This never blocks. A frame for a dead or frozen node is dropped."""

    def receive(self, timeout_s: float) -> tuple[int, bytes] | None:
        """The next frame from any node, with the number that the node has given itself."""


class NodeEnd(Protocol):
    def send(self, frame: bytes) -> None:
        """This never blocks."""

    def receive(self, timeout_s: float | None) -> bytes | None:
        """A timeout of None waits for ever."""


def listen_as_bridge(stack: contextlib.ExitStack, swarm: Swarm, keys: KeyPair | None) -> BridgeEnd:
    """Whatever must be closed afterwards goes on the stack."""
    assert swarm.bridge
    allow_open_files(2 * len(swarm.members) + 256)
    path = ipc_path(swarm.bridge.address)
    if path and not swarm.bridge.key:
        stack.enter_context(claim_path(path))
        return stack.enter_context(contextlib.closing(_UnixBridgeEnd(path)))
    from .bridge_tcp import ZmqBridgeEnd

    return ZmqBridgeEnd(stack, swarm, keys)


def connect_to_bridge(stack: contextlib.ExitStack, swarm: Swarm, agent: int, keys: KeyPair | None) -> NodeEnd:
    assert swarm.bridge
    path = ipc_path(swarm.bridge.address)
    if path and not swarm.bridge.key:
        return stack.enter_context(contextlib.closing(_UnixNodeEnd(path, agent)))
    from .bridge_tcp import ZmqNodeEnd

    return ZmqNodeEnd(stack, swarm.bridge, agent, keys)


def allow_open_files(count: int) -> None:
    """Raise this process's limit on open files to `count`, or as far as the system lets it."""
    soft_limit, hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)
    if hard_limit != resource.RLIM_INFINITY:
        count = min(count, hard_limit)
    if soft_limit != resource.RLIM_INFINITY and soft_limit < count:
        resource.setrlimit(resource.RLIMIT_NOFILE, (count, hard_limit))


class _Stream:
    """Frames on a connected socket, each behind its length. A node's first frame is its agent number."""

    def __init__(self, connection: socket.socket, poller: "select.poll") -> None:
        self.agent: int | None = None
        self._connection = connection
        self._poller = poller
        self._unread = b""
        self._unsent = b""
        connection.setblocking(False)
        poller.register(connection, select.POLLIN)

    def send(self, frame: bytes) -> None:
        if len(self._unsent) < MAX_UNSENT_BYTES:
            self._write(self._unsent + len(frame).to_bytes(LENGTH_BYTES, "little") + frame)

    def serve(self, events: int) -> list[bytes] | None:
        """Act on what the poller has reported. Returns the frames that have come, or None if the other end has gone."""
        if events & select.POLLOUT:
            self._write(self._unsent)
        try:
            content = self._connection.recv(READ_BYTES)
        except BlockingIOError:
            return []
        except OSError:
            return None
        if not content:
            return None
        content = self._unread + content
        frames = []
        while content and len(content) >= (end := LENGTH_BYTES + int.from_bytes(content[:LENGTH_BYTES], "little")):
            frames.append(content[LENGTH_BYTES:end])
            content = content[end:]
        self._unread = content
        return frames

    def close(self) -> None:
        self._poller.unregister(self._connection)
        self._connection.close()

    def _write(self, content: bytes) -> None:
        try:
            sent = self._connection.send(content)
        except BlockingIOError:
            sent = 0
        except OSError:  # the other end has gone, which `serve` will report
            sent = len(content)
        if self._unsent or sent < len(content):
            self._unsent = content[sent:]
            self._poller.modify(self._connection, select.POLLIN | (select.POLLOUT if self._unsent else 0))


class _UnixBridgeEnd(BridgeEnd):
    def __init__(self, path: Path) -> None:
        self._listener = socket.socket(socket.AF_UNIX)
        try:
            self._listener.bind(str(path))
        except OSError as error:
            self._listener.close()
            raise CoveyError(
                f"Cannot listen on ipc://{path}: {error.strerror or error}. Choose another path."
            ) from None
        path.chmod(0o600)
        self._listener.listen(socket.SOMAXCONN)
        self._poller = select.poll()
        self._poller.register(self._listener, select.POLLIN)
        self._by_descriptor: dict[int, _Stream] = {}
        self._by_agent: dict[int, _Stream] = {}
        self._received: deque[tuple[int, bytes]] = deque()

    def send(self, agent: int, frame: bytes) -> None:
        if stream := self._by_agent.get(agent):
            stream.send(frame)

    def receive(self, timeout_s: float) -> tuple[int, bytes] | None:
        deadline_s = time.monotonic() + timeout_s
        while not self._received:
            ready = self._poller.poll(max(0.0, deadline_s - time.monotonic()) * 1000)
            if not ready:
                return None
            for descriptor, events in ready:
                self._serve(descriptor, events)
        return self._received.popleft()

    def close(self) -> None:
        for stream in self._by_descriptor.values():
            stream.close()
        self._listener.close()

    def _serve(self, descriptor: int, events: int) -> None:
        stream = self._by_descriptor.get(descriptor)
        if stream is None:
            connection, _ = self._listener.accept()
            self._by_descriptor[connection.fileno()] = _Stream(connection, self._poller)
            return
        frames = stream.serve(events)
        if frames is None:
            self._by_descriptor.pop(descriptor).close()
            self._by_agent = {agent: other for agent, other in self._by_agent.items() if other is not stream}
            return
        for frame in frames:
            if stream.agent is None:
                stream.agent = int.from_bytes(frame, "little")
                self._by_agent[stream.agent] = stream  # a restarted node takes its own place again
            else:
                self._received.append((stream.agent, frame))


class _UnixNodeEnd(NodeEnd):
    """A node may start before its bridge. It then connects later, and sends its first frame at that time."""

    def __init__(self, path: Path, agent: int) -> None:
        self._path = path
        self._agent = agent
        self._poller = select.poll()
        self._stream: _Stream | None = None
        self._first_frame: bytes | None = None
        self._received: deque[bytes] = deque()

    def send(self, frame: bytes) -> None:
        if self._stream:
            self._stream.send(frame)
        elif self._first_frame is None:
            self._first_frame = frame
            self._connect()

    def receive(self, timeout_s: float | None) -> bytes | None:
        deadline_s = math.inf if timeout_s is None else time.monotonic() + timeout_s
        while not self._received:
            if self._stream is None and not self._connect():
                if time.monotonic() >= deadline_s:
                    return None
                time.sleep(max(0.0, min(RECONNECT_S, deadline_s - time.monotonic())))
                continue
            ready = self._poller.poll(None if timeout_s is None else max(0.0, deadline_s - time.monotonic()) * 1000)
            if not ready:
                return None
            assert self._stream
            frames = self._stream.serve(ready[0][1])
            if frames is None:
                self.close()
            else:
                self._received += frames
        return self._received.popleft()

    def close(self) -> None:
        if self._stream:
            self._stream.close()
        self._stream = None

    def _connect(self) -> bool:
        connection = socket.socket(socket.AF_UNIX)
        try:
            connection.connect(str(self._path))
        except OSError:
            connection.close()
            return False
        self._stream = _Stream(connection, self._poller)
        self._stream.send(self._agent.to_bytes(LENGTH_BYTES, "little"))
        if self._first_frame is not None:
            self._stream.send(self._first_frame)
        return True
