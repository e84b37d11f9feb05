"""Random numbers that depend only on their keys, so that one UAV and a batched run draw the same ones."""

from enum import IntEnum
from typing import Any

_BITS = (1 << 64) - 1


class Purpose(IntEnum):
    """Keeps draws for different purposes apart. Flights replay only while these values stay as they are."""

    ACTION = 1
    LOSS = 2
    BURST = 3
    DELAY = 4
    SPLIT = 5
    SIDE = 6


def mix(key: Any, *more: Any) -> Any:
    """Hash keys to 64 bits with SplitMix64's finaliser. Each is a non-negative int or a uint64 array."""
    for part in more:
        key = ((key ^ part) + 0x9E3779B97F4A7C15) & _BITS
        key = ((key ^ (key >> 30)) * 0xBF58476D1CE4E5B9) & _BITS
        key = ((key ^ (key >> 27)) * 0x94D049BB133111EB) & _BITS
        key = key ^ (key >> 31)
    return key


def purpose_key(purpose: Purpose, seed: int) -> int:
    return int(mix(0, int(purpose), seed))


def uniform(key: Any, *more: Any) -> Any:
    """A number in [0, 1) for these keys, or an array of them."""
    return (mix(key, *more) >> 11) * 2.0**-53
