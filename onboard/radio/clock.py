"""The swarm's tick count, kept on this computer's monotonic clock."""


class SwarmClock:
    """A clock that follows whichever member of the swarm is furthest ahead.

    A reading that has crossed a link is behind its sender's clock, never ahead, so following cannot run away. That
    one rule locks the phase, gives a new node the swarm's count, and settles the count when two parts meet.
    """

    def __init__(self, rate_hz: float, now_s: float) -> None:
        self.period_s = 1 / rate_hz
        self._zero_s = now_s

    def restart(self, now_s: float) -> None:
        """Let tick 0 begin now."""
        self._zero_s = now_s

    def ticks(self, now_s: float) -> float:
        """The count at this time, with the share of the tick that has passed."""
        return (now_s - self._zero_s) / self.period_s

    def time_s(self, ticks: float) -> float:
        """The time at which the clock reads this count."""
        return self._zero_s + ticks * self.period_s

    def follow(self, ticks: float, now_s: float) -> None:
        """Move forward to a member's count, if that is ahead."""
        self._zero_s = min(self._zero_s, now_s - ticks * self.period_s)
