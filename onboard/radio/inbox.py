"""The HGAT messages that a node holds, and the rule for late ones."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from ..policy.message import Message
from ..policy.pilot import finite
from ..policy.policy_file import Manifest
from .model import MAX_AGE_TICKS


class _Held(NamedTuple):
    boot: int
    due: int
    """The tick at which the radio model lets it arrive."""
    message: Message | None
    """None if it can't be used. It is still held, so that nobody goes on waiting for it."""


class Inbox:
    def __init__(self, manifest: Manifest, policy: str, groups: list[int]) -> None:
        """`groups` has each member's."""
        self._policy, self._groups = policy, groups
        self._type = np.dtype(manifest.message_type)
        self.sizes = [length * self._type.itemsize for length in manifest.messages]
        self._held: dict[int, dict[tuple[int, int], _Held]] = {}  # by tick, then by exchange and sender

    def put(self, message: Message, boot: int, late: int, now: int) -> str | None:
        """Keep a member's message that the radio model delays by `late` ticks, or return the cause for dropping it."""
        if message.policy != self._policy:
            return "other_policy"
        exchange = message.exchange
        sizes = (0, self.sizes[exchange]) if exchange < len(self.sizes) else ()  # one that holds sends nothing
        if len(message.payload) not in sizes or message.group != self._groups[message.sender]:
            return "malformed"
        if message.tick > now + 1:  # a peer's tick may begin a moment before ours
            return "future"
        if message.tick < now - MAX_AGE_TICKS:
            return "old"
        of_tick = self._held.setdefault(message.tick, {})
        if (held := of_tick.get((exchange, message.sender))) and held.boot == boot:
            return "repeated"
        usable = finite(np.frombuffer(message.payload, self._type).astype(np.float32, copy=False))
        of_tick[exchange, message.sender] = _Held(
            boot, message.tick + late, message if usable and message.payload else None
        )
        return None if usable else "not_finite"

    def has(self, sender: int, exchange: int, tick: int, due_by: float) -> bool:
        held = self._held.get(tick, {}).get((exchange, sender))
        return held is not None and held.due <= due_by

    def newest(self, senders: Iterable[int], exchange: int, tick: int) -> list[Message]:
        """Each sender's newest message that has arrived and is young enough. A sender with none is absent."""
        messages = []
        for sender in senders:
            for then in range(tick, tick - MAX_AGE_TICKS - 1, -1):
                held = self._held.get(then, {}).get((exchange, sender))
                if held and held.message and held.due <= tick:
                    messages.append(held.message)
                    break
        return messages

    def discard_old(self, now: int) -> None:
        for tick in [tick for tick in self._held if tick < now - MAX_AGE_TICKS]:
            del self._held[tick]
