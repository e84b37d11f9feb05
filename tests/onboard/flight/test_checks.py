"""What a node checks before a start and in flight, and how it meets the ways of real autopilots."""

import contextlib

import numpy as np
import pytest
from autopilot_bench import Bench

from covey.onboard.controllers.contract import Motion
from covey.onboard.node.vehicle import Fix, Sighting
from covey.onboard.safety.airspace import Airspace
from covey.onboard.safety.braking import Braking
from covey.onboard.safety.separation import Separation, locate_others
from covey.sim_bridge.airframes import Conditions


def set_autopilot(**values):
    return lambda bench: vars(bench.autopilot).update(values)


def put_at(axis, metres):
    return lambda bench: bench.frames.place[0].put(axis, metres)


def hear(fix):
    return lambda bench: bench.peers.update({4: Sighting(fix, 0)})


def keep_moving(velocity):
    return lambda bench: setattr(bench, "before_talk", lambda: np.copyto(bench.frames.velocity, velocity))


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (set_autopilot(armed=False), "not in the air"),
        (put_at(2, 0), "not in the air"),
        (put_at(2, 1), "not in the air"),
        (set_autopilot(chosen="land"), "is in LAND, perhaps by a failsafe. Make it hover first"),
        (set_autopilot(chosen="return"), "Make it hover first"),
        (set_autopilot(chosen="mission"), "Make it hover first"),
        (set_autopilot(chosen="altitude"), "Make it hover first"),
        (keep_moving([3, 0, 0]), "moving at 3.0 m/s"),
        (keep_moving([0, 0, 1.5]), "moving at 1.5 m/s"),
        (set_autopilot(fix=False), "no 3D fix"),
        (set_autopilot(trusted=False), "does not trust"),
        (set_autopilot(accuracy_m=2.5), "horizontal accuracy is 2.5 m, and error_m is 1.5"),
        (set_autopilot(accuracy_m=1.5), "raise error_m to 3"),
        (set_autopilot(vertical_accuracy_m=2.5), "vertical accuracy is 2.5 m"),
        (set_autopilot(accuracy_m=0), "does not report its horizontal accuracy"),
        (set_autopilot(vertical_accuracy_m=0), "does not report its vertical accuracy"),
        (lambda it: it.autopilot.parameters.update(COM_OF_LOSS_T=3.0, GUID_TIMEOUT=3.0), "is 3. Set it to 1."),
        (put_at(0, 250), "50 m outside the fence"),
        (put_at(2, 130), "above the ceiling"),
        (hear(Fix(22, -30, 10, True, False)), "agent 4 is too near"),
        (hear(Fix(90, 0, 10, True, False, ground_m=405)), "agent 4 took off from is 5.0 m higher"),
        (hear(Fix(90, 0, 10, True, False, ground_m=395)), "5.0 m lower"),
    ],
)
def test_a_start_is_refused_with_the_cause(bench, spoil, words):
    spoil(bench)
    bench.run(5)
    result = bench.start()
    assert not result.done and words in result.words and not bench.commands()


def test_a_uav_starts_from_a_safety_pilots_hover(bench):
    bench.autopilot.chosen = "manual"
    bench.run(1)
    assert bench.start().done and bench.flying


def test_arducopter_is_not_taken_from_smart_rtl():
    with contextlib.closing(Bench("ardupilot")) as bench:
        bench.autopilot.chosen = "smart return"
        bench.run(1)
        assert "is in SMART_RTL" in bench.start().words


