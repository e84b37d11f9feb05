"""The envelope, flying simulated airframes in simulated time."""

import os

import numpy as np
import pytest
import shapely
from hypothesis import given, settings
from hypothesis import strategies as st

from covey.onboard.controllers.contract import SETPOINT_PERIOD_S, SETPOINT_TIMEOUT_S, Motion
from covey.onboard.node.vehicle import Fix, Sighting
from covey.onboard.safety.airspace import Airspace
from covey.onboard.safety.envelope import Envelope, Intervention
from covey.onboard.safety.geofence import Geofence
from covey.onboard.safety.separation import locate_others
from covey.sim_bridge.airframes import STEP_S, Airframes, Conditions

ONE_LAYER = Airspace((0, 0), size=50, ceiling_m=14)
LAYERS = Airspace((0, 0), size=50)
TICK_STEPS = 10


def ram(agent, places, random):
    others = np.delete(places, agent)
    return 99 * (others[np.abs(others - places[agent]).argmin()] - places[agent])


POLICIES = {
    "random": lambda agent, places, random: complex(*random.uniform(-6, 6, 2)),
    "ram the nearest": ram,
    "all to the centre": lambda agent, places, random: -99 * places[agent],
    "all to one corner": lambda agent, places, random: 99 * (70 + 70j - places[agent]),
    "flee": lambda agent, places, random: 99 * places[agent],
}


def fly(
    space, starts, policy, seed=0, hears=lambda random, tick: True, seconds=60, guarded=True, dies_at=None, grounds=None
):
    """Returns the airframes, every setpoint [steps, uavs], and all reasons. `grounds` has each take-off's level."""
    random = np.random.default_rng(seed)
    count = len(starts)
    grounds = grounds or [0] * count
    frames = Airframes(space, np.array(starts, float), Conditions(), random)
    envelopes = [Envelope(space, agent) for agent in range(count)]
    known = [{} for _ in starts]
    sent = []
    reasons = set()
    for step in range(round(seconds / SETPOINT_PERIOD_S)):
        now_s = step * SETPOINT_PERIOD_S
        tick, phase = divmod(step, TICK_STEPS)
        measured = frames.measured()
        measured[:, 2] -= grounds
        places = measured[:, 0] + 1j * measured[:, 1]
        if not phase:
            wanted = [policy(agent, places, random) for agent in range(count)]
            for receiver, sender in np.argwhere(~np.eye(count, dtype=bool)):
                if guarded and (not tick or hears(random, tick)):
                    fix = Fix(*measured[sender].tolist(), True, True, ground_m=grounds[sender])
                    known[receiver][sender] = Sighting(fix, now_s)
            others = [locate_others(space, grounds[agent], known[agent]) for agent in range(count)]
        for agent, envelope in enumerate(envelopes):
            if dies_at is not None and now_s >= dies_at:
                if now_s >= dies_at + SETPOINT_TIMEOUT_S:
                    frames.setpoint[agent] = 0
                continue
            own = Motion(places[agent], measured[agent, 2], complex(*frames.velocity[agent, :2]), now_s)
            setpoint = envelope.step(wanted[agent], own, others[agent], now_s, 0.2)
            frames.setpoint[agent] = setpoint.velocity.real, setpoint.velocity.imag, setpoint.climb_mps
            reasons |= {intervention.value for intervention in setpoint.interventions}
        sent.append(frames.setpoint[:, 0] + 1j * frames.setpoint[:, 1])
        for _ in range(round(SETPOINT_PERIOD_S / STEP_S)):
            frames.step()
    return frames, np.array(sent), reasons


def ring(count, radius, height=10):
    return [(radius * np.cos(angle), radius * np.sin(angle), height) for angle in np.arange(count) * 2 * np.pi / count]


@pytest.mark.slow
@settings(max_examples=60)
@given(
    space=st.sampled_from([ONE_LAYER, LAYERS]),
    policy=st.sampled_from(list(POLICIES)),
    count=st.integers(2, 6),
    radius=st.floats(12, 44),
    loss=st.sampled_from([0, 0.3, 0.9, 1]),
    seed=st.integers(0, 1 << 30),
)
def test_no_action_and_no_loss_breaks_the_fence_the_separation_or_a_limit(space, policy, count, radius, loss, seed):
    frames, sent, _ = fly(space, ring(count, radius), POLICIES[policy], seed, lambda r, tick: r.random() >= loss)
    assert frames.fence_breaches == frames.separation_breaches == 0
    assert np.abs(sent).max() <= space.top_speed_mps + 1e-9
    assert np.abs(np.diff(sent, axis=0)).max() <= space.acceleration_mps2 * SETPOINT_PERIOD_S + 1e-9


