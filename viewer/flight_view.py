"""A flight as the page takes it: an overview of all of it, and every decision in a window of ticks."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..onboard.errors import CoveyError
from ..onboard.policy.world_spec import WorldSpec
from ..onboard.record.reader import RecordReader
from ..onboard.record.schema import WORLD_FOLDER, Position, WorldHeader, WorldRecord
from .decisions import DecisionDetails, DecisionReplayer, Legends
from .legend import make_legend
from .overview import Overview
from .timeline import NodeTimeline, TimedTick, Timeline

DEFAULT_DECISIONS = 10_000
"""In a window, which holds its ticks times the agents."""
MOST_DECISIONS = 200_000
FRAMES_BETWEEN_THINNINGS = 64
LAST_TICKS_APART = 3
"""The records of nodes that flew to the end may end so many ticks apart."""
RECORD_DELAY_S = 1.5
"""While a flight is live, a node's record grows at least so often."""

Progress = Callable[[int, int], None]
"""Is told how many nodes' records have been read, and how many there are."""


@dataclass
class Frame:
    """What the map shows at one tick."""

    tick: int
    episode: int
    positions: dict[int, Position] = field(default_factory=dict)
    scene: dict[str, bytes] = field(default_factory=dict)
    scene_unit: float = 1.0

    def for_page(self) -> dict[str, Any]:
        scene = {kind: np.frombuffer(things, "<i2").tolist() for kind, things in self.scene.items()}
        place = {"tick": self.tick, "episode": self.episode}
        return place | {"positions": self.positions, "scene": scene, "sceneUnit": self.scene_unit}


