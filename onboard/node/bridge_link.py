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
    policy: str


class Command(Struct, frozen=True, array_like=True, tag=2):
    boot: int
    answers: int
    """The `tick` of the last sensing."""
    action: Action
    time_left_s: float
    health: Health


encode = msgspec.msgpack.Encoder().encode
decode_from_node = msgspec.msgpack.Decoder(Hello | Command).decode
_decode_from_bridge = msgspec.msgpack.Decoder(Sensing | None).decode  # None ends the flight


def node_name(agent: int) -> bytes:
    return b"%d" % agent


class BridgeLink(Vehicle):
    def __init__(self, socket: Socket, policy: str, boot: int, lockstep: bool) -> None:
        self._socket, self._boot, self._lockstep = socket, boot, lockstep
        self._answers = -1
        socket.send(encode(Hello(policy)))

    def sense(self, timeout_s: float | None) -> Sensing | None:
        if timeout_s is not None and not self._socket.poll(max(0, math.ceil(timeout_s * 1000))):
            return None
        while True:
            sensing: Sensing | None = _decode_from_bridge(self._socket.recv())
            if sensing is None:
                raise FlightOver
            if self._lockstep or not self._socket.poll(0):
                self._answers = sensing.tick
                return sensing

    def act(self, action: Any, time_left_s: float, health: Health) -> None:
        with contextlib.suppress(zmq.Again):
            self._socket.send(encode(Command(self._boot, self._answers, action, time_left_s, health)), zmq.NOBLOCK)

    def hold(self, time_left_s: float, health: Health) -> None:
        self.act(HOLD, time_left_s, health)

    def report(self) -> dict[str, Any]:
        """It counts as armed from the first sensing on."""
        return {"armed": self._answers >= 0}
