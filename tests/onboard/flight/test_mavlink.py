"""The link to an autopilot: whom a node listens to, what it asks for, and over which ports."""

import contextlib
import os
import select
import socket

import pytest
from autopilot_bench import SPACE, Bench, heartbeat
from pymavlink.dialects.v20 import ardupilotmega as mavlink

from covey.onboard.controllers.firmware import ARDUCOPTER, PX4
from covey.onboard.controllers.mavlink import MavlinkController


@pytest.fixture
def forwarding():
    """ArduCopter as system 7, passing on the heartbeats of system 2 ahead of its own."""
    with contextlib.closing(Bench("ardupilot", boot=False)) as bench:
        bench.before_talk = lambda: bench.autopilot.write(heartbeat(system=2, autopilot=3))
        yield bench


def test_behind_forwarding_a_node_commands_nobody_until_it_is_told_which_system_is_its_own(forwarding):
    forwarding.boot()
    result = forwarding.order("hold")
    assert not result.done and "systems 2, 7" in result.words and "system_id" in result.words
    assert {message.get_type() for message in forwarding.heard} == {"HEARTBEAT"}

    forwarding.boot(system_id=7)
    assert forwarding.start().done and forwarding.order("hold").done
    assert {message.target_system for message in forwarding.commands()} == {7}


def test_a_wrong_system_id_is_named(forwarding):
    forwarding.boot(system_id=9)
    assert "No heartbeat comes from system_id = 9. The link has had the systems 2, 7" in forwarding.start().words


def test_when_its_own_autopilot_falls_silent_a_node_does_not_adopt_another(bench):
    bench.autopilot.intervals_s.clear()
    bench.before_talk = lambda: bench.autopilot.write(heartbeat(system=2))
    bench.run(10)
    assert not bench.order("hold").done and bench.telemetry.armed is None
    assert not [message for message in bench.heard if getattr(message, "target_system", 0) == 2]


def test_two_autopilots_with_one_system_id_bar_a_start(bench):
    twin = mavlink.MAVLink(None, 7, 1)
    position = twin.global_position_int_encode(5000, 474_000_000, 85_000_000, 410_000, 10_000, 0, 0, 0, 0).pack(twin)
    bench.before_talk = lambda: bench.autopilot.write(position)
    bench.run(1)
    assert "Two autopilots on the link have the system id 7" in bench.start().words


def rate_requests(bench):
    wanted = mavlink.MAV_CMD_SET_MESSAGE_INTERVAL
    return [message.param1 for message in bench.heard if getattr(message, "command", 0) == wanted]


def test_rates_are_requested_again_only_if_they_have_dropped(bench):
    assert len(rate_requests(bench)) == 5
    bench.run(30)
    assert not rate_requests(bench)
    bench.autopilot.intervals_s[mavlink.MAVLINK_MSG_ID_GLOBAL_POSITION_INT] = 2.0  # as a ground station may set it
    bench.run(30)
    assert rate_requests(bench) == [mavlink.MAVLINK_MSG_ID_GLOBAL_POSITION_INT] and bench.telemetry.motion


def test_a_message_that_never_comes_is_asked_for_only_three_times(bench):
    bench.before_talk = lambda: bench.autopilot.intervals_s.update({mavlink.MAVLINK_MSG_ID_GPS_RAW_INT: 1e6})
    bench.autopilot._send_telemetry = lambda message_id, *state, send=bench.autopilot._send_telemetry: (
        message_id == mavlink.MAVLINK_MSG_ID_GPS_RAW_INT or send(message_id, *state)
    )
    bench.run(60)
    assert rate_requests(bench) == [mavlink.MAVLINK_MSG_ID_GPS_RAW_INT] * 3


def test_the_battery_drains_and_is_unknown_without_a_monitor_or_a_report(bench):
    assert bench.telemetry.battery_share == 1
    bench.autopilot.endurance_s = 40
    bench.run(30)
    assert bench.telemetry.battery_share == pytest.approx(0.25, abs=0.04)
    bench.run(12)
    assert bench.telemetry.battery_share == 0

    bench.autopilot.battery_share = None
    bench.run(2)
    assert bench.telemetry.battery_share is None

    bench.autopilot.battery_share = 0.5
    bench.run(2)
    assert bench.telemetry.battery_share is not None
    bench.before_talk = lambda: bench.autopilot.intervals_s.pop(mavlink.MAVLINK_MSG_ID_SYS_STATUS, None)
    bench.autopilot._obey = lambda command, now_s: mavlink.MAV_RESULT_DENIED
    bench.run(3.4)
    assert bench.telemetry.battery_share is None


