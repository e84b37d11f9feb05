import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from covey.onboard import CoveyError
from covey.sim_bridge import evaluate
from covey.worlds import make_world, world_settings
from covey.worlds.contract import episode_random
from covey.worlds.navigation.start import Start, draw_start


def placed(positions, goals=None, lag_s=0.2):
    """One episode with UAVs at these places. By default their goals are in a far corner."""
    world = make_world("navigation", {"agents": len(positions)})
    goals = np.full((len(positions), 2), 5.9) if goals is None else np.array(goals, float)
    world.place([Start(np.array(positions, float), goals, lag_s)], noise_seeds=[1])
    return world


def fly(world, velocities, steps):
    for _ in range(steps):
        world.step(np.array([velocities], float))


def play_scripted(world, seed, episodes):
    world.reset(seed, episodes)
    for _ in range(world.spec.steps):
        world.step(world.scripted())
    return world.scores()


def gaps(points):
    return np.linalg.norm(points[:, None] - points, axis=-1)[np.triu_indices(len(points), 1)]


@settings(max_examples=40)
@given(st.integers(2, 300), st.floats(1.001, 6), st.sampled_from([0, 1]), st.integers(0, 99))
def test_starts_and_goals_are_spaced_and_inside_any_room_that_is_allowed(agents, area_m2, crossing, episode):
    size = max(2, (agents * area_m2) ** 0.5)
    room = world_settings("navigation", {"agents": agents, "size": size, "crossing": crossing})
    start = draw_start(room, episode_random(0, episode))
    for points in start.positions, start.goals:
        assert points.shape == (agents, 2)
        assert gaps(points).min() >= 0.6 - 1e-9
        assert points.min() >= 0 and points.max() <= size
    assert 0.1 <= start.lag_s <= 0.4


def test_a_quarter_of_the_episodes_cross_a_circle():
    starts = [draw_start(world_settings("navigation"), episode_random(0, episode)) for episode in range(800)]
    crossing = [start for start in starts if np.allclose(start.positions + start.goals, 6)]
    assert len(crossing) / len(starts) == pytest.approx(0.25, abs=0.04)
    np.testing.assert_allclose(np.linalg.norm(crossing[0].positions - 3, axis=1), 2.5)


def test_another_team_keeps_the_density_and_a_crowded_room_is_refused():
    assert make_world("navigation", agents=32).settings.size == 12
    with pytest.raises(CoveyError, match="square of 3 m is too small for 10 agents"):
        make_world("navigation", {"agents": 10, "size": 3})


def test_the_velocity_follows_the_action_with_its_lag():
    world = placed([(3, 3)], lag_s=0.4)
    fly(world, [(0.5, 0)], steps=4)
    np.testing.assert_allclose(world.state.velocity[0, 0], [0.5 * (1 - np.exp(-1)), 0])


def test_speed_and_acceleration_are_limited_in_every_direction():
    world = placed([(0.5, 0.5)], lag_s=0.1)
    speeds = [0.0]
    for _ in range(30):
        fly(world, [(1, 1)], steps=1)
        speeds.append(np.linalg.norm(world.state.velocity))
    assert np.diff(speeds).max() == pytest.approx(0.2)
    assert speeds[-1] == pytest.approx(1)


def test_a_wall_stops_a_uav():
    world = placed([(0.2, 3)])
    fly(world, [(-1, 0)], steps=20)
    assert world.positions().tolist() == [[[0, 3]]]
    assert not world.state.velocity.any()


@pytest.mark.parametrize("miss_m", [0.299, 0.301])
def test_a_collision_counts_even_between_two_steps(miss_m):
    world = placed([(1, 3), (4.9, 3 + miss_m), (3, 0.5)])
    least_m = np.inf
    for _ in range(35):
        fly(world, [(1, 0), (-1, 0), (0, 0)], steps=1)
        least_m = min(least_m, gaps(world.positions()[0]).min())
    assert least_m > 0.3
    assert world.scores()["collided"] == (2 / 3 if miss_m < 0.3 else 0)


def test_a_uav_has_arrived_only_if_it_ends_at_its_goal():
    world = placed([(1, 1), (1, 3), (1, 5)], goals=[(1.1, 1), (2, 3), (1.2, 5)])
    for _ in range(50):
        actions = world.scripted()
        actions[0, 2] = 0.5, 0  # this one flies through its goal
        world.step(actions)
    scores = world.scores()
    assert scores["arrived"] == 2 / 3
    times_s = world.state.steps_to_arrive[0] / 10
    assert times_s[0] == 0 and 1 < times_s[1] < 1.6 and times_s[2] == 5
    assert scores["time_s"] == pytest.approx(times_s.mean())


def test_a_uav_senses_only_itself_with_the_stated_noise():
    world = make_world("navigation")
    world.reset(0, range(400))
    position, velocity, goal, to_goal = np.split(world.observe(), 4, axis=-1)
    assert (position - world.positions()).std() == pytest.approx(0.01, rel=0.05)
    assert velocity.std() == pytest.approx(0.02, rel=0.05)
    np.testing.assert_allclose(goal, world.state.goal, rtol=1e-6)
    distance_m = np.linalg.norm(goal - position, axis=-1, keepdims=True)
    np.testing.assert_allclose(to_goal, (goal - position) / distance_m * np.log1p(distance_m), atol=1e-5)
    np.testing.assert_array_equal(placed([(1, 1), (1.4, 1)]).observe()[0, 0], placed([(1, 1), (5, 5)]).observe()[0, 0])


def test_neighbours_are_within_two_metres():
    hears = placed([(1, 1), (2.99, 1), (1, 3.01)]).neighbours()[0]
    assert hears.tolist() == [[True, True, False], [True, True, False], [False, False, True]]


def test_an_episode_is_the_same_in_any_batch():
    together = play_scripted(make_world("navigation"), 3, range(6))
    alone = play_scripted(make_world("navigation"), 3, [4])
    assert {name: values[4] for name, values in together.items()} == {name: values[0] for name, values in alone.items()}


def test_flying_straight_arrives_but_collides():
    scores = play_scripted(make_world("navigation"), 0, range(100))
    assert scores["arrived"].mean() == 1
    assert 0.5 < scores["collided"].mean() < 0.7


@pytest.mark.parametrize("actions", [np.zeros((1, 3, 2)), np.zeros((1, 2)), np.full((1, 2, 2), np.nan)])
def test_actions_of_another_shape_or_nan_are_refused(actions):
    with pytest.raises(ValueError, match="finite velocities"):
        placed([(1, 1), (2, 2)]).step(actions)


@pytest.mark.slow
def test_the_shipped_policy_avoids_others_by_its_radio():
    lossy = evaluate("navigation", episodes=300, loss=0.3)
    assert lossy["arrived"] >= 0.98
    assert lossy["collided"] <= 0.03  # 300 episodes measure it to within 0.008
    assert evaluate("navigation", episodes=50, loss=1)["collided"] > 0.3
