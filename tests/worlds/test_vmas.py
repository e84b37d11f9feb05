import numpy as np
import pytest
import torch
import vmas
from handmade_policy import handmade
from pages import blocks, commands
from shell import covey_json

from covey.onboard import CoveyError
from covey.onboard.radio.model import Radio
from covey.sim_bridge.bridge_flight import fly_on_bridge
from covey.sim_bridge.scoring import play_episodes
from covey.worlds import make_world
from covey.worlds.actions import random_actions
from covey.worlds.contract import episode_seed

HOMING = "vmas_scenarios:Homing"


def any_actions(world, random):
    return random_actions(world.spec, random.random(world.agent_status().active.shape), None)


def test_a_batch_is_the_one_that_vmas_plays_from_the_same_seed():
    world = make_world("vmas/navigation", {"shared_rew": False}, agents=3)
    assert world.spec.steps == 100 and world.spec.settings == {"shared_rew": False, "n_agents": 3}
    assert world.spec.groups[0].action_bounds == ((-1, 1), (-1, 1))
    world.reset_as_batch(5, range(4))
    theirs = vmas.make_env("navigation", 4, n_agents=3, shared_rew=False)
    observations = theirs.reset(seed=episode_seed(5, 0))
    random = np.random.default_rng(0)
    for _ in range(5):
        np.testing.assert_array_equal(world.observe(), torch.stack(observations, 1))
        np.testing.assert_array_equal(world.positions(), world.observe()[..., :2])
        actions = any_actions(world, random)
        observations, rewards, _, _ = theirs.step(list(torch.tensor(actions).float().unbind(1)))
        np.testing.assert_array_equal(world.step(actions), torch.stack(rewards, 1))


def test_everyone_hears_everyone_unless_there_is_a_range():
    everyone, ranged = (make_world("vmas/navigation", settings) for settings in ({}, {"r_com": 1}))
    for world in everyone, ranged:
        world.reset(0, range(3))
    distances = np.linalg.norm(ranged.positions()[:, :, None] - ranged.positions()[:, None], axis=-1)
    assert everyone.neighbours().all() and not ranged.neighbours().all()
    np.testing.assert_array_equal(ranged.neighbours(), distances <= 1)


@pytest.mark.slow
def test_hil_and_eval_agree_in_a_users_noisy_scenario():
    settings = {"max_steps": 12, "r_com": 1, "prize": 2}
    policy = handmade(make_world(HOMING, settings).spec, "continuous")
    radio = Radio(loss=0.3, seed=3)
    batched = play_episodes(policy, lambda: make_world(HOMING, settings), 8, radio)
    flight = fly_on_bridge(policy, make_world(HOMING, settings), 8, radio)
    assert batched["steps"].min() < batched["steps"].max() == 12
    for name, values in batched.items():
        np.testing.assert_allclose(flight.scores[name], values, atol=1e-4)


def test_a_copy_that_is_done_earns_and_sees_nothing_more():
    world = make_world("vmas_scenarios:make_homing", {"wanted": True, "max_steps": 30}, agents=3)
    assert world.spec.groups[0].observation == (("position", 2), ("velocity", 2))
    world.reset_as_batch(0, range(16))
    push = np.full((16, 3, 2), 0.5)
    for _ in range(29):
        world.step(push)
    done = world.agent_status().terminated[:, 0].copy()
    seen = world.observe().copy()
    rewards = world.step(push)
    assert done.any() and not done.all()
    assert not rewards[done].any() and rewards[~done].all()
    np.testing.assert_array_equal(world.observe()[done], seen[done])
    assert ((world.scores()["steps"] < 30) == done).all()


@pytest.mark.parametrize(
    ("settings", "speaker", "listener"),
    [
        ({}, (5, ()), (2, ())),
        ({"continuous_actions": False}, (27, ()), (9, ())),
        ({"multidiscrete_actions": True}, (9, (3, 3, 3)), (6, (3, 3))),
    ],
)
def test_groups_have_their_own_actions_of_each_kind(settings, speaker, listener):
    world = make_world("vmas/simple_speaker_listener", settings)
    assert [(group.actions, group.action_counts) for group in world.spec.groups] == [speaker, listener]
    world.reset(0, range(2))
    assert (world.step(any_actions(world, np.random.default_rng(0))) < 0).all()


def test_a_training_round_has_many_goals_where_vmas_draws_one_for_a_batch():
    world = make_world("vmas/simple_reference")
    world.reset_as_batch(0, range(48))
    assert len(np.unique(world.observe()[:, 0, 8:11], axis=0)) == 3


def test_the_callers_random_numbers_are_left_alone():
    before = torch.get_rng_state()
    make_world(HOMING, {"max_steps": 2})
    assert torch.equal(torch.get_rng_state(), before)


@pytest.mark.parametrize(
    ("world", "settings", "words"),
    [
        ("vmas/navigaton", {}, "Did you mean 'vmas/navigation'"),
        ("vmas/../make_env", {}, "Unknown world"),
        ("vmas/navigation", {"n_agent": 3}, "does not take the settings {'n_agent': 3}"),
        ("vmas/navigation", {"num_envs": 3}, "Covey sets VMAS's num_envs itself"),
        ("vmas/navigation", {"max_steps": 0}, "max_steps cannot be 0"),
        ("vmas/navigation", {"continuous_actions": True, "multidiscrete_actions": True}, "Choose one"),
        ("vmas/navigation", {"agents_with_same_goal": 2}, "AssertionError: If agents share goals"),
        (HOMING, {"prize": 1e39}, "reward of uav_0 is -inf"),
        (lambda: vmas.make_env("navigation", 2), {}, "Return its scenario"),
    ],
)
def test_a_mistake_is_named(world, settings, words):
    with pytest.raises(CoveyError, match=words):
        make_world(world, settings)


@pytest.mark.slow
def test_the_page_takes_a_scenario_to_a_flight_that_scores_as_eval_does(tmp_path):
    steps = commands(blocks("docs/vmas.md", "sh")[0])
    *_, scored, flown = (covey_json(*words, cwd=tmp_path) for words in steps)
    assert scored["reward"] > 0.5  # random actions score below 0
    assert flown["reward"] == pytest.approx(scored["reward"], abs=1e-3)
