"""Replays a flight record: on the policies that flew it, to check it, or on another, to see what would change."""

import sys
from collections import Counter
from collections.abc import Callable, Container, Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import numpy as np

from ..errors import CoveyError, NotFinite
from ..policy.choice import agent_key
from ..policy.loading import TOLERANCE, Policy, difference
from ..policy.pilot import Pilot
from ..policy.world_fit import check_fit
from ..policy.world_spec import HOLD, Action, WorldSpec
from .flown_policies import FlownPolicies
from .other_policy import OtherPolicySwarm
from .power_ups import find_power_ups
from .reader import NodeTick, has_world, read_node, read_world, require_node_folders
from .replay_pilot import ReplayPilot
from .schema import WORLD_FOLDER, NodeHeader, segments
from .segment_reader import policy_of_segment

ACTION_TOLERANCE = 1e-6
"""Another machine may round a continuous action differently."""


@dataclass(frozen=True, order=True)
class Difference:
    episode: int
    tick: int
    agent: int
    what: str


@dataclass
class ReplayResult:
    decisions: Counter[int] = field(default_factory=Counter)
    """By agent, as is `changed`."""
    changed: Counter[int] = field(default_factory=Counter)
    first: Difference | None = None
    largest_gap: float | None = None
    """Between the recorded and the replayed scores, over the decisions that were replayed on their own policy."""
    policies: Counter[str] = field(default_factory=Counter)
    """The decisions that were replayed on each policy, by its id."""

    after_gap: int = 0
    """Another policy's decisions that follow from ticks which no record holds. They are not among `decisions`."""
    changed_after_gap: int = 0
    left_out: Counter[str] = field(default_factory=Counter)
    """The recorded decisions that could not be replayed, by the id of the policy that flew them."""
    why_left_out: dict[str, str] = field(default_factory=dict)
    unrecorded: dict[int, int] = field(default_factory=dict)
    """By agent, the actions that the world took and that the node's record lacks."""
    world_is_damaged: bool = False

    @property
    def differs(self) -> bool:
        return self.first is not None or self.changed_after_gap > 0


def replay(
    flight: str | Path, policy: Policy | None = None, advance: Callable[[], None] = lambda: None
) -> ReplayResult:
    """Replay each recorded decision on the policy that flew it, or on `policy`. `advance` is called after each."""
    return _Replayer(Path(flight), policy, advance).run()


