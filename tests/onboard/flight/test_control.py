"""A node's control of one stand-in autopilot, over real MAVLink and UDP, in simulated time."""

import contextlib
import os
import select
import socket

import numpy as np
import pytest
from pymavlink.dialects.v20 import ardupilotmega as mavlink

from covey.onboard.controllers.link import Link
from covey.onboard.node.vehicle import Fix, Sighting
from covey.onboard.safety.airspace import Airspace
from covey.onboard.safety.control import Control
from covey.sim_bridge.airframes import Airframes, Conditions
from covey.sim_bridge.simulated_autopilot import SimulatedAutopilot

SPACE = Airspace((47.4, 8.5), heading_deg=90)


class Bench:
    def __init__(self, kind):
        self.autopilot, self.heard, self.peers, self.now_s = SimulatedAutopilot(kind, 7, SPACE.frame), [], {}, 100.0
        take = self.autopilot.take
        self.autopilot.take = lambda message, now_s: (self.heard.append(message), take(message, now_s))
        self.frames = Airframes(SPACE, np.array([[20.0, -30, 10]]), Conditions(0.3, 0, 0), np.random.default_rng(0))
        self.autopilot.armed, self.link = True, None
        self.boot()

    def boot(self):
        if self.link:
            self.link.close()
        self.link = Link(self.autopilot.address, SPACE)
        self.control = Control(self.link, SPACE, 0, lambda: self.peers)
        self.run(3)

    def run(self, seconds, wanted=None, node=True):
        self.heard.clear()
        for _ in range(round(seconds / 0.2)):
            self.now_s += 0.2
            if wanted is not None:
                self.control.want(wanted, self.now_s)
            if node:
                self.control.step(self.now_s)
            self.frames.talk([self.autopilot], self.now_s)
            for _ in range(4):
                self.frames.step()

    def order(self, kind):
        answer = self.control.give(kind, self.now_s)
        self.run(8, 0j)
        return answer.result(0)

    def commands(self):
        """What the last run sent that could move the vehicle."""
        harmless = "HEARTBEAT", "PARAM_REQUEST_READ"
        return [m for m in self.heard if m.get_type() not in harmless and getattr(m, "command", 0) not in (511, 512)]


@pytest.fixture(params=["px4", "ardupilot"])
def bench(request):
    it = Bench(request.param)
    it.px4 = request.param == "px4"
    with contextlib.closing(it.autopilot):
        yield it
    it.link.close()


def test_it_commands_nothing_until_it_is_started_and_then_streams_velocities_north_east_down(bench):
    bench.run(10, 4 + 0j)
    assert not bench.commands() and bench.link.motion().place == pytest.approx(20 - 30j, abs=0.02)
    assert bench.order("start").done
    (mode,) = (message for message in bench.commands() if message.get_type() == "COMMAND_LONG")
    assert (mode.command, mode.param1, mode.param2, mode.param3) == (176, 1, 6 if bench.px4 else 4, 0)
    assert (mode.get_srcSystem(), mode.get_srcComponent(), mode.target_system) == (7, 191, 7)
    bench.frames.place[0, 2] = 5
    bench.run(2, 2 + 1j)  # the map's y axis points east, so its x axis points south
    last = bench.commands()[-1]
    assert len(bench.commands()) == 10 and (last.coordinate_frame, last.type_mask, last.yaw_rate) == (1, 1479, 0)
    assert (last.vx, last.vy, last.vz) == pytest.approx((-2, 1, -1.5), abs=0.05)
    assert bench.link.motion().velocity == pytest.approx(2 + 1j, abs=0.1)


@pytest.mark.parametrize("moment", ["flying", "starting"])
def test_it_never_takes_the_vehicle_back_from_a_person(bench, moment):
    answer = bench.control.give("start", bench.now_s)
    bench.run(5 if moment == "flying" else 0, 0j)
    bench.autopilot.chosen = "manual"
    bench.run(1.4, 0j)
    if bench.px4 and moment == "starting":
        assert not answer.result(0).done
    for order in "hold", "land":
        refusal = bench.order(order)
        assert not refusal.done and "left alone" in refusal.words and not bench.commands()
    bench.autopilot.chosen = "offboard"
    bench.run(10, 4 + 0j)
    assert not bench.commands() and not bench.control.flying
    assert bench.order("start").done


