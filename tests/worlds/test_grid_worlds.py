import numpy as np
import pytest
from magent2.environments import adversarial_pursuit_v4
from shell import REFERENCE

from covey.onboard import CoveyError, load_policy
from covey.onboard.policy.world_spec import HOLD
from covey.onboard.radio.model import Radio
from covey.sim_bridge.scoring import play_episodes
from covey.worlds import make_world
from covey.worlds.ctc import rules as ctc
from covey.worlds.pursuit.prey import FrozenPrey

GRIDS = ["surviving", "ctc", "pursuit"]


def started(name, copies=1, **settings):
    world = make_world(name, settings)
    world.reset(0, range(copies))
    return world


def test_surviving_moves_eats_rewards_and_observes_as_the_authors():
    recorded = dict(np.load(REFERENCE / "surviving.npz"))
    world = started("surviving")
    state = world.state
    for step in range(60):
        state.cell[0], state.carried[0], state.food[0] = (recorded[name][step] for name in ("cell", "carried", "food"))
        np.testing.assert_array_equal(world.observe()[0], recorded["observation"][step])
        np.testing.assert_allclose(world.step(recorded["action"][None, step])[0], recorded["reward"][step])
        np.testing.assert_array_equal(state.cell[0], recorded["cell"][step + 1])
        np.testing.assert_array_equal(state.carried[0], recorded["carried"][step + 1])


def test_ctc_moves_picks_deposits_and_observes_as_the_authors():
    recorded = dict(np.load(REFERENCE / "ctc.npz"))
    world = started("ctc")
    state = world.state
    for step in range(120):
        for name in "cell", "carried", "treasure":
            getattr(state, name)[0] = recorded[name][step]
        state.points[0, ..., :2] = recorded["resource"][step]
        ctc.count_contents(state, world._contents)
        np.testing.assert_array_equal(world.observe()[0, :30], recorded["hunter_observation"][step])
        np.testing.assert_array_equal(world.observe()[0, 30:, :259], recorded["bank_observation"][step])
        np.testing.assert_allclose(world.step(recorded["action"][None, step])[0], recorded["reward"][step], atol=1e-6)
        np.testing.assert_array_equal(state.cell[0], recorded["cell"][step + 1])
        np.testing.assert_array_equal(state.carried[0], recorded["carried"][step + 1])
    assert world.scores()["deposited"] == pytest.approx((recorded["reward"][:, 30:] + 0.01).sum(), abs=1e-3)


@pytest.mark.parametrize(("name", "field"), [("surviving", "food"), ("ctc", "treasure")])
def test_the_authors_scattering_lies_within_the_spread_of_ours(name, field):
    recorded = dict(np.load(REFERENCE / f"{name}.npz"))
    world = started(name, 200)

    def summary(fields):  # how much there is, and in how many cells
        flat = np.maximum(fields, 0).reshape(len(fields), -1)
        return np.stack([flat.sum(1), (flat > 0).sum(1)], -1)

    ours = []
    for actions in recorded["action"]:
        world.step(np.tile(actions, (200, 1)))
        ours.append(summary(getattr(world.state, field)))
    theirs = summary(recorded[field][1:])
    for steps in slice(0, 5), slice(5, 20), slice(20, None):
        means = np.mean(ours[steps], 0)
        assert (np.abs(theirs[steps].mean(0) - means.mean(0)) < 3 * means.std(0)).all()


def test_random_play_in_surviving_scores_the_published_figure():
    rewards = play_episodes("random", lambda: make_world("surviving"), 20, Radio())["reward"]
    assert rewards.mean() == pytest.approx(-0.158, abs=0.003)


def test_banks_share_a_deposit_and_move_only_after_it():
    world = started("ctc", hunters=1, red_banks=2, blue_banks=1)
    world.state.cell[0] = [(9, 9), (10, 10), (8, 9), (11, 9)]
    world.state.carried[0, 0] = (3, 2)
    np.testing.assert_allclose(world.step(np.array([[6, 1, 4, 0]]))[0], [2.99, 1.49, 1.49, -0.01], atol=1e-6)
    assert world.state.carried[0, 0].tolist() == [0, 2]


