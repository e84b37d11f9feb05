"""A policy runs only on the observation layout and the actions that it was trained with."""

from pathlib import Path

import gymnasium
import msgspec
import numpy as np
import pytest
from cue_worlds import Cue, Keys, Offset
from gymnasium import spaces
from handmade_policy import handmade

from covey.onboard import CoveyError, load_policy
from covey.onboard.policy.world_fit import MODULE_WORLD
from covey.onboard.policy.world_spec import Group, WorldSpec
from covey.sim_bridge import evaluate
from covey.sim_bridge.episodes import world_for
from covey.worlds import make_world
from covey.worlds.spaces import Flattener

FORMAT_1 = Path(__file__).parent / "samples/keys-format-1.covey"
"""Covey's first release trained it on `Keys` with mask=true, and so on sorted keys. It scored 10 of 10 there."""
OTHER_ORDERS = [{"order": "decoy,target"}, {"mask": True}, {"order": "decoy,target", "mask": True}]


def first_observation(world):
    world.reset(0, [0])
    return world.observe()


def with_space(space):
    def factory():
        env = Cue()
        env.observation_space = lambda agent: space
        env.observe = lambda agent: spaces.unflatten(space, np.ones(spaces.flatdim(space)))
        return env

    return factory


def test_the_keys_are_recorded_in_the_spaces_order_with_or_without_a_mask():
    for mask in False, True:
        group = make_world(Keys, {"mask": mask}).spec.groups[0]
        assert group.observation == (("target", 3), ("decoy", 3))


def test_nested_spaces_are_flattened_as_gymnasium_does():
    inner = spaces.Tuple([spaces.Discrete(3, start=2), spaces.MultiDiscrete([2, 3])])
    space = spaces.Dict([("z", spaces.Box(0, 1, (2, 2))), ("a", inner), ("m", spaces.MultiBinary(2))], seed=0)
    flattener = Flattener(space, "uav_0")
    observation = space.sample()
    flat = np.empty(flattener.size)
    flattener.flatten(observation, flat)
    np.testing.assert_array_equal(flat, spaces.flatten(space, observation))
    assert flattener.layout == (("z", 4), ("a.0", 3), ("a.1", 5), ("m", 2))


@pytest.mark.parametrize("settings", OTHER_ORDERS)
def test_the_same_keys_in_another_order_are_laid_out_as_in_training(settings):
    trained = make_world(Keys)
    other = make_world(Keys, settings, trained=trained.spec)
    np.testing.assert_array_equal(first_observation(other), first_observation(trained))


def test_a_gymnasium_tasks_keys_are_laid_out_as_in_training():
    def task(order):
        space = spaces.Dict([(key, spaces.Box(-9, 9, (2,))) for key in order])
        env = gymnasium.make("CartPole-v1", max_episode_steps=3)
        return gymnasium.wrappers.TransformObservation(env, lambda seen: {"c": seen[:2], "p": seen[2:]}, space)

    trained = make_world(task, {"order": "cp"})
    other = make_world(task, {"order": "pc"}, trained=trained.spec)
    np.testing.assert_array_equal(first_observation(other), first_observation(trained))


@pytest.mark.parametrize("settings", [{}, {"mask": False}, {"mask": False, "order": "decoy,target"}])
def test_a_format_1_policy_keeps_its_trained_score(settings):
    assert evaluate(FORMAT_1, world="cue_worlds:Keys", set=settings, episodes=20)["reward"] == 10


def test_a_format_1_policy_is_refused_on_other_keys():
    with pytest.raises(CoveyError, match="observes 'decoy', which is not among"):
        evaluate(FORMAT_1, world="cue_worlds:Keys", set={"order": "target,noise"})


