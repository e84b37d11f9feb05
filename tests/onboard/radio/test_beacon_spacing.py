"""On flight controllers, beacons are spaced by the time until a pair could conflict."""

import cmath

import numpy as np
import pytest

from covey.onboard.controllers.contract import SETPOINT_PERIOD_S, Motion
from covey.onboard.node.vehicle import Fix, Sighting
from covey.onboard.safety.airspace import Airspace
from covey.onboard.safety.braking import Braking
from covey.onboard.safety.control import SETTLE_S
from covey.onboard.safety.separation import Separation, locate_others

SPACES = [
    Airspace((0, 0)),
    Airspace((0, 0), tick_s=0.2, cell_m=0.5, error_m=4),
    Airspace((0, 0), tick_s=5, cell_m=20, speed_mps=12, manual_speed_mps=30),
]


def seen(space, position, time_s, by_hand, height_m=10):
    fix = Fix(position.real, position.imag, height_m, airborne=True, node_in_control=not by_hand)
    return locate_others(space, None, {1: Sighting(fix, time_s)})[0]


@pytest.mark.parametrize("space", SPACES)
@pytest.mark.parametrize("seed", range(10))
def test_a_uav_that_is_taken_over_and_flown_straight_here_is_asked_before_it_matters(space, seed):
    """For as long as no beacon is asked for, beacons at every moment would not have made this UAV give way."""
    random = np.random.default_rng(seed)
    separation = Separation(space, 0)
    braking_m = Braking(space).distance_m(space.top_speed_mps)
    heading = cmath.rect(1, random.uniform(0, 7))
    start = heading * random.uniform(600, 1500)
    other = seen(space, start, 0, by_hand=False)
    requests = 0
    ticks = 0

    def own_at(time_s):
        return Motion(heading * space.top_speed_mps * time_s, 10, heading * space.top_speed_mps, time_s)

    def truth_at(time_s):
        return seen(space, start - heading * space.manual_speed_mps * time_s, time_s, by_hand=True)

    def gives_way(known, time_s):
        return separation.blocks(separation.discs(own_at(time_s), [known], time_s), heading * braking_m)

    while not gives_way(truth_at(now_s := ticks * space.tick_s), now_s):
        ticks += 1
        if separation.needs_beacon(own_at(now_s), other, now_s):
            other = truth_at(now_s)
            requests += 1
            continue
        for time_s in np.arange(now_s, now_s + space.tick_s + SETPOINT_PERIOD_S, 0.1):
            assert not gives_way(truth_at(time_s), time_s)
            assert not gives_way(other, time_s)  # nor does the UAV brake for want of news
    assert 1 <= requests <= 2 < ticks


@pytest.mark.parametrize("space", SPACES)
def test_every_uav_that_could_stop_a_landing_is_asked_before_it(space):
    separation = Separation(space, 0)
    own = Motion(0j, 40, 0j, 0)
    within_s = SETTLE_S + space.tick_s
    unasked = 0
    for distance_m in range(10, 3000, 7):
        for age_s in 0, 2 * space.tick_s, 30:
            other = seen(space, complex(distance_m), -age_s, by_hand=True)
            if not separation.needs_beacon(own, other, 0, look_ahead_s=within_s):
                unasked += 1
                assert not separation.beneath(own, [other], space.tick_s, within_s)
    assert unasked > 100


def test_a_far_uav_is_asked_less_often_the_lower_the_stated_speed_by_hand():
    def first_request_s(space):
        other = seen(space, 400 + 0j, 0, by_hand=False)
        return next(s for s in range(999) if Separation(space, 0).needs_beacon(Motion(0j, 10, 0j, s), other, s))

    assert first_request_s(Airspace((0, 0))) == 21
    assert first_request_s(Airspace((0, 0), manual_speed_mps=5)) == 68
