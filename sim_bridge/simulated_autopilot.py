"""A stand-in for PX4 or ArduCopter, on real MAVLink over UDP. It has their modes, parameters and setpoint time-out.

Its numbers are written out here, apart from the node's, so that a slip in either shows.
"""

import contextlib
import math
import socket
import struct
from typing import Any

from pymavlink.dialects.v20 import ardupilotmega as mavlink

from ..onboard.tasks.site import Frame

MODES = {
    "px4": {"offboard": 0x060000, "hold": 0x03040000, "land": 0x06040000, "manual": 0x030000},
    "ardupilot": {"offboard": 4, "hold": 17, "land": 9, "manual": 5},
}
LANDING_MPS = 1.0


class SimulatedAutopilot:
    def __init__(self, kind: str, system: int, frame: Frame, host: str = "127.0.0.1") -> None:
        self._px4, self._modes, self._frame = kind == "px4", MODES[kind], frame
        self._socket = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
        self._socket.bind((host, 0))
        self._socket.setblocking(False)
        self.address = "udpout:{}:{}".format(*self._socket.getsockname())
        self._mav = mavlink.MAVLink(self, system, mavlink.MAV_COMP_ID_AUTOPILOT1)
        self._mav.robust_parsing = True
        self._caller: Any = None
        self._outgoing: list[bytes] = []
        self._intervals_s, self._due_s = {mavlink.MAVLINK_MSG_ID_HEARTBEAT: 1.0}, dict[int, float]()
        self._setpoint, self._setpoint_s = (0.0, 0.0, 0.0), -math.inf
        self._timed_out = False
        self.parameters: dict[str, float] = (
            {"COM_OF_LOSS_T": 1.0, "COM_OBL_RC_ACT": 5} if self._px4 else {"GUID_TIMEOUT": 1.0}
        )
        self.armed, self.fix, self.trusted = False, True, True
        self.accuracy_m = 0.8
        self.chosen = "hold"
        """The mode that was last asked for, by anyone."""

    @property
    def mode(self) -> str:
        """PX4 holds for as long as setpoints are missing, and goes back by itself. ArduCopter stays in GUIDED."""
        return "hold" if self._px4 and self._timed_out else self.chosen

    @property
    def following(self) -> bool:
        return self.armed and self.chosen == "offboard" and not self._timed_out

    def write(self, content: bytes) -> None:
        self._outgoing.append(content)

    def step(self, now_s: float, place: list[float], velocity: list[float]) -> tuple[float, float, float]:
        """Hear and speak, at a measured place (latitude, longitude, height). Velocities are on the map's axes."""
        with contextlib.suppress(BlockingIOError):
            while True:
                content, self._caller = self._socket.recvfrom(1 << 16)
                for message in self._mav.parse_buffer(content) or ():
                    self.take(message, now_s)
        self._timed_out = self.chosen == "offboard" and not self._has_setpoint(now_s)
        if place[2] <= 0.1 and self.chosen == "land":
            self.armed = False
        for message, interval_s in self._intervals_s.items():
            if now_s >= (due_s := self._due_s.get(message, now_s)):
                self._due_s[message] = max(due_s + interval_s, now_s)
                self._tell(message, now_s, place, velocity)
        if self._outgoing and self._caller:
            with contextlib.suppress(OSError):
                self._socket.sendto(b"".join(self._outgoing), self._caller)
        self._outgoing.clear()
        if self.following:
            return self._setpoint
        return 0.0, 0.0, -LANDING_MPS * (self.chosen == "land")

    def _has_setpoint(self, now_s: float) -> bool:
        return now_s - self._setpoint_s <= self.parameters["COM_OF_LOSS_T" if self._px4 else "GUID_TIMEOUT"]

    def take(self, message: Any, now_s: float) -> None:
        kind = message.get_type()
        if getattr(message, "target_system", None) != self._mav.srcSystem:
            return
        if kind == "SET_POSITION_TARGET_LOCAL_NED":
            ignored = message.type_mask & 0b111_111_111  # acceleration, velocity, position
            if message.coordinate_frame == mavlink.MAV_FRAME_LOCAL_NED and ignored == 0b111_000_111:
                self._setpoint = *self._frame.turn_to_map(message.vy, message.vx), -message.vz
                self._setpoint_s = now_s
        elif kind == "PARAM_REQUEST_READ" and message.param_id in self.parameters:
            value, form = self.parameters[message.param_id], mavlink.MAV_PARAM_TYPE_REAL32
            if isinstance(value, int) and self._px4:
                value, form = struct.unpack("<f", struct.pack("<i", value))[0], mavlink.MAV_PARAM_TYPE_INT32
            self._mav.param_value_send(message.param_id.encode(), value, form, len(self.parameters), 0)
        elif kind == "COMMAND_LONG":
            self._mav.command_ack_send(message.command, self._obey(message, now_s))

    def _obey(self, command: Any, now_s: float) -> Any:
        if command.command == mavlink.MAV_CMD_REQUEST_MESSAGE:
            self._due_s.pop(int(command.param1), None)
            return mavlink.MAV_RESULT_ACCEPTED
        if command.command == mavlink.MAV_CMD_SET_MESSAGE_INTERVAL:
            if self._px4 and command.param1 == mavlink.MAVLINK_MSG_ID_HEARTBEAT:
                return mavlink.MAV_RESULT_FAILED
            self._intervals_s[int(command.param1)] = command.param2 / 1e6
            return mavlink.MAV_RESULT_ACCEPTED
        if command.command != mavlink.MAV_CMD_DO_SET_MODE or not int(command.param1) & 1:
            return mavlink.MAV_RESULT_UNSUPPORTED
        number = int(command.param2) << 16 | int(command.param3) << 24 if self._px4 else int(command.param2)
        mode = next((name for name, its in self._modes.items() if its == number), None)
        if mode is None or (mode == "offboard" and not (self.fix and (self._has_setpoint(now_s) or not self._px4))):
            return mavlink.MAV_RESULT_TEMPORARILY_REJECTED if self._px4 else mavlink.MAV_RESULT_FAILED
        self.chosen = mode
        if not self._px4:  # PX4's heartbeat keeps its own time
            self._due_s.pop(mavlink.MAVLINK_MSG_ID_HEARTBEAT, None)
        return mavlink.MAV_RESULT_ACCEPTED

    def _tell(self, message: int, now_s: float, place: list[float], velocity: list[float]) -> None:
        mav, flags = self._mav, 0b11_1111 if self.trusted else 0b1
        if message == mavlink.MAVLINK_MSG_ID_HEARTBEAT:
            maker = mavlink.MAV_AUTOPILOT_PX4 if self._px4 else mavlink.MAV_AUTOPILOT_ARDUPILOTMEGA
            base = mavlink.MAV_MODE_FLAG_CUSTOM_MODE_ENABLED | mavlink.MAV_MODE_FLAG_SAFETY_ARMED * self.armed
            mav.heartbeat_send(
                mavlink.MAV_TYPE_QUADROTOR, maker, base, self._modes[self.mode], mavlink.MAV_STATE_ACTIVE
            )
        elif message == mavlink.MAVLINK_MSG_ID_GLOBAL_POSITION_INT:
            degrees = (round(each * 1e7) for each in place[:2])
            east, north = self._frame.turn_to_earth(*velocity[:2])
            speeds, height_mm = (round(100 * each) for each in (north, east, -velocity[2])), round(1000 * place[2])
            mav.global_position_int_send(
                int(now_s * 1000) % (1 << 32), *degrees, 400_000 + height_mm, height_mm, *speeds, 0
            )
        elif message == mavlink.MAVLINK_MSG_ID_GPS_RAW_INT:
            mav.gps_raw_int_send(
                0, 3 if self.fix else 1, 0, 0, 0, 100, 100, 0, 0, 12, h_acc=round(1000 * self.accuracy_m)
            )
        elif message == mavlink.MAVLINK_MSG_ID_EXTENDED_SYS_STATE:
            flying = self.armed and place[2] > 0.1
            mav.extended_sys_state_send(
                0, mavlink.MAV_LANDED_STATE_IN_AIR if flying else mavlink.MAV_LANDED_STATE_ON_GROUND
            )
        elif message == mavlink.MAVLINK_MSG_ID_ESTIMATOR_STATUS and self._px4:
            mav.estimator_status_send(0, flags, *[0] * 8)
        elif message == mavlink.MAVLINK_MSG_ID_EKF_STATUS_REPORT and not self._px4:
            mav.ekf_status_report_send(flags, *[0] * 5)

    def close(self) -> None:
        self._socket.close()
