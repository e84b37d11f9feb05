import csv
import math

import gymnasium
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from pages import blocks
from shell import covey_json, refusal
from torchjd.aggregation import PCGrad
from toy_worlds import Cue

from covey.onboard import CoveyError
from covey.onboard.policy.choice import _squashed_normal
from covey.onboard.radio.model import Radio
from covey.sim_bridge.scoring import play_episodes
from covey.train.fusion import losses
from covey.train.fusion.discrete import DiscreteFusion
from covey.train.fusion.pcgrad import pcgrad_sum
from covey.train.learners.distributions import SquashedNormal
from covey.train.learners.factory import make_learner
from covey.train.learners.losses import entropy
from covey.train.resolve import resolve
from covey.worlds import make_world

seeds = st.integers(0, 1 << 30)
head_counts = st.integers(1, 7)


def draws(seed, *shapes):
    random = np.random.default_rng(seed)
    return [torch.from_numpy(3 * random.standard_normal(shape)) for shape in shapes]


@given(seeds, head_counts)
def test_lambda_times_q_is_w_times_q_for_any_signs(seed, heads):
    weights, q = draws(seed, (9, heads), (9, heads))
    weights[0, 0] = 0
    shares = losses.shares(weights)
    signed = losses.signed_q(weights, q)
    torch.testing.assert_close((shares * signed).sum(-1), (weights * q).sum(-1), atol=1e-6, rtol=0)
    assert (shares > 0).all() and torch.allclose(shares.sum(-1), torch.ones(9, dtype=torch.float64))


@given(seeds, head_counts, st.floats(0.05, 5), st.booleans())
def test_equation_12_bounds_the_soft_actors_loss_and_is_tight_with_one_head(seed, heads, alpha, limited):
    weights, q, output, teachers = draws(seed, (5, heads), (5, heads), 5, (5, heads))
    log_output = output.log_softmax(0)
    log_teachers = teachers.log_softmax(0)
    exact = log_output.exp() @ (log_output - (weights * q).sum(-1) / alpha)
    first = losses.distillation_cost(log_output, log_teachers, losses.shares(weights))
    bound = log_output.exp() @ (
        first + losses.correction_cost(log_teachers, weights, q, torch.tensor(alpha).double(), limited)
    )
    assert bound >= exact - 1e-4
    if heads == 1:
        assert bound.item() == pytest.approx(exact.item(), abs=1e-3)


def test_zero_weights_give_finite_losses_and_gradients():
    weights = torch.zeros(4, 3, requires_grad=True)
    q = torch.zeros(4, 3)
    total = losses.fit_loss(weights, q, q[:, 0]) + losses.similarity_loss(weights, q, q[:, 0])
    total = total + losses.correction_cost(q, weights, q + 5, torch.ones(3), limited=False).sum()
    total.backward()
    assert total.isfinite() and weights.grad.isfinite().all()
    assert losses.shares(weights).tolist() == [pytest.approx([1 / 3] * 3)] * 4


def test_the_regulariser_favours_the_head_that_is_like_the_tasks_own():
    own, other = (each.float() for each in draws(0, 50, 50))
    q = torch.stack([other, 2 * own], 1)
    alike, unlike = (losses.similarity_loss(torch.tensor([w] * 50), q, own) for w in ([0.1, 0.9], [0.9, 0.1]))
    assert alike < unlike


def test_shared_weights_get_pcgrads_gradient_and_a_heads_own_get_the_plain_one():
    shared = torch.tensor([1.0, 2.0], requires_grad=True)
    own = torch.tensor([3.0], requires_grad=True)
    slopes = torch.tensor([[1.0, 0.0], [-1.0, 1.0]])
    loss = pcgrad_sum(slopes @ shared + own, [shared], [own])
    loss.backward()
    assert loss.item() == 8 and own.grad.item() == 2
    assert shared.grad.tolist() == PCGrad()(slopes).tolist() == [0.5, 1.5]


def test_the_pilot_draws_from_the_distribution_that_was_trained():
    scores = torch.tensor([0.3, -0.2, -1.0, 9.0])
    ours = SquashedNormal(scores)
    normal = torch.distributions.Normal(scores[:2], torch.tensor([-1.0, 2]).exp())
    squashed = torch.distributions.TransformedDistribution(normal, torch.distributions.TanhTransform())
    drawn = torch.tensor([0.5, -1.0])
    assert ours.log_probability(drawn).item() == pytest.approx(squashed.log_prob(drawn.tanh()).sum().item(), abs=1e-4)
    flown = _squashed_normal(scores.numpy(), 7, np.arange(4000, dtype=np.uint64)[:, None])
    np.testing.assert_allclose(flown.std(0), squashed.sample([4000]).std(0), atol=0.03)


