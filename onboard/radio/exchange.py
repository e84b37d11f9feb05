"""The exchange: a node sends its pilot's message to its neighbours, and collects theirs."""

import time
from collections import defaultdict
from typing import NamedTuple

from ..node.swarm_file import Swarm
from ..node.vehicle import Health
from ..policy.loading import Policy
from ..policy.message import Message
from . import wire
from .channel import Channel
from .clock import SwarmClock
from .drops import DropCause
from .inbox import Inbox
from .model import MAX_AGE_TICKS
from .peers import PeerTable


class _Expected(NamedTuple):
    """A message that the radio model will let through."""

    sender: int
    sent_tick: int
    due_tick: int


class Exchange:
    """One rule covers lateness: wait until the deadline, then use each neighbour's newest message if it is young
    enough, or else go without. Lockstep is that rule with no deadline, and has no clock."""

    def __init__(
        self, channel: Channel, peers: PeerTable, clock: SwarmClock | None, swarm: Swarm, policy: Policy, health: Health
    ) -> None:
        self._channel = channel
        self._peers = peers
        self._clock = clock
        self._radio = swarm.radio
        self._group = swarm.members[channel.agent].group
        self._policy = policy
        self._health = health
        self._inbox = Inbox(policy, [member.group for member in swarm.members])
        self._expected: dict[int, list[_Expected]] = defaultdict(list)
        """In lockstep, the delayed messages of each exchange that are still to come."""
        channel.subscribe(wire.MessagePacket, self._receive)

    def begin_tick(self) -> None:
        self._inbox.discard_old(self._peers.tick)

    def send_and_collect(self, message: Message, deadline_s: float | None) -> list[Message]:
        """Send this node's message to its neighbours, and return theirs of the same exchange."""
        tick = message.tick
        neighbours = self._peers.neighbours()
        self._send(message, neighbours)
        if deadline_s is None and not self._radio.perfect:
            awaited = self._due_in_lockstep(neighbours, tick, message.exchange)
        else:
            awaited = [(peer, tick) for peer in neighbours]

        def all_have_come() -> bool:
            while awaited and self._inbox.has(*awaited[-1], message.exchange):
                awaited.pop()
            return not awaited

        self._channel.listen(all_have_come, deadline_s)
        # The wait may have brought newer positions, and so other neighbours.
        heard = self._inbox.newest(self._peers.neighbours(), tick, message.exchange)
        self._health.messages_used += len(heard)
        self._health.messages_fresh += sum(theirs.tick == tick for theirs in heard)
        return heard

    def send_empty_messages(self, first_exchange: int) -> None:
        """Fill the rest of this tick's exchanges, so that no neighbour waits for a node that holds."""
        for exchange in range(first_exchange, self._policy.exchanges):
            empty = Message(self._policy.id, self._channel.agent, self._group, self._peers.tick, exchange, b"")
            self._send(empty, self._peers.neighbours())
        self._channel.read_backlog()

    def _due_in_lockstep(self, neighbours: list[int], tick: int, exchange: int) -> list[tuple[int, int]]:
        """The sender and tick of each message that is due by now.

        With no deadline to end the wait, the radio model must say what comes late and what never comes.
        """
        expected = [each for each in self._expected[exchange] if tick - each.sent_tick <= MAX_AGE_TICKS]
        for peer in neighbours:
            ticks_late = self._radio.ticks_late(peer, self._channel.agent, tick, exchange)
            if ticks_late <= MAX_AGE_TICKS:
                expected.append(_Expected(peer, tick, tick + ticks_late))
        self._expected[exchange] = [each for each in expected if each.due_tick > tick]
        return [(each.sender, each.sent_tick) for each in expected if each.due_tick <= tick]

    def _send(self, message: Message, neighbours: list[int]) -> None:
        if neighbours:
            channel = self._channel
            packet = wire.MessagePacket(channel.boot, self._peers.own_position, message, channel.fingerprint)
            channel.send(packet, neighbours)

    def _receive(self, packet: wire.MessagePacket) -> DropCause | None:
        message = packet.message
        if self._clock is None:
            return self._inbox.put(message, packet.boot, self._peers.tick)
        cause = self._inbox.put(message, packet.boot, int(self._clock.ticks(time.monotonic())))
        if cause is None:
            self._peers.update_position(message.sender, message.tick, packet.position)
        return cause
