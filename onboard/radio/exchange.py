"""The exchange: a node sends its pilot's message to its neighbours, and collects theirs.

One rule covers lateness: wait until the deadline, then use each neighbour's newest message if it is young enough, or
else go without. Lockstep is that rule with no deadline.
"""

import time
from abc import ABC, abstractmethod
from collections import defaultdict, deque
from collections.abc import Collection
from typing import NamedTuple

from ..node.swarm_file import Swarm
from ..node.vehicle import Health
from ..policy.loading import Policy
from ..policy.message import Message
from .channel import Channel
from .clock import SwarmClock
from .drops import DropCause
from .identity import Identity
from .inbox import Inbox
from .model import MAX_AGE_TICKS
from .peers import PeerTable
from .wire import MessagePacket, Resend

RESEND_AFTER_S = 0.01
"""In lockstep, how long a node waits for a message before it asks for it."""
RELIABLE_RESEND_AFTER_S = 0.25
"""The same over a transport that loses only what it has refused to take."""
LONGEST_RESEND_AFTER_S = 0.25
"""A neighbour that is only slow is asked less and less often, down to this."""
_UNSENT = DropCause.UNSENT.value


class Exchange(ABC):
    def __init__(self, channel: Channel, peers: PeerTable, swarm: Swarm, policy: Policy, health: Health) -> None:
        self._channel = channel
        self._peers = peers
        self._exchanges = policy.exchanges
        self._health = health
        self._inbox = Inbox(policy, [member.group for member in swarm.members])
        channel.subscribe(MessagePacket, self._receive)

    @property
    def may_be_asked_again(self) -> bool:
        """Whether a neighbour may still be waiting for a message that this node has sent."""
        return False

    def begin_tick(self) -> None:
        self._inbox.discard_old(self._peers.tick)

    @abstractmethod
    def send_and_collect(self, message: Message, deadline_s: float | None) -> list[Message]:
        """Send this node's message to its neighbours, and return theirs of the same exchange."""

    def send_empty_messages(self, first_exchange: int) -> None:
        """Fill the rest of this tick's exchanges, so that no neighbour waits for a node that holds."""
        for exchange in range(first_exchange, self._exchanges):
            self._send(exchange, b"", self._peers.neighbours())
        self._channel.read_backlog()

    @abstractmethod
    def _receive(self, sender: Identity, packet: MessagePacket) -> DropCause | None: ...

    def _send(self, exchange: int, payload: bytes, receivers: Collection[int]) -> MessagePacket:
        packet = MessagePacket(self._peers.tick, exchange, self._peers.own_position, payload)
        if receivers:
            self._channel.send(packet, receivers)
        return packet

    def _collect(self, neighbours: list[int], tick: int, exchange: int) -> list[Message]:
        heard = self._inbox.newest(neighbours, tick, exchange)
        self._health.messages_used += len(heard)
        for message in heard:
            self._health.messages_fresh += message.tick == tick
        return heard


class RealTimeExchange(Exchange):
    """A late message is worth nothing, so none is sent again."""

    def __init__(
        self, channel: Channel, peers: PeerTable, swarm: Swarm, policy: Policy, health: Health, clock: SwarmClock
    ) -> None:
        super().__init__(channel, peers, swarm, policy, health)
        self._clock = clock

    def send_and_collect(self, message: Message, deadline_s: float | None) -> list[Message]:
        assert deadline_s is not None
        neighbours = set(self._peers.neighbours())
        # A peer whose beacon was lost may be a neighbour. The message says where this UAV is, so the peer can tell.
        self._send(message.exchange, message.payload, neighbours | self._peers.possible_neighbours())
        arrived = self._inbox.entries(message.tick, message.exchange).keys()
        self._channel.listen(lambda: arrived >= neighbours, deadline_s)
        # The wait may have brought newer positions, and so other neighbours.
        return self._collect(self._peers.neighbours(), message.tick, message.exchange)

    def _receive(self, sender: Identity, packet: MessagePacket) -> DropCause | None:
        current_tick = int(self._clock.ticks(time.monotonic()))
        if packet.tick > current_tick + 1:  # a peer's tick may begin a moment before this node's
            return DropCause.FUTURE
        if packet.tick < current_tick - MAX_AGE_TICKS:
            return DropCause.OLD
        cause = self._inbox.put(sender, packet)
        if cause is None:
            self._peers.update_position(sender.agent, packet.tick, packet.position)
        return cause