def random_field(random):
    """A star-shaped field of up to 14 corners, often deeply concave, with up to three no-fly zones in it."""
    corners = random.integers(4, 15)
    angles = (np.arange(corners) + random.uniform(0, 0.8, corners)) * 2 * np.pi / corners
    field = shapely.Polygon(random.uniform(25, 49, (corners, 1)) * np.column_stack([np.cos(angles), np.sin(angles)]))
    for _ in range(random.integers(4)):
        field -= shapely.Point(random.uniform(-30, 30, 2)).buffer(random.uniform(0.3, 8), quad_segs=1)
    return field


def fly_in_a_random_field(seed):
    """Up to three UAVs start in the field, on their layers or on one, and fly a hostile policy over a lossy radio."""
    random = np.random.default_rng(seed)
    field = random_field(random)
    rings = [ring.coords[:-1] for part in shapely.get_parts(field) for ring in (part.exterior, *part.interiors)]
    space = Airspace((0, 0), size=50, ceiling_m=random.choice([14, 120]), fence=tuple(map(tuple, rings)))
    starts = []
    for x, y in random.uniform(-45, 45, (200, 2)):
        is_clear = all(np.hypot(x - other[0], y - other[1]) > 12 for other in starts)
        if len(starts) < 3 and is_clear and field.contains(shapely.Point(x, y).buffer(3.5)):
            starts.append((x, y, space.layer_m(len(starts))))
    policy = POLICIES[random.choice(list(POLICIES))]
    loss = random.choice([0, 0.3, 1])
    dies_at = random.uniform(5, 60) if random.random() < 0.5 else None
    return fly(space, starts, policy, seed, lambda r, tick: r.random() >= loss, seconds=40, dies_at=dies_at)


@pytest.mark.slow
def test_no_uav_leaves_a_random_field_or_enters_its_no_fly_zones():
    """COVEY_TEST_FLIGHTS sets the number of flights."""
    flights = [fly_in_a_random_field(seed) for seed in range(int(os.environ.get("COVEY_TEST_FLIGHTS", 30)))]
    breached = [seed for seed, (frames, *_) in enumerate(flights) if frames.fence_breaches + frames.separation_breaches]
    assert not breached
    assert sum("fence" in reasons for *_, reasons in flights) > len(flights) / 2


def test_a_uav_slides_round_a_no_fly_zone_and_leaves_one_that_it_is_in():
    square = ((-50, -50), (50, -50), (50, 50), (-50, 50))
    space = Airspace((0, 0), size=50, fence=(square, ((-10, 0), (0, -10), (10, 0), (0, 10))))
    frames, _, reasons = fly(space, [(-40, 2, 10)], lambda *_: 4 + 0j, seconds=50)
    assert "fence" in reasons and not frames.fence_breaches and frames.place[0, 0] > 20
    frames, _, _ = fly(space, [(3, 2, 10)], lambda *_: -4 + 0j, seconds=20)
    assert frames.fence_breaches == 1 and np.abs(frames.place[0, :2]).sum() > 12


def test_the_distance_to_the_fence_is_shapelys():
    random = np.random.default_rng(0)
    for _ in range(20):
        field = random_field(random)
        rings = [ring.coords for part in shapely.get_parts(field) for ring in (part.exterior, *part.interiors)]
        fence = Geofence(Airspace((0, 0), size=50, fence=tuple(map(tuple, rings))))
        for point in shapely.points(random.uniform(-55, 55, (30, 2))):
            expected_m = field.boundary.distance(point) * (-1 if field.contains(point) else 1)
            assert fence.distance_outside_m(complex(point.x, point.y)) == pytest.approx(expected_m)


def test_the_same_uavs_collide_when_they_are_told_of_no_peer():
    assert fly(ONE_LAYER, ring(4, 40), ram, guarded=False)[0].separation_breaches
    _, sent, reasons = fly(ONE_LAYER, ring(4, 40), ram)
    assert reasons >= {"separation", "speed", "acceleration"} and np.abs(sent).max() > 3.9


@pytest.mark.parametrize("cut", [2, 3, 4, 5])
@pytest.mark.slow
def test_a_radio_that_dies_as_two_fly_head_on_stops_both(cut):
    frames, sent, _ = fly(ONE_LAYER, ring(2, 44), ram, hears=lambda random, tick: tick < cut, seconds=200)
    assert not frames.separation_breaches and np.abs(sent[-100:]).max() < 0.7


def test_uavs_climb_to_their_layers_and_then_pass_over_each_other_with_no_radio():
    frames, _, _ = fly(LAYERS, ring(5, 12), POLICIES["all to the centre"], hears=lambda random, tick: tick < 16)
    np.testing.assert_allclose(frames.place[:, 2], [10, 17.5, 25, 32.5, 40], atol=1.5)
    assert not frames.separation_breaches and np.abs(frames.place[:, :2]).max() < 10


