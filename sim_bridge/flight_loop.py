"""The one flight loop: a world played, step by step, for real node processes, whatever carries their UAVs."""

import contextlib
import time
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from enum import Enum
from pathlib import Path
from typing import NamedTuple, Protocol

import msgspec

from ..onboard.files.writing import check_new_folder, write_atomically
from ..onboard.node.swarm_file import FORMAT, Swarm
from ..onboard.node.vehicle import Health
from ..onboard.policy.loading import Policy
from ..onboard.policy.world_spec import Action
from ..onboard.radio.model import Radio
from ..onboard.record.schema import POLICY_FILE
from ..worlds.contract import Scores, World, is_over, join_scores
from .episodes import first_tick
from .world_recorder import WorldRecorder


class FlightEvent(str, Enum):
    NODE_READY = "node"
    TICK = "tick"
    """The world has made a step."""


EventListener = Callable[[FlightEvent], None]


def ignore_event(event: FlightEvent) -> None:
    """The listener of a flight that nobody follows."""


class Step(NamedTuple):
    """What one tick did to the world."""

    actions: list[Action]
    """Empty where the actions go to autopilots, and the bridge never sees them."""
    rewards: list[float]
    holds: int
    """The UAVs that no node was flying."""


@dataclass(frozen=True)
class AutopilotCounts:
    """What only a flight on simulated autopilots counts."""

    fence_breaches: int = 0
    separation_breaches: int = 0
    restart_causes: dict[str, int] = field(default_factory=dict)
    """The times that a node had given up its UAV and was ordered to start again, by the node's own reason."""


class FleetOutcome(NamedTuple):
    lost: list[int]
    healths: list[Health]
    autopilots: AutopilotCounts | None = None


class SimulatedFleet(Protocol):
    """How the nodes' UAVs sense and move in the world: over the bridge's link, or on simulated autopilots."""

    def wait_for_nodes(self, on_ready: Callable[[], None]) -> None:
        """Wait until every node is ready to fly, and call `on_ready` for each."""

    def begin_episode(self, episode: int, first_tick: int) -> None:
        """Reset the world, and bring the nodes to the point where they can fly its first tick."""

    def step(self, episode: int, tick: int) -> Step:
        """Let the nodes fly for one tick, and advance the world."""

    def end_episode(self) -> None: ...

    def end_flight(self) -> FleetOutcome: ...


@dataclass(frozen=True)
class Flight:
    scores: Scores
    ticks: int
    ticks_per_s: float
    lost: list[int]
    holds: int
    """The steps, summed over UAVs, in which the world had no action to apply."""
    health: Health
    """Summed over the nodes."""
    autopilots: AutopilotCounts | None


def begin_flight(policy: Policy, world: World, radio: Radio, rate_hz: float | None, out: Path | None) -> Swarm:
    """Begin the flight's folder, if it has one, and return its swarm, which has no members yet."""
    if out:
        check_new_folder(out, "Choose another --out.")
        write_atomically(out / POLICY_FILE, policy.file.content)
    return Swarm(
        format=FORMAT,
        policy=POLICY_FILE,
        rate_hz=rate_hz,
        radio=radio,
        record=str(out.resolve()) if out else None,
        backend=policy.backend.name,
        r_com=world.spec.r_com,
    )


def fly_episodes(
    fleet: SimulatedFleet, swarm: Swarm, world: World, episodes: int, on_event: EventListener = ignore_event
) -> Flight:
    """Fly episodes 0, 1, ... of the radio's seed with a swarm's nodes, wherever they run."""
    fleet.wait_for_nodes(lambda: on_event(FlightEvent.NODE_READY))
    scores = []
    ticks = 0
    holds = 0
    flown_s = 0.0
    with contextlib.closing(WorldRecorder(swarm, world)) as recorder:
        for episode in range(episodes):
            first = first_tick(episode, world.spec.steps)
            fleet.begin_episode(episode, first)
            began_s = time.monotonic()
            for tick in range(first, first + world.spec.steps):
                recorder.before_step()
                step = fleet.step(episode, tick)
                recorder.after_step(tick, episode, step.actions, step.rewards)
                ticks += 1
                holds += step.holds
                on_event(FlightEvent.TICK)
                if is_over(world):
                    break
            flown_s += time.monotonic() - began_s
            scores.append(world.scores())
            fleet.end_episode()
        outcome = fleet.end_flight()
    health = _total_health(outcome.healths)
    health.unrecorded += recorder.unrecorded
    return Flight(join_scores(scores), ticks, ticks / flown_s, outcome.lost, holds, health, outcome.autopilots)


def _total_health(healths: Iterable[Health]) -> Health:
    total = Health()
    for health in healths:
        for name, count in msgspec.structs.asdict(health).items():
            so_far = getattr(total, name)
            if isinstance(count, dict):
                setattr(total, name, dict(sorted((Counter(so_far) + Counter(count)).items())))
            else:
                setattr(total, name, so_far + count)
    return total
