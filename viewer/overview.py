"""A whole flight in a bounded number of bins: its scores, and each node's health."""

from collections import Counter, deque
from typing import Any

from msgspec import Struct, field

from ..onboard.node.vehicle import Health
from .timeline import TimedTick

MOST_BINS = 400
MOST_LISTED = 1000
"""The page lists so many episodes, and so many events: the latest ones."""
CHARTS = ("score", "worst", "bytes", "dropped", "event")

Line = tuple[str, Any]
"""A chart's name, and the name or agent of one line in it."""
Bin = dict[Line, float]
"""Lines of the chart `worst` keep their largest value in a bin, and all others their sum."""


class NodeHealth(Struct):
    """One node's totals over the flight."""

    agent: int
    group: int
    name: str | None
    deadline_ms: float | None
    ticks: int = 0
    busy_ms: float = 0
    worst_ms: float = 0
    worst_tick: int | None = None
    """This and `worst_ms` leave out the ticks before the node joined the flight, as the charts do."""
    last_tick: int | None = None
    silent_from: int | None = None
    """The tick from which the flight went on without this node, if it did."""
    missed: int = 0
    bytes: int = 0
    restarts: int = 0
    gaps: int = 0
    """Ticks that the node flew, and that are not in its record."""
    dropped: Counter[str] = field(default_factory=Counter)
    interventions: Counter[str] = field(default_factory=Counter)


class Episode(Struct):
    number: int
    first_tick: int
    scores: dict[str, float]
    """As they stood after the episode's last recorded step."""


class Event(Struct):
    """A restart, or a run of ticks in which the safety envelope stepped in for one reason."""

    agent: int
    what: str
    first_tick: int
    last_tick: int


class Overview:
    """A bin is `width` ticks wide. The width doubles whenever there are too many bins."""

    def __init__(self) -> None:
        self.width = 1
        self.nodes: dict[int, NodeHealth] = {}
        self.episodes: deque[Episode] = deque(maxlen=MOST_LISTED)
        self._events: list[Event] = []
        self._open_events: dict[tuple[int, str], Event] = {}
        self._restarted: set[int] = set()
        """The nodes that have restarted, and have not yet learnt the flight's tick."""
        self._bins: dict[int, Bin] = {}
        self._previous: dict[int, TimedTick] = {}

    def add_scores(self, tick: int, episode: int, scores: dict[str, float]) -> None:
        if not self.episodes or self.episodes[-1].number != episode:
            self.episodes.append(Episode(episode, tick, scores))
        self.episodes[-1].scores = scores
        values: Bin = {("score", name): value for name, value in scores.items()}
        values["steps", None] = 1
        self._add(tick, values)

    def add_tick(self, step: TimedTick, vehicle: str | None) -> None:
        header = step.header
        agent = header.agent
        if agent not in self.nodes:
            deadline_ms = 1000 / header.rate_hz if header.rate_hz else None
            self.nodes[agent] = NodeHealth(agent, header.group, vehicle, deadline_ms)
        node = self.nodes[agent]
        previous = self._previous.get(agent)
        self._previous[agent] = step

        now = step.summary.health
        before = _totals_before(step, previous)
        ticks_flown = max(1, now.ticks - before.ticks)
        bytes_sent = (now.bytes_sent - before.bytes_sent) // ticks_flown
        missed = now.missed_deadlines - before.missed_deadlines
        busy_ms = step.summary.busy_s * 1000
        node.ticks += 1
        node.gaps += ticks_flown - 1
        node.bytes += bytes_sent
        node.busy_ms += busy_ms

        values: Bin = {("ticks", agent): 1, ("bytes", agent): bytes_sent, ("worst", agent): busy_ms}
        if previous and previous.header.boot != header.boot:
            node.restarts += 1
            self._restarted.add(agent)
        if agent in self._restarted and step.flight_tick is not None:
            self._restarted.remove(agent)
            values["event", "restart"] = 1
        if missed:
            node.missed += missed
            values["event", "missed deadline"] = missed
        if now.dropped != before.dropped:
            values |= _count_increases("dropped", now.dropped, before.dropped, node.dropped)
        if now.interventions != before.interventions:
            values |= _count_increases("event", now.interventions, before.interventions, node.interventions)
        if step.flight_tick is None:
            return
        self._add(step.flight_tick, values)
        node.last_tick = step.flight_tick
        if busy_ms > node.worst_ms:
            node.worst_ms = busy_ms
            node.worst_tick = step.flight_tick
        for chart, what in values:
            if chart == "event" and what != "missed deadline":
                self._list_event(agent, what, step.flight_tick)

    def events(self) -> list[Event]:
        return sorted(self._events, key=lambda event: event.first_tick)[-MOST_LISTED:]

    def _list_event(self, agent: int, what: str, tick: int) -> None:
        event = self._open_events.get((agent, what))
        if event and event.last_tick == tick - 1:
            event.last_tick = tick
            return
        self._open_events[agent, what] = Event(agent, what, tick, tick)
        self._events.append(self._open_events[agent, what])
        if len(self._events) > 2 * MOST_LISTED:
            self._events = self.events()

    def _add(self, tick: int, values: Bin) -> None:
        totals = self._bins.setdefault(tick // self.width, {})
        for line, value in values.items():
            so_far = totals.get(line, 0)
            totals[line] = max(so_far, value) if line[0] == "worst" else so_far + value
        while len(self._bins) > MOST_BINS:
            self._double_width()

    def _double_width(self) -> None:
        narrow_bins = self._bins
        narrow_width = self.width
        self._bins = {}
        self.width *= 2
        for number, totals in narrow_bins.items():
            self._add(number * narrow_width, totals)

    def charts(self) -> dict[str, Any]:
        """Each chart's lines, with a value or None for each of `ticks`. A gap in the record gets one empty bin."""
        numbers = sorted({*self._bins, *(number + 1 for number in self._bins)})[:-1]
        bins = [self._bins.get(number, {}) for number in numbers]
        charts: dict[str, dict[Any, list[float | None]]] = {name: {} for name in CHARTS}
        for chart, name in dict.fromkeys(line for totals in bins for line in totals):
            if chart in charts:
                charts[chart][name] = [_plotted_value(totals, chart, name) for totals in bins]
        return {"width": self.width, "ticks": [number * self.width for number in numbers], **charts}


def _totals_before(step: TimedTick, previous: TimedTick | None) -> Health:
    """A node's running totals begin at zero with each boot."""
    if previous and previous.header.boot == step.header.boot:
        return previous.summary.health
    start_is_recorded = step.summary.health.ticks == 1
    return Health() if start_is_recorded else step.summary.health


def _count_increases(chart: str, now: dict[str, int], before: dict[str, int], total: Counter[str]) -> Bin:
    """Add to `total` what the running counts have gained, and return that as values for the chart."""
    increases: Bin = {}
    for cause, count in now.items():
        increase = count - before.get(cause, 0)
        if increase:
            total[cause] += increase
            increases[chart, cause] = increase
    return increases


def _plotted_value(totals: Bin, chart: str, name: Any) -> float | None:
    """Scores and bytes are plotted as means over the bin. A count that is absent from a bin is zero."""
    if (chart, name) not in totals:
        return 0 if chart in ("dropped", "event") else None
    value = totals[chart, name]
    if chart == "score":
        value /= totals["steps", None]
    elif chart == "bytes":
        value /= totals["ticks", name]
    return round(value, 4)
