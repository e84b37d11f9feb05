"""The transport over ZeroMQ's PUSH and PULL sockets."""

import math
import time

import zmq

from ..node.swarm_file import Swarm
from .sockets import Socket, Sockets
from .transport import Transport

RECONNECT_AFTER_S = 0.5
"""A link that has taken no frame for this long is made anew, because ZeroMQ never retries one that was refused."""


class ZmqTransport(Transport):
    """Each node pulls from one socket of its own, and pushes to each peer through another.

    So a stalled link fills only its own queue, and nothing waits for a subscription.
    """

    def __init__(self, sockets: Sockets, swarm: Swarm, agent: int) -> None:
        self._sockets = sockets
        self._members = swarm.members
        self._incoming = sockets.listen(zmq.PULL)
        self._poller = zmq.Poller()
        self._poller.register(self._incoming, zmq.POLLIN)
        self._outgoing: dict[int, Socket] = {}
        self._stalled_since_s: dict[int, float] = {}
        self._send_flags = 0
        if swarm.rate_hz:  # in real time no tick may wait for a full queue, or for a handshake
            self._send_flags = zmq.NOBLOCK
            for peer in range(len(swarm.members)):
                if peer != agent:
                    self._socket_to(peer)

    def send(self, peer: int, frame: bytes) -> bool:
        try:
            self._socket_to(peer).send(frame, self._send_flags)
        except zmq.Again:
            self._reconnect_if_stalled(peer)
            return False
        self._stalled_since_s.pop(peer, None)
        return True

    def receive(self, timeout_s: float | None) -> bytes | None:
        if timeout_s is not None and not self._poller.poll(math.ceil(timeout_s * 1000)):
            return None
        return self._incoming.recv()

    def _socket_to(self, peer: int) -> Socket:
        if peer not in self._outgoing:
            self._outgoing[peer] = self._sockets.connect(zmq.PUSH, self._members[peer])
        return self._outgoing[peer]

    def _reconnect_if_stalled(self, peer: int) -> None:
        now_s = time.monotonic()
        stalled_since_s = self._stalled_since_s.setdefault(peer, now_s)
        if now_s - stalled_since_s > RECONNECT_AFTER_S:
            self._sockets.discard(self._outgoing.pop(peer))
            del self._stalled_since_s[peer]
