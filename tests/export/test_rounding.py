"""Messages of 8 bits a number: their code, and which exports get them."""

import numpy as np
import pytest
from onnx import helper
from shell import ROOT, covey_json
from toy_worlds import Mixed

from covey.export import export_run, rounding
from covey.export.graph_editor import GraphEditor
from covey.export.message_code import MessageCode
from covey.export.rounding import round_if_harmless
from covey.export.sources import read_trained
from covey.onboard import CoveyError, load_policy
from covey.onboard.policy import policy_file
from covey.onboard.policy.backends.onnx_runtime import open_session
from covey.onboard.policy.manifest import Tensor
from covey.train import train

CENTRES = np.array([0, 101_325, -3, 7], np.float32)
SPREADS = np.array([1, 10, 2, 0], np.float32)
STEP_M = 1 / 128


def run_graph(add_nodes, inputs, output, opset):
    empty = helper.make_graph([], "test", [], [])
    model = helper.make_model(empty, ir_version=8, opset_imports=[helper.make_opsetid("", opset)])
    graph = GraphEditor(model.SerializeToString(), "test")
    add_nodes(graph)
    graph.set_ports([Tensor(name, value.shape, value.dtype.name) for name, value in inputs.items()], [output])
    return open_session(graph.finish(), one_agent=True).run(None, inputs)[0]


class Codec:
    def __init__(self, opset=17):
        self.opset = opset
        samples = np.stack([CENTRES - SPREADS, CENTRES + SPREADS])
        self.code = MessageCode.fit(np.pad(samples, ((0, 0), (0, 2))), STEP_M)

    def encode(self, values, positions):
        messages = np.concatenate([values, positions], 1, dtype=np.float32)
        sent = Tensor("sent", (len(messages), self.code.size_bytes), "uint8")
        return run_graph(lambda graph: self.code.encode(graph, "real", "sent"), {"real": messages}, sent, self.opset)

    def decode(self, sent, own):
        inputs = {"heard": np.concatenate([sent[:1], sent]), "own": np.array([own], np.float32)}
        decoded = Tensor("real", (len(sent) + 1, len(own)))
        return run_graph(lambda graph: self.code.decode(graph, "heard", "own", 0, "real"), inputs, decoded, self.opset)


@pytest.mark.parametrize(("size", "opset"), [(0.01, 17), (1, 17), (1, 18), (3000, 17)])
def test_the_error_follows_a_messages_own_size_so_that_nothing_is_clipped(size, opset):
    codec = Codec(opset)
    values = (CENTRES + size * SPREADS * np.random.default_rng(0).uniform(-1, 1, (200, 4))).astype(np.float32)
    sent = codec.encode(values, np.zeros((200, 2)))
    own = [0.123, 4.567, 8.9, 10.11, 0.001, 0.002]
    decoded = codec.decode(sent, own)
    assert sent.shape == (200, 4 + 1 + 4)
    np.testing.assert_array_equal(decoded[0], np.float32(own))
    assert (np.abs(decoded[1:, :4] - values) <= size * SPREADS / 230 + 2 * np.spacing(np.abs(values))).all()


@pytest.mark.parametrize("receiver", [(0, 0), (-300, 511.9), (5000, -1024)])
def test_a_position_arrives_to_half_a_step_wherever_the_swarm_is(receiver):
    codec = Codec()
    senders = (receiver + np.random.default_rng(0).uniform(-250, 250, (200, 2))).astype(np.float32)
    decoded = codec.decode(codec.encode(np.tile(CENTRES, (200, 1)), senders), [*CENTRES, *receiver])
    assert np.abs(decoded[1:, 4:] - senders).max() <= STEP_M / 2


def test_any_bytes_give_finite_numbers():
    sent = np.random.default_rng(0).choice(np.array([0, 1, 128, 254, 255], np.uint8), (500, 9))
    assert np.isfinite(Codec().decode(sent, [*CENTRES, 0, 0])).all()


@pytest.mark.parametrize("path", sorted(policy_file.SHIPPED.glob("*.covey")), ids=lambda path: path.stem)
def test_a_shipped_policy_sends_a_byte_for_each_number(path):
    manifest = policy_file.read(path).manifest
    for stage in manifest.networks[0].stages[:-1]:
        [unrounded] = [tensor for tensor in stage.keeps if tensor.role == "unrounded"]
        assert (stage.sends.type, stage.sends.length) == ("uint8", unrounded.length + 3)


@pytest.mark.slow
def test_rounding_that_changes_too_much_is_left_out_or_else_refused(mixed_policy, monkeypatch):
    exact = mixed_policy[1].file
    rounded, effect = round_if_harmless(exact, Mixed, required=True)
    assert effect.applied and 0 < effect.action_change < 1e-3
    assert rounded.manifest.message_bytes == [size // 4 + 1 for size in exact.manifest.message_bytes]

    monkeypatch.setattr(rounding, "SMALL_ACTION_CHANGE", effect.action_change / 2)
    kept, effect = round_if_harmless(exact, Mixed, required=False)
    assert kept is exact and not effect.applied
    with pytest.raises(CoveyError, match="8-bit messages change this policy's decisions"):
        round_if_harmless(exact, Mixed, required=True)


@pytest.mark.slow
def test_only_the_folder_of_a_new_fast_run_is_rounded_unasked(tmp_path):
    small = {"width": 8, "episodes": 2, "validation": 1, "threads": 1, "set": {"agents": 3, "steps": 50, "size": 30}}
    fast = train("uav-mbs", out=tmp_path / "fast", exchanges=1, **small).folder
    paper = train("uav-mbs", out=tmp_path / "paper", preset="paper", head_width=8, **small).folder
    for source in paper, fast / "last.safetensors", ROOT / "tests/samples/1/run":
        assert read_trained(source).message_bits == 32
    report = export_run(fast, tmp_path / "fast.covey")
    assert report.rounding.applied and "8-bit messages change decisions by" in str(report)
    assert load_policy(tmp_path / "fast.covey").manifest.message_types == [np.uint8]


@pytest.mark.slow
def test_a_version_1_policy_is_rounded_on_request_and_only_once(tmp_path):
    old = ROOT / "tests/samples/1/flight/policy.covey"
    with pytest.raises(CoveyError, match=r"is a policy already.*--message-bits 8"):
        export_run(old, tmp_path / "a.covey")
    result = covey_json("export", old, "--out", tmp_path / "a.covey", "--message-bits", 8)
    assert load_policy(tmp_path / "a.covey").manifest.origin["rounded_from"] == load_policy(old).id
    assert result["message_bytes"] == [size // 4 + 3 for size in load_policy(old).manifest.message_bytes]
    with pytest.raises(CoveyError, match="nothing to round"):
        export_run(tmp_path / "a.covey", tmp_path / "b.covey", message_bits=8)
