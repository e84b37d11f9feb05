"""How a node senses and acts, whatever it flies."""

from collections.abc import Collection
from typing import Annotated, Any, NamedTuple, Protocol

from msgspec import Meta, Struct

from ..safety.orders import Order, OrderResult

NOWHERE = (-1e6, -1e6)
"""The position of a UAV that has no fix. It still answers its peers, and is nobody's neighbour."""
MAX_COORDINATE = 1e9

Coordinate = Annotated[float, Meta(ge=-MAX_COORDINATE, le=MAX_COORDINATE)]


class Fix(Struct, frozen=True, array_like=True):
    """Where a real vehicle is, from the map's centre. Beacons carry it."""

    x_m: Coordinate
    y_m: Coordinate
    height_m: Coordinate
    airborne: bool
    node_in_control: bool
    """Whether the UAV's node is flying it, so that it keeps to its layer and keeps its distance."""
    age_s: Annotated[float, Meta(ge=0, le=MAX_COORDINATE)] = 0.0
    """On the sender's monotonic clock. One that has lost its position gives the last that it had."""
    latitude: Annotated[float, Meta(ge=-90, le=90)] | None = None
    longitude: Annotated[float, Meta(ge=-180, le=180)] | None = None
    """With these, a node that has another map can still avoid the UAV."""
    ground_m: Coordinate | None = None
    """The altitude above sea level of the place of take-off, from which `height_m` counts."""
    speed_mps: Annotated[float, Meta(ge=0, le=MAX_COORDINATE)] = 0.0
    error_m: Annotated[float, Meta(ge=0, le=MAX_COORDINATE)] = 0.0
    """The most that this position is wrong by, according to the UAV's receiver."""


class Sighting(NamedTuple):
    """A peer's last fix, and when the peer was there."""

    fix: Fix
    time_s: float


class Sensing(Struct, frozen=True, array_like=True):
    """What a vehicle tells its node at the start of a tick."""

    episode: int
    """When it changes, the UAV has been put somewhere new, and its pilot starts afresh."""
    tick: int
    """In lockstep, the swarm's tick. In real time it is the world's tick, or on an autopilot the task's stamp."""
    position: tuple[float, float]
    observation: bytes | None
    """Little-endian float32."""
    neighbours: list[int] | None = None
    """In lockstep, and in a world that names them. Otherwise nodes find them by beacons."""
    allowed: list[bool] | None = None
    """For each action; None allows all."""
    fix: Fix | None = None
    far_peers: frozenset[int] | None = None
    """On a flight controller, the peers that cannot conflict with this UAV yet. Every other must give a beacon."""


class Health(Struct):
    """A node's running totals."""

    ticks: int = 0
    missed_deadlines: int = 0
    bytes_sent: int = 0
    messages_used: int = 0
    messages_fresh: int = 0
    """Those of `messages_used` that were sent in the tick in which they were used."""
    unrecorded: int = 0
    dropped: dict[str, int] = {}
    interventions: dict[str, int] = {}
    """The ticks in which the safety envelope stepped in, by reason."""

    def drop(self, cause: str) -> None:
        self.dropped[cause] = self.dropped.get(cause, 0) + 1


class FlightOver(BaseException):
    """Signals raise it too, so like KeyboardInterrupt it must pass through `except Exception`."""


class Vehicle(Protocol):
    """Either the sim bridge (`bridge_link.py`) or a real flight controller with a task (`autopilot.py`)."""

    window_s: float | None = None
    """If given, the radio's deadlines are shares of this, not of the tick."""

    def sense(self, timeout_s: float | None) -> Sensing | None:
        """The newest sensing that has not been used, or None if none comes in time. Raises FlightOver at the end."""

    def observe(self, sensing: Sensing) -> Sensing:
        """Add any observation that had to wait for the peers' beacons."""
        return sensing

    def act(self, action: Any, time_left_s: float, health: Health) -> None:
        """`time_left_s` is what remains of the tick."""

    def hold(self, time_left_s: float, health: Health) -> None:
        """Brake to a stop."""

    def interventions(self) -> list[str]:
        """Why the safety envelope has stepped in since the last call."""
        return []

    def report(self) -> dict[str, Any]:
        """For `deploy status`; `armed` is None if it cannot say. Like `order`, any thread may call it."""
        return {"armed": False}

    def order(self, order: Order, assumed_clear: Collection[int] = ()) -> OrderResult:
        """Carry out the operator's order, and wait for its result."""
        return OrderResult(False, "The node has no autopilot.")


class Grounded(Vehicle):
    """The vehicle of a node that is connected to none. It only lets the node hear its peers."""

    def sense(self, timeout_s: float | None) -> Sensing | None:
        return Sensing(0, 0, (0.0, 0.0), None)

    def act(self, action: Any, time_left_s: float, health: Health) -> None:
        """With no observation, a node never acts."""

    def hold(self, time_left_s: float, health: Health) -> None:
        """There is nothing to brake."""
