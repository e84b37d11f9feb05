"""The envelope, flying stand-in airframes in simulated time."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from covey.onboard.node.vehicle import Fix, Sighting
from covey.onboard.safety.airspace import Airspace
from covey.onboard.safety.envelope import SETPOINT_PERIOD_S, TIMEOUT_S, Envelope, Motion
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


def fly(space, starts, policy, seed=0, hears=lambda random, tick: True, seconds=60, guarded=True, dies_at=None):
    """Returns the airframes, every setpoint [steps, uavs], and all reasons."""
    random, count = np.random.default_rng(seed), len(starts)
    frames = Airframes(space, np.array(starts, float), Conditions(), random)
    envelopes, known = [Envelope(space, agent) for agent in range(count)], [{} for _ in starts]
    sent, reasons = [], set()
    for step in range(round(seconds / SETPOINT_PERIOD_S)):
        now_s, measured, (tick, phase) = step * SETPOINT_PERIOD_S, frames.measured(), divmod(step, TICK_STEPS)
        places = measured[:, 0] + 1j * measured[:, 1]
        if not phase:
            wanted = [policy(agent, places, random) for agent in range(count)]
            for receiver, sender in np.argwhere(~np.eye(count, dtype=bool)):
                if not tick or hears(random, tick):
                    known[receiver][sender] = Sighting(Fix(*measured[sender], True, True), now_s)
        for agent, envelope in enumerate(envelopes):
            if dies_at is not None and now_s >= dies_at:
                frames.setpoint[agent] *= now_s < dies_at + TIMEOUT_S
                continue
            own = Motion(places[agent], measured[agent, 2], complex(*frames.velocity[agent, :2]), now_s)
            velocity, climb, why = envelope.step(wanted[agent], own, known[agent] if guarded else {}, now_s, 0.2)
            frames.setpoint[agent], reasons = (velocity.real, velocity.imag, climb), reasons | why
        sent.append(frames.setpoint[:, 0] + 1j * frames.setpoint[:, 1])
        for _ in range(round(SETPOINT_PERIOD_S / STEP_S)):
            frames.step()
    return frames, np.array(sent), reasons


def ring(count, radius, height=10):
    return [(radius * np.cos(angle), radius * np.sin(angle), height) for angle in np.arange(count) * 2 * np.pi / count]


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


def test_the_same_uavs_collide_when_they_are_told_of_no_peer():
    assert fly(ONE_LAYER, ring(4, 40), ram, guarded=False)[0].separation_breaches
    _, sent, reasons = fly(ONE_LAYER, ring(4, 40), ram)
    assert reasons >= {"separation", "speed", "acceleration"} and np.abs(sent).max() > 3.9


@pytest.mark.parametrize("cut", [2, 3, 4, 5])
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
    above = {1: Sighting(Fix(0, 0, 17.5, True, True), 0)}
    assert Envelope(LAYERS, 0).step(0j, Motion(0j, 12, 0j, 0), above, 0, 0.2).climb_mps < 0


@pytest.mark.parametrize("dies_at", np.arange(8, 15))
def test_a_node_may_die_at_any_moment_on_its_way_to_the_fence(dies_at):
    assert not fly(LAYERS, [(1, 0, 10)], POLICIES["flee"], seconds=25, dies_at=dies_at)[0].fence_breaches


def test_it_slides_along_the_fence_and_comes_back_from_outside():
    frames, _, reasons = fly(LAYERS, [(45, -40, 10)], lambda *_: 3 + 2j, seconds=30)
    assert "fence" in reasons and frames.place[0, 1] > 15 and 43 < frames.place[0, 0] < 50
    outside = fly(LAYERS, [(60, 0, 10)], lambda *_: 4 + 0j, seconds=30)[0]
    assert outside.place[0, 0] < 50 and outside.fence_breaches == 1


@pytest.mark.parametrize(("gap_m", "brakes"), [(9.8, True), (10.1, False)])
def test_braking_from_top_speed_allows_for_the_lag_a_setpoint_and_the_time_out(gap_m, brakes):
    own = Motion(complex(50 - 1.5 - 2 - gap_m), 10, 4 + 0j, 0)  # 4 m/s for 1.7 s, then 2.55 m/s², is 9.94 m
    assert ("fence" in Envelope(LAYERS, 0).step(4 + 0j, own, {}, 0, 0.2).reasons) == brakes


def test_one_that_a_person_flies_is_avoided_at_every_height_and_one_on_the_ground_is_not():
    def reasons(fix):
        envelope, own = Envelope(LAYERS, 0), Motion(0j, 10, 0j, 0)
        return envelope.step(4 + 0j, own, {5: Sighting(fix, 0)}, 0, 0.2).reasons

    assert "separation" in reasons(Fix(15, 0, 47.5, True, False))
    assert "separation" not in reasons(Fix(15, 0, 47.5, True, True)) | reasons(Fix(15, 0, 0, False, False))


def test_a_stale_position_brakes_at_the_limit():
    envelope = Envelope(LAYERS, 0)
    for _ in range(20):
        envelope.step(4 + 0j, Motion(0j, 10, 0j, 0), {}, 0, 0.2)
    steps = [envelope.step(4 + 0j, Motion(0j, 30, 0j, 0), {}, 1.1, 0.2) for _ in range(9)]
    assert steps[0].velocity.real > 3 and steps[-1] == (0, 0, {"stale_position"})