@pytest.mark.parametrize(
    ("kind", "values", "words"),
    [
        ("px4", {"COM_OBL_RC_ACT": 0}, "The autopilot's COM_OBL_RC_ACT is 0. Set it to 5 (Hold)."),
        ("px4", {"COM_OBL_RC_ACT": 7}, "The autopilot's COM_OBL_RC_ACT is 7. Set it to 5 (Hold)."),
        ("px4", {"NAV_RCL_ACT": 2}, "NAV_RCL_ACT is 2. Set it to 1 (Hold)."),
        ("px4", {"NAV_DLL_ACT": 2}, "NAV_DLL_ACT is 2"),
        ("px4", {"GF_ACTION": 3}, "GF_ACTION is 3"),
        ("px4", {"COM_LOW_BAT_ACT": 3}, "COM_LOW_BAT_ACT is 3"),
        ("px4", {"COM_FLTT_LOW_ACT": 3}, "COM_FLTT_LOW_ACT is 3"),
        ("px4", {"MPC_ACC_HOR": 2.0}, "MPC_ACC_HOR is 2. Set it to 3 or more."),
        ("px4", {"MPC_JERK_AUTO": 1.0}, "MPC_JERK_AUTO is 1"),
        ("ardupilot", {"FS_THR_ENABLE": 1}, "FS_THR_ENABLE is 1. Set it to 7 (Brake or Land)"),
        ("ardupilot", {"FS_GCS_ENABLE": 1}, "FS_GCS_ENABLE is 1"),
        ("ardupilot", {"FENCE_ENABLE": 1}, "FENCE_ACTION is 1"),
        ("ardupilot", {"BATT_FS_LOW_ACT": 2}, "BATT_FS_LOW_ACT is 2"),
        ("ardupilot", {"WPNAV_ACCEL": 250.0}, "WPNAV_ACCEL is 250. Set it to 300 or more."),
        ("ardupilot", {"WP_ACC": 2.5}, "WP_ACC is 2.5"),
        ("ardupilot", {"PSC_NE_JERK": 2.0}, "PSC_NE_JERK is 2"),
    ],
)
def test_a_parameter_that_is_changed_in_flight_ends_in_a_hold_and_bars_a_start(kind, values, words):
    with contextlib.closing(Bench(kind)) as bench:
        assert bench.start().done
        bench.autopilot.parameters.update(values)
        bench.run(5, 4 + 0j)
        assert bench.autopilot.chosen == "hold" and "released" in bench.reasons
        assert words in bench.telemetry.parameter_fault and "a check failed" in bench.control.status
        bench.run(5)
        assert words in bench.start().words


def test_a_parameter_that_is_not_told_bars_a_start_unless_its_later_name_is():
    with contextlib.closing(Bench("ardupilot", boot=False)) as bench:
        del bench.autopilot.parameters["WPNAV_ACCEL"]
        bench.boot()
        assert "has not told its WPNAV_ACCEL" in bench.start().words
        bench.autopilot.parameters["WP_ACC"] = 3.0
        bench.run(5)
        assert bench.start().done


def test_after_a_loss_of_rc_the_uav_stays_on_its_layer(bench):
    bench.start()
    bench.autopilot.rc_lost = True
    bench.run(10, 4 + 0j)
    assert not bench.flying and bench.frames.place[0, 2] == pytest.approx(10, abs=0.1) and bench.speed_mps < 0.1


def test_after_a_loss_of_gps_the_uav_sinks_and_drifts_within_the_area_that_its_peers_avoid(bench):
    bench.frames.place[0, 2] = 20
    assert bench.start().done
    slow = Airspace((47.4, 8.5), speed_mps=1)
    last_seen = locate_others(slow, None, {0: Sighting(Fix(20, -30, 20, True, False), bench.now_s)})
    bench.autopilot.fix = False
    bench.run(15, 0j)
    x_m, y_m, height_m = bench.frames.place[0]
    assert not bench.flying and height_m < 6 and x_m > 60
    (disc,) = Separation(slow, 9).discs(Motion(0j, slow.layer_m(9), 0j, bench.now_s), last_seen, bench.now_s)
    assert abs(complex(x_m, y_m) - disc.offset) < disc.radius_m


