"""Decides when to ask an autopilot for the messages that a node needs."""

import math
from collections import Counter

CHECK_INTERVAL_S = 4.0
MOST_REQUESTS = 3
"""In a row for one message. PX4 sends no position until it has a fix, however often it is asked."""


class Streams:
    """Each rate is requested once, and again only if that message is found to come at under half the rate."""

    def __init__(self, intervals_s: dict[int, float]) -> None:
        """`intervals_s` has the wanted interval of each message, by its id."""
        self._intervals_s = intervals_s
        self._received = Counter[int]()
        self._requests = Counter[int]()
        self._checked_s = -math.inf

    def count(self, message_id: int) -> None:
        self._received[message_id] += 1

    def to_request(self, now_s: float) -> dict[int, float]:
        """The intervals to ask for now."""
        elapsed_s = now_s - self._checked_s
        if elapsed_s < CHECK_INTERVAL_S:
            return {}

        wanted = {}
        for message_id, interval_s in self._intervals_s.items():
            received = self._received[message_id]
            if received >= elapsed_s / interval_s / 2:
                self._requests[message_id] = 0
            elif received or self._requests[message_id] < MOST_REQUESTS:
                self._requests[message_id] += 1
                wanted[message_id] = interval_s
        self._received.clear()
        self._checked_s = now_s
        return wanted
