import math
import tracemalloc
from functools import partial

import numpy as np
import pytest
import torch
from toy_worlds import Cue, Mixed, Recall, Whisper

from covey.onboard import CoveyError
from covey.train.algorithms import ALGORITHMS
from covey.train.learners.fresh import FreshLearner
from covey.train.learners.replay import ReplayLearner, StoredEpisode
from covey.train.resolve import resolve
from covey.worlds import make_world

LEARNERS = [name for name in ALGORITHMS if name not in ("mrf", "sac")]
TINY = {"width": 16, "heads": 2, "head_width": 8, "precision": "fp32", "gamma": 0.5, "reward_scale": 1}
torch.set_num_threads(1)


def trained(world, **settings):
    if settings.get("preset") == "paper":
        quick = {"episodes": 400, "updates": 16, "target_interval": 100, "learning_rate": 0.01, "entropy": 0.05}
        quick |= {"final_entropy": 0.05, "sequence": 3, "burn_in": 2, "batch": 48}
        learner = ReplayLearner(world, resolve(TINY | quick | settings))
    else:
        quick = {"episodes": 3200, "worlds": 64, "batch": 80, "other_teams": 0, "loss": 0, "learning_rate": 0.02}
        learner = FreshLearner(world, resolve(TINY | quick | {"alpha": 0.05} | settings), None)
    while learner.done < 1:
        learner.round()
    return learner


def score(world, **settings):
    return trained(world, **settings).evaluate(1, 128)["reward"].mean()


@pytest.mark.parametrize("algo", LEARNERS)
@pytest.mark.slow
def test_every_learner_names_the_cue(algo):
    assert score(Cue(), algo=algo, episodes=2400, learning_rate=0.01) > 0.9


@pytest.mark.parametrize("algo", [name for name in LEARNERS if name != "ppo"])
@pytest.mark.slow
def test_every_learner_names_the_cue_from_a_replay_buffer(algo):
    assert score(Cue(), algo=algo, preset="paper", episodes=240) > 0.9


@pytest.mark.parametrize("preset", ["fast", "paper"])
@pytest.mark.slow
def test_only_messages_solve_whisper(preset):
    assert score(Whisper(), preset=preset) > 0.85
    assert score(Whisper(), preset=preset, exchanges=0) < 0.42


@pytest.mark.parametrize("preset", ["fast", "paper"])
@pytest.mark.slow
def test_only_memory_solves_recall(preset):
    assert score(Recall(), preset=preset) > 0.85
    assert score(Recall(), preset=preset, gru=False) < 0.56


@pytest.mark.slow
def test_groups_learn_with_their_own_observations_and_actions():
    assert score(Mixed(), episodes=800, worlds=32) > 0.85


@pytest.mark.slow
def test_q_values_reach_the_discounted_sum_through_the_time_limit():
    learner = trained(Cue(), algo="dqn", preset="paper")
    best = learner.predict(learner.model, learner.sample(np.random.default_rng(0))).value
    assert best.mean().item() == pytest.approx(1 / (1 - 0.5), abs=0.1)


def test_a_soft_target_adds_the_next_actions_surprise():
    learner = FreshLearner(Cue(), resolve(TINY | {"other_teams": 0, "trace": 1, "alpha": 0.5}), None)
    windows = []
    learner._update = windows.append
    learner.round()
    target = windows[0]["target"]
    reward = windows[0]["reward"]
    torch.testing.assert_close(target[:-1], reward[:-1] + 0.5 * (target[1:] + 0.5 * math.log(3)), atol=0.02, rtol=0)


@pytest.mark.slow
def test_alpha_is_tuned_to_the_entropy_target_or_left_alone():
    steady = {"preset": "paper", "entropy": 0.6, "final_entropy": 0.6, "alpha_rate": 0.05}
    learner = trained(Cue(), **steady)
    figures = [learner.round() for _ in range(20)][-1]
    assert figures["entropy"] == pytest.approx(0.6 * math.log(3), abs=0.08)
    assert trained(Cue(), **steady | {"alpha_rate": 0, "episodes": 40}).progress.alpha == 0.1


@pytest.mark.parametrize(("delayed", "actor_steps"), [(True, 2), (False, 4)])
def test_the_actor_steps_once_for_two_of_the_critic(delayed, actor_steps):
    learner = trained(Cue(), algo="sac-hgrn", preset="paper", episodes=20, updates=4, delayed=delayed)
    moments = learner.optimiser._optimisers[0].state
    steps = {name: moments[net.group(0).head.weight]["step"].item() for name, net in learner.model.networks.items()}
    assert steps == {"policy": actor_steps, "critic": 4}


