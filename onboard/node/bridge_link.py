"""The sim bridge as a vehicle, and what the two say to each other."""

from typing import Any

import msgspec
from msgspec import Struct

from ..policy.world_spec import HOLD, Action
from .bridge_sockets import NodeEnd
from .vehicle import FlightOver, Health, Sensing, Vehicle


class Hello(Struct, frozen=True, array_like=True, tag=1):
    """A node's first words, once it is ready to fly."""

    policy: str
    fingerprint: int | None = None
    """Of the node's swarm file. See `identity.swarm_fingerprint`. The first release sends none."""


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


class BridgeLink(Vehicle):
    def __init__(self, socket: NodeEnd, hello: Hello, boot: int, lockstep: bool) -> None:
        self._socket = socket
        self._boot = boot
        self._lockstep = lockstep
        self._sensed_tick = -1
        socket.send(encode(hello))

    def sense(self, timeout_s: float | None) -> Sensing | None:
        frame = self._socket.receive(timeout_s)
        if frame is None:
            return None
        while not self._lockstep and (newer := self._socket.receive(0.0)):  # in real time only the newest counts
            frame = newer
        sensing: Sensing | None = _decode_from_bridge(frame)
        if sensing is None:
            raise FlightOver
        self._sensed_tick = sensing.tick
        return sensing

    def act(self, action: Any, time_left_s: float, health: Health) -> None:
        command = Command(self._boot, self._sensed_tick, action, time_left_s, health)
        self._socket.send(encode(command))

    def hold(self, time_left_s: float, health: Health) -> None:
        self.act(HOLD, time_left_s, health)

    def report(self) -> dict[str, Any]:
        """A simulated UAV counts as armed from the first sensing on."""
        return {"armed": self._sensed_tick >= 0}
