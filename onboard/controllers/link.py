"""MAVLink with one autopilot: what it has said of itself, and the few things that a node says to it.

There is no way to arm or take off here.
"""

import math
from typing import Any

from pymavlink.dialects.v20 import ardupilotmega as mavlink

from ..safety.airspace import Airspace
from ..safety.envelope import SETPOINT_PERIOD_S, STALE_S, Motion
from .firmware import FIRMWARES, MULTICOPTERS, PX4, VELOCITY_MASK, Firmware
from .transport import Transport

SILENCE_S = 3.0
"""After this long without one, a message that comes once a second has ceased."""
ASK_INTERVAL_S = 4.0
UNKNOWN_SYSTEM = 254
"""A companion takes its vehicle's system id, once it has heard it. 255 would pass for a ground station."""
_ESTIMATE_GOOD = mavlink.ESTIMATOR_ATTITUDE | mavlink.ESTIMATOR_VELOCITY_HORIZ | mavlink.ESTIMATOR_POS_HORIZ_ABS
_ESTIMATE_BAD = mavlink.ESTIMATOR_GPS_GLITCH | mavlink.EKF_GPS_GLITCHING  # the first is "uninitialised" on ArduPilot


class Link:
    """Times are the caller's, in seconds."""

    def __init__(self, address: str, space: Airspace) -> None:
        self._transport, self._space = Transport(address), space
        self._mav = mavlink.MAVLink(self._transport, UNKNOWN_SYSTEM, mavlink.MAV_COMP_ID_ONBOARD_COMPUTER)
        self._mav.robust_parsing = True
        self._now_s, self._beat_s, self._asked_s = 0.0, -math.inf, -math.inf
        self._latest: dict[str, tuple[float, Any]] = {}
        self._parameters: dict[str, float] = {}
        self._motion: Motion | None = None
        self._rival_s = -math.inf
        self.firmware: Firmware | None = None
        self.refused = False
        """The autopilot has turned down the last change of mode."""

    def poll(self, now_s: float) -> None:
        polled_s, self._now_s = max(self._now_s, now_s - SILENCE_S), now_s
        for piece, sender in self._transport.read():
            if self._transport.datagrams:  # or one that is cut short would swallow the next
                self._mav.buf, self._mav.buf_index, self._mav.expected_length = bytearray(), 0, 0
            for message in self._mav.parse_buffer(piece) or ():
                self._take(message, polled_s)
            self._transport.caller = sender if self.firmware else None
        if now_s - self._beat_s >= 1:
            self._beat_s = now_s
            kind, state = mavlink.MAV_TYPE_ONBOARD_CONTROLLER, mavlink.MAV_STATE_ACTIVE
            self._mav.heartbeat_send(kind, mavlink.MAV_AUTOPILOT_INVALID, 0, 0, state)
        if not self._fresh("HEARTBEAT"):
            self.firmware, self._parameters, self._asked_s = None, {}, -math.inf
            self._transport.caller = None
        if self.firmware and now_s - self._asked_s >= ASK_INTERVAL_S:
            self._asked_s = now_s
            self._ask(self.firmware)
        if self.firmware is PX4:  # it refuses to beat faster than once a second, but answers each request
            self._command(mavlink.MAV_CMD_REQUEST_MESSAGE, mavlink.MAVLINK_MSG_ID_HEARTBEAT)

    def _take(self, message: Any, since_s: float) -> None:
        """A message came at some time since the last poll, and counts as that old."""
        kind, system = message.get_type(), message.get_srcSystem()
        if message.get_srcComponent() != mavlink.MAV_COMP_ID_AUTOPILOT1:
            return
        if kind == "HEARTBEAT" and message.autopilot in FIRMWARES:
            if self.firmware is None:
                self.firmware, self._mav.srcSystem = FIRMWARES[message.autopilot], system
            elif system != self._mav.srcSystem:
                self._rival_s = self._now_s
        if self.firmware is None or system != self._mav.srcSystem:
            return
        if kind == "GLOBAL_POSITION_INT" and message.time_boot_ms != getattr(self._last(kind), "time_boot_ms", None):
            frame = self._space.frame
            place = complex(*frame.to_map(message.lat * 1e-7, message.lon * 1e-7))
            velocity = complex(*frame.turn_to_map(message.vy / 100, message.vx / 100))
            self._motion = Motion(place, message.relative_alt / 1000, velocity, since_s)
        elif kind == "PARAM_VALUE" and message.param_id in self.firmware.failsafe:
            self._parameters[message.param_id] = self.firmware.parameter(message)
        elif kind == "COMMAND_ACK" and message.command == mavlink.MAV_CMD_DO_SET_MODE:
            self.refused = message.result not in (mavlink.MAV_RESULT_ACCEPTED, mavlink.MAV_RESULT_IN_PROGRESS)
        if not kind.startswith("UNKNOWN"):
            self._latest["ESTIMATOR" if message.get_msgId() == self.firmware.estimator else kind] = self._now_s, message

    def _ask(self, firmware: Firmware) -> None:
        """Again and again, since a parameter can be changed and an autopilot forgets its rates when it reboots."""
        for name in firmware.failsafe:
            self._mav.param_request_read_send(self._mav.srcSystem, mavlink.MAV_COMP_ID_AUTOPILOT1, name.encode(), -1)
        slow = mavlink.MAVLINK_MSG_ID_GPS_RAW_INT, mavlink.MAVLINK_MSG_ID_EXTENDED_SYS_STATE, firmware.estimator
        fast = [mavlink.MAVLINK_MSG_ID_GLOBAL_POSITION_INT]
        if firmware is not PX4:
            fast.append(mavlink.MAVLINK_MSG_ID_HEARTBEAT)  # to see a switch soon
        for message, interval_s in (dict.fromkeys(fast, SETPOINT_PERIOD_S) | dict.fromkeys(slow, 1.0)).items():
            self._command(mavlink.MAV_CMD_SET_MESSAGE_INTERVAL, message, interval_s * 1e6)

    def _last(self, kind: str) -> Any:
        return self._latest.get(kind, (0, None))[1]

    def _fresh(self, kind: str) -> Any:
        then_s, message = self._latest.get(kind, (-math.inf, None))
        return message if self._now_s - then_s < SILENCE_S else None

    @property
    def mode(self) -> int | None:
        return getattr(self._fresh("HEARTBEAT"), "custom_mode", None)

    @property
    def heard_s(self) -> float:
        """When the last heartbeat was read."""
        return self._latest["HEARTBEAT"][0]

    @property
    def armed(self) -> bool | None:
        beat = self._fresh("HEARTBEAT")
        return bool(beat.base_mode & mavlink.MAV_MODE_FLAG_SAFETY_ARMED) if beat else None

    @property
    def landed(self) -> bool | None:
        state = getattr(self._fresh("EXTENDED_SYS_STATE"), "landed_state", mavlink.MAV_LANDED_STATE_UNDEFINED)
        return None if state == mavlink.MAV_LANDED_STATE_UNDEFINED else state == mavlink.MAV_LANDED_STATE_ON_GROUND

    @property
    def cruising(self) -> bool:
        """In the air, and neither taking off nor landing."""
        return bool(getattr(self._fresh("EXTENDED_SYS_STATE"), "landed_state", 0) == mavlink.MAV_LANDED_STATE_IN_AIR)

    def motion(self) -> Motion | None:
        """Both autopilots can go on reporting a position that their estimator no longer trusts."""
        return None if self.fix_fault() else self._motion

    def link_fault(self) -> str | None:
        if not (beat := self._fresh("HEARTBEAT")):
            return self._transport.fault or "No heartbeat comes from a PX4 or ArduPilot autopilot."
        if self._now_s - self._rival_s < SILENCE_S:
            return "Two autopilots speak on its link. Give it a link to its own alone."
        return None if beat.type in MULTICOPTERS else f"It is no multicopter, but MAV_TYPE {beat.type}."

    def fix_fault(self) -> str | None:
        gps, estimate = self._fresh("GPS_RAW_INT"), self._fresh("ESTIMATOR")
        if gps is None or gps.fix_type < mavlink.GPS_FIX_TYPE_3D_FIX:
            return "It has no 3D fix."
        if estimate is None or estimate.flags & (_ESTIMATE_GOOD | _ESTIMATE_BAD) != _ESTIMATE_GOOD:
            return "Its estimator does not trust its position."
        return None if self._motion and self._now_s - self._motion.time_s <= STALE_S else "Its position is stale."

    def accuracy_fault(self) -> str | None:
        accuracy_m = getattr(self._fresh("GPS_RAW_INT"), "h_acc", 0) / 1000  # 0 if the receiver does not say
        if accuracy_m > self._space.error_m:
            return f"Its fix is good to {accuracy_m:g} m, and error_m is {self._space.error_m:g}."
        return None

    def failsafe_fault(self) -> str | None:
        if self.firmware is None:
            return "Its failsafe is not known."
        for name, requirement in self.firmware.failsafe.items():
            if name not in self._parameters:
                return f"It has not told its {name}."
            if not requirement.met(self._parameters[name]):
                return f"Its {name} is {self._parameters[name]:g}. Set it to {requirement.wanted}."
        return None

    def send_velocity(self, velocity: complex, climb_mps: float) -> None:
        east, north = self._space.frame.turn_to_earth(velocity.real, velocity.imag)
        head = int(self._now_s * 1000) % (1 << 32), self._mav.srcSystem, mavlink.MAV_COMP_ID_AUTOPILOT1
        self._mav.set_position_target_local_ned_send(
            *head, mavlink.MAV_FRAME_LOCAL_NED, VELOCITY_MASK, 0, 0, 0, north, east, -climb_mps, 0, 0, 0, 0, 0
        )

    def send_mode(self, mode: int) -> None:
        assert self.firmware
        self.refused, custom = False, mavlink.MAV_MODE_FLAG_CUSTOM_MODE_ENABLED
        self._command(mavlink.MAV_CMD_DO_SET_MODE, custom, *self.firmware.mode_parameters(mode))

    def _command(self, command: int, *parameters: float) -> None:
        padded = (*parameters, *[0] * (7 - len(parameters)))
        self._mav.command_long_send(self._mav.srcSystem, mavlink.MAV_COMP_ID_AUTOPILOT1, command, 0, *padded)

    def close(self) -> None:
        self._transport.close()