@pytest.mark.parametrize(
    ("kind", "values", "words"),
    [
        ("px4", {"COM_FLT_TIME_MAX": 600}, "COM_FLT_TIME_MAX is 600. Set it to -1 (Disabled)."),
        ("px4", {"COM_WIND_MAX": 12.0, "COM_WIND_MAX_ACT": 3}, "COM_WIND_MAX_ACT is 3. Set it to 2 (Hold)"),
        ("px4", {"COM_POS_LOW_EPH": 5.0}, "COM_POS_LOW_ACT is 3"),
        ("px4", {"COM_IMB_PROP_ACT": 1}, "COM_IMB_PROP_ACT is 1"),
        ("px4", {"COM_ACT_FAIL_ACT": 3}, "COM_ACT_FAIL_ACT is 3"),
        ("px4", {"NAV_TRAFF_AVOID": 2}, "NAV_TRAFF_AVOID is 2"),
        ("ardupilot", {"FS_DR_ENABLE": 2}, "FS_DR_ENABLE is 2. Set it to 1 (Land)"),
    ],
)
def test_the_rarer_failsafes_may_not_send_a_uav_home_either(kind, values, words):
    with contextlib.closing(Bench(kind)) as bench:
        bench.autopilot.parameters.update(values)
        bench.run(5)
        assert words in bench.start().words


def test_a_wind_limit_bars_a_start_on_a_px4_that_has_no_choice_of_action():
    with contextlib.closing(Bench("px4", boot=False)) as bench:
        del bench.autopilot.parameters["COM_WIND_MAX_ACT"]  # as in PX4 1.14
        bench.boot()
        assert bench.telemetry.parameter_fault is None
        bench.autopilot.parameters["COM_WIND_MAX"] = 12.0
        bench.run(5)
        assert "set COM_WIND_MAX to 0" in bench.start().words


def test_modes_have_their_names():
    names = [PX4.mode_name(number) for number in (131072, 65536, 0x04040000, 0x14040000)]
    assert names == ["ALTITUDE", "MANUAL", "MISSION", "an unknown mode (4.20)"]
    names = [ARDUCOPTER.mode_name(number) for number in (0, 2, 16, 21, 127)]
    assert names == ["STABILIZE", "ALT_HOLD", "POSHOLD", "SMART_RTL", "an unknown mode (127)"]


def test_a_serial_line_with_noise_other_components_and_a_second_autopilot(tmp_path):
    controller = MavlinkController(f"{tmp_path}/tty:921600", SPACE)
    telemetry = controller.poll(5)
    assert "cannot be opened" in telemetry.link_fault and telemetry.armed is None
    master, slave = os.openpty()
    (tmp_path / "tty").symlink_to(os.ttyname(slave))
    controller.poll(6)
    assert mavlink.MAVLink(None).parse_buffer(os.read(master, 999))[0].get_type() == "HEARTBEAT"

    def hear(content, now_s):
        os.write(master, content)
        select.select([slave], [], [], 5)
        return controller.poll(now_s)

    assert "still making sure" in hear(heartbeat(), 9).link_fault
    hear(b"noise" + heartbeat(255, 190, 8, armed=False) + heartbeat()[:9], 12)
    telemetry = hear(heartbeat()[9:] + heartbeat(component=154, armed=False), 12.2)
    assert telemetry.armed is True and telemetry.link_fault is None
    telemetry = hear(heartbeat(system=2, armed=False), 12.4)
    assert telemetry.armed is True and "Two autopilots" in telemetry.link_fault
    os.close(master)
    assert controller.poll(16).armed is None


def test_one_poll_reads_all_that_a_busy_serial_line_holds():
    master, slave = os.openpty()
    controller = MavlinkController(f"{os.ttyname(slave)}:921600", SPACE, system_id=1)
    controller.poll(10)
    os.write(master, heartbeat(armed=False) * 400 + heartbeat())  # over 8 kB, where one read gives 4
    select.select([slave], [], [], 5)
    assert controller.poll(10.2).armed is True


def test_it_listens_on_udp_and_a_cut_datagram_spoils_no_other():
    with socket.socket(type=socket.SOCK_DGRAM) as autopilot:
        autopilot.bind(("127.0.0.1", 0))
        with socket.socket(type=socket.SOCK_DGRAM) as free:
            free.bind(("127.0.0.1", 0))
            address = free.getsockname()
        controller = MavlinkController("udpin:{}:{}".format(*address), SPACE, system_id=1)
        controller.poll(10)
        with socket.socket(type=socket.SOCK_DGRAM) as stray:
            stray.sendto(b"x", address)
        for content in heartbeat()[:5], heartbeat():
            autopilot.sendto(content, address)
        assert controller.poll(11).armed and mavlink.MAVLink(None).parse_buffer(autopilot.recv(999))
