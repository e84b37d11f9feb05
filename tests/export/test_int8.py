import numpy as np
import pytest
import torch
from policies import untrained
from shell import ROOT
from toy_worlds import Cue, Mixed

from covey.export import export_run, loss_gate
from covey.export.build import build
from covey.export.loss_gate import check_int8
from covey.export.sources import Trained
from covey.onboard import CoveyError
from covey.onboard.policy.loading import Policy
from covey.onboard.radio.model import Radio
from covey.sim_bridge.bridge_flight import fly_on_bridge
from covey.sim_bridge.scoring import play_episodes
from covey.train.network.hgrn import Hgrn
from covey.train.network.shape import Shape
from covey.worlds import make_world

pytestmark = pytest.mark.slow

CHECKPOINT = ROOT / "docs" / "results" / "uav-mbs.safetensors"


def small_world():
    return make_world("uav-mbs", {"steps": 20, "agents": 4, "size": 40})


def test_int8_at_the_papers_size_is_a_quarter_the_size_and_within_a_hundredth():
    torch.manual_seed(0)
    trained = Trained(Hgrn(Shape((1613,), (17,), 256, 4, 256, 2)), small_world().spec, 0.1, {})
    exported = build(trained, "int8", small_world)
    assert exported.gap < 0.01
    assert sum(map(len, exported.file.stages[0])) < 0.27 * 4 * 3_309_329
    assert len(Policy(exported.file).pilot().observe(np.zeros(1613)).payload) == 256 + 1


@pytest.mark.parametrize("new_world", [small_world, Mixed])
def test_int8_nodes_fly_the_episodes_that_int8_eval_plays(new_world):
    _, policy = untrained(new_world, "int8", width=32, head_width=16)
    flown = fly_on_bridge(policy, new_world(), 2, Radio(loss=0.2)).scores["reward"]
    np.testing.assert_array_equal(flown, play_episodes(policy, new_world, 2, Radio(loss=0.2))["reward"])


def test_int8_is_refused_when_it_clearly_harms_the_score(monkeypatch, tmp_path):
    def to_signs(weights, axis):
        return np.sign(weights).astype(np.int8), np.abs(weights).max(axis, keepdims=True)

    monkeypatch.setattr(loss_gate, "PAIRED_EPISODES", (12, 12))
    monkeypatch.setattr("covey.export.quantise._round", to_signs)
    with pytest.raises(CoveyError, match="int8 harms this policy"):
        export_run(CHECKPOINT, tmp_path / "a.covey", precision="int8")
    assert not list(tmp_path.iterdir())


def test_too_few_episodes_to_show_a_small_loss_lead_to_a_bound_on_the_outputs(monkeypatch, tmp_path):
    monkeypatch.setattr(loss_gate, "PAIRED_EPISODES", (12, 12))
    effect = export_run(CHECKPOINT, tmp_path / "a.covey", precision="int8").int8
    assert (effect.score, effect.episodes, effect.shown_by) == ("cfe", 12, "outputs")
    assert 0 < effect.action_change < loss_gate.SMALL_ACTION_CHANGE


class Lottery(Cue):
    """The score is all noise, and any change in an action draws new noise."""

    def step(self, actions):
        reward = super().step(actions)
        self.total = np.sin(1000 * self.total + actions.sum(1))
        return reward


def test_a_noisy_score_does_not_let_another_policy_through(monkeypatch):
    monkeypatch.setattr(loss_gate, "PAIRED_EPISODES", (40, 40))
    _, policy = untrained(Lottery, exchanges=0)
    _, other = untrained(Lottery, exchanges=0, width=24)
    with pytest.raises(CoveyError, match=r"cannot be shown to be harmless.*does not rule out a loss of 1%"):
        check_int8(policy, other, Lottery, weights=1)
