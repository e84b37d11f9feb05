"""The sim bridge as a vehicle, and what the two say to each other."""

import contextlib
import math
from typing import Any

import msgspec
import zmq
from msgspec import Struct

from ..policy.world_spec import HOLD, Action
from ..radio.sockets import Socket
from .vehicle import FlightOver, Health, Sensing, Vehicle


class Hello(Struct, frozen=True, array_like=True, tag=1):
    """A node's first words, once it is ready to fly."""

    policy: str
    fingerprint: int | None = None
    """Of the node's swarm file. See `wire.swarm_fingerprint`."""


class Command(Struct, frozen=True, array_like=True, tag=2):
    """What a node wants its UAV to do, at each tick."""

    boot: int
    sensed_tick: int
    """The `tick` of the last sensing."""
    action: Action
    time_left_s: float
    health: Health


encode = msgspec.msgpack.Encoder().encode
decode_from_node = msgspec.msgpack.Decoder(Hello | Command).decode
_decode_from_bridge = msgspec.msgpack.Decoder(Sensing | None).decode  # None ends the flight


def routing_id(agent: int) -> bytes:
    """How the bridge's socket knows a node."""
    return b"%d" % agent


class BridgeLink(Vehicle):
    def __init__(self, socket: Socket, hello: Hello, boot: int, lockstep: bool) -> None:
        self._socket = socket
        self._boot = boot
        self._lockstep = lockstep
        self._sensed_tick = -1
        socket.send(encode(hello))

    def sense(self, timeout_s: float | None) -> Sensing | None:
        if timeout_s is not None and not self._socket.poll(max(0, math.ceil(timeout_s * 1000))):
            return None
        while True:
            sensing: Sensing | None = _decode_from_bridge(self._socket.recv())
            if sensing is None:
                raise FlightOver
            if self._lockstep or not self._socket.poll(0):  # in real time only the newest sensing counts
                self._sensed_tick = sensing.tick
                return sensing

    def act(self, action: Any, time_left_s: float, health: Health) -> None:
        command = Command(self._boot, self._sensed_tick, action, time_left_s, health)
        with contextlib.suppress(zmq.Again):
            self._socket.send(encode(command), zmq.NOBLOCK)

    def hold(self, time_left_s: float, health: Health) -> None:
        self.act(HOLD, time_left_s, health)

    def report(self) -> dict[str, Any]:
        """A simulated UAV counts as armed from the first sensing on."""
        return {"armed": self._sensed_tick >= 0}
