"""A simulated PX4 or ArduCopter, on real MAVLink over UDP. It has their modes, parameters, failsafes and smoothing.

Its numbers are written out here, apart from the node's, so that a slip in either shows.
"""

import contextlib
import math
import socket
import struct
from typing import Any

from pymavlink.dialects.v20 import ardupilotmega as mavlink

from ..onboard.safety.envelope import limit_length
from ..onboard.tasks.site import Frame

MODES = {
    "px4": {
        "offboard": 0x060000,
        "hold": 0x03040000,
        "land": 0x06040000,
        "return": 0x05040000,
        "mission": 0x04040000,
        "manual": 0x030000,
        "altitude": 0x020000,
    },
    "ardupilot": {
        "offboard": 4,
        "hold": 17,
        "land": 9,
        "return": 6,
        "mission": 3,
        "manual": 5,
        "altitude": 2,
        "smart return": 21,
    },
}
PARAMETERS: dict[str, dict[str, float]] = {
    "px4": {
        "COM_OF_LOSS_T": 1.0,
        "COM_OBL_RC_ACT": 5,
        "NAV_RCL_ACT": 1,
        "NAV_DLL_ACT": 0,
        "GF_ACTION": 2,
        "COM_LOW_BAT_ACT": 0,
        "COM_FLTT_LOW_ACT": 1,
        "COM_FLT_TIME_MAX": -1,
        "COM_WIND_MAX": -1.0,
        "COM_WIND_MAX_ACT": 0,
        "COM_POS_LOW_EPH": -1.0,
        "COM_POS_LOW_ACT": 3,
        "COM_IMB_PROP_ACT": 0,
        "COM_ACT_FAIL_ACT": 0,
        "NAV_TRAFF_AVOID": 1,
        "MPC_ACC_HOR": 3.0,
        "MPC_JERK_AUTO": 4.0,
    },
    "ardupilot": {
        "GUID_TIMEOUT": 1.0,
        "FS_THR_ENABLE": 7,
        "FS_GCS_ENABLE": 0,
        "FS_DR_ENABLE": 1,
        "FENCE_ENABLE": 0,
        "FENCE_ACTION": 1,
        "BATT_FS_LOW_ACT": 0,
        "BATT_FS_CRT_ACT": 0,
        "WPNAV_ACCEL": 300.0,
        "PSC_JERK_NE": 5.0,
    },
}
"""As docs/first-flight.md tells the operator to set them."""

LANDING_MPS = 1.0
RETURN_CLIMB_MPS = 3.0
RETURN_HEIGHT_M = 30.0
BLIND_DRIFT_MPS = 3.8
"""How fast PX4 1.16's own simulator drifted as it came down without GPS."""
PX4_BRAKING_DELAY_S = 0.65
"""From a failsafe's time-out until braking begins. It is fitted to the stopping distances of PX4 1.16's simulator."""


