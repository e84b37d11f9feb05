import itertools

import cue_worlds
import gymnasium
import pytest
from handmade_policy import handmade
from pages import blocks, commands
from shell import ROOT, covey_json, refusal

from covey.onboard import CoveyError
from covey.onboard.radio.model import Radio
from covey.onboard.record.reader import read_node
from covey.onboard.record.replay import replay
from covey.sim_bridge import evaluate
from covey.sim_bridge.bridge_flight import fly_on_bridge
from covey.sim_bridge.scoring import play_episodes
from covey.worlds import make_world

EXITS = "user_worlds:Exits"


@pytest.mark.slow
def test_the_page_takes_an_mpe2_environment_to_a_flight_that_beats_random(tmp_path):
    (tmp_path / "my_world.py").write_text(blocks("docs/own-world.md", "python")[0])
    steps = commands(blocks("docs/own-world.md", "sh")[0])
    *_, random, ours, flight = (covey_json(*words, cwd=tmp_path) for words in steps)
    assert ours["reward"] - ours["ci95"]["reward"] > random["reward"] + random["ci95"]["reward"]
    first = covey_json(*steps[3], "--episodes", 1, cwd=tmp_path)
    assert flight["reward"] == first["reward"] and flight["ticks"] == 25
    assert "agents = the default, not 4" in refusal(*steps[3], "--agents", 4, cwd=tmp_path)

    (tmp_path / "my_world.py").write_text("open('imported', 'w')")
    for command in "eval", "hil":
        assert "--world MODULE:FACTORY" in refusal(command, "spread.covey", cwd=tmp_path)
    covey_json(*steps[1], "--force", cwd=tmp_path)
    assert "--world" in refusal(*steps[1], "--force", "--precision", "int8", cwd=tmp_path)
    assert not (tmp_path / "imported").exists()


@pytest.mark.slow
@pytest.mark.parametrize("rate", [None, pytest.param(10, marks=pytest.mark.real_time)])
def test_nodes_keep_to_masks_and_finish_early_as_the_batched_run_does(rate, tmp_path):
    policy = handmade(make_world(EXITS).spec)
    flight = fly_on_bridge(policy, make_world(EXITS), 4, Radio(), rate, tmp_path)
    assert flight.ticks == flight.scores["steps"].sum() < 32 and flight.health.messages_used
    assert replay(tmp_path, policy).first is None
    records = [step.record for step in read_node(tmp_path / "agent-001") if step.record.scores]
    assert records and all(record.allowed[record.action] for record in records)
    if not rate:
        batched = play_episodes(policy, lambda: make_world(EXITS), 4, Radio())
        assert flight.holds == 0 and all((flight.scores[name] == batched[name]).all() for name in batched)


@pytest.mark.slow
def test_what_an_environment_prints_stays_out_of_the_json():
    assert covey_json("eval", "random", "--world", EXITS, "--agents", 5, cwd=ROOT / "tests/support")["agents"] == 5


def test_a_stored_setting_cannot_name_a_module_through_our_own_factory():
    with pytest.raises(CoveyError, match="Unknown world"):
        make_world("covey.worlds.zoo:parallel_env", {"world": EXITS})


def test_one_of_our_worlds_comes_back_whole_through_pettingzoo():
    ours = make_world("ctc", {"steps": 5})
    theirs = make_world("covey.worlds.zoo:parallel_env", {"world": "ctc", "steps": 5})
    assert [(g.name, g.agents, g.inputs, g.actions) for g in theirs.spec.groups] == [
        (g.name, g.agents, g.inputs, g.actions) for g in ours.spec.groups
    ]


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        ("deaf", "who hears whom"),
        ("no range", "Set env.r_com"),
        ("lost", r"positions\(\) .* nothing for walker_0"),
        ("4d", r"finite \(x, y\) or \(x, y, z\)"),
        ("one way", "walker_1 hears walker_0 but not the reverse"),
        ("stranger", "'ghost'"),
        ("endless", "Set env.max_cycles"),
        ("groups", "each of possible_agents"),
        ("uneven", "walker_2 has 2 and 4"),
        ("masked box", "continuous actions take none"),
        ("shape", "does not fit its space"),
        ("aec", "parallel_env"),
        ("old reset", "observations, infos"),
        ("unseeded", "same seed"),
        ("nan", "reward of walker_0 is nan"),
        ("no action", "action_mask"),
        ("joins", "joins in the middle"),
        ("raises", r"ZeroDivisionError.*user_worlds.py:\d+"),
    ],
)
def test_a_broken_contract_is_named(fault, words):
    with pytest.raises(CoveyError, match=words):
        make_world("user_worlds:broken", {"fault": fault})


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("user_world:Exits", "no module user_world"),
        ("user_worlds:exits", "no function exits"),
        ("user_worlds.py:Exits", "MODULE:FACTORY"),
        ("user_worlds:broken", "missing a required argument: 'fault'"),
    ],
)
@pytest.mark.slow
def test_a_wrong_name_is_refused_before_a_run_is_made(name, words, tmp_path):
    assert words in refusal("train", name, "--out", tmp_path / "run", cwd=ROOT / "tests/support")
    assert not (tmp_path / "run").exists()


def test_a_bonus_for_an_agent_that_has_left_counts():
    assert evaluate("random", world=cue_worlds.LateBonus, episodes=2)["reward"] == 50


def test_an_agent_that_joins_late_is_found_by_the_trial():
    with pytest.raises(CoveyError, match=r"uav_1 joins in the middle.*step 250"):
        make_world(cue_worlds.Latecomer)


def remembers_in_its_class():
    class Shared(cue_worlds.Cue):
        episodes = 0

        def reset(self, seed=None, options=None):
            Shared.episodes += 1
            return super().reset(seed, options)

        def reward(self, agent, action):
            return Shared.episodes

    return Shared


def task_that_remembers():
    env = gymnasium.make("CartPole-v1", max_episode_steps=5)
    steps = itertools.count()
    return gymnasium.wrappers.TransformReward(env, lambda reward: next(steps))


@pytest.mark.parametrize("factory", [cue_worlds.Remembers, remembers_in_its_class(), task_that_remembers])
def test_a_world_whose_seed_does_not_fix_the_episode_is_refused(factory):
    with pytest.raises(CoveyError, match="The seed does not fix the episode"):
        make_world(factory)


@pytest.mark.parametrize("method", ["action_space", "observation_space"])
def test_a_space_of_the_old_gym_package_is_called_that(method):
    old_discrete = type("Discrete", (), {"__module__": "gym.spaces.discrete"})

    def factory():
        env = cue_worlds.Cue()
        setattr(env, method, lambda agent: old_discrete())
        return env

    with pytest.raises(CoveyError, match="uav_0 is a Discrete of the old package gym, and Covey needs gymnasium's"):
        make_world(factory)
