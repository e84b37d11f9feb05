"""What a flight record holds, and where its files lie. docs/formats.md describes both."""

from pathlib import Path

import msgspec
from msgspec import Struct

from ..node.vehicle import NOWHERE, Health, Sensing
from ..policy.backends.contract import Arithmetic
from ..policy.message import Message
from ..policy.pilot import Decision
from ..policy.world_spec import HOLD, Action, WorldSpec
from ..radio.model import Radio

FORMAT = 1
POLICY_FILE = "policy.covey"
WORLD_FOLDER = "world"
NODE_FOLDERS = "agent-[0-9][0-9][0-9]"
FETCHED_LOG = "node.log"
"""`deploy logs` writes this file beside each vehicle's records."""

Position = tuple[float, float]
"""x and y, in the world's own unit."""

_NO_POSITION = (0.0, 0.0)


class NodeHeader(Struct, frozen=True):
    policy: str
    """The policy's id."""
    backend: str
    precision: Arithmetic
    agent: int
    group: int
    seed: int
    boot: int
    """The boot id: a random number that a node draws each time that its process starts."""
    rate_hz: float | None
    format: int = FORMAT


class VehiclePosition(Struct, frozen=True, gc=False):
    """Where a flight controller says that its UAV is. x and y count from the map's centre."""

    x_m: float
    y_m: float
    height_m: float
    latitude: float | None
    longitude: float | None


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
    """None if the pilot made no decision. The action is then HOLD."""
    action: Action
    """A discrete action is counted from 0. `Group.with_start` gives the value that the user's world takes."""
    busy_s: float
    """From the start of the tick until the action was ready."""
    health: Health
    allowed: list[bool] | None = None
    met: list[int] = []
    """The boot ids of peers first heard since the last tick. They tell which records are of one power-up."""
    vehicle_position: VehiclePosition | None = None
    """None without a flight controller, while the UAV has no fix, and in older records."""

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
        position = known_position(sensing.position, sensing.observation is not None) if sensing else None
        vehicle_position = None
        if sensing and sensing.fix and position is not None:  # a UAV with no position repeats its last fix
            fix = sensing.fix
            vehicle_position = VehiclePosition(fix.x_m, fix.y_m, fix.height_m, fix.latitude, fix.longitude)
        # The node goes on counting while the record waits in the recorder's queue.
        totals = msgspec.structs.replace(health, dropped=dict(health.dropped), interventions=dict(health.interventions))
        return TickRecord(
            tick=tick,
            episode=episode,
            sensed=sensing.tick if sensing else None,
            position=position,
            observation=sensing.observation if sensing else None,
            heard=heard,
            scores=decision.scores.tobytes() if decision else None,
            action=decision.plain_action if decision else HOLD,
            busy_s=busy_s,
            health=totals,
            allowed=sensing.allowed if sensing else None,
            met=met,
            vehicle_position=vehicle_position,
        )


class TickSummary(Struct, gc=False):
    """The light fields of a `TickRecord`. Decoding one skips the observation and the messages."""

    tick: int
    episode: int
    sensed: int | None
    position: Position | None
    action: Action
    busy_s: float
    health: Health
    observation: msgspec.Raw
    met: list[int] = []

    def __post_init__(self) -> None:
        self.position = known_position(self.position, self.has_observation)  # older records hold the placeholders

    @property
    def has_observation(self) -> bool:
        return len(self.observation) > 1  # msgpack writes None as one byte

    @property
    def held(self) -> bool:
        return self.action == HOLD


class WorldHeader(Struct, frozen=True):
    world: WorldSpec
    radio: Radio
    """The radio's seed and an episode's number give that episode's start."""
    rate_hz: float | None
    format: int = FORMAT
    scene_unit: float = 1.0
    """What a scene's x and y are multiplied by to give the world's own unit."""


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
    heights: list[float] = []
    """Each agent's z, in a world whose positions have three dimensions."""


def known_position(position: Position | None, has_observation: bool) -> Position | None:
    """Turn the two placeholders into None that a node gives its peers while it does not know where it is."""
    if position == NOWHERE or (position == _NO_POSITION and not has_observation):
        return None
    return position


def node_folder(flight: Path, agent: int) -> Path:
    return flight / f"agent-{agent:03}"


def segments(folder: Path) -> list[Path]:
    """A record's files, oldest first. They are numbered, because a board's date may be wrong."""
    numbered = [path for path in folder.glob("*.mcap") if path.stem.isdecimal()]
    return sorted(numbered, key=lambda path: int(path.stem))