@pytest.mark.parametrize("worse", [{"accuracy_m": 3}, {"vertical_accuracy_m": 3}, {"accuracy_m": 0}])
def test_a_fix_that_worsens_in_flight_stops_the_uav_until_it_is_good_again(bench, worse):
    bench.start()
    bench.run(3, 4 + 0j)
    set_autopilot(**worse)(bench)
    bench.run(7, 4 + 0j)
    assert "poor_accuracy" in bench.reasons and bench.speed_mps < 0.1
    set_autopilot(accuracy_m=0.5, vertical_accuracy_m=0.5)(bench)
    bench.run(5, 4 + 0j)
    assert bench.speed_mps > 3.5


@pytest.mark.parametrize("cut", [("receives",), ("transmits",), ("receives", "transmits")], ids="+".join)
@pytest.mark.parametrize("seconds", [1.0, 1.2, 1.4, 1.8, 2.4, 5])
def test_after_a_cut_link_no_setpoint_takes_the_uav_out_of_its_failsafe(bench, cut, seconds):
    bench.start()
    bench.run(3, 4 + 0j)
    set_autopilot(**dict.fromkeys(cut, False))(bench)
    bench.run(seconds, 4 + 0j)
    set_autopilot(receives=True, transmits=True)(bench)
    bench.run(10, 4 + 0j)
    assert not bench.commands() and bench.speed_mps < 0.1
    assert bench.control.status == "the link to the autopilot was cut"
    assert bench.start().done


def test_a_link_that_drops_two_setpoints_does_not_end_the_flight(bench):
    bench.start()
    set_autopilot(receives=False, transmits=False)(bench)
    bench.run(0.4, 4 + 0j)
    set_autopilot(receives=True, transmits=True)(bench)
    bench.run(5, 4 + 0j)
    assert bench.flying and bench.speed_mps > 3.5


def test_a_uav_that_is_blown_away_is_handed_to_its_autopilots_hold(bench):
    bench.start()
    keep_moving([0, 5, 0])(bench)
    bench.run(1.6, 0j)
    assert bench.flying
    bench.run(1.4, 0j)
    assert bench.autopilot.chosen == "hold" and bench.control.status == "the UAV did not follow its setpoints"


@pytest.mark.parametrize("kind", ["px4", "ardupilot"])
@pytest.mark.slow
def test_hard_turns_in_strong_gusts_are_not_taken_for_a_failure(kind):
    with contextlib.closing(Bench(kind, conditions=Conditions(0.3, 10, 0.5))) as bench:
        assert bench.start().done
        for direction in np.random.default_rng(0).uniform(0, 2 * np.pi, 40):
            bench.run(2, 9 * np.exp(1j * direction))
        assert bench.flying


@pytest.mark.parametrize(("speed_mps", "measured_m"), [(3.55, 8.8), (3.64, 9.3), (3.31, 9.0)])
def test_the_braking_distance_covers_what_px4s_own_simulator_took_and_ours_takes(bench, speed_mps, measured_m):
    bench.start()
    bench.run(8, complex(speed_mps))
    began_m = bench.frames.place[0, 0]
    bench.run(6, node=False)
    stopped_m = bench.frames.place[0, 0] - began_m
    assert max(measured_m, stopped_m) < Braking(bench.space).distance_m(speed_mps)
    if bench.is_px4:
        assert stopped_m == pytest.approx(measured_m, abs=1)


@pytest.mark.parametrize("kind", ["px4", "ardupilot"])
@pytest.mark.parametrize("dies_at_s", [4, 6, 8, 10, 12])
def test_with_no_margin_for_error_a_node_may_still_die_on_its_way_to_the_fence(kind, dies_at_s):
    space = Airspace((47.4, 8.5), size=40, cell_m=4, speed_mps=8, error_m=0.1)
    with contextlib.closing(Bench(kind, space)) as bench:
        set_autopilot(accuracy_m=0.02, vertical_accuracy_m=0.02)(bench)
        bench.run(2)
        assert bench.start().done
        bench.run(dies_at_s, 8 + 0j)
        bench.run(10, node=False)
        assert 40 < bench.frames.place[0, 0] < 78.1  # the 2 m that are kept for the wind are not needed in calm air
