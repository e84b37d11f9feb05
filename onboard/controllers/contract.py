"""What the safety code asks of a flight controller. A new kind of controller implements `FlightController`.

`open_autopilot_vehicle` in ../node/autopilot.py chooses it. Another MAVLink firmware goes in firmware.py.

Horizontal vectors are complex numbers, x + iy, in metres along the map's axes from its centre.
"""

import math
from dataclasses import dataclass
from enum import Enum, auto
from typing import NamedTuple, Protocol

SETPOINT_PERIOD_S = 0.2
SETPOINT_TIMEOUT_S = 1.0
"""The longest that an autopilot may fly on without a setpoint. Braking distances allow for it, so a node may die."""
STALE_POSITION_S = 1.0
"""A position that is older than this is not flown on."""
LEAST_JERK_MPS3 = 4.0
"""How quickly an autopilot must build up its braking. This is PX4's default, and ArduCopter's is 5."""


class Mode(Enum):
    """What an autopilot's flight mode means to Covey."""

    OFFBOARD = auto()
    """The autopilot follows our setpoints."""
    HOLD = auto()
    LAND = auto()
    OTHER = auto()


class Motion(NamedTuple):
    position: complex
    height_m: float
    """Above the place of take-off."""
    velocity: complex
    time_s: float
    climb_mps: float = 0.0
    ground_m: float | None = None
    """The altitude above sea level of the place of take-off."""


@dataclass(frozen=True)
class Telemetry:
    """What is known of the vehicle now. Each fault is a sentence for the operator, or None if that check passes."""

    link_fault: str | None
    position_fault: str | None = None
    accuracy_fault: str | None = None
    parameter_fault: str | None = None

    firmware: str | None = None
    lag_s: float = 0.0
    """How long this firmware itself makes the velocity trail a setpoint."""
    mode: Mode | None = None
    """None while the autopilot is silent."""
    mode_name: str | None = None
    mode_refused: bool = False
    """Whether the autopilot has turned down the last request for a mode."""
    may_take_over: bool = False
    """Whether the mode is one that a start is known to be safe from."""
    heartbeat_s: float = -math.inf
    """When the mode was last read."""
    reached_s: float = -math.inf
    """The last time at which the autopilot is known to have heard us."""

    armed: bool | None = None
    landed: bool | None = None
    in_air: bool = False
    """Whether the UAV is in the air, and neither taking off nor landing."""
    motion: Motion | None = None
    """None while there is a `position_fault`."""
    error_m: float = 0.0
    """The most that the position is wrong by, or 0 if the receiver does not say."""
    battery_share: float | None = None
    """The share of the battery's charge that remains, from 0 to 1. None if the vehicle does not say."""


class FlightController(Protocol):
    """There is no way to arm or take off here. Times are the caller's, in seconds."""

    def poll(self, now_s: float) -> Telemetry:
        """Read what has come, without blocking. It is called once for each setpoint period."""

    def send_velocity(self, velocity: complex, climb_mps: float) -> None: ...

    def request_mode(self, mode: Mode) -> None:
        """Ask once for OFFBOARD, HOLD or LAND."""

    def close(self) -> None: ...
