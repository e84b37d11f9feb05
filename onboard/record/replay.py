"""Drives pilots from a flight record: the same policy to check it, or another to see what would change."""

import sys
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import CoveyError, NotFinite
from ..files.writing import check_folder
from ..policy.choice import agent_key, choose
from ..policy.loading import TOLERANCE, Policy, difference
from ..policy.world_spec import HOLD, Action
from .other_policy import fly_other
from .reader import NodeTick, policies_flown, read_node, read_world
from .schema import WORLD_FOLDER, node_folders, segments
from .seat import Seat


@dataclass(frozen=True, order=True)
class Difference:
    episode: int
    tick: int
    agent: int
    what: str


@dataclass
class Replay:
    decisions: dict[int, int] = field(default_factory=dict)
    """By agent, as is `changed`."""
    changed: dict[int, int] = field(default_factory=dict)
    first: Difference | None = None
    largest_gap: float | None = None
    """In the scores, when the policy is the flight's own."""

    after_gap: int = 0
    """Another policy's decisions that follow from ticks which no record holds. They are not among the above."""
    changed_after_gap: int = 0
    unrecorded: dict[int, int] = field(default_factory=dict)
    """By agent, the actions that the world took and that its node's record lacks."""
    world_is_damaged: bool = False

    def count(self, step: NodeTick, what: str | None, after_gap: bool) -> None:
        if after_gap:
            self.after_gap += 1
            self.changed_after_gap += what is not None
            return
        agent = step.header.agent
        self.decisions[agent] = self.decisions.get(agent, 0) + 1
        self.changed[agent] = self.changed.get(agent, 0) + (what is not None)
        if what is not None:
            found = Difference(step.record.episode, step.record.tick, agent, what)
            self.first = min(found, self.first or found)


def recorded_nodes(flight: Path) -> list[Path]:
    check_folder(flight)
    if not (folders := node_folders(flight)):
        raise CoveyError(f"{flight} holds no node's record. Give a folder of `covey hil --out` or `deploy logs`.")
    return folders


def replay(flight: Path, policy: Policy, advance: Callable[[], None] = lambda: None) -> Replay:
    """`advance` hears of each recorded decision."""
    folders = recorded_nodes(flight)
    flown = set().union(*map(policies_flown, folders))
    if len(flown) > 1 and policy.id in flown:
        raise CoveyError(f"{flight} holds records of the policies {', '.join(sorted(flown))}. Replay each one's apart.")
    result = Replay()
    truth = _actions_taken(flight, policy, result)
    if flown == {policy.id}:
        steps = ((step, what, False) for step, what in _same(folders, policy, result))
    else:
        together = fly_other(policy, folders, one_flight=bool(segments(flight / WORLD_FOLDER)))
        steps = ((step, _changed(step.record.action, action), after_gap) for step, action, after_gap in together)
    for step, what, after_gap in steps:
        result.count(step, what, after_gap)
        truth[step.header.agent] -= 1
        advance()
    if not (result.decisions or result.after_gap):
        raise CoveyError(f"{flight} holds no decision to replay: the flight ended before its first.")
    result.unrecorded = dict(+truth)
    return result


def _actions_taken(flight: Path, policy: Policy, result: Replay) -> Counter[int]:
    """By agent, as far as the world recorded them. Records from vehicles have no world."""
    taken, ours = Counter[int](), policy.manifest.world
    theirs = ours
    try:
        for header, record in read_world(flight / WORLD_FOLDER):
            theirs = header.world
            taken.update(agent for agent, action in enumerate(record.actions) if action != HOLD)
    except CoveyError:
        result.world_is_damaged = True
    if [(g.inputs, g.actions) for g in ours.groups] != [(g.inputs, g.actions) for g in theirs.groups]:
        raise CoveyError(
            f"Policy {policy.id}, made for {ours.name}, has other observations or actions than this flight in "
            f"{theirs.name}. Name one that was trained under its settings."
        )
    return taken


def _same(folders: list[Path], policy: Policy, result: Replay) -> Iterator[tuple[NodeTick, str | None]]:
    """Each node alone, from the messages that it used."""
    for folder in folders:
        seat = Seat(policy, snapshots=True)
        for step in read_node(folder):
            pilot, record = seat.take(step), step.record
            if record.scores is None or record.observation is None:
                continue
            flown = np.frombuffer(record.scores, "<f4")
            try:
                scores = pilot.run_tick(np.frombuffer(record.observation, "<f4"), record.heard, record.tick).scores
            except NotFinite:
                scores = np.full_like(flown, np.nan)
            gap = difference(scores, flown)
            result.largest_gap = max(result.largest_gap or 0.0, min(gap, sys.float_info.max))
            # Another machine may round a score otherwise, so the action is checked against the recorded ones.
            allowed = flown if record.allowed is None else np.where(record.allowed, flown, -np.inf)
            action = choose(policy.manifest, allowed, agent_key(pilot.seed, pilot.agent), record.tick)[0]
            if gap > TOLERANCE[step.header.precision]:
                yield step, f"its scores differ by {gap:.2g}"
            else:
                yield step, _changed(record.action, action)


def _changed(flown: Action, replayed: Any) -> str | None:
    """Another machine may round a continuous action otherwise."""
    same = flown == replayed if isinstance(flown, int) else np.allclose(flown, replayed, rtol=0, atol=1e-6)
    return None if same else f"it took action {flown}, and the replay takes {replayed}"
