"""One tick of many pilots in one process."""

from collections.abc import Callable, Sequence

from numpy.typing import ArrayLike

from .message import Message
from .pilot import Decision, Pilot

Deliver = Callable[[int, int, list[Message]], list[Message]]
"""(a pilot's place in the list, the exchange, what each pilot sent in it) -> what that pilot hears."""


def fly_tick(
    pilots: Sequence[Pilot],
    observations: Sequence[ArrayLike],
    deliver: Deliver,
    masks: Sequence[ArrayLike | None] | None = None,
) -> tuple[list[Decision], list[list[list[Message]]]]:
    """Each pilot's decision, and what it heard in each exchange."""
    sent = [pilot.observe(observation) for pilot, observation in zip(pilots, observations, strict=True)]
    heard: list[list[list[Message]]] = [[] for _ in pilots]
    latest: list[list[Message]] = [[] for _ in pilots]
    for exchange in range(pilots[0].exchanges):
        if exchange > 0:
            sent = [pilot.relay(messages) for pilot, messages in zip(pilots, latest, strict=True)]
        latest = [deliver(place, exchange, sent) for place in range(len(pilots))]
        for history, messages in zip(heard, latest, strict=True):
            history.append(messages)
    decisions = [
        pilot.decide(latest[place], mask=masks[place] if masks else None) for place, pilot in enumerate(pilots)
    ]
    return decisions, heard