def test_one_does_not_climb_through_another():
    frames, _, reasons = fly(LAYERS, [(0, 0, 18), (2, 0, 9)], lambda *_: 0j, seconds=20)
    assert "separation" in reasons and not frames.separation_breaches


def test_one_that_has_drifted_towards_the_next_layer_goes_back():
    above = locate_others(LAYERS, 0, {1: Sighting(Fix(0, 0, 17.5, True, True), 0)})
    assert Envelope(LAYERS, 0).step(0j, Motion(0j, 12, 0j, 0), above, 0, 0.2).climb_mps < 0


@pytest.mark.parametrize("dies_at", np.arange(8, 15))
def test_a_node_may_die_at_any_moment_on_its_way_to_the_fence(dies_at):
    assert not fly(LAYERS, [(1, 0, 10)], POLICIES["flee"], seconds=25, dies_at=dies_at)[0].fence_breaches


def test_it_slides_along_the_fence_and_comes_back_from_outside():
    frames, _, reasons = fly(LAYERS, [(45, -40, 10)], lambda *_: 3 + 2j, seconds=30)
    assert "fence" in reasons and frames.place[0, 1] > 15 and 43 < frames.place[0, 0] < 50
    outside = fly(LAYERS, [(60, 0, 10)], lambda *_: 4 + 0j, seconds=30)[0]
    assert outside.place[0, 0] < 50 and outside.fence_breaches == 1


@pytest.mark.parametrize(("gap_m", "brakes"), [(13.3, True), (13.6, False)])
def test_braking_from_top_speed_allows_for_the_lag_the_jerk_a_setpoint_and_the_time_out(gap_m, brakes):
    own = Motion(complex(50 - 1.5 - 2 - gap_m), 10, 4 + 0j, 0)  # 4 m/s for 2.575 s, then 2.55 m/s², is 13.44 m
    assert (Intervention.FENCE in Envelope(LAYERS, 0).step(4 + 0j, own, [], 0, 0.2).interventions) == brakes


def avoids(fix, age_s=0, foreign=False):
    """Whether a UAV at the centre of the lowest layer gives way to this other one as it sets off along x."""
    sighting = Sighting(fix, -age_s)
    others = locate_others(LAYERS, 0, {}, [sighting]) if foreign else locate_others(LAYERS, 0, {5: sighting})
    setpoint = Envelope(LAYERS, 0).step(4 + 0j, Motion(0j, 10, 0j, 0), others, 0, 0.2)
    return Intervention.SEPARATION in setpoint.interventions


def test_one_that_a_person_flies_is_avoided_at_every_height_and_one_on_the_ground_is_not():
    assert avoids(Fix(15, 0, 47.5, True, False))
    assert not avoids(Fix(15, 0, 47.5, True, True)) and not avoids(Fix(15, 0, 0, False, False))


def test_one_that_a_person_or_a_failsafe_flies_is_not_taken_to_keep_our_speed_limit():
    assert not avoids(Fix(60, 0, 10, True, True), age_s=2)
    assert avoids(Fix(60, 0, 10, True, False), age_s=2)
    assert not avoids(Fix(90, 0, 10, True, False), age_s=2)
    assert avoids(Fix(90, 0, 10, True, False, speed_mps=25), age_s=2)


def test_one_with_a_poor_fix_gets_a_wider_berth():
    assert not avoids(Fix(50, 0, 10, True, False)) and avoids(Fix(50, 0, 10, True, False, error_m=15))


def test_a_uav_of_another_swarm_is_avoided_where_it_is_on_the_earth_and_at_every_height():
    latitude, longitude = LAYERS.frame.to_earth(15, 0)
    on_its_own_map = Fix(900, 900, 47.5, True, True, latitude=latitude, longitude=longitude)
    assert avoids(on_its_own_map, foreign=True) and not avoids(on_its_own_map)


@pytest.mark.parametrize("higher_m", [3, 5, 7.5])
def test_layers_that_meet_because_the_ground_is_uneven_are_shared(higher_m):
    starts = [(-40, 0, 10 + higher_m), (40, 0, 17.5)]
    frames, _, reasons = fly(LAYERS, starts, ram, grounds=[higher_m, 0])
    assert "separation" in reasons and not frames.separation_breaches


def test_a_stale_position_brakes_at_the_limit():
    envelope = Envelope(LAYERS, 0)
    for _ in range(20):
        envelope.step(4 + 0j, Motion(0j, 10, 0j, 0), [], 0, 0.2)
    steps = [envelope.step(4 + 0j, Motion(0j, 30, 0j, 0), [], 1.1, 0.2) for _ in range(9)]
    assert steps[0].velocity.real > 3 and steps[-1] == (0, 0, {Intervention.STALE_POSITION})