class SimulatedAutopilot:
    def __init__(self, kind: str, system: int, frame: Frame, host: str = "127.0.0.1") -> None:
        self._is_px4 = kind == "px4"
        self._modes = MODES[kind]
        self._frame = frame

        self._socket = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
        self._socket.bind((host, 0))
        self._socket.setblocking(False)
        self.address = "udpout:{}:{}".format(*self._socket.getsockname())
        self._mav = mavlink.MAVLink(self, system, mavlink.MAV_COMP_ID_AUTOPILOT1)
        self._mav.robust_parsing = True
        self._companion: Any = None
        self._outgoing: list[bytes] = []
        self.intervals_s = {mavlink.MAVLINK_MSG_ID_HEARTBEAT: 1.0}
        self._due_s: dict[int, float] = {}

        self._now_s = -math.inf
        self._setpoint = 0j
        self._climb_mps = 0.0
        self._setpoint_s = -math.inf
        self._timed_out = False
        self._followed_s = -math.inf
        self._smoothed = 0j
        self._acceleration = 0j

        self.parameters = dict(PARAMETERS[kind])
        self.armed = False
        self.chosen = "hold"
        """The mode that was last asked for, by anyone."""
        self.fix = True
        self.trusted = True
        """Whether the estimator trusts the position."""
        self.accuracy_m = 0.7
        self.vertical_accuracy_m = 0.5
        self.ground_m = 400.0
        """The altitude above sea level of the place of take-off."""
        self.battery_share: float | None = 1.0
        """The share of the charge that remains. None for a UAV with no battery monitor."""
        self.endurance_s = math.inf
        """How long a full battery lasts while the UAV is armed."""
        self.rc_lost = False
        self.receives = True
        self.transmits = True
        """Either of these can cut the link to the node one way."""

    @property
    def mode(self) -> str:
        return self._failsafe() or self.chosen

    @property
    def following(self) -> bool:
        return self.armed and self.mode == "offboard" and not self._timed_out

    def write(self, content: bytes) -> None:
        self._outgoing.append(content)

    def step(self, now_s: float, place: list[float], velocity: list[float]) -> tuple[float, float, float]:
        """Talk to the node, at a measured place (latitude, longitude, height), and return the velocity to fly.

        Velocities are on the map's axes.
        """
        elapsed_s = min(now_s - self._now_s, 0.5)
        self._now_s = now_s
        self._receive(now_s)
        self._timed_out = self.chosen == "offboard" and not self._has_setpoint(now_s)
        if place[2] <= 0.1 and self.mode == "land":
            self.armed = False
        if self.armed and self.battery_share is not None:
            self.battery_share = max(0.0, self.battery_share - elapsed_s / self.endurance_s)
        self._transmit(now_s, place, velocity)
        return self._velocity_to_fly(place[2], elapsed_s)

    def take(self, message: Any, now_s: float) -> None:
        if getattr(message, "target_system", None) != self._mav.srcSystem:
            return
        kind = message.get_type()
        if kind == "SET_POSITION_TARGET_LOCAL_NED":
            ignored = message.type_mask & 0b111_111_111  # acceleration, velocity, position
            if message.coordinate_frame == mavlink.MAV_FRAME_LOCAL_NED and ignored == 0b111_000_111:
                self._setpoint = complex(*self._frame.turn_to_map(message.vy, message.vx))
                self._climb_mps = -message.vz
                self._setpoint_s = now_s
        elif kind == "PARAM_REQUEST_READ" and message.param_id in self.parameters:
            self._send_parameter(message.param_id)
        elif kind == "COMMAND_LONG":
            self._mav.command_ack_send(message.command, self._obey(message, now_s))

    def close(self) -> None:
        self._socket.close()

    def _failsafe(self) -> str | None:
        """The mode that a failsafe has put in place of the chosen one."""
        if self.armed and not self.fix:
            return "land"
        if self.armed and self.rc_lost:
            holds = self.parameters["NAV_RCL_ACT"] == 1 if self._is_px4 else self.parameters["FS_THR_ENABLE"] == 7
            return "hold" if holds else "return"
        # PX4 holds for as long as setpoints are missing, and goes back by itself. ArduCopter stops, still in GUIDED.
        if self._is_px4 and self._timed_out:
            return "hold"
        return None

    def _has_setpoint(self, now_s: float) -> bool:
        return now_s - self._setpoint_s <= self.parameters["COM_OF_LOSS_T" if self._is_px4 else "GUID_TIMEOUT"]

    def _velocity_to_fly(self, height_m: float, elapsed_s: float) -> tuple[float, float, float]:
        target = 0j
        climb_mps = 0.0
        if self.following:
            target = self._setpoint
            climb_mps = self._climb_mps
            self._followed_s = self._now_s
        elif self.mode == "land":
            target = 0j if self.fix else complex(BLIND_DRIFT_MPS)
            climb_mps = -LANDING_MPS
        elif self.mode == "return" and height_m < RETURN_HEIGHT_M:
            climb_mps = RETURN_CLIMB_MPS

        if self._is_px4 and self.following:
            self._smoothed = target
            self._acceleration = 0j
        elif not self._is_px4 or self._now_s - self._followed_s > PX4_BRAKING_DELAY_S:
            self._smooth_towards(target, elapsed_s)
        return self._smoothed.real, self._smoothed.imag, climb_mps

    def _smooth_towards(self, target: complex, elapsed_s: float) -> None:
        """Limit acceleration and jerk, as ArduCopter does with every setpoint, and PX4 in its own modes."""
        if self._is_px4:
            most_mps2 = self.parameters.get("MPC_ACC_HOR", 3)
            jerk_mps3 = 4.0
        else:
            most_mps2 = self.parameters.get("WPNAV_ACCEL", 300) / 100
            jerk_mps3 = 5.0
        steps = max(1, round(elapsed_s / 0.05))
        step_s = elapsed_s / steps
        for _ in range(steps):
            wanted = limit_length((target - self._smoothed) * jerk_mps3 / most_mps2, most_mps2)
            self._acceleration += limit_length(wanted - self._acceleration, jerk_mps3 * step_s)
            self._smoothed += self._acceleration * step_s

    def _obey(self, command: Any, now_s: float) -> Any:
        if command.command == mavlink.MAV_CMD_REQUEST_MESSAGE:
            self._due_s.pop(int(command.param1), None)
            return mavlink.MAV_RESULT_ACCEPTED
        if command.command == mavlink.MAV_CMD_SET_MESSAGE_INTERVAL:
            if self._is_px4 and command.param1 == mavlink.MAVLINK_MSG_ID_HEARTBEAT:
                return mavlink.MAV_RESULT_FAILED
            self.intervals_s[int(command.param1)] = command.param2 / 1e6
            return mavlink.MAV_RESULT_ACCEPTED
        if command.command == mavlink.MAV_CMD_DO_SET_MODE and int(command.param1) & 1:
            return self._set_mode(int(command.param2), int(command.param3), now_s)
        return mavlink.MAV_RESULT_UNSUPPORTED

    def _set_mode(self, main: int, sub: int, now_s: float) -> Any:
        number = main << 16 | sub << 24 if self._is_px4 else main
        mode = next((name for name, its_number in self._modes.items() if its_number == number), None)
        can_follow = self.fix and (self._has_setpoint(now_s) or not self._is_px4)
        if mode is None or (mode == "offboard" and not can_follow):
            return mavlink.MAV_RESULT_TEMPORARILY_REJECTED if self._is_px4 else mavlink.MAV_RESULT_FAILED
        self.chosen = mode
        return mavlink.MAV_RESULT_ACCEPTED

    def _receive(self, now_s: float) -> None:
        with contextlib.suppress(BlockingIOError):
            while True:
                content, self._companion = self._socket.recvfrom(1 << 16)
                if self.receives:
                    for message in self._mav.parse_buffer(content) or ():
                        self.take(message, now_s)

    def _transmit(self, now_s: float, place: list[float], velocity: list[float]) -> None:
        for message_id, interval_s in self.intervals_s.items():
            due_s = self._due_s.get(message_id, now_s)
            if now_s >= due_s:
                self._due_s[message_id] = max(due_s + interval_s, now_s)
                self._send_telemetry(message_id, place, velocity)
        if self._outgoing and self._companion and self.transmits:
            with contextlib.suppress(OSError):
                self._socket.sendto(b"".join(self._outgoing), self._companion)
        self._outgoing.clear()

    def _send_parameter(self, name: str) -> None:
        value = self.parameters[name]
        kind = mavlink.MAV_PARAM_TYPE_REAL32
        if isinstance(value, int) and self._is_px4:  # PX4 sends an integer's bytes
            (value,) = struct.unpack("<f", struct.pack("<i", value))
            kind = mavlink.MAV_PARAM_TYPE_INT32
        self._mav.param_value_send(name.encode(), value, kind, len(self.parameters), 0)

    def _send_telemetry(self, message_id: int, place: list[float], velocity: list[float]) -> None:
        mav = self._mav
        estimator_flags = 0b11_1111 if self.trusted else 0b1
        if message_id == mavlink.MAVLINK_MSG_ID_HEARTBEAT:
            self._send_heartbeat()
        elif message_id == mavlink.MAVLINK_MSG_ID_GLOBAL_POSITION_INT:
            self._send_position(place, velocity)
        elif message_id == mavlink.MAVLINK_MSG_ID_GPS_RAW_INT:
            fix_type = mavlink.GPS_FIX_TYPE_3D_FIX if self.fix else mavlink.GPS_FIX_TYPE_NO_FIX
            accuracies = {"h_acc": round(1000 * self.accuracy_m), "v_acc": round(1000 * self.vertical_accuracy_m)}
            mav.gps_raw_int_send(0, fix_type, 0, 0, 0, 100, 100, 0, 0, 12, **accuracies)
        elif message_id == mavlink.MAVLINK_MSG_ID_EXTENDED_SYS_STATE:
            in_air = self.armed and place[2] > 0.1
            landed_state = mavlink.MAV_LANDED_STATE_IN_AIR if in_air else mavlink.MAV_LANDED_STATE_ON_GROUND
            mav.extended_sys_state_send(0, landed_state)
        elif message_id == mavlink.MAVLINK_MSG_ID_SYS_STATUS:
            self._send_battery()
        elif message_id == mavlink.MAVLINK_MSG_ID_ESTIMATOR_STATUS and self._is_px4:
            mav.estimator_status_send(0, estimator_flags, *[0] * 8)
        elif message_id == mavlink.MAVLINK_MSG_ID_EKF_STATUS_REPORT and not self._is_px4:
            mav.ekf_status_report_send(estimator_flags, *[0] * 5)

    def _send_heartbeat(self) -> None:
        maker = mavlink.MAV_AUTOPILOT_PX4 if self._is_px4 else mavlink.MAV_AUTOPILOT_ARDUPILOTMEGA
        base_mode = mavlink.MAV_MODE_FLAG_CUSTOM_MODE_ENABLED
        if self.armed:
            base_mode |= mavlink.MAV_MODE_FLAG_SAFETY_ARMED
        status = mavlink.MAV_STATE_CRITICAL if self._failsafe() else mavlink.MAV_STATE_ACTIVE
        self._mav.heartbeat_send(mavlink.MAV_TYPE_QUADROTOR, maker, base_mode, self._modes[self.mode], status)

    def _send_battery(self) -> None:
        percent = -1
        if self.battery_share is not None:
            to_whole = math.ceil if self._is_px4 else math.floor
            percent = to_whole(round(100 * self.battery_share, 6))
        self._mav.sys_status_send(0, 0, 0, 0, 0xFFFF, -1, percent, *[0] * 6)

    def _send_position(self, place: list[float], velocity: list[float]) -> None:
        latitude, longitude, height_m = place
        east_mps, north_mps = self._frame.turn_to_earth(*velocity[:2])
        height_mm = round(1000 * height_m)
        self._mav.global_position_int_send(
            time_boot_ms=int(self._now_s * 1000) % (1 << 32),
            lat=round(latitude * 1e7),
            lon=round(longitude * 1e7),
            alt=round(1000 * self.ground_m) + height_mm,
            relative_alt=height_mm,
            vx=round(100 * north_mps),
            vy=round(100 * east_mps),
            vz=round(-100 * velocity[2]),
            hdg=0,
        )
