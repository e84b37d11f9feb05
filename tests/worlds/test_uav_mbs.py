import numpy as np
import pytest
from shell import REFERENCE

from covey.onboard import CoveyError
from covey.onboard.policy.world_spec import HOLD
from covey.onboard.radio.model import Radio
from covey.sim_bridge.scoring import play_episodes
from covey.worlds import make_world
from covey.worlds.summary import estimate
from covey.worlds.uav_mbs import rules


@pytest.fixture(scope="module")
def recorded():
    return dict(np.load(REFERENCE / "uav_mbs.npz"))


def test_observations_and_neighbours_match_the_authors(recorded):
    world = make_world("uav-mbs")
    for step in range(101):
        world.place(recorded["poi"], recorded["position"][:, step], recorded["velocity"][:, step])
        np.testing.assert_allclose(world.observe(), recorded["observation"][:, step], atol=1e-7)
        np.testing.assert_array_equal(world.neighbours(), recorded["neighbours"][:, step])


def test_each_step_moves_as_the_authors_except_where_theirs_stalls(recorded):
    world = make_world("uav-mbs")
    for step in range(100):
        world.place(recorded["poi"], recorded["position"][:, step], recorded["velocity"][:, step])
        world.step(recorded["action"][:, step].astype(np.int64))
        same = ~recorded["stalled"][:, step]
        for name in "position", "velocity":
            np.testing.assert_allclose(getattr(world.state, name)[same], recorded[name][:, step + 1][same], atol=1e-12)
        np.testing.assert_allclose(world.state.energy[same], recorded["energy"][:, step][same], atol=1e-9)
        np.testing.assert_allclose(world.state.energy[~same], 1)


def test_rewards_and_scores_follow_from_the_authors_states(recorded, monkeypatch):
    world = make_world("uav-mbs")
    world.place(recorded["poi"], recorded["position"][:, 0])
    steps = iter(range(100))

    def move_as_recorded(state, ranges, actions):
        step = next(steps)
        state.position[:] = recorded["position"][:, step + 1]
        state.energy[:] = recorded["energy"][:, step]

    monkeypatch.setattr(rules, "move", move_as_recorded)
    for step in range(100):
        reward = world.step(np.zeros((3, 20), np.int64))
        np.testing.assert_allclose(reward, recorded["reward"][:, step], atol=1e-5)
        np.testing.assert_allclose(world.reward_parts().sum(-1), reward, atol=1e-5)
    scores = world.scores()
    expected = recorded["coverage_fairness_energy"].T
    np.testing.assert_allclose([scores["coverage"], scores["fairness"], scores["energy"]], expected, rtol=1e-6)
    np.testing.assert_allclose(scores["cfe"], expected[0] * expected[1] / expected[2], rtol=1e-6)


@pytest.mark.parametrize(("baseline", "low", "high"), [("random", 0.10, 0.12), ("scripted", 0.39, 0.50)])
@pytest.mark.slow
def test_baselines_score_as_published(baseline, low, high):
    assert low < play_episodes(baseline, lambda: make_world("uav-mbs"), 240, Radio())["cfe"].mean() < high


def test_an_episode_depends_only_on_its_seed_and_number():
    world = make_world("uav-mbs")
    world.reset(3, range(5))
    together = world.observe().copy()
    world.reset(3, [4])
    np.testing.assert_array_equal(world.observe()[0], together[4])
    world.reset(4, [4])
    assert (world.observe()[0] != together[4]).any()


def test_trainings_large_seeds_draw_none_of_evals_episodes():
    world = make_world("uav-mbs")
    starts = set()
    for seed in 0, 1, 1 << 32, (1 << 32) + 1, 1 << 33, 1 << 34:
        world.reset(seed, range(6))
        starts |= {places.tobytes() for places in world.positions()}
    assert len(starts) == 36


def test_hold_stops_a_uav_where_action_16_coasts():
    world = make_world("uav-mbs", {"agents": 2})
    world.place(np.zeros((1, 120, 2)), np.full((1, 2, 2), 0.5), 0.01)
    world.step(np.array([[HOLD, 16]]))
    np.testing.assert_allclose(world.state.position[0], [[0.5, 0.5], [0.51, 0.51]])
    np.testing.assert_allclose(world.state.velocity[0], [[0, 0], [0.01, 0.01]])


def test_another_team_keeps_the_density_and_the_speed_in_cells():
    world = make_world("uav-mbs", agents=80)
    assert (world.settings.size, world.settings.pois, world.settings.clusters) == (400, 480, 12)
    world.reset(0, [0])
    before = world.positions().copy()
    world.step(np.zeros((1, 80), np.int64))
    assert (world.positions() - before == [4, 0]).all()


@pytest.mark.parametrize("settings", [{}, {"r_obs": 6, "r_cov": 8, "size": 40, "agents": 3}])
def test_features_are_a_linear_map_of_the_observation_and_ignore_the_index(settings):
    world = make_world("uav-mbs", settings)
    hints = world.training_hints()
    world.reset(0, range(4))
    for _ in range(30):
        world.step(np.full((4, world.spec.agents), 3))  # into a corner, where the walls show
        np.testing.assert_allclose(
            world.features(hints), world.observe() @ hints.feature_weights[0] + hints.feature_biases[0], atol=1e-4
        )
    np.testing.assert_array_equal(world.features(hints)[..., -2:], world.positions())
    assert not hints.feature_weights[0][-10:].any()


def test_credit_is_own_fresh_pois_less_the_cost_of_speed():
    world = make_world("uav-mbs", {"agents": 2, "pois": 3})
    world.place(np.array([[[0.45, 0.5], [0.5, 0.5], [0.9, 0.9]]]), np.array([[[0.47, 0.5], [0.51, 0.5]]]))
    world.step(np.array([[16, 0]]))
    np.testing.assert_allclose(world.credit(), [[3 * (1 - 0.8 / 100), -3 * 0.9]], rtol=1e-6)


@pytest.mark.parametrize(
    ("settings", "words"),
    [({"agnets": 3}, "Did you mean 'agents'"), ({"agents": 0}, "agents cannot be 0"), ({"size": 2000}, "too large")],
)
def test_bad_settings_are_named(settings, words):
    with pytest.raises(CoveyError, match=words):
        make_world("uav-mbs", settings)


def test_intervals_use_students_t():
    assert estimate([1.0]) == (1.0, None)
    assert estimate([1, 2, 3]).margin == pytest.approx(4.303 / 3**0.5)
    assert estimate([0, 2] * 5).margin == pytest.approx(2.262 / 3, rel=2e-3)
