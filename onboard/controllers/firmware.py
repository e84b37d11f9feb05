"""Where PX4 and ArduCopter differ. docs/safety.md names the sources."""

import struct
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from pymavlink.dialects.v20 import ardupilotmega as mavlink  # `common`, and ArduPilot's EKF_STATUS_REPORT

from .contract import Mode
from .parameters import Requirement, arducopter_requirements, px4_requirements

MULTICOPTERS = {2, 3, 13, 14, 15, 29, 35, 43}
"""MAV_TYPE: quad, coaxial, hexa, octo, tri, dodeca, deca, and generic."""


@dataclass(frozen=True)
class Firmware:
    name: str
    mode_names: dict[int, str]
    """By HEARTBEAT's custom_mode."""
    meanings: dict[str, Mode]
    """By name. Every other mode is `Mode.OTHER`."""
    start_modes: tuple[str, ...]
    """The modes in which a UAV hovers, and from which a node may take it."""
    requirements: Callable[[float], list[Requirement]]
    """What its parameters must be, for a given acceleration limit."""
    estimator_message: int
    """The id of the message with the estimator's flags."""
    lag_s: float

    def mode_name(self, custom_mode: int) -> str:
        if custom_mode in self.mode_names:
            return self.mode_names[custom_mode]
        main, sub = self.split_mode(custom_mode)
        return f"an unknown mode ({main}.{sub})" if sub else f"an unknown mode ({main})"

    def custom_mode(self, mode: Mode) -> int:
        return next(number for number, name in self.mode_names.items() if self.meanings.get(name) is mode)

    def split_mode(self, custom_mode: int) -> tuple[int, int]:
        """MAV_CMD_DO_SET_MODE's second and third parameters. PX4 takes its main mode and sub mode apart."""
        if self is PX4:
            return custom_mode >> 16 & 0xFF, custom_mode >> 24
        return custom_mode, 0

    def parameter_value(self, message: Any) -> float:
        """PX4 sends an integer's bytes in the float; ArduPilot converts it."""
        if self is PX4 and message.param_type == mavlink.MAV_PARAM_TYPE_INT32:
            return float(struct.unpack("<i", struct.pack("<f", message.param_value))[0])
        return float(message.param_value)


_PX4_MODES = {
    (1, 0): "MANUAL",
    (2, 0): "ALTITUDE",
    (3, 0): "POSITION",
    (3, 1): "ORBIT",
    (3, 2): "POSITION SLOW",
    (4, 1): "READY",
    (4, 2): "TAKEOFF",
    (4, 3): "HOLD",
    (4, 4): "MISSION",
    (4, 5): "RETURN",
    (4, 6): "LAND",  # PX4 shows its Descend failsafe as this too
    (4, 8): "FOLLOW ME",
    (4, 9): "PRECISION LAND",
    (4, 10): "VTOL TAKEOFF",
    (5, 0): "ACRO",
    (6, 0): "OFFBOARD",
    (7, 0): "STABILIZED",
    (10, 0): "TERMINATION",
    (11, 0): "ALTITUDE CRUISE",
}
PX4 = Firmware(
    name="PX4",
    mode_names={main << 16 | sub << 24: name for (main, sub), name in _PX4_MODES.items()},
    meanings={"OFFBOARD": Mode.OFFBOARD, "HOLD": Mode.HOLD, "LAND": Mode.LAND},
    start_modes=("HOLD", "POSITION"),  # in OFFBOARD, another program is sending setpoints
    requirements=px4_requirements,
    estimator_message=mavlink.MAVLINK_MSG_ID_ESTIMATOR_STATUS,
    lag_s=0.0,
)

_COPTER_MODES = mavlink.enums["COPTER_MODE"]
ARDUCOPTER = Firmware(
    name="ArduCopter",
    mode_names={
        number: entry.name.removeprefix("COPTER_MODE_")
        for number, entry in _COPTER_MODES.items()
        if not entry.name.endswith("ENUM_END")
    },
    # BRAKE is the hold, because LOITER would follow the throttle stick down.
    meanings={"GUIDED": Mode.OFFBOARD, "BRAKE": Mode.HOLD, "LAND": Mode.LAND},
    start_modes=("LOITER", "POSHOLD", "BRAKE", "GUIDED"),
    requirements=arducopter_requirements,
    estimator_message=mavlink.MAVLINK_MSG_ID_EKF_STATUS_REPORT,
    lag_s=1.0,  # it smooths each setpoint with limits on acceleration and jerk
)

FIRMWARES = {mavlink.MAV_AUTOPILOT_PX4: PX4, mavlink.MAV_AUTOPILOT_ARDUPILOTMEGA: ARDUCOPTER}
