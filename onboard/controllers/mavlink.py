"""A PX4 or ArduCopter autopilot as a flight controller, over MAVLink."""

import math
from typing import Any

from pymavlink.dialects.v20 import ardupilotmega as mavlink

from ..safety.airspace import Airspace
from .contract import SETPOINT_PERIOD_S, STALE_POSITION_S, FlightController, Mode, Motion, Telemetry
from .firmware import FIRMWARES, MULTICOPTERS, Firmware
from .identity import Identity
from .parameters import parameter_fault, parameter_names
from .streams import Streams
from .transport import Transport

SILENCE_S = 3.0
"""After this long without one, a message that comes once a second has ceased."""
PARAMETER_INTERVAL_S = 4.0
"""Parameters are read this often, because a ground station can change them at any time."""
UNKNOWN_SYSTEM = 254
"""A companion computer takes its vehicle's system id once it knows it. 255 would pass for a ground station."""
ACCURACY_MARGIN = 2
"""A receiver's accuracy is a standard deviation. The error is taken to stay within this many of them."""
VELOCITY_MASK = 1479
"""A setpoint has a velocity and a yaw rate. With velocity alone, ArduCopter would turn its nose along every move."""

_OUR_COMPONENTS = mavlink.MAV_COMP_ID_ALL, mavlink.MAV_COMP_ID_ONBOARD_COMPUTER
_ESTIMATE_GOOD = mavlink.ESTIMATOR_ATTITUDE | mavlink.ESTIMATOR_VELOCITY_HORIZ | mavlink.ESTIMATOR_POS_HORIZ_ABS
_ESTIMATE_BAD = mavlink.ESTIMATOR_GPS_GLITCH | mavlink.EKF_GPS_GLITCHING  # the first is "uninitialised" on ArduPilot


class _Connection:
    """What one autopilot has said since its heartbeat began. It is dropped when the heartbeat ceases."""

    def __init__(self, firmware: Firmware, space: Airspace) -> None:
        self.firmware = firmware
        self.requirements = firmware.requirements(space.acceleration_mps2)
        self.parameter_names = parameter_names(self.requirements)
        self.parameters: dict[str, float] = {}
        self.parameters_requested_s = -math.inf
        self.streams = Streams(
            {
                mavlink.MAVLINK_MSG_ID_GLOBAL_POSITION_INT: SETPOINT_PERIOD_S,
                mavlink.MAVLINK_MSG_ID_GPS_RAW_INT: 1.0,
                mavlink.MAVLINK_MSG_ID_EXTENDED_SYS_STATE: 1.0,
                mavlink.MAVLINK_MSG_ID_SYS_STATUS: 1.0,
                firmware.estimator_message: 1.0,
            }
        )
        self.latest: dict[int, tuple[float, Any]] = {}
        """The newest message of each id, and when it was read."""
        self.motion: Motion | None = None
        self.reached_s = -math.inf
        self.mode_refused = False

    def fresh(self, message_id: int, now_s: float) -> Any:
        """The newest message with this id, or None if it has ceased."""
        read_s, message = self.latest.get(message_id, (-math.inf, None))
        return message if now_s - read_s < SILENCE_S else None


