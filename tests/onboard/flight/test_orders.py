"""Who has the vehicle, and what each order does."""

import pytest
from autopilot_bench import heartbeat

from covey.onboard.node.vehicle import Fix, Sighting


def test_it_commands_nothing_until_it_is_started_and_then_streams_velocities_north_east_down(bench):
    bench.run(10, 4 + 0j)
    assert not bench.commands() and bench.telemetry.motion.position == pytest.approx(20 - 30j, abs=0.02)
    assert bench.start().done
    (mode,) = (message for message in bench.commands() if message.get_type() == "COMMAND_LONG")
    assert (mode.command, mode.param1, mode.param2, mode.param3) == (176, 1, 6 if bench.is_px4 else 4, 0)
    assert (mode.get_srcSystem(), mode.get_srcComponent(), mode.target_system) == (7, 191, 7)
    bench.run(8, 2 + 1j)  # the map's y axis points east, so its x axis points south
    assert bench.telemetry.motion.velocity == pytest.approx(2 + 1j, abs=0.1)
    bench.frames.place[0, 2] = 5
    bench.run(2, 2 + 1j)
    last = bench.commands()[-1]
    assert len(bench.commands()) == 10 and (last.coordinate_frame, last.type_mask, last.yaw_rate) == (1, 1479, 0)
    assert (last.vx, last.vy, last.vz) == pytest.approx((-2, 1, -1.5), abs=0.05)


def test_a_start_that_is_not_confirmed_moves_nothing_and_ends_in_a_hold(bench):
    bench.frames.place[0, 2] = 4  # below its layer
    assert bench.order("start").done and bench.autopilot.following
    bench.run(10, 4 + 0j)
    assert bench.autopilot.chosen == "hold" and bench.control.status == "the start was not confirmed"
    assert bench.frames.place[0] == pytest.approx([20, -30, 4], abs=0.01)
    late = bench.order("confirm")
    assert not late.done and "no start to confirm" in late.words and not bench.commands()


@pytest.mark.parametrize("after_s", [0, 0.6, 1.2, 1.4, 1.6, 5])
def test_a_recall_at_any_moment_of_a_start_ends_in_a_hold(bench, after_s):
    bench.give("start")
    bench.run(after_s)
    assert bench.order("recall").done and bench.autopilot.chosen == "hold"
    assert not bench.order("confirm").done and not bench.commands()


@pytest.mark.parametrize("moment", ["flying", "starting"])
def test_it_never_takes_the_vehicle_back_from_a_person(bench, moment):
    result = bench.give("start")
    if moment == "flying":
        bench.run(5, 0j)
        assert bench.give("confirm").result(0).done
    bench.autopilot.chosen = "manual"
    bench.run(1.4, 0j)
    if moment == "starting":
        assert not result.result(0).done
    for order in "hold", "land":
        refusal = bench.order(order)
        assert not refusal.done and "left alone" in refusal.words and not bench.commands()
    bench.autopilot.chosen = "offboard"
    bench.run(10, 4 + 0j)
    assert not bench.commands() and not bench.flying
    assert bench.start().done


def test_a_switch_is_seen_within_two_setpoints_at_any_phase_of_the_heartbeat(bench):
    for mode, names in [("manual", ("POSITION", "LOITER")), ("hold", ("HOLD", "BRAKE"))] * 5:
        bench.autopilot.chosen = mode
        bench.run(0.4)
        assert bench.telemetry.mode_name in names


@pytest.mark.parametrize("fault", ["restart", "freeze"])
def test_after_its_own_restart_or_freeze_it_leaves_the_vehicle_to_the_failsafe(bench, fault):
    bench.start()
    bench.run(3, 4 + 0j)
    bench.run(2, node=False)
    if fault == "restart":
        bench.boot()
    bench.run(10, 4 + 0j)
    assert not bench.commands() and bench.speed_mps < 0.1


def test_a_stalled_policy_and_an_untrusted_position_hold_with_their_reasons(bench):
    bench.start()
    for reason, wanted in ("stalled_policy", None), ("stale_position", 4 + 0j):
        bench.run(5, 4 + 0j)
        assert bench.frames.velocity[0, 0] > 3.5 and reason not in bench.reasons
        bench.autopilot.trusted = wanted is None
        bench.run(8, wanted)
        assert reason in bench.reasons and bench.speed_mps < 0.3


def test_hold_then_land(bench):
    bench.start()
    bench.run(3, 4 + 0j)
    assert bench.order("hold") == (True, f"The UAV is in {'HOLD' if bench.is_px4 else 'BRAKE'}.", ())
    bench.peers[3] = Sighting(Fix(*bench.frames.place[0, :2], 0, False, False), bench.now_s)
    assert "agent 3 may be beneath it" in bench.order("land").words and bench.autopilot.mode == "hold"
    bench.peers.clear()
    assert bench.order("land").done and bench.order("hold").done and bench.order("land").done
    bench.run(12)
    assert bench.telemetry.armed is False and bench.order("hold") == (True, "The UAV is on the ground.", ())


def keep_hearing(bench, agent, fix):
    bench.before_talk = lambda: bench.peers.update({agent: Sighting(fix, bench.now_s)})


def test_it_does_not_land_where_one_that_is_flying_or_silent_could_have_come(bench):
    flown_by_its_node = Fix(40, -30, 3, True, True)
    flown_by_hand = Fix(70, -30, 3, True, False, speed_mps=10)
    for fix in flown_by_its_node, flown_by_hand:
        keep_hearing(bench, 15, fix)
        assert "agent 15 may be beneath it" in bench.order("land").words
    bench.before_talk = lambda: None
    for height_m in 3, 40:  # one that was last seen above may have sunk since
        bench.peers[15] = Sighting(Fix(60, -30, height_m, True, False), bench.now_s - 20)
        assert "agent 15 may be beneath it" in bench.order("land").words


def test_the_operator_can_overrule_a_silent_uav_but_not_one_that_is_heard_beneath(bench):
    for agent in 3, 5:
        bench.peers[agent] = Sighting(Fix(60, -30, 3, True, False), bench.now_s - 20)
    assert bench.order("land").blocked_by == (3, 5)
    assert bench.order("land", 3).blocked_by == (5,)
    keep_hearing(bench, 5, Fix(20, -30, 3, True, False))
    heard = bench.order("land", 3, 5)
    assert not heard.done and not heard.blocked_by and "by hand" in heard.words
    keep_hearing(bench, 5, Fix(60, -30, 3, True, False))
    assert bench.order("land", 3).done and bench.autopilot.mode == "land"


def test_a_later_hold_wins_and_neither_a_start_nor_a_recall_undoes_an_order(bench):
    bench.start()
    held = bench.give("hold")
    assert not bench.start().done and held.result(0).done
    landing = bench.give("land")
    assert bench.order("recall").done and landing.result(0).done and bench.autopilot.mode == "land"
    bench.order("hold")
    bench.give("land")
    while bench.autopilot.mode != "land":
        bench.run(0.2)
    assert bench.order("hold").done and bench.autopilot.mode == "hold"


def test_a_landing_that_a_person_began_is_not_ours_to_stop(bench):
    bench.frames.place[0, 2] = 50
    bench.order("land")
    for mode in "manual", "land":
        bench.autopilot.chosen = mode
        bench.run(2)
    assert "left alone" in bench.order("hold").words


def test_a_second_autopilot_on_the_link_does_not_stop_a_hold(bench):
    bench.start()
    bench.autopilot.write(heartbeat(system=2))
    bench.run(0.4, 0j)
    assert bench.telemetry.link_fault and bench.order("hold").done and bench.autopilot.chosen == "hold"
