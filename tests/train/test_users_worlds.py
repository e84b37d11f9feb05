"""Users' worlds learn under the defaults, whatever their size and their units."""

import cue_worlds
import gymnasium
import numpy as np
import pytest
import torch
from gymnasium import spaces
from hypothesis import given
from hypothesis import strategies as st

from covey.export.build import build
from covey.export.sources import read_trained
from covey.onboard import Policy
from covey.train import checkpoint, train
from covey.train.learners.factory import make_learner
from covey.train.network.normaliser import LARGEST_INPUT, InputStatistics, Normaliser
from covey.train.resolve import resolve
from covey.worlds import make_world

EXITS = "user_worlds:Exits"
SMALL = {"width": 16, "round_updates": 12, "precision": "fp32", "threads": 1}


class InUnits(cue_worlds.Cue):
    """The cue is `offset + unit × one_hot`, and a right answer earns `prize`."""

    def __init__(self, offset=0.0, unit=1.0, prize=1.0):
        super().__init__()
        self.offset = offset
        self.unit = unit
        self.prize = prize

    def observation_space(self, agent):
        return spaces.Box(-np.inf, np.inf, (3,))

    def observe(self, agent):
        return self.offset + self.unit * super().observe(agent)

    def reward(self, agent, action):
        return self.prize * super().reward(agent, action)


PASCALS = {"offset": 101_325.0, "unit": 10.0, "prize": 1e6}
MICROVOLTS = {"unit": 1e-6, "prize": 1e-6}


class Aim(gymnasium.Env):
    """A task with continuous actions. A target in ±0.8 shows as `offset + unit × target`, and missing it costs."""

    observation_space = spaces.Box(-np.inf, np.inf, (1,))
    action_space = spaces.Box(-1, 1, (1,))

    def __init__(self, offset=0.0, unit=1.0, prize=1.0):
        self.offset = offset
        self.unit = unit
        self.prize = prize

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.target = self.np_random.uniform(-0.8, 0.8)
        return np.array([self.offset + self.unit * self.target], np.float32), {}

    def step(self, action):
        reward = -self.prize * abs(action[0] - self.target)
        return self.reset()[0], reward, True, False, {"shaping": {"again": reward}}


def make_aim(**units):
    return gymnasium.wrappers.TimeLimit(Aim(**units), 1)


class LastWord(cue_worlds.LateBonus):
    """uav_1 gets its bonus, seven steps after it has left, only if its last action named its cue."""

    def step(self, actions):
        if self.steps == 2:
            self.earned = 50.0 * (actions["uav_1"] == self.cues["uav_1"])
        observations, rewards, *rest = super().step(actions)
        if self.steps == self.max_cycles:
            rewards = {"uav_0": 0.0, "uav_1": self.earned}
        return observations, rewards, *rest


def learned(source, **settings):
    spec = make_world(source, settings.get("world")).spec
    learner = make_learner(source, resolve(SMALL | settings, spec))
    while learner.done < 1:
        learner.round()
    return learner


def score(learner):
    return learner.evaluate(1, 96)["reward"].mean()


@pytest.mark.slow
@pytest.mark.parametrize("world", ["cue_worlds:Cue", "cue_worlds:InMetres"])
def test_a_small_world_learns_under_the_defaults(world, tmp_path):
    assert train(world, out=tmp_path, episodes=2000, seed=1, threads=1).best >= 9.5


@pytest.mark.slow
@pytest.mark.parametrize(
    ("units", "settings"),
    [
        (PASCALS, {"algo": "ppo"}),
        (MICROVOLTS, {"algo": "sac-hgrn"}),
        (PASCALS, {"algo": "dqn", "preset": "paper", "episodes": 300, "learning_rate": 0.005, "updates": 8}),
    ],
    ids=["ppo", "sac-hgrn", "replay"],
)
def test_observations_and_rewards_may_have_any_unit(units, settings):
    learner = learned(InUnits, world=units, **{"episodes": 1000, "gamma": 0.5, "learning_rate": 0.01} | settings)
    assert score(learner) / units["prize"] > 9


@pytest.mark.slow
@pytest.mark.parametrize(("units", "algo"), [(PASCALS, "sac"), (MICROVOLTS, "mrf")], ids=["sac", "mrf"])
def test_a_continuous_task_may_have_any_unit(units, algo):
    learner = learned(make_aim, world=units, algo=algo, total_steps=1000, warm_up=200, batch=64, learning_rate=0.003)
    assert score(learner) / units["prize"] > -0.2  # ignoring the observation misses by 0.4 at best


@pytest.mark.slow
def test_an_exported_policy_takes_raw_observations(tmp_path):
    run = train(InUnits, out=tmp_path, set=PASCALS, episodes=700, gamma=0.5, algo="dqn", **SMALL)
    pilot = Policy(build(read_trained(run.folder)).file).pilot(0)
    for cue in range(3):
        pilot.observe(101_325 + 10 * cue_worlds.one_hot(cue))
        assert pilot.decide([]).action == cue