def test_pursuit_is_the_stock_game_with_a_wider_view():
    world = started("pursuit")
    stock = adversarial_pursuit_v4.parallel_env()
    game = world.engines.games[0]
    stock.env.reset()
    stock.env.add_walls("custom", pos=game._get_walls_info())
    for handle, cells in zip(stock.handles, world.engines.cells, strict=True):
        stock.env.add_agents(handle, "custom", pos=cells[0])
    assert stock.team_sizes == [25, 50] and world.spec.groups[0].actions == stock.action_space("predator_0").n
    offsets = world.settings.sides()[0].view()[1]
    ours = world.observe()[0, :, 20:].reshape(25, 3, -1)
    assert np.abs(offsets).max() == 12.5
    near = np.hypot(*offsets.T) < 5
    x, y = (offsets[near] + 4.5).astype(int).T
    theirs = stock.env.get_observation(stock.handles[0])[0][:, y, x][..., [0, 1, 3]]
    np.testing.assert_array_equal(ours[..., near], theirs.transpose(0, 2, 1))


@pytest.mark.slow
def test_a_predator_gains_1_for_a_hit_and_pays_for_each_attempt():
    world = started("pursuit")
    hits = 0
    for _ in range(30):
        actions = world.scripted()
        np.testing.assert_allclose(world.step(actions), 0.8 * (actions >= 5), atol=1e-6)
        hits += (actions >= 5).sum()
    assert hits and world.scores()["reward"] == pytest.approx(0.8 * hits / 25)
    assert world.step(np.full((1, 25), 5)).min() == pytest.approx(-0.2)


def test_the_frozen_prey_are_hit_less_than_half_as_often_as_random_prey(monkeypatch):
    def caught():
        return play_episodes("scripted", lambda: make_world("pursuit"), 4, Radio())["reward"].mean()

    trained = caught()
    random = np.random.default_rng(0)
    monkeypatch.setattr(FrozenPrey, "act", lambda self, seen, step: random.integers(9, size=seen.shape[:2]))
    assert trained < caught() / 2


@pytest.mark.parametrize("name", GRIDS)
@pytest.mark.slow
def test_an_episode_is_the_same_alone_and_in_a_batch_and_hold_stays_put(name):
    alone = make_world(name)
    batch = make_world(name)
    alone.reset(5, [2])
    batch.reset(5, [1, 2, 3])
    for _ in range(20):
        rewards = [world.step(world.scripted()) for world in (alone, batch)]
        np.testing.assert_array_equal(alone.observe()[0], batch.observe()[1])
        np.testing.assert_allclose(batch.reward_parts().sum(-1), rewards[1], atol=1e-6)
    places = alone.positions()[0].copy()
    spec = alone.spec
    near = [[spec.distance(a, b) <= spec.r_com for b in places] for a in places]
    np.testing.assert_array_equal(alone.neighbours()[0], near)
    alone.step(np.full((1, spec.agents), HOLD))
    np.testing.assert_array_equal(alone.positions()[0], places)


@pytest.mark.parametrize("name", GRIDS)
@pytest.mark.slow
def test_the_shipped_policy_beats_scripted_which_beats_random(name):
    random, scripted, ours = (
        play_episodes(player, lambda: make_world(name), 8, Radio(seed=11))["reward"].mean()
        for player in ("random", "scripted", load_policy(name))
    )
    assert random < scripted < ours


@pytest.mark.parametrize("name", GRIDS)
@pytest.mark.parametrize("agents", [3, 400])
def test_another_team_keeps_the_observation(name, agents):
    usual = make_world(name).spec
    other = make_world(name, {"steps": 2}, agents)
    assert other.spec.agents == agents
    assert [group.observation for group in other.spec.groups] == [group.observation for group in usual.groups]
    assert np.isfinite(play_episodes("scripted", lambda: other, 1, Radio())["reward"]).all()


@pytest.mark.parametrize(
    ("name", "settings", "words"),
    [
        ("pursuit", {"size": 12}, "Use a larger map"),
        ("ctc", {"hunter": 3}, "Did you mean 'hunters'"),
        ("ctc", {"hunters": 999}, "1,019 agents"),
        ("surviving", {"r_obs": 0}, "r_obs cannot be 0"),
    ],
)
def test_bad_settings_are_named(name, settings, words):
    with pytest.raises(CoveyError, match=words):
        make_world(name, settings)