@pytest.mark.parametrize(
    ("trained", "given", "words"),
    [
        (Keys, lambda: Keys("target,noise"), "observes 'decoy', which is not among the world's keys"),
        (Keys, lambda: Keys("target,decoy,noise"), "observes 'noise', which is not among the policy's keys"),
        (with_space(spaces.Box(0, 1, (6,))), Keys, "observes 'observation', which is not among"),
        (with_space(spaces.Box(0, 1, (3, 2))), with_space(spaces.Box(0, 1, (2, 3))), r"Box\(3, 2\) .* Box\(2, 3\)"),
        (Cue, with_space(spaces.Discrete(3)), r"Box\(3\) .* Discrete\(3\)"),
        (Cue, Offset, "actions start at 0, and the world's at -1"),
    ],
)
def test_another_layout_is_refused_with_the_difference(trained, given, words):
    with pytest.raises(CoveyError, match=words):
        make_world(given, trained=make_world(trained).spec)


def test_the_agents_of_a_group_share_one_layout():
    def factory(second_order):
        env = Keys()
        orders = {"uav_0": Keys(), "uav_1": Keys(second_order)}
        env.observation_space = lambda agent: orders[agent].observation_space(agent)
        return env

    reordered = make_world(factory, {"second_order": "decoy,target"})
    np.testing.assert_array_equal(first_observation(reordered), first_observation(make_world(Keys)))
    with pytest.raises(CoveyError, match="needs one layout of observation, but uav_0 has 'target'"):
        make_world(factory, {"second_order": "target,noise"})


def stored(policy, folder):
    path = folder / "policy.covey"
    path.write_bytes(policy.file.content)
    return path


def test_a_pilots_action_is_one_that_the_environment_takes(tmp_path):
    path = stored(handmade(make_world(Offset).spec), tmp_path)
    pilot = load_policy(path).pilot(0)
    actions = {pilot.run_tick(np.zeros(3, np.float32), [[], [], []], tick).action for tick in range(100)}
    assert actions == {-1, 0, 1}
    assert evaluate(path, world=Offset, episodes=2)["steps"] == 10  # the environment checks each action


def test_a_policy_without_a_world_must_be_given_one(tmp_path):
    group = Group("agent", 5, (("observation", 36),), 5)
    path = stored(handmade(WorldSpec(MODULE_WORLD, {}, (group,), 100, 2.0, "euclidean", 1)), tmp_path)
    with pytest.raises(CoveyError, match="no world of its own"):
        evaluate(path)
    assert world_for(load_policy(path).manifest, "surviving").spec.r_com == 2
    assert evaluate(path, world="surviving", agents=4, set={"steps": 3}, episodes=1)["agents"] == 4


def test_a_direct_action_is_never_stretched(tmp_path):
    path = stored(handmade(make_world("pendulum").spec, "direct"), tmp_path)
    with pytest.raises(CoveyError, match="stretches the actions of pendulum"):
        evaluate(path)


def test_a_policy_without_a_world_runs_where_its_sizes_fit_and_brings_its_radio_range():
    group = Group("agent", 5, (("observation", 6),), 3)
    module = WorldSpec(MODULE_WORLD, {}, (group,), 100, 0.5, "euclidean", 1)
    world = make_world(Keys, trained=module)
    world.reset(0, [0])
    assert world.spec.r_com == 0.5 and not world.neighbours()[0, 0, 1]
    assert make_world(Keys, trained=msgspec.structs.replace(module, metric="given")).spec.r_com == Keys.r_com
    with pytest.raises(CoveyError, match="observes 6 numbers, and the world's 3"):
        make_world(Cue, trained=module)


def test_a_stored_policy_carries_its_layout(tmp_path):
    path = stored(handmade(make_world(Keys).spec, "greedy"), tmp_path)
    as_trained = evaluate(path, world=Keys, episodes=4)
    for settings in OTHER_ORDERS:
        assert evaluate(path, world=Keys, episodes=4, set=settings) == as_trained
    with pytest.raises(CoveyError, match="observes 'decoy'"):
        evaluate(path, world=Keys, set={"order": "target,noise"})
