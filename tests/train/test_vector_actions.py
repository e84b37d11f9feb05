"""Swarms with continuous and multi-discrete actions, from training to the viewer."""

import numpy as np
import pytest
import torch
from gymnasium import spaces
from vector_worlds import THRUST, Gears, Motley, Steer, with_actions

from covey.export.build import build
from covey.export.sources import read_trained
from covey.onboard import CoveyError, Policy
from covey.onboard.policy.world_spec import HOLD
from covey.onboard.radio.model import Radio
from covey.onboard.record.replay import replay
from covey.sim_bridge import evaluate
from covey.sim_bridge.bridge_flight import fly_on_bridge
from covey.sim_bridge.scoring import play_episodes
from covey.train import train
from covey.train.learners.distributions import SquashedNormal
from covey.train.learners.factory import make_learner
from covey.train.resolve import resolve
from covey.viewer import load_flight
from covey.worlds import make_world
from covey.worlds.actions import actions_of_one_copy

SMALL = {"width": 16, "precision": "fp32", "threads": 1, "gamma": 0.5, "validation": 8}
REPLAY = {"preset": "paper", "head_width": 8, "episodes": 200, "updates": 12, "learning_rate": 0.01, "batch": 48}
REPLAY |= {"entropy": 0.2, "final_entropy": 0.2, "exchanges": 0, "gru": False, "reward_scale": 1}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("world", "settings"),
    [(Steer, {}), (Gears, {}), (Motley, {"algo": "sac-hgrn", "exchanges": 0}), (Steer, REPLAY)],
)
def test_ppo_and_sac_learn_every_kind_of_action(world, settings):
    learner = make_learner(world, resolve(SMALL | {"episodes": 800} | settings, make_world(world).spec))
    while learner.done < 1:
        learner.round()
    scores = learner.evaluate(1, 48)
    assert all(values.mean() > 8 for values in scores.values())  # chance is about 4


@pytest.mark.slow
def test_groups_with_different_actions_go_from_training_to_the_viewer(tmp_path):
    run = train(Motley, out=tmp_path / "run", episodes=600, exchanges=1, **SMALL)
    policy = Policy(build(read_trained(run.folder)).file)
    assert [network.choice for network in policy.manifest.networks] == ["continuous", "sample", "sample"]
    batched = play_episodes(policy, lambda: make_world(Motley), 3, Radio(loss=0.3))
    flight = fly_on_bridge(policy, make_world(Motley), 3, Radio(loss=0.3), out=tmp_path / "flight")
    assert batched["reward"].mean() > 8.5
    for name, values in batched.items():
        np.testing.assert_allclose(flight.scores[name], values, atol=1e-4)
    assert replay(tmp_path / "flight", policy).first is None

    tables = load_flight(tmp_path / "flight")
    uav = tables.ticks.query("agent == 0 and episode == 0")
    assert uav["z"].tolist() == list(range(10)) and uav["action_1"].between(20, 50).all()
    assert set(tables.ticks.query("agent == 2")["action"]) == {1, 2, 3}
    heard = tables.messages.query("agent == 0 and episode == 0")
    assert heard["tick"].max() == uav["tick"].iloc[4]


def test_the_range_counts_height():
    world = make_world(Motley)
    world.reset(0, [0])
    hears_rover = []
    for _ in range(6):
        hears_rover.append(world.neighbours()[0, 0, 1])
        world.step(actions_of_one_copy(world.spec, [HOLD] * 3))
    assert hears_rover == [True] * 5 + [False]


def test_a_held_agent_does_as_little_as_its_space_and_mask_allow():
    spec = make_world(Steer).spec
    assert actions_of_one_copy(spec, [HOLD, [0.25, 30]]).tolist() == [[[0, 20], [0.25, 30]]]
    world = make_world(Gears)
    world.reset(0, [0])
    rewards = world.step(actions_of_one_copy(world.spec, [HOLD, [0, 1]]))
    assert rewards.shape == (1, 2)  # Gears raises at a masked action


def test_random_actions_fill_each_space():
    result = evaluate("random", world=Motley, episodes=200)
    assert result["reward_mast"] == pytest.approx(10 / 3, abs=0.4)
    assert result["reward_rover"] == pytest.approx(10 * (1 / 3 + 1 / 4) / 2, abs=0.3)


@pytest.mark.parametrize(("world", "algo"), [(Steer, "ppo"), (Gears, "ppo"), ("cue_worlds:Cue", "soft-hgrn")])
def test_the_default_learner_follows_from_the_actions(world, algo):
    assert resolve({}, make_world(world).spec).run.algo == algo


@pytest.mark.parametrize(
    ("space", "words"),
    [
        (spaces.Box(0, np.inf, (2,)), r"uav_1 is Box\(0.0, inf.*not bounded"),
        (spaces.Box(0, 5, (2,), int), "whole numbers. Use MultiDiscrete"),
        (spaces.Box(0, 1, (0,)), "empty"),
        (spaces.MultiBinary(2), "takes no MultiBinary"),
        (spaces.Tuple([THRUST, THRUST]), "takes no Tuple"),
        (spaces.Dict({"thrust": THRUST}), "takes no Dict"),
        (spaces.Box(0, 1, (2,)), "needs one kind of action.*Set env.groups"),
    ],
)
def test_a_space_that_covey_cannot_take_is_refused_by_name_before_training(space, words, tmp_path):
    with pytest.raises(CoveyError, match=words):
        train(lambda: with_actions(space), out=tmp_path / "run")
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(("world", "algo", "space"), [(Steer, "dqn", "Box"), (Gears, "soft-hgrn", "MultiDiscrete")])
def test_a_learner_that_needs_discrete_actions_is_refused_by_name(world, algo, space, tmp_path):
    with pytest.raises(CoveyError, match=f"{algo} learns only Discrete.*{space}. Use --algo ppo or sac-hgrn"):
        train(world, out=tmp_path / "run", algo=algo)
    assert not (tmp_path / "run").exists()


def test_quadrature_agrees_with_many_draws():
    scores = torch.tensor([0.7, -1.5, -0.5, -2.0])
    q = torch.tensor([1.0, -2.0, 0.5, 3.0])
    many = SquashedNormal(scores.expand(200_000, -1))
    drawn = many.sample(0, np.random.default_rng(0))
    entropy = -many.log_probability(drawn).mean()
    one = SquashedNormal(scores)
    assert one.entropy().item() == pytest.approx(entropy.item(), abs=0.02)
    assert one.state_value(q, 0.3).item() == pytest.approx(
        (many.q_of(q, drawn).mean() + 0.3 * entropy).item(), abs=0.02
    )
