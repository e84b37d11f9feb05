"""The radio model, applied to the packets that a node receives over any transport."""

import heapq
import itertools

from ..node.vehicle import Health
from .drops import DropCause
from .identity import Identity
from .model import MAX_AGE_TICKS, Radio
from .wire import Beacon, MessagePacket, Packet


class ModelledFaults:
    """Loses and delays messages and beacons, exactly as training and `eval` do with the same seed."""

    def __init__(self, radio: Radio, agent: int, lockstep: bool, health: Health) -> None:
        self._radio = radio
        self._agent = agent
        self._lockstep = lockstep
        self._health = health
        self._tick = -1
        self._arrivals = itertools.count()
        self._delayed: list[tuple[int, int, Identity, Packet]] = []
        """A heap of packets, each behind the tick at which it is due and the order in which it came."""

    def begin_tick(self, tick: int) -> list[tuple[Identity, Packet]]:
        """Returns the delayed packets that are now due."""
        self._tick = tick
        due = []
        while self._delayed and self._delayed[0][0] <= tick:
            _, _, sender, packet = heapq.heappop(self._delayed)
            due.append((sender, packet))
        return due

    def passes_now(self, sender: Identity, packet: Packet) -> bool:
        """Decide a packet's fate. One that does not pass now is counted as lost, or is kept until it is due."""
        if not isinstance(packet, MessagePacket | Beacon):
            return True
        ticks_late = self._radio.ticks_late(sender.agent, self._agent, packet.tick, packet.exchange)
        if not ticks_late:
            return True
        if ticks_late > MAX_AGE_TICKS:
            if not self._lockstep:  # there the exchange counts each loss in its own tick, whenever the packet is read
                self._health.drop(DropCause.RADIO.value)
            return False
        # In real time, a node that has just joined is far behind the swarm's count.
        sent_tick = packet.tick if self._lockstep else min(packet.tick, self._tick + 1)
        if sent_tick + ticks_late <= self._tick:
            return True
        heapq.heappush(self._delayed, (sent_tick + ticks_late, next(self._arrivals), sender, packet))
        return False