class _Expected(NamedTuple):
    """A message that the radio model will let through."""

    sender: int
    sent_tick: int
    due_tick: int


class LockstepExchange(Exchange):
    """With no deadline to end a wait, the radio model says which messages are due, and a missing one is asked for."""

    def __init__(
        self, channel: Channel, peers: PeerTable, swarm: Swarm, policy: Policy, health: Health, is_reliable: bool
    ) -> None:
        super().__init__(channel, peers, swarm, policy, health)
        self._radio = None if swarm.radio.perfect else swarm.radio
        self._is_reliable = is_reliable
        self._expected: dict[int, list[_Expected]] = defaultdict(list)
        """The delayed messages of each exchange that are still to come."""
        self._sent: deque[MessagePacket] = deque(maxlen=(MAX_AGE_TICKS + 1) * self._exchanges)
        channel.subscribe(Resend, self._send_again)

    @property
    def may_be_asked_again(self) -> bool:
        return not self._is_reliable or _UNSENT in self._health.dropped

    def send_and_collect(self, message: Message, deadline_s: float | None) -> list[Message]:
        tick = message.tick
        exchange = message.exchange
        neighbours = self._peers.neighbours()
        if not neighbours and self._radio is None:
            return []
        self._send(exchange, message.payload, neighbours)
        self._wait_for(self._due_by_now(neighbours, tick, exchange), exchange)
        return self._collect(neighbours, tick, exchange)

    def send_empty_messages(self, first_exchange: int) -> None:
        super().send_empty_messages(first_exchange)
        for exchange in range(first_exchange, self._exchanges):  # a later tick may use these messages
            self._wait_for(self._due_by_now(self._peers.neighbours(), self._peers.tick, exchange), exchange)

    def _send(self, exchange: int, payload: bytes, receivers: Collection[int]) -> MessagePacket:
        packet = super()._send(exchange, payload, receivers)
        self._sent.append(packet)
        return packet

    def _wait_for(self, awaited: list[tuple[int, int]], exchange: int) -> None:
        """Wait for the message of each sender and tick."""
        if not awaited:
            return
        entries = self._inbox.entries

        def all_have_come() -> bool:
            while awaited:
                sender, tick = awaited[-1]
                if sender not in entries(tick, exchange):
                    return False
                awaited.pop()
            return True

        patience_s = RELIABLE_RESEND_AFTER_S if self._is_reliable else RESEND_AFTER_S
        while awaited:
            self._channel.listen(all_have_come, time.monotonic() + patience_s)
            for sender, tick in awaited:
                if sender not in entries(tick, exchange):
                    self._channel.send(Resend(tick, exchange), [sender])
            patience_s = min(1.2 * patience_s, LONGEST_RESEND_AFTER_S)

    def _due_by_now(self, neighbours: list[int], tick: int, exchange: int) -> list[tuple[int, int]]:
        """The sender and tick of each message that the radio model lets through at this tick."""
        if self._radio is None:
            return [(peer, tick) for peer in neighbours]
        expected = [each for each in self._expected[exchange] if tick - each.sent_tick <= MAX_AGE_TICKS]
        for peer in neighbours:
            ticks_late = self._radio.ticks_late(peer, self._channel.agent, tick, exchange)
            if ticks_late <= MAX_AGE_TICKS:
                expected.append(_Expected(peer, tick, tick + ticks_late))
            else:
                self._health.drop(DropCause.RADIO.value)
        self._expected[exchange] = [each for each in expected if each.due_tick > tick]
        return [(each.sender, each.sent_tick) for each in expected if each.due_tick <= tick]

    def _receive(self, sender: Identity, packet: MessagePacket) -> DropCause | None:
        if packet.tick < self._peers.tick - MAX_AGE_TICKS:
            return DropCause.OLD
        cause = self._inbox.put(sender, packet)
        return None if cause is DropCause.REPEATED else cause  # this node asked for one that was only slow

    def _send_again(self, sender: Identity, request: Resend) -> None:
        for packet in self._sent:
            if (packet.tick, packet.exchange) == (request.tick, request.exchange):
                self._channel.send(packet, [sender.agent])
