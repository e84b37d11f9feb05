"""The radio model, as a wrapper around any transport."""

import heapq
import time
from collections.abc import Callable

from ..node.vehicle import Health
from . import wire
from .channel import BACKLOG_S
from .drops import DropCause
from .model import MAX_AGE_TICKS, Radio
from .transport import Transport


class LossyTransport(Transport):
    """Loses and delays the frames that a node receives, exactly as training and `eval` do with the same seed."""

    def __init__(
        self, transport: Transport, radio: Radio, agent: int, current_tick: Callable[[], int], health: Health
    ) -> None:
        self._transport = transport
        self._radio = radio
        self._agent = agent
        self._current_tick = current_tick
        self._health = health
        self._delayed: list[tuple[int, bytes]] = []
        """A heap of frames, each behind the tick at which it is due."""

    def send(self, peer: int, frame: bytes) -> bool:
        return self._transport.send(peer, frame)

    def receive(self, timeout_s: float | None) -> bytes | None:
        if self._delayed and self._delayed[0][0] <= self._current_tick():
            return heapq.heappop(self._delayed)[1]
        deadline_s = None if timeout_s is None else time.monotonic() + timeout_s
        while (frame := self._transport.receive(timeout_s)) is not None:
            if self._passes_now(frame):
                return frame
            if deadline_s is not None:
                left_s = deadline_s - time.monotonic()
                if left_s < -BACKLOG_S:
                    break
                timeout_s = max(0.0, left_s)
        return None

    def _passes_now(self, frame: bytes) -> bool:
        """Decide a frame's fate. One that does not pass now is counted as lost, or is kept until it is due."""
        packet = wire.decode(frame)
        if packet is None:
            return True  # the channel counts it as malformed
        if isinstance(packet, wire.Beacon):
            sent_tick = packet.tick
            exchange = wire.BEACON_EXCHANGE
        else:
            sent_tick = packet.message.tick
            exchange = packet.message.exchange
        ticks_late = self._radio.ticks_late(packet.sender, self._agent, sent_tick, exchange)
        if not ticks_late:
            return True
        if ticks_late > MAX_AGE_TICKS:
            self._health.drop(DropCause.RADIO.value)
            return False
        tick = self._current_tick()
        due_tick = min(sent_tick, tick + 1) + ticks_late  # a node that has just joined is far behind the swarm's count
        if due_tick <= tick:
            return True
        heapq.heappush(self._delayed, (due_tick, frame))
        return False