def test_a_switch_is_seen_within_two_setpoints_at_any_phase_of_the_heartbeat(bench):
    for bench.autopilot.chosen, name in [("manual", "POSITION LOITER"), ("hold", "HOLD BRAKE")] * 5:
        bench.run(0.4)
        assert bench.link.firmware.mode_name(bench.link.mode) in name


@pytest.mark.parametrize("fault", ["restart", "freeze"])
def test_after_its_own_restart_or_freeze_it_leaves_the_vehicle_to_the_failsafe(bench, fault):
    bench.order("start")
    bench.run(3, 4 + 0j)
    bench.run(2, node=False)
    if fault == "restart":
        bench.boot()
    bench.run(10, 4 + 0j)
    assert not bench.commands() and np.abs(bench.frames.velocity).max() < 0.1


def test_a_stalled_policy_and_an_untrusted_position_hold_with_their_reasons(bench):
    bench.order("start")
    for reason, wanted in ("stalled_policy", None), ("stale_position", 4 + 0j):
        bench.run(3, 4 + 0j)
        assert bench.frames.velocity[0, 0] > 3.5 and reason not in bench.control.reasons
        bench.autopilot.trusted = wanted is None
        bench.run(6, wanted)
        assert reason in bench.control.reasons and np.abs(bench.frames.velocity).max() < 0.3


def test_hold_then_land(bench):
    bench.order("start")
    bench.run(3, 4 + 0j)
    assert bench.order("hold") == (True, f"It is in {'HOLD' if bench.px4 else 'BRAKE'}.")
    bench.peers[3] = Sighting(Fix(*bench.frames.place[0, :2], 0, False, False), bench.now_s)
    assert "agent 3 may be beneath it" in bench.order("land").words and bench.autopilot.mode == "hold"
    bench.peers.clear()
    assert bench.order("land").done and bench.order("hold").done and bench.order("land").done
    bench.run(12)
    assert bench.link.armed is False and bench.order("hold") == (True, "It is on the ground.")


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (lambda it: setattr(it.autopilot, "armed", False), "not in the air"),
        (lambda it: it.frames.place[0].put(2, 0), "not in the air"),
        (lambda it: it.frames.place[0].put(2, 1), "not in the air"),
        (lambda it: setattr(it.autopilot, "chosen", "land"), "Make it hover first"),
        (lambda it: setattr(it.autopilot, "fix", False), "no 3D fix"),
        (lambda it: setattr(it.autopilot, "trusted", False), "does not trust"),
        (lambda it: setattr(it.autopilot, "accuracy_m", 2.5), "good to 2.5 m, and error_m is 1.5"),
        (lambda it: it.autopilot.parameters.update(COM_OF_LOSS_T=3.0, GUID_TIMEOUT=3.0), "is 3. Set it to 1."),
        (lambda it: it.frames.place[0].put(0, 250), "50 m outside the fence"),
        (lambda it: it.frames.place[0].put(2, 130), "above the ceiling"),
        (lambda it: it.peers.update({4: Sighting(Fix(22, -30, 10, True, False), 0)}), "Agent 4 is too near"),
    ],
)
def test_a_start_is_refused_with_the_cause(bench, spoil, words):
    spoil(bench)
    bench.run(5)
    answer = bench.order("start")
    assert not answer.done and words in answer.words and not bench.commands()


def test_it_does_not_land_where_one_that_is_flying_or_silent_could_have_come(bench):
    for fix, age_s in (Fix(40, -30, 3, True, True), -8), (Fix(60, -30, 3, True, False), 20):
        bench.peers[15] = Sighting(fix, bench.now_s - max(age_s, -4))
        assert "agent 15 may be beneath it" in bench.order("land").words


