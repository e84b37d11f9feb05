"""The swarm's tick count, kept on this computer's monotonic clock."""


class SwarmClock:
    """Follows whichever peer is furthest ahead.

    A reading that has crossed a link is behind its sender's clock, never ahead, so following cannot run away. That
    one rule locks the phase, gives a new node the swarm's count, and settles the count when two parts meet.
    """

    def __init__(self, rate_hz: float, now_s: float, tick: float = 0) -> None:
        self.period_s = 1 / rate_hz
        self._zero_s = now_s - tick * self.period_s

    def ticks(self, now_s: float) -> float:
        return (now_s - self._zero_s) / self.period_s

    def time_s(self, ticks: float) -> float:
        return self._zero_s + ticks * self.period_s

    def follow(self, ticks: float, now_s: float) -> None:
        self._zero_s = min(self._zero_s, now_s - ticks * self.period_s)
