"""The neighbours' messages that a node holds, and the rule for late ones."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from ..policy.loading import Policy
from ..policy.message import Message
from ..policy.pilot import is_finite
from .drops import DropCause
from .model import MAX_AGE_TICKS


class _Entry(NamedTuple):
    boot: int
    message: Message | None
    """None if the message is empty or not finite. The entry is still kept, so that nobody goes on waiting for it."""


class Inbox:
    def __init__(self, policy: Policy, member_groups: list[int]) -> None:
        self._policy_id = policy.id
        self._payload_bytes = policy.manifest.message_bytes
        self._payload_types = policy.manifest.message_types
        self._member_groups = member_groups
        self._entries: dict[int, dict[tuple[int, int], _Entry]] = {}
        """By tick, and then by exchange and sender."""

    def put(self, message: Message, boot: int, current_tick: int) -> DropCause | None:
        """Keep a member's message, or return the cause for dropping it."""
        if message.policy != self._policy_id:
            return DropCause.OTHER_POLICY
        if not self._is_well_formed(message):
            return DropCause.MALFORMED
        if message.tick > current_tick + 1:  # a peer's tick may begin a moment before this node's
            return DropCause.FUTURE
        if message.tick < current_tick - MAX_AGE_TICKS:
            return DropCause.OLD
        entries = self._entries.setdefault(message.tick, {})
        key = (message.exchange, message.sender)
        if key in entries and entries[key].boot == boot:
            return DropCause.REPEATED
        numbers = np.frombuffer(message.payload, self._payload_types[message.exchange])
        if not is_finite(numbers.astype(np.float32, copy=False)):
            entries[key] = _Entry(boot, None)
            return DropCause.NOT_FINITE
        entries[key] = _Entry(boot, message if message.payload else None)
        return None

    def _is_well_formed(self, message: Message) -> bool:
        """A node that holds sends an empty payload."""
        return (
            message.exchange < len(self._payload_bytes)
            and len(message.payload) in (0, self._payload_bytes[message.exchange])
            and message.group == self._member_groups[message.sender]
        )

    def has(self, sender: int, tick: int, exchange: int) -> bool:
        return (exchange, sender) in self._entries.get(tick, ())

    def newest(self, senders: Iterable[int], tick: int, exchange: int) -> list[Message]:
        """Each sender's newest message that is young enough. A sender with none is left out."""
        messages = []
        for sender in senders:
            for sent_tick in range(tick, tick - MAX_AGE_TICKS - 1, -1):
                entry = self._entries.get(sent_tick, {}).get((exchange, sender))
                if entry and entry.message:
                    messages.append(entry.message)
                    break
        return messages

    def discard_old(self, current_tick: int) -> None:
        old_ticks = [tick for tick in self._entries if tick < current_tick - MAX_AGE_TICKS]
        for tick in old_ticks:
            del self._entries[tick]