def test_a_later_hold_wins_and_neither_a_start_nor_a_recall_undoes_an_order(bench):
    bench.order("start")
    held = bench.control.give("hold", bench.now_s)
    assert not bench.order("start").done and held.result(0).done
    landing = bench.control.give("land", bench.now_s)
    assert bench.order("recall").done and landing.result(0).done and bench.autopilot.mode == "land"
    bench.order("hold")
    bench.control.give("land", bench.now_s)
    while bench.autopilot.mode != "land":
        bench.run(0.2)
    assert bench.order("hold").done and bench.autopilot.mode == "hold"


def test_a_landing_that_a_person_began_is_not_ours_to_stop(bench):
    bench.frames.place[0, 2] = 50
    bench.order("land")
    for bench.autopilot.chosen in "manual", "land":
        bench.run(2)
    assert "left alone" in bench.order("hold").words


def test_a_second_autopilot_on_the_link_does_not_stop_a_hold(bench):
    bench.order("start")
    bench.autopilot.write(heartbeat(system=2))
    bench.run(0.4, 0j)
    assert bench.link.link_fault() and bench.order("hold").done


def test_px4s_default_failsafe_action_is_refused():
    bench = Bench("px4")
    for action in 0, 7:
        bench.autopilot.parameters["COM_OBL_RC_ACT"] = action
        bench.run(5)
        assert bench.link.failsafe_fault() == f"Its COM_OBL_RC_ACT is {action}. Set it to 5 (Hold)."


def heartbeat(system=1, component=1, autopilot=12, armed=True):
    mav = mavlink.MAVLink(None, system, component)
    return mav.heartbeat_encode(2, autopilot, 128 * armed, 0, 4).pack(mav)


def test_a_serial_line_with_noise_other_components_and_a_second_autopilot(tmp_path):
    link = Link(f"{tmp_path}/tty:921600", SPACE)
    link.poll(10)
    assert "cannot be opened" in link.link_fault() and link.armed is None
    master, slave = os.openpty()
    (tmp_path / "tty").symlink_to(os.ttyname(slave))
    link.poll(11)
    assert mavlink.MAVLink(None).parse_buffer(os.read(master, 999))[0].get_type() == "HEARTBEAT"

    def hear(content, now_s):
        os.write(master, content)
        select.select([slave], [], [], 5)
        link.poll(now_s)

    hear(b"noise" + heartbeat(255, 190, 8, armed=False) + heartbeat()[:9], 12)
    hear(heartbeat()[9:] + heartbeat(component=154, armed=False), 12.2)
    assert link.armed is True and link.link_fault() is None
    hear(heartbeat(system=2, armed=False), 12.4)
    assert link.armed is True and "Two autopilots" in link.link_fault()
    os.close(master)
    link.poll(16)
    assert link.armed is None


def test_one_poll_reads_all_that_a_busy_serial_line_holds():
    master, slave = os.openpty()
    link = Link(f"{os.ttyname(slave)}:921600", SPACE)
    link.poll(10)
    os.write(master, heartbeat(armed=False) * 400 + heartbeat())  # over 8 kB, where one read gives 4
    select.select([slave], [], [], 5)
    link.poll(10.2)
    assert link.armed is True


def test_it_listens_on_udp_and_a_cut_datagram_spoils_no_other():
    with socket.socket(type=socket.SOCK_DGRAM) as autopilot:
        autopilot.bind(("127.0.0.1", 0))
        with socket.socket(type=socket.SOCK_DGRAM) as free:
            free.bind(("127.0.0.1", 0))
            address = free.getsockname()
        link = Link("udpin:{}:{}".format(*address), SPACE)
        link.poll(10)
        with socket.socket(type=socket.SOCK_DGRAM) as stray:
            stray.sendto(b"x", address)
        for content in heartbeat()[:5], heartbeat():
            autopilot.sendto(content, address)
        link.poll(11)
        assert link.armed and mavlink.MAVLink(None).parse_buffer(autopilot.recv(999))