def test_the_statistics_are_saved_so_that_a_resumed_run_ends_as_an_unbroken_one(tmp_path):
    def stop(report):
        raise InterruptedError

    settings = SMALL | {"episodes": 8, "worlds": 4, "validation": 1}
    train(cue_worlds.InMetres, out=tmp_path / "whole", **settings)
    with pytest.raises(InterruptedError):
        train(cue_worlds.InMetres, out=tmp_path / "broken", on_round=stop, **settings)
    train(cue_worlds.InMetres, out=tmp_path / "broken", resume=True)
    whole, broken = (checkpoint.load(tmp_path / name / "last.safetensors")[1] for name in ("whole", "broken"))
    torch.testing.assert_close(broken, whole, atol=0, rtol=0)
    assert whole["model.policy.groups.0.normaliser.mean"][-1].item() == pytest.approx(200, abs=40)


@pytest.mark.parametrize("name", ["uav-mbs", "random-walk"])
def test_built_in_worlds_are_not_normalised(name):
    assert not resolve({}, make_world(name).spec).network.normalise


def normaliser_for(*batches):
    statistics = InputStatistics(batches[0].shape[1])
    normaliser = Normaliser(batches[0].shape[1])
    for batch in batches:
        statistics.add(batch)
    statistics.apply_to(normaliser)
    return normaliser


@given(st.integers(0, 100), st.floats(-1e4, 1e4), st.sampled_from([1e-6, 1, 1e6]))
def test_inputs_come_out_standard_however_they_arrive(cut, offset, unit):
    rows = torch.from_numpy(unit * (offset + np.random.default_rng(0).normal(size=(100, 2)))).float()
    normalised = normaliser_for(rows[:cut], rows[cut:])(rows)
    torch.testing.assert_close(normalised.mean(0), torch.zeros(2), atol=0.01, rtol=0)
    torch.testing.assert_close(normalised.std(0, correction=0), torch.ones(2), atol=0.01, rtol=0)


def test_rare_inputs_stay_bounded_and_constant_ones_are_not_magnified():
    rows = torch.tensor([[0.0, 0.0, 101_325.0]]).repeat(10_000, 1)
    rows[0] += torch.tensor([1.0, 0.0, 0.008])  # a rare event, nothing, and a rounding error
    normaliser = normaliser_for(rows)
    assert normaliser(rows)[0, 0].item() == pytest.approx(LARGEST_INPUT)
    assert normaliser(rows[1] + 0.5)[1:].abs().max() <= 0.5


def test_a_reward_that_is_paid_after_an_agent_has_left_counts_for_its_last_action():
    settings = resolve(SMALL | {"reward_scale": 1, "gamma": 0.9}, make_world(cue_worlds.LateBonus).spec)
    learner = make_learner(cue_worlds.LateBonus, settings)
    reward = learner.collect([(learner.world, 1)], 0, np.random.default_rng(0))["reward"]
    expected = torch.zeros(11, 2)
    expected[9, 0] = 50
    expected[2, 1] = 50 * 0.9**7
    torch.testing.assert_close(reward, expected)


@pytest.mark.slow
def test_an_agent_learns_from_a_reward_that_comes_after_it_has_left():
    assert score(learned(LastWord, episodes=1200, learning_rate=0.01)) > 0.9 * 25  # chance gives a third


FRESH = {"episodes": 2400, "batch": 40, "learning_rate": 0.01, "final_entropy": 0.02, "entropy": 0.1}
REPLAY = {"preset": "paper", "algo": "dqn", "episodes": 900, "updates": 24, "target_interval": 100, "batch": 48}


@pytest.mark.slow
@pytest.mark.parametrize("settings", [FRESH, REPLAY | {"learning_rate": 0.005}], ids=["fresh", "replay"])
def test_values_end_at_a_termination_and_go_on_through_a_truncation(settings):
    learner = learned(EXITS, gamma=0.9, reward_scale=1, **settings)
    played = learner.collect([(learner.world, 64)], 0, np.random.default_rng(0))
    prize = played["inputs"][0, :, 1] == 1
    assert (played["action"][0] > 0).eq(prize).float().mean() > 0.9
    assert played["value"][0, prize].mean().item() == pytest.approx(4, abs=0.3)
    assert played["value"][0, ~prize].mean().item() == pytest.approx(1, abs=0.3)


def test_an_unknown_reward_is_scaled_to_returns_near_two():
    learner = learned(EXITS, gamma=0.9, episodes=48)
    assert learner.progress.reward_scale == pytest.approx(2 / 3.3, rel=0.2)


@pytest.mark.parametrize("prize", [1e-25, 1e25])
def test_the_scale_of_a_reward_is_found_though_its_square_does_not_fit_fp32(prize):
    plain, extreme = (learned(InUnits, world={"prize": size}, episodes=4) for size in (1.0, prize))
    assert extreme.progress.reward_scale * prize == pytest.approx(plain.progress.reward_scale, rel=1e-4)