class _Replayer:
    def __init__(self, flight: Path, given: Policy | None, advance: Callable[[], None]) -> None:
        self._flight = flight
        self._given = given
        self._advance = advance
        self._folders = require_node_folders(flight)
        self._flown = FlownPolicies(flight)
        self._result = ReplayResult()
        self._recorded = Counter[int]()
        """Each agent's decisions in its node's record."""

    def run(self) -> ReplayResult:
        world, taken_by_world = self._read_world()
        others = self._other_policies_that_fit(self._given, world) if self._given else set()
        for folder in self._folders:
            self._replay_alone(read_node(folder, lambda header: header.policy not in others))
        if self._given and others:
            self._replay_together(self._given, others)

        result = self._result
        result.unrecorded = dict(taken_by_world - self._recorded)
        result.why_left_out = {policy_id: result.why_left_out[policy_id] for policy_id in result.left_out}
        if result.policies:
            return result
        if result.left_out:
            raise CoveyError(f"No decision can be replayed. {' '.join(result.why_left_out.values())}")
        raise CoveyError(f"{self._flight} holds no decision to replay: the flight ended before its first.")

    def _read_world(self) -> tuple[WorldSpec | None, Counter[int]]:
        """The simulated world, if there was one, and the number of actions that it took from each agent."""
        world = None
        taken = Counter[int]()
        if not has_world(self._flight):
            return world, taken
        try:
            for header, record in read_world(self._flight / WORLD_FOLDER):
                world = header.world
                taken.update(agent for agent, action in enumerate(record.actions) if action != HOLD)
        except CoveyError:
            self._result.world_is_damaged = True
        return world, taken

    def _other_policies_that_fit(self, given: Policy, world: WorldSpec | None) -> set[str]:
        """The ids of the flown policies in whose place `given` can fly."""
        flown_ids = {policy_of_segment(path) for folder in self._folders for path in segments(folder)}
        fitting = set()
        for policy_id in flown_ids:
            if policy_id is None or policy_id == given.id:
                continue
            file = self._flown.file(policy_id)
            flown_in = world or (file.manifest.world if file else None)
            try:
                if flown_in:
                    check_fit(given.manifest.world, flown_in)
                fitting.add(policy_id)
            except CoveyError as misfit:
                self._result.why_left_out[policy_id] = (
                    f"Policy {given.id}, made for {given.manifest.world.name}, has other observations or actions "
                    f"than policy {policy_id}, which flew. {misfit}"
                )
        return fitting

    def _own_policy(self, policy_id: str, backend: str) -> Policy | None:
        """The policy on which ticks that were flown under this id, on this back end, are checked."""
        if self._given:
            return self._flown.as_flown(self._given.file, backend) if self._given.id == policy_id else None
        policy = self._flown.load(policy_id, backend)
        if policy is None:
            self._result.why_left_out[policy_id] = self._flown.describe_missing(policy_id)
        return policy

    def _replay_alone(self, steps: Iterator[NodeTick]) -> None:
        """Check one node's decisions on the policies that made them, from the messages that the node used."""
        follower = None
        flown_on = None
        for step in steps:
            if (step.header.policy, step.header.backend) != flown_on:
                flown_on = step.header.policy, step.header.backend
                policy = self._own_policy(*flown_on)
                follower = ReplayPilot(policy, use_snapshots=True) if policy else None
            decided = step.record.scores is not None
            if follower:
                pilot = follower.before(step)
                if decided:
                    self._count(step, follower.policy, self._check(follower.policy, pilot, step))
            elif decided:
                self._recorded[step.header.agent] += 1
                self._result.left_out[step.header.policy] += 1

    def _check(self, policy: Policy, pilot: Pilot, step: NodeTick) -> Difference | None:
        header, _, record = step
        recorded_scores = np.frombuffer(record.scores or b"", "<f4")
        try:
            scores = pilot.run_tick(np.frombuffer(record.observation or b"", "<f4"), record.heard, record.tick).scores
        except NotFinite:
            scores = np.full_like(recorded_scores, np.nan)
        gap = difference(scores, recorded_scores)
        finite_gap = min(gap, sys.float_info.max)  # JSON has no infinity
        self._result.largest_gap = max(self._result.largest_gap or 0.0, finite_gap)
        if gap > TOLERANCE[header.precision]:
            return Difference(record.episode, record.tick, header.agent, f"its scores differ by {gap:.2g}")
        # Another machine may round a score differently, so the action is chosen from the recorded scores.
        key = agent_key(header.seed, header.agent)
        action, _ = policy.chooser(header.group).choose(recorded_scores, key, record.tick, record.allowed)
        return _compare_actions(step, policy, action.tolist())

    def _replay_together(self, given: Policy, flown_ids: set[str]) -> None:
        """Let `given` fly, as a swarm, the ticks that these other policies flew."""
        for records in self._records_made_together(flown_ids):
            for step, action, after_gap in OtherPolicySwarm(given).fly(records):
                self._count(step, given, _compare_actions(step, given, action), after_gap)

    def _records_made_together(self, flown_ids: set[str]) -> Iterator[list[Iterator[NodeTick]]]:
        def wanted(boots: Container[int] | None, header: NodeHeader) -> bool:
            return header.policy in flown_ids and (boots is None or header.boot in boots)

        if has_world(self._flight):
            yield [read_node(folder, partial(wanted, None)) for folder in self._folders]
            return
        for power_up in find_power_ups(self._folders):
            yield [read_node(folder, partial(wanted, part.first_ticks)) for folder, part in power_up.items()]

    def _count(self, step: NodeTick, policy: Policy, found: Difference | None, after_gap: bool = False) -> None:
        result = self._result
        agent = step.header.agent
        changes = 1 if found else 0
        self._recorded[agent] += 1
        result.policies[policy.id] += 1
        if after_gap:
            result.after_gap += 1
            result.changed_after_gap += changes
        else:
            result.decisions[agent] += 1
            result.changed[agent] += changes
            if found and (result.first is None or found < result.first):
                result.first = found
        self._advance()


def _compare_actions(step: NodeTick, policy: Policy, replayed: Action) -> Difference | None:
    header, _, record = step
    flown = record.action
    if isinstance(flown, list) and isinstance(replayed, list) and len(flown) == len(replayed):
        same = np.allclose(flown, replayed, rtol=0, atol=ACTION_TOLERANCE)
    else:
        same = flown == replayed
    if same:
        return None
    group = policy.manifest.world.groups[header.group]
    what = f"it took action {group.with_start(flown)}, and the replay takes {group.with_start(replayed)}"
    return Difference(record.episode, record.tick, header.agent, what)
