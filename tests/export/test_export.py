import os

import numpy as np
import onnx
import pytest
import torch
from fake_gpu import OPERATORS
from shell import REFERENCE, covey_json, refusal

from covey.export.build import build
from covey.export.sources import Trained, read_trained
from covey.export.stages import export_stages
from covey.onboard import CoveyError, load_policy
from covey.onboard.policy.in_process import fly_tick
from covey.onboard.policy.loading import Policy
from covey.onboard.radio.model import Radio
from covey.sim_bridge.bridge_flight import fly_on_bridge
from covey.sim_bridge.episodes import world_for
from covey.train import train
from covey.train.sweep.trials import COMPARISON
from covey.worlds import make_world


def short_world():
    return make_world("uav-mbs", {"steps": 10})


@pytest.mark.slow
def test_twenty_pilots_on_the_authors_checkpoint_give_the_authors_q_values(tmp_path):
    out = tmp_path / "authors.covey"
    result = covey_json("export", REFERENCE / "sdrgn_small.ckpt", "--out", out)
    policy, world = load_policy(out), dict(np.load(REFERENCE / "uav_mbs.npz"))
    assert policy.id == result["policy"]
    pilots = [policy.pilot(agent) for agent in range(20)]
    for step, expected in enumerate(np.load(REFERENCE / "sdrgn_small.npz")["q"]):
        near = world["neighbours"][2, step] & ~np.eye(20, dtype=bool)
        decisions, _ = fly_tick(
            pilots,
            world["observation"][2, step],
            lambda n, _, sent, near=near: [sent[m] for m in np.flatnonzero(near[n])],
        )
        np.testing.assert_allclose([decision.scores for decision in decisions], expected, atol=1e-4)
    np.testing.assert_allclose(decisions[-1].probabilities, torch.tensor(expected[-1] / 0.37).softmax(0), atol=1e-5)
    assert "--force" in refusal("export", REFERENCE / "sdrgn_small.ckpt", "--out", out)


def authors_checkpoint(path, width, heads, skip, model="learned_model", inputs=1613):
    layers = {"encoder": (width, inputs), "drgn_block.linear": (17, width)}
    for layer in "att_1", "att_2":
        layers |= {f"drgn_block.{layer}.fc_{part}": (heads * width, width) for part in "qkv"}
        layers[f"drgn_block.{layer}.fc_out"] = (width, heads * width)
    sizes = {f"{name}.weight": size for name, size in layers.items()} | {f"{n}.bias": s[:1] for n, s in layers.items()}
    for kind, size in ("ih", width * (3 if skip else 1)), ("hh", width):
        sizes[f"drgn_block.recurrent_layer.weight_{kind}"] = (3 * width, size)
        sizes[f"drgn_block.recurrent_layer.bias_{kind}"] = (3 * width,)
    agent = {f"{model}.{name}": 0.2 * torch.randn(size) for name, size in sizes.items()}
    torch.save({"agent": agent | {"alpha": torch.tensor([0.25])}}, path)
    return path


@pytest.mark.parametrize(
    ("width", "heads", "skip", "model", "temperature"),
    [
        (7, 1, False, "learned_model", 0.25),
        (12, 3, True, "actor_learned_model", 1),
        (1, 2, True, "learned_model", 0.25),
    ],
)
@pytest.mark.slow
def test_the_authors_width_heads_and_skip_follow_from_the_shapes(tmp_path, width, heads, skip, model, temperature):
    trained = read_trained(authors_checkpoint(tmp_path / "a.ckpt", width, heads, skip, model))
    shape = trained.network.shape
    assert (shape.width, shape.heads, shape.skip, trained.temperature) == (width, heads, skip, temperature)
    assert build(trained, new_world=short_world).gap < 1e-5


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (str(self.path),)


def test_bad_checkpoints_get_one_message_and_run_no_code(tmp_path):
    torch.save({"agent": Trap(tmp_path / "ran")}, tmp_path / "trap.ckpt")
    (tmp_path / "cut.ckpt").write_bytes((REFERENCE / "sdrgn_small.ckpt").read_bytes()[:5000])
    (tmp_path / "cut.safetensors").write_bytes(b"\x40" + bytes(20))
    authors_checkpoint(tmp_path / "other.ckpt", 4, 1, True, inputs=36)
    cases = {"trap.ckpt": "not a Covey run", "cut.ckpt": "not a Covey run", "cut.safetensors": "cut off"}
    for name, words in (cases | {"other.ckpt": "36 inputs", "none": "There is no run", ".": "is not a run"}).items():
        with pytest.raises(CoveyError, match=words):
            read_trained(tmp_path / name)
    assert not (tmp_path / "ran").exists()


@pytest.mark.slow
def test_export_refuses_stages_that_forget_their_state(random_policy, monkeypatch):
    def forgetful(network):
        *earlier, last = export_stages(network)[0]
        model = onnx.load_from_string(last)
        for node in model.graph.node:
            node.output[:] = ["kept" if name == "next_state" else name for name in node.output]
            node.input[:] = ["kept" if name == "next_state" else name for name in node.input]
        model.graph.node.append(onnx.helper.make_node("Sub", ["kept", "kept"], ["next_state"]))
        return [[*earlier, model.SerializeToString()]]

    monkeypatch.setattr("covey.export.build.export_stages", forgetful)
    with pytest.raises(CoveyError, match=r"differs from the torch network by .* at tick 1,"):
        build(Trained(random_policy[0], short_world().spec, 1, {}))


@pytest.mark.parametrize(
    "variant", [*COMPARISON.values(), {"preset": "paper"}, {"preset": "paper", "algo": "ppo"}], ids=str
)
@pytest.mark.slow
def test_every_learner_and_ablation_exports_and_flies(tmp_path, variant):
    small = {"width": 8, "head_width": 8, "episodes": 2, "validation": 1, "threads": 1}
    settings = train("uav-mbs", out=tmp_path, set={"agents": 2, "steps": 50, "size": 30}, **small | variant).settings
    policy = Policy(build(read_trained(tmp_path)).file)
    assert policy.exchanges == settings.network.exchanges
    assert policy.chooser(0).choice == ("greedy" if settings.objective == "greedy-q" else "sample")
    flight = fly_on_bridge(policy, world_for(policy.manifest), 1, Radio())
    assert flight.holds == 0 and flight.health.ticks == 100
    assert (flight.health.messages_used > 0) == (policy.exchanges > 0)


def test_stages_keep_to_opset_17_and_to_operators_that_tensorrt_has(shipped, mixed_policy):
    for policy in shipped, mixed_policy[1]:
        for stage in (stage for stages in policy.file.stages for stage in stages):
            model = onnx.load_from_string(stage)
            onnx.checker.check_model(model)
            assert (model.ir_version, [opset.version for opset in model.opset_import]) == (8, [17])
            assert {node.op_type for node in model.graph.node} <= OPERATORS
