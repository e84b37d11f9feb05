"""What a flight record holds. docs/formats.md describes it."""

from pathlib import Path

import msgspec
from msgspec import Struct

from ..node.vehicle import Health, Sensing
from ..policy.backends.contract import Arithmetic
from ..policy.message import Message
from ..policy.pilot import Decision
from ..policy.world_spec import HOLD, Action, WorldSpec
from ..radio.model import Radio
from ..radio.wire import Position

FORMAT = 1
POLICY_FILE, WORLD_FOLDER, NODE_FOLDERS = "policy.covey", "world", "agent-[0-9][0-9][0-9]"
FETCHED_LOG = "node.log"
"""Beside the records of each vehicle that `deploy logs` has fetched."""


class NodeHeader(Struct, frozen=True):
    policy: str
    backend: str
    precision: Arithmetic
    agent: int
    group: int
    seed: int
    boot: int
    rate_hz: float | None
    format: int = FORMAT


class TickRecord(Struct, frozen=True):
    tick: int
    episode: int
    sensed: int | None
    """The `tick` of the sensing, and so of the world's record."""
    position: Position | None
    observation: bytes | None
    heard: list[list[Message]]
    """The messages used in each exchange."""
    scores: bytes | None
    """None, like the action HOLD, if the pilot made no decision."""
    action: Action
    busy_s: float
    """From the start of the tick until the action was ready."""
    health: Health
    allowed: list[bool] | None = None
    met: list[int] = []
    """The boot ids of peers first heard since the last tick. They tell which records are of one flight."""

    @staticmethod
    def of(
        tick: int,
        episode: int,
        sensing: Sensing | None,
        heard: list[list[Message]],
        decision: Decision | None,
        busy_s: float,
        health: Health,
        met: list[int],
    ) -> "TickRecord":
        position, observation = (sensing.position, sensing.observation) if sensing else (None, None)
        scores, action = (decision.scores.tobytes(), decision.plain_action) if decision else (None, HOLD)
        totals = msgspec.structs.replace(health, dropped=dict(health.dropped), interventions=dict(health.interventions))
        return TickRecord(
            tick,
            episode,
            sensing.tick if sensing else None,
            position,
            observation,
            heard,
            scores,
            action,
            busy_s,
            totals,
            sensing.allowed if sensing else None,
            met,
        )


class WorldHeader(Struct, frozen=True):
    world: WorldSpec
    radio: Radio
    """Its seed and an episode's number give that episode's start."""
    rate_hz: float | None
    format: int = FORMAT


class WorldRecord(Struct, frozen=True):
    """The truth about one step: the positions before it, the actions applied, and the scores after it."""

    tick: int
    episode: int
    positions: list[Position]
    actions: list[Action]
    rewards: list[float]
    scores: dict[str, float]
    scene: dict[str, bytes] = {}
    """What else was on the map before the step, by kind: rows of x, y and an amount, as int16."""


def node_folder(flight: Path, agent: int) -> Path:
    return flight / f"agent-{agent:03}"


def node_folders(flight: Path) -> list[Path]:
    """Those that hold a record, in a flight's folder or in what `deploy logs` fetched."""
    homes = [flight, *(log.parent for log in flight.glob(f"*/{FETCHED_LOG}"))]
    return sorted(folder for home in homes for folder in home.glob(NODE_FOLDERS) if segments(folder))


def segments(folder: Path) -> list[Path]:
    """Oldest first. They are numbered, because a board's date may be wrong."""
    return sorted((path for path in folder.glob("*.mcap") if path.stem.isdecimal()), key=lambda path: int(path.stem))
