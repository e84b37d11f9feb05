"""The radio model: which messages are lost or late. Training, `eval` and nodes all apply this one."""

from collections import deque
from typing import Annotated, Any

import numpy as np
from msgspec import Meta, Struct
from numpy.typing import NDArray

from ..policy.keyed_random import Purpose, mix, purpose_key, uniform

MAX_AGE_TICKS = 2
"""A neighbour's newest message takes the place of a missing one until it is older than this."""
ABSENT = -1
"""The age of a message that is not there."""
NEVER = 1 << 30
"""The delay of a lost message."""
SPLIT_TICKS = 25
"""The length of the periods for which the swarm is either split or whole."""

Probability = Annotated[float, Meta(ge=0, le=1)]


class Radio(Struct, frozen=True, forbid_unknown_fields=True):
    """Faults, as a seeded function of sender, receiver, tick and exchange."""

    loss: Probability = 0.0
    """The chance that a message is lost."""
    burst: Annotated[int, Meta(ge=1, le=1 << 20)] = 1
    """Above 1, a link loses everything for this many ticks at a time, at the same overall rate."""
    delay: Probability = 0.0
    """The chance that a message is a tick late, and again for each further tick."""
    partition: Probability = 0.0
    """The share of periods of SPLIT_TICKS in which the swarm is cut into two random parts."""
    seed: int = 0

    @property
    def perfect(self) -> bool:
        return not (self.loss or self.delay or self.partition)

    def ticks_late(self, sender: Any, receiver: Any, tick: Any, exchange: int) -> Any:
        """How many ticks after it was sent a message arrives, or NEVER or more if it is lost.

        The sender, receiver and tick are ints, or uint64 arrays of one shape. Arithmetic on flags serves both.
        """
        link = sender << 32 | receiver
        ticks = 0
        if self.loss:
            ticks += NEVER * self._is_lost(link, tick, exchange)
        if self.delay:
            draw = uniform(self._key(Purpose.DELAY), link, tick << 8 | exchange)
            for age in range(MAX_AGE_TICKS + 1):
                ticks += draw < self.delay ** (age + 1)
        if self.partition:
            ticks += NEVER * self._are_cut_off(sender, receiver, tick)
        return ticks

    def _is_lost(self, link: Any, tick: Any, exchange: int) -> Any:
        if self.burst == 1:
            return uniform(self._key(Purpose.LOSS), link, tick << 8 | exchange) < self.loss
        offset = mix(self._key(Purpose.BURST), link) % self.burst  # so that the links' bursts do not begin together
        return uniform(self._key(Purpose.LOSS), link, (tick + offset) // self.burst) < self.loss

    def _are_cut_off(self, sender: Any, receiver: Any, tick: Any) -> Any:
        period = tick // SPLIT_TICKS
        is_split = uniform(self._key(Purpose.SPLIT), period) < self.partition
        sides = mix(self._key(Purpose.SIDE), period)
        on_different_sides = (mix(sides, sender) ^ mix(sides, receiver)) & 1 == 1
        return is_split & on_different_sides

    def _key(self, purpose: Purpose) -> int:
        return purpose_key(purpose, self.seed)


class Reception:
    """What every agent of a batch of episodes hears, tick by tick: the batched form of a node's inbox."""

    def __init__(self, radio: Radio, exchanges: int, first_ticks: NDArray[np.int64]) -> None:
        self._radio = radio
        self._exchanges = exchanges
        self._ticks = first_ticks.astype(np.uint64)
        self._delays: deque[NDArray[np.int8]] = deque(maxlen=MAX_AGE_TICKS + 1)
        """How late each message of the last ticks is [exchanges, links], the newest tick first."""

    def advance(self, neighbours: NDArray[np.bool_]) -> NDArray[np.int8]:
        """neighbours [worlds, receiver, sender] -> the age of the message used [exchange, worlds, receiver, sender]."""
        shape = (self._exchanges, *neighbours.shape)
        if self._radio.perfect:  # every neighbour's age is 0, and every other's ABSENT
            return np.broadcast_to(neighbours.view(np.int8) + np.int8(ABSENT), shape)
        links = np.flatnonzero(neighbours)
        world, receiver, sender = (index.astype(np.uint64) for index in np.unravel_index(links, neighbours.shape))
        delays = np.full((self._exchanges, neighbours.size), MAX_AGE_TICKS + 1, np.int8)
        for exchange in range(self._exchanges):
            late = self._radio.ticks_late(sender, receiver, self._ticks[world], exchange)
            delays[exchange, links] = np.where(sender == receiver, 0, np.minimum(late, MAX_AGE_TICKS + 1))
        self._delays.appendleft(delays)
        self._ticks += np.uint64(1)

        newest = np.full((self._exchanges, len(links)), ABSENT, np.int8)
        for age in reversed(range(len(self._delays))):
            newest[self._delays[age][:, links] <= age] = age
        ages = np.full(delays.shape, ABSENT, np.int8)
        ages[:, links] = newest
        return ages.reshape(shape)