class MavlinkController(FlightController):
    def __init__(self, address: str, space: Airspace, system_id: int | None = None) -> None:
        self._transport = Transport(address)
        self._space = space
        self._identity = Identity(system_id)
        self._mav = mavlink.MAVLink(self._transport, system_id or UNKNOWN_SYSTEM, mavlink.MAV_COMP_ID_ONBOARD_COMPUTER)
        self._mav.robust_parsing = True
        self._connection: _Connection | None = None
        self._now_s = 0.0
        self._heartbeat_sent_s = -math.inf

    def poll(self, now_s: float) -> Telemetry:
        last_poll_s = max(self._now_s, now_s - SILENCE_S)
        self._now_s = now_s
        self._read(last_poll_s)
        if self._connection and not self._connection.fresh(mavlink.MAVLINK_MSG_ID_HEARTBEAT, now_s):
            self._connection = None
            self._transport.peer = None

        self._send_heartbeat()
        if self._connection is None:
            silent = self._transport.fault or "No heartbeat comes from a PX4 or ArduPilot autopilot."
            return Telemetry(link_fault=self._identity.fault(now_s, own_is_heard=False) or silent)
        self._send_requests(self._connection)
        return self._telemetry(self._connection)

    def send_velocity(self, velocity: complex, climb_mps: float) -> None:
        east, north = self._space.frame.turn_to_earth(velocity.real, velocity.imag)
        self._mav.set_position_target_local_ned_send(
            time_boot_ms=int(self._now_s * 1000) % (1 << 32),
            target_system=self._mav.srcSystem,
            target_component=mavlink.MAV_COMP_ID_AUTOPILOT1,
            coordinate_frame=mavlink.MAV_FRAME_LOCAL_NED,
            type_mask=VELOCITY_MASK,
            vx=north,
            vy=east,
            vz=-climb_mps,
            **dict.fromkeys(("x", "y", "z", "afx", "afy", "afz", "yaw", "yaw_rate"), 0),
        )

    def request_mode(self, mode: Mode) -> None:
        if connection := self._connection:
            connection.mode_refused = False
            main, sub = connection.firmware.split_mode(connection.firmware.custom_mode(mode))
            self._send_command(mavlink.MAV_CMD_DO_SET_MODE, mavlink.MAV_MODE_FLAG_CUSTOM_MODE_ENABLED, main, sub)

    def close(self) -> None:
        self._transport.close()

    def _read(self, last_poll_s: float) -> None:
        for content, sender in self._transport.read():
            if self._transport.is_udp:  # or a datagram that is cut short would swallow the next
                self._mav.buf = bytearray()
                self._mav.buf_index = 0
                self._mav.expected_length = 0
            for message in self._mav.parse_buffer(content) or ():
                if self._is_from_own_autopilot(message):
                    self._transport.peer = sender
                    self._store(message, last_poll_s)

    def _is_from_own_autopilot(self, message: Any) -> bool:
        """A heartbeat may also settle which autopilot that is, and begin the connection."""
        if message.get_srcComponent() != mavlink.MAV_COMP_ID_AUTOPILOT1:
            return False
        system_id = message.get_srcSystem()
        if message.get_type() == "HEARTBEAT" and message.autopilot in FIRMWARES:
            self._identity.hear_heartbeat(system_id, self._now_s)
            if self._connection is None and system_id == self._identity.system_id:
                self._mav.srcSystem = system_id
                self._connection = _Connection(FIRMWARES[message.autopilot], self._space)
        return self._connection is not None and system_id == self._identity.system_id

    def _store(self, message: Any, last_poll_s: float) -> None:
        """A message came at some time since the last poll, and counts as that old."""
        connection = self._connection
        assert connection
        kind = message.get_type()
        if kind == "GLOBAL_POSITION_INT":
            self._store_position(connection, message, last_poll_s)
        elif kind == "PARAM_VALUE" and message.param_id in connection.parameter_names:
            connection.parameters[message.param_id] = connection.firmware.parameter_value(message)
        elif kind == "COMMAND_ACK" and message.target_component in _OUR_COMPONENTS:
            connection.reached_s = last_poll_s
            if message.command == mavlink.MAV_CMD_DO_SET_MODE:
                accepted = mavlink.MAV_RESULT_ACCEPTED, mavlink.MAV_RESULT_IN_PROGRESS
                connection.mode_refused = message.result not in accepted
        connection.streams.count(message.get_msgId())
        connection.latest[message.get_msgId()] = self._now_s, message

    def _store_position(self, connection: _Connection, message: Any, time_s: float) -> None:
        if previous := connection.fresh(message.get_msgId(), self._now_s):
            if message.time_boot_ms == previous.time_boot_ms:
                return
            if 1000 < previous.time_boot_ms - message.time_boot_ms < 1 << 31:
                self._identity.hear_clock_go_back(self._now_s)
        frame = self._space.frame
        connection.motion = Motion(
            position=complex(*frame.to_map(message.lat * 1e-7, message.lon * 1e-7)),
            height_m=message.relative_alt / 1000,
            velocity=complex(*frame.turn_to_map(message.vy / 100, message.vx / 100)),
            time_s=time_s,
            climb_mps=-message.vz / 100,
            ground_m=(message.alt - message.relative_alt) / 1000,
        )

    def _send_heartbeat(self) -> None:
        if self._now_s - self._heartbeat_sent_s >= 1:
            self._heartbeat_sent_s = self._now_s
            self._mav.heartbeat_send(
                mavlink.MAV_TYPE_ONBOARD_CONTROLLER, mavlink.MAV_AUTOPILOT_INVALID, 0, 0, mavlink.MAV_STATE_ACTIVE
            )

    def _send_requests(self, connection: _Connection) -> None:
        # The answer shows a change of mode at once, and its acknowledgement shows that the autopilot hears us.
        self._send_command(mavlink.MAV_CMD_REQUEST_MESSAGE, mavlink.MAVLINK_MSG_ID_HEARTBEAT)
        for message_id, interval_s in connection.streams.to_request(self._now_s).items():
            self._send_command(mavlink.MAV_CMD_SET_MESSAGE_INTERVAL, message_id, interval_s * 1e6)
        if self._now_s - connection.parameters_requested_s >= PARAMETER_INTERVAL_S:
            connection.parameters_requested_s = self._now_s
            for name in connection.parameter_names:
                self._mav.param_request_read_send(
                    self._mav.srcSystem, mavlink.MAV_COMP_ID_AUTOPILOT1, name.encode(), param_index=-1
                )

    def _send_command(self, command: int, *parameters: float) -> None:
        padded = [*parameters, *[0] * (7 - len(parameters))]
        self._mav.command_long_send(self._mav.srcSystem, mavlink.MAV_COMP_ID_AUTOPILOT1, command, 0, *padded)

    def _telemetry(self, connection: _Connection) -> Telemetry:
        firmware = connection.firmware
        heartbeat_s, heartbeat = connection.latest[mavlink.MAVLINK_MSG_ID_HEARTBEAT]
        mode_name = firmware.mode_name(heartbeat.custom_mode)
        mode = firmware.meanings.get(mode_name, Mode.OTHER)
        # A hold is also where a lost node leaves its UAV, so a start from there is allowed even as a failsafe.
        in_failsafe = heartbeat.system_status >= mavlink.MAV_STATE_CRITICAL and mode is not Mode.HOLD

        link_fault = self._identity.fault(self._now_s, own_is_heard=True)
        if heartbeat.type not in MULTICOPTERS:
            link_fault = f"The vehicle is no multicopter, but MAV_TYPE {heartbeat.type}."

        extended = connection.fresh(mavlink.MAVLINK_MSG_ID_EXTENDED_SYS_STATE, self._now_s)
        landed_state = extended.landed_state if extended else mavlink.MAV_LANDED_STATE_UNDEFINED
        landed_is_known = landed_state != mavlink.MAV_LANDED_STATE_UNDEFINED

        gps = connection.fresh(mavlink.MAVLINK_MSG_ID_GPS_RAW_INT, self._now_s)
        position_fault = self._position_fault(connection, gps)
        return Telemetry(
            link_fault=link_fault,
            position_fault=position_fault,
            accuracy_fault=self._accuracy_fault(gps) if gps else None,
            parameter_fault=parameter_fault(connection.requirements, connection.parameters),
            firmware=firmware.name,
            lag_s=firmware.lag_s,
            mode=mode,
            mode_name=mode_name,
            mode_refused=connection.mode_refused,
            may_take_over=mode_name in firmware.start_modes and not in_failsafe,
            heartbeat_s=heartbeat_s,
            reached_s=connection.reached_s,
            armed=bool(heartbeat.base_mode & mavlink.MAV_MODE_FLAG_SAFETY_ARMED),
            landed=landed_state == mavlink.MAV_LANDED_STATE_ON_GROUND if landed_is_known else None,
            in_air=landed_state == mavlink.MAV_LANDED_STATE_IN_AIR,
            motion=None if position_fault else connection.motion,
            error_m=ACCURACY_MARGIN * max(gps.h_acc, gps.v_acc) / 1000 if gps else 0.0,
            battery_share=self._battery_share(connection),
        )

    def _battery_share(self, connection: _Connection) -> float | None:
        """Of several batteries, PX4 reports the emptiest, and ArduCopter the first. With no monitor, both send -1."""
        status = connection.fresh(mavlink.MAVLINK_MSG_ID_SYS_STATUS, self._now_s)
        if status is None or status.battery_remaining < 0:
            return None
        percent: int = status.battery_remaining
        return min(percent, 100) / 100

    def _position_fault(self, connection: _Connection, gps: Any) -> str | None:
        """Both autopilots can go on reporting a position that their estimator no longer trusts."""
        if gps is None or gps.fix_type < mavlink.GPS_FIX_TYPE_3D_FIX:
            return "The UAV has no 3D fix."
        estimate = connection.fresh(connection.firmware.estimator_message, self._now_s)
        if estimate is None or estimate.flags & (_ESTIMATE_GOOD | _ESTIMATE_BAD) != _ESTIMATE_GOOD:
            return "The autopilot's estimator does not trust its position."
        if connection.motion is None or self._now_s - connection.motion.time_s > STALE_POSITION_S:
            return "The UAV's position is stale."
        return None

    def _accuracy_fault(self, gps: Any) -> str | None:
        accuracies_m = {"horizontal": gps.h_acc / 1000, "vertical": gps.v_acc / 1000}
        for direction, accuracy_m in accuracies_m.items():
            if accuracy_m == 0:
                return (
                    f"The GPS receiver does not report its {direction} accuracy, so error_m cannot be checked. "
                    "Use one that does, over MAVLink 2."
                )
        direction = max(accuracies_m, key=accuracies_m.__getitem__)
        needed_m = ACCURACY_MARGIN * accuracies_m[direction]
        if needed_m > self._space.error_m:
            return (
                f"The fix's {direction} accuracy is {accuracies_m[direction]:g} m, and error_m is "
                f"{self._space.error_m:g}. Wait for a better fix, or raise error_m to {needed_m:g}."
            )
        return None
