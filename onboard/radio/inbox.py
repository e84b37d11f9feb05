"""The neighbours' messages that a node holds, and the rule for late ones."""

from collections.abc import Iterable

import numpy as np

from ..policy.loading import Policy
from ..policy.message import Message
from ..policy.pilot import is_finite
from .drops import DropCause
from .identity import Identity
from .model import MAX_AGE_TICKS
from .wire import MessagePacket

_Entry = tuple[int, Message | None]
"""The sender's boot id, and its message. An empty or unusable message is None: nobody goes on waiting for it."""


class Inbox:
    def __init__(self, policy: Policy, member_groups: list[int]) -> None:
        self._policy_id = policy.id
        self._payload_bytes = policy.manifest.message_bytes
        self._float_types = [each if each.kind == "f" else None for each in policy.manifest.message_types]
        self._member_groups = member_groups
        self._entries: dict[int, list[dict[int, _Entry]]] = {}
        """By tick, exchange and sender."""

    def put(self, sender: Identity, packet: MessagePacket) -> DropCause | None:
        """Keep a member's message, or return the cause for dropping it."""
        if sender.policy != self._policy_id:
            return DropCause.OTHER_POLICY
        agent = sender.agent
        exchange = packet.exchange
        payload = packet.payload
        if exchange >= len(self._payload_bytes):
            return DropCause.MALFORMED
        if payload and len(payload) != self._payload_bytes[exchange]:  # a node that holds sends an empty payload
            return DropCause.OVERSIZED if len(payload) > max(self._payload_bytes) else DropCause.MALFORMED
        entries = self.entries(packet.tick, exchange)
        if agent in entries and entries[agent][0] == sender.boot:
            return DropCause.REPEATED

        float_type = self._float_types[exchange]
        if float_type is not None and not is_finite(np.frombuffer(payload, float_type)):
            entries[agent] = (sender.boot, None)
            return DropCause.NOT_FINITE
        message = Message(sender.policy, agent, self._member_groups[agent], packet.tick, exchange, payload)
        entries[agent] = (sender.boot, message if payload else None)
        return None

    def entries(self, tick: int, exchange: int) -> dict[int, _Entry]:
        """What has come for this exchange, by sender. The dictionary fills as more comes."""
        if tick not in self._entries:
            self._entries[tick] = [{} for _ in self._payload_bytes]
        return self._entries[tick][exchange]

    def newest(self, senders: Iterable[int], tick: int, exchange: int) -> list[Message]:
        """Each sender's newest message that is young enough. A sender with none is left out."""
        messages = []
        for sender in senders:
            for sent_tick in range(tick, tick - MAX_AGE_TICKS - 1, -1):
                entry = self._entries[sent_tick][exchange].get(sender) if sent_tick in self._entries else None
                if entry and entry[1]:
                    messages.append(entry[1])
                    break
        return messages

    def discard_old(self, current_tick: int) -> None:
        for tick in list(self._entries):
            if tick < current_tick - MAX_AGE_TICKS:
                del self._entries[tick]