class FlightView:
    def __init__(self, timeline: Timeline, window: tuple[int, int] | None = None, live: bool = False) -> None:
        """`window` is its first and last tick. By default it begins with the flight, or if `live` ends with it."""
        self._timeline = timeline
        self._flight = timeline.flight
        self._live = live
        self._legends = Legends(self._flight)
        self._map_legend = make_legend(timeline.spec)
        self._overview = Overview()
        self._world_reader = RecordReader(self._flight.path / WORLD_FOLDER, WorldHeader, WorldRecord)
        self._replayers: dict[int, DecisionReplayer] = {}
        self._missing_policies: set[str] = set()
        self._last_world_tick = 0
        self._grew_at_s: dict[int, float] = {}
        self.frames: dict[int, Frame] = {}
        """One for each tick of the window, and outside it one for each of the overview's bins."""
        self.decisions: list[DecisionDetails] = []

        agents = self._flight.world.agents if self._flight.world else max(1, len(timeline.nodes))
        self._default_window_ticks = max(1, DEFAULT_DECISIONS // agents)
        self.window = range(window[0], window[1] + 1) if window else None
        if self.window and (self.window.stop - self.window.start) * agents > MOST_DECISIONS:
            raise CoveyError(f"A window of {agents} agents may have {MOST_DECISIONS // agents:,} ticks at most.")
        if timeline.first_decision is not None:  # vehicles may wait long on the ground
            self._move_window(timeline.first_decision)

    def read(self, progress: Progress | None = None) -> None:
        """Take in what is new in the records."""
        now_s = time.monotonic()
        self._timeline.find_new_nodes()
        for header, _, record, _ in self._world_reader.read():
            self._take_world_step(header, record)
        for done, node in enumerate(self._timeline.nodes.values(), start=1):
            if node.agent not in self._replayers:
                self._replayers[node.agent] = DecisionReplayer(self._flight, self._legends)
            for step in node.new_ticks():
                self._take_node_tick(node, step)
                self._grew_at_s[node.agent] = now_s
            if progress:
                progress(done, len(self._timeline.nodes))
        if self._live and self.window:
            self.decisions = [decision for decision in self.decisions if decision.tick >= self.window.start]

    def _mark_silent_nodes(self, is_over: bool) -> None:
        """A node is silent if the flight has gone on without it. While it is live, a record may only be late."""
        nodes = self._overview.nodes.values()
        newest_tick = max([self._last_world_tick, *(node.last_tick or 0 for node in nodes)])
        for node in nodes:
            may_be_late = not is_over and time.monotonic() - self._grew_at_s[node.agent] < RECORD_DELAY_S
            node.silent_from = None
            if node.last_tick is not None and node.last_tick < newest_tick - LAST_TICKS_APART and not may_be_late:
                node.silent_from = node.last_tick + 1

    def _take_world_step(self, header: WorldHeader, record: WorldRecord) -> None:
        self._overview.add_scores(record.tick, record.episode, record.scores)
        self._last_world_tick = record.tick
        self._move_window(record.tick)
        if frame := self._frame_to_keep(record.tick, record.episode):
            frame.scene = record.scene
            frame.scene_unit = header.scene_unit
            if self._flight.has_positions:
                frame.positions = {
                    agent: (x, y) for agent, (x, y) in enumerate(record.positions) if math.isfinite(x + y)
                }

    def _take_node_tick(self, node: NodeTimeline, step: TimedTick) -> None:
        self._overview.add_tick(step, node.vehicle)
        tick = step.flight_tick
        if not self._flight.world:
            self._take_vehicle_tick(step)
        replayer = self._replayers[node.agent]
        if tick is None or self.window is None or tick < self.window.start:
            replayer.skip(step)
        elif self._live or tick < self.window.stop:
            self.decisions.append(replayer.explain(step))
        if not step.summary.held and self._flight.policies.file(step.header.policy) is None:
            self._missing_policies.add(step.header.policy)

    def _take_vehicle_tick(self, step: TimedTick) -> None:
        """With no simulated world, the map shows where the UAVs said that they were."""
        if step.flight_tick is None:
            return
        frame = self._frame_to_keep(step.flight_tick, step.summary.episode)
        if frame and step.summary.position is not None:
            frame.positions[step.header.agent] = step.summary.position

    def _move_window(self, tick: int) -> None:
        if self.window is None:
            self.window = range(tick, tick + self._default_window_ticks)
        elif self._live and tick >= self.window.stop:
            self.window = range(tick + 1 - self._default_window_ticks, tick + 1)

    def _frame_to_keep(self, tick: int, episode: int) -> Frame | None:
        """The frame of this tick, or None if the page needs none."""
        if not self._needs_frame(tick):
            return None
        if tick not in self.frames:
            if (len(self.frames) + 1) % FRAMES_BETWEEN_THINNINGS == 0:  # the bins may have widened meanwhile
                self.frames = {kept: frame for kept, frame in self.frames.items() if self._needs_frame(kept)}
            self.frames[tick] = Frame(tick, episode)
        return self.frames[tick]

    def _needs_frame(self, tick: int) -> bool:
        in_window = self.window is not None and tick in self.window
        return in_window or tick % self._overview.width == 0

    def missing_agents(self) -> list[int]:
        heard = {message.sender for each in self.decisions for messages in each.heard for message in messages}
        return self._flight.missing_agents(self._overview.nodes, heard)

    def missing_policies(self) -> list[str]:
        return sorted(self._missing_policies)

    def data(self, after: int = -1, is_over: bool = True) -> dict[str, Any]:
        """What the page's script takes. Frames and decisions up to the tick `after` are left out."""
        self._mark_silent_nodes(is_over)
        legend = self._map_legend
        spec = self._timeline.spec
        # While a flight is live, a node's record may only be late.
        omissions = (
            [] if self._live else self._flight.describe_omissions(self.missing_agents(), self.missing_policies())
        )
        return {
            "title": self._flight.path.resolve().name,
            "world": self._describe_world(spec),
            "groups": [group.name for group in legend.groups],
            "map": {"bounds": legend.bounds, "ranges": legend.ranges, "body": legend.body, "cell": legend.cell},
            "legends": {
                policy_id: {"actions": each.actions, "offsets": each.offsets.tolist()}
                for policy_id, each in self._legends.by_policy.items()
            },
            "omissions": omissions,
            "sorties": self._timeline.sorties,
            "window": [self.window.start, self.window.stop - 1] if self.window else None,
            "nodes": sorted(self._overview.nodes.values(), key=lambda node: node.agent),
            "overview": self._overview.charts(),
            "episodes": list(self._overview.episodes),
            "events": self._overview.events(),
            "frames": [frame.for_page() for tick, frame in sorted(self.frames.items()) if tick > after],
            "decisions": [decision for decision in self.decisions if decision.tick > after],
        }

    def _describe_world(self, spec: WorldSpec | None) -> dict[str, Any]:
        return {
            "name": spec.name if spec else None,
            "rCom": spec.r_com if spec else None,
            "metric": spec.metric if spec else None,
            "agents": spec.agents if spec else None,
            "simulated": self._flight.world is not None,
            "hasPositions": self._flight.has_positions,
        }
