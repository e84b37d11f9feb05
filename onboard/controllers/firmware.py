"""Where PX4 and ArduCopter differ. docs/safety.md names the sources."""

import struct
from collections.abc import Callable
from typing import Any, NamedTuple

from pymavlink.dialects.v20 import ardupilotmega as mavlink  # `common`, and ArduPilot's EKF_STATUS_REPORT

from ..safety.envelope import TIMEOUT_S

VELOCITY_MASK = 1479
"""Velocity and yaw rate. With velocity alone, ArduCopter would turn its nose along every move."""


class Requirement(NamedTuple):
    wanted: str
    met: Callable[[float], bool]


class Firmware(NamedTuple):
    name: str
    modes: dict[str, int]
    """HEARTBEAT's custom_mode, by name. The first four are for setpoints, holding, landing and going home."""
    failsafe: dict[str, Requirement]
    """The parameters that stop the vehicle when setpoints cease."""
    estimator: int
    """The message with the estimator's flags."""

    def mode(self, purpose: str) -> int:
        return list(self.modes.values())[("start", "hold", "land", "return").index(purpose)]

    def mode_name(self, mode: int) -> str:
        return next((name for name, number in self.modes.items() if number == mode), f"mode {mode}")

    def mode_parameters(self, mode: int) -> tuple[int, int]:
        """MAV_CMD_DO_SET_MODE's second and third. PX4 takes its main mode and sub mode apart."""
        return (mode >> 16 & 0xFF, mode >> 24) if self.name == "PX4" else (mode, 0)

    def parameter(self, message: Any) -> float:
        """PX4 sends an integer's bytes in the float; ArduPilot converts it."""
        if self.name == "PX4" and message.param_type == mavlink.MAV_PARAM_TYPE_INT32:
            return float(struct.unpack("<i", struct.pack("<f", message.param_value))[0])
        return float(message.param_value)


def _px4(main: int, sub: int = 0) -> int:
    return main << 16 | sub << 24


_TIMEOUT = Requirement(f"{TIMEOUT_S:g}", lambda seconds: abs(seconds - TIMEOUT_S) < 0.01)
PX4 = Firmware(
    "PX4",
    {"OFFBOARD": _px4(6), "HOLD": _px4(4, 3), "LAND": _px4(4, 6), "RETURN": _px4(4, 5), "POSITION": _px4(3)},
    # Return and Land would cross other UAVs' layers, and the default, Position, needs someone at the sticks.
    {"COM_OF_LOSS_T": _TIMEOUT, "COM_OBL_RC_ACT": Requirement("5 (Hold)", lambda action: action == 5)},
    mavlink.MAVLINK_MSG_ID_ESTIMATOR_STATUS,
)
ARDUCOPTER = Firmware(
    "ArduCopter",
    {"GUIDED": 4, "BRAKE": 17, "LAND": 9, "RTL": 6, "LOITER": 5},  # LOITER would follow the throttle stick down
    {"GUID_TIMEOUT": _TIMEOUT},
    mavlink.MAVLINK_MSG_ID_EKF_STATUS_REPORT,
)
FIRMWARES = {mavlink.MAV_AUTOPILOT_PX4: PX4, mavlink.MAV_AUTOPILOT_ARDUPILOTMEGA: ARDUCOPTER}
MULTICOPTERS = {2, 3, 13, 14, 15, 29, 35, 43}
"""MAV_TYPE: quad, coaxial, hexa, octo, tri, dodeca, deca, and generic."""