def learner_for(name, **settings):
    return make_learner(name, resolve(settings, make_world(name, settings.get("world")).spec))


def test_the_paper_preset_is_table_1():
    learner = learner_for("lunar-lander", preset="paper")
    table = {"learning_rate": 3e-4, "gamma": 0.99, "replay": 10**6, "width": 256, "batch": 256, "update_every": 1}
    assert {name: learner.settings.flat()[name] for name in table} == table
    assert [tuple(each.shape[1:]) for each in learner.model.critics.weights] == [
        (10, 256),
        (256, 256),
        (256, 256),
        (256, 7),
    ]
    assert len(learner.model.log_alphas) == 7


@pytest.mark.parametrize(
    ("settings", "expected"),
    [({}, [1.5, 1.0, 1, 1]), ({"algo": "sac"}, [1]), ({"algo": "sac", "shaping": True}, [1.5])],
)
def test_each_head_learns_from_its_own_reward_and_nothing_follows_a_termination(settings, expected):
    learner = learner_for("random-walk", total_steps=10, **settings)
    learner.round()
    batch = learner.sample(np.random.default_rng(0))
    ended = batch._replace(rewards=torch.tensor([[1, 0.5, 0]] * 128), continues=torch.zeros(128, 1))
    assert learner.targets(ended, torch.tensor(0.1))[0].tolist() == expected


def test_the_appendixs_reward_vectors():
    def stepped(name, action):
        world = make_world(name)
        world.reset(0, [0])
        for _ in range(5):
            reward = world.step(np.array([[action]]))
        return reward.item(), world.shaping()[0, 0].tolist(), world.observe()[0, 0], world._tasks[0].env.unwrapped

    reward, shaping, _, car = stepped("mountain-car", [0.5])
    assert reward == pytest.approx(-0.025)
    assert shaping == pytest.approx([-math.dist(car.state, (0.45, 0)), math.dist(car.state, (-1.2, 0))])
    reward, shaping, seen, _ = stepped("lunar-lander", [-1, 0])
    assert reward == 0 and shaping == pytest.approx(
        [-math.hypot(*seen[:2]), -math.hypot(*seen[2:4]), -abs(seen[4]), 0, 0]
    )
    reward, shaping, *_ = stepped("hopper", [0.5, 0, 0])
    assert sum(shaping) == pytest.approx(reward) and shaping[1:] == pytest.approx([1, -0.00025])
    assert gymnasium.spec("Hopper-v5").max_episode_steps == make_world("hopper").spec.steps


@pytest.mark.slow
def test_random_walk_goes_from_training_to_a_flight(tmp_path):
    assert play_episodes("random", lambda: make_world("random-walk"), 200, Radio())["goal"].mean() < 0.2
    covey_json("train", "random-walk", "--algo", "mrf", "--total-steps", 3000, "--out", "run", cwd=tmp_path)
    covey_json("export", "run", "--out", "walk.covey", cwd=tmp_path)
    scores = covey_json("eval", "walk.covey", cwd=tmp_path)
    assert scores["reward"] == scores["goal"] > 0.9
    flight = covey_json("hil", "walk.covey", "--episodes", 3, "--out", "flight", cwd=tmp_path)
    assert flight["steps"] == covey_json("eval", "walk.covey", "--episodes", 3, cwd=tmp_path)["steps"]
    assert covey_json("replay", "flight", cwd=tmp_path)["decisions"] == flight["ticks"]
    assert -1 <= covey_json("explain", "flight", "--agent", 0, "--tick", 4, cwd=tmp_path)["flown"][0] <= 1
    assert covey_json("bench", "walk.covey", "--ticks", 2, "--rate", 100, cwd=tmp_path)["message_bytes"] == []
    *_, last = csv.DictReader((tmp_path / "run/figures.csv").read_text().splitlines())
    assert sum(float(last[f"lambda/{name}"]) for name in ("progress", "nearness", "unshaped")) == pytest.approx(1)
    assert float(last["q_variance/output"]) > 0 and last["total_steps"] == "3000"


