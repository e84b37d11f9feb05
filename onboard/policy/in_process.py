"""One tick of many pilots in one process."""

from collections.abc import Callable, Sequence

from numpy.typing import ArrayLike

from .message import Message
from .pilot import Decision, Pilot

Swap = Callable[[int, int, list[Message]], list[Message]]
"""(a pilot's place in the list, the exchange, what each pilot sent in it) -> what that pilot hears."""


def fly_tick(
    pilots: Sequence[Pilot],
    observations: Sequence[ArrayLike],
    swap: Swap,
    masks: Sequence[ArrayLike | None] | None = None,
) -> tuple[list[Decision], list[list[list[Message]]]]:
    """Each pilot's decision, and what it heard in each exchange."""
    sent = [pilot.observe(observation) for pilot, observation in zip(pilots, observations, strict=True)]
    heard: list[list[list[Message]]] = [[] for _ in pilots]
    for exchange in range(pilots[0].exchanges):
        if exchange:
            sent = [pilot.relay(its[-1]) for pilot, its in zip(pilots, heard, strict=True)]
        for place, its in enumerate(heard):
            its.append(swap(place, exchange, sent))
    last = zip(pilots, heard, masks or [None] * len(pilots), strict=True)
    return [pilot.decide(its[-1] if its else [], mask=mask) for pilot, its, mask in last], heard