def test_the_paper_preset_is_table_s1():
    settings = resolve({"preset": "paper"})
    learner = ReplayLearner(make_world("uav-mbs"), settings)
    assert sum(weights.numel() for weights in learner.model.parameters()) == 3_309_329
    table = {"episodes": 50_000, "replay": 50_000, "batch": 128, "updates": 4}
    table |= {"gamma": 0.99, "learning_rate": 1e-4, "entropy": 0.7, "target_interval": 500}
    assert {name: settings.flat()[name] for name in table} == table
    epsilons = []
    for learner.progress.episodes in 0, 500, 1500, 9000:
        epsilons.append(learner.epsilon())
    assert epsilons == pytest.approx([0.9, 0.9, 0.4, 0])
    greedy = ReplayLearner(Cue(), resolve(TINY | {"preset": "paper", "algo": "dgn"}))
    greedy.progress.episodes = 9000
    assert greedy.epsilon() == 0.05


def test_stored_steps_come_back_exactly_and_50000_take_under_500_mb():
    learner = ReplayLearner(make_world("uav-mbs"), resolve(TINY | {"preset": "paper"}))
    played = learner.collect([(learner.world, 1)], 0.9, np.random.default_rng(0))
    tracemalloc.start()
    stored = StoredEpisode(played)
    size = tracemalloc.get_traced_memory()[0] + played["action"].nbytes + played["reward"].nbytes
    tracemalloc.stop()
    assert size * 500 < 500e6
    for name in "inputs", "action", "reward":
        assert torch.equal(stored.steps(37, 101)[name], played[name][37:])


def test_burn_in_over_the_whole_past_rebuilds_the_state_that_was_played():
    learner = ReplayLearner(Cue(), resolve(TINY | {"preset": "paper", "sequence": 2, "burn_in": 3, "batch": 40}))
    played = learner.collect([(learner.world, 1)], 0.9, np.random.default_rng(0))
    learner.buffer.append(StoredEpisode(played))
    states = [team["policy"][0] for team in learner.sample(np.random.default_rng(0)).teams()]
    at_start, at_three = (
        [torch.allclose(state, played["policy"][step], atol=1e-6) for state in states] for step in (0, 3)
    )
    assert any(at_start) and any(at_three) and all(np.logical_or(at_start, at_three))


def test_training_varies_the_team_and_the_radio():
    teams = set()
    settings = {"steps": 4}

    def resize(agents, fixed):
        teams.add(agents)
        return make_world("uav-mbs", settings, agents, fixed)

    learner = FreshLearner(make_world("uav-mbs", settings), resolve({"width": 8, "worlds": 5}), resize)
    random = np.random.default_rng(0)
    rounds = [learner.collect(learner._episode_counts(random), 0, random) for _ in range(12)]
    assert min(teams) < 10 and max(teams) > 40
    assert {any((ages > 0).any() for ages in played.ages) for played in rounds} == {True, False}


def test_hints_may_ask_for_loss_in_every_round_and_for_other_settings_in_other_teams():
    resize = partial(make_world, "navigation", {"steps": 30})
    learner = FreshLearner(resize(), resolve({"width": 8, "worlds": 4}, resize().spec), resize)
    random = np.random.default_rng(0)
    for _ in range(6):
        (own, _), (other, _) = counts = learner._episode_counts(random)
        assert (own.settings.crossing, other.settings.crossing) == (0.25, 0.4)
        assert all((ages > 0).any() for ages in learner.collect(counts, 0, random).ages)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("preset", ["fast", "paper"])
def test_learning_on_cuda(preset):
    assert score(Whisper(), preset=preset, device="cuda", precision="auto") > 0.85
    assert trained(make_world("uav-mbs"), preset=preset, device="cuda", episodes=2).progress.updates


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ({"learning_rat": 1}, "Did you mean 'learning_rate'"),
        ({"algo": "soft_hgrn"}, "Did you mean 'soft-hgrn'"),
        ({"gamma": "99"}, "gamma cannot be '99'"),
        ({"minutes": "nan"}, "minutes cannot be 'nan'"),
        ({"minutes": 0}, "no budget"),
        ({"width": 50}, "multiple of 8"),
    ],
)
def test_bad_settings_are_named(given, words):
    with pytest.raises(CoveyError, match=words):
        resolve(given)


@pytest.mark.parametrize(
    ("world", "column"),
    [
        ("surviving", (100, 20_000, 500, 500, 0.9)),
        ("pursuit", (25, 40_000, 300, 500, 0.05)),
        ("ctc", (50, 20_000, 500, 20, 0.3)),
    ],
)
def test_each_worlds_paper_preset_is_its_column_of_table_s1(world, column):
    spec = make_world(world).spec
    settings = resolve({"preset": "paper"}, spec).flat()
    assert (spec.agents, settings["episodes"], spec.steps, settings["epsilon_hold"], settings["entropy"]) == column
    small = {"preset": "paper", "width": 8, "head_width": 8, "updates": 1, "batch": 16}
    assert math.isfinite(ReplayLearner(make_world(world, {"steps": 100}), resolve(small, spec)).round()["q_loss"])