@pytest.mark.slow
def test_the_pages_own_gymnasium_task_trains_and_flies(tmp_path):
    (tmp_path / "my_task.py").write_text(blocks("docs/fusion.md", "python")[0])
    covey_json(
        "train",
        "my_task:make_env",
        "--total-steps",
        600,
        "--warm-up",
        400,
        "--validation",
        1,
        "--out",
        "run",
        cwd=tmp_path,
    )
    assert "lambda/upright" in (tmp_path / "run/figures.csv").read_text()
    covey_json("export", "run", "--out", "a.covey", cwd=tmp_path)
    assert covey_json("hil", "a.covey", "--world", "my_task:make_env", cwd=tmp_path)["ticks"] == 200


class ShapedCue(Cue):
    shaping_names = ("right", "lure")

    def step(self, actions):
        self.terms = np.stack([actions == self.answer(), 3 * (actions == 0)], -1).astype(np.float32)
        return super().step(actions)

    def shaping(self):
        return self.terms


@pytest.mark.slow
def test_discrete_mrf_learns_each_heads_value_and_is_not_drawn_off_by_a_lure():
    small = {"width": 16, "precision": "fp32", "gamma": 0.5, "reward_scale": 1, "alpha": 0.1}
    quick = {"algo": "mrf", "episodes": 3200, "worlds": 64, "batch": 80, "other_teams": 0, "learning_rate": 0.01}
    learner = DiscreteFusion(ShapedCue(), resolve(small | quick), None)
    while learner.done < 1:
        figures = learner.round()
    assert learner.evaluate(1, 128)["reward"].mean() > 0.9 and figures["lambda/lure"] < figures["lambda/unshaped"]

    # A round's `q_mean` is too coarse to check: it depends on how often that round drew the lure's cue, and each Q is
    # the value of the policy as it is, not of a perfect one. So Q is checked for each cue, against that exact value.
    played = learner.collect([(learner.world, 256)], 0, np.random.default_rng(0))
    prediction = learner.predict(learner.model, played)
    right = torch.eye(3)  # [cue, action]
    lure = torch.tensor([3.0, 0, 0])
    rewards = torch.stack([2 * right, right + lure, right, right], -1)  # the heads: right, lure, unshaped, output
    cues = played["inputs"].argmax(-1)
    policy = torch.stack([prediction.policy.log_policy[cues == cue].exp().mean(0) for cue in range(3)])
    bonus = learner.progress.alpha * entropy(prediction.policy.log_policy).mean()
    value = ((policy[..., None] * rewards).sum(1).mean(0) + bonus) / (1 - 0.5)
    for cue in range(3):
        q = prediction.q[cues == cue][:, cue].mean(0)
        torch.testing.assert_close(q, rewards[cue, cue] + 0.5 * value, atol=0.1, rtol=0)
        assert figures["q_mean/output"] == pytest.approx(q[-1].item(), abs=0.1)


@pytest.mark.parametrize("world", ["uav-mbs", "ctc"])
def test_mrf_runs_on_a_worlds_reward_parts(world):
    figures = learner_for(world, algo="mrf", width=8, episodes=2, world={"steps": 5}).round()
    assert {f"lambda/{name}" for name in make_world(world).reward_names} < figures.keys()


@pytest.mark.slow
def test_mistakes_are_named(tmp_path):
    assert "need mrf or sac" in refusal("train", "random-walk", "--algo", "ppo", "--out", tmp_path / "run")
    assert "one agent" in refusal("eval", "random", "--world", "random-walk", "--agents", 3)
    with pytest.raises(CoveyError, match="no shaping rewards"):
        learner_for("pendulum", algo="mrf")


def test_shaping_counts_before_a_sparse_reward_has_been_found():
    class Sparse(ShapedCue):
        def step(self, actions):
            return 0 * super().step(actions)

    learner = DiscreteFusion(Sparse(), resolve({"algo": "mrf", "width": 8, "reward_scale": 0}), None)
    assert learner.collect([(learner.world, 4)], 0, np.random.default_rng(0))["shaping"].any()


def test_a_resumed_run_learns_again_without_a_second_warm_up():
    learner = learner_for("random-walk", algo="sac", total_steps=5400)
    learner.progress.steps = 5000
    learner.round()
    assert learner.progress.updates > 100
