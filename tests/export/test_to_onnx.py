import numpy as np
import onnx
import pytest
import torch
from shell import ROOT

from covey.export.to_onnx import TorchStage, stages_to_onnx
from covey.onboard import CoveyError
from covey.onboard.policy.backends.onnx_runtime import open_session

pytestmark = pytest.mark.slow


class Awkward(torch.nn.Module):
    """It returns one tensor twice, an input unchanged, and a constant."""

    def forward(self, heard, own):
        total = heard.sum(0, keepdim=True) + own
        return total, total, own, torch.ones(1, 2), heard.softmax(0)


def test_every_port_gets_its_name_and_axes_and_the_model_holds_no_path(capfd):
    inputs = {"heard.0": torch.zeros(3, 2), "own": torch.zeros(1, 2)}
    outputs = ["message.1", "sum_1", "own_again", "ones", "attention.0"]
    stage = TorchStage(Awkward(), inputs, outputs, {"heard.0": {0: "slots"}, "attention.0": {0: "slots"}})
    _, content = stages_to_onnx([stage, stage])  # the second must not lean on the first one's inputs
    onnx.checker.check_model(content, full_check=True)
    feed = {"heard.0": np.array([[1, 2]], np.float32), "own": np.array([[10, 20]], np.float32)}
    results = open_session(content, one_agent=True).run(outputs, feed)
    np.testing.assert_array_equal(np.concatenate(results), [[11, 22], [11, 22], [10, 20], [1, 1], [1, 1]])
    assert str(ROOT).encode() not in content
    assert capfd.readouterr() == ("", "")


def test_a_network_that_torch_cannot_trace_gets_one_message(capfd):
    class Branching(torch.nn.Module):
        def forward(self, observation):
            return (observation if observation.sum() > 0 else -observation,)

    with pytest.raises(CoveyError, match=r"torch cannot export this network.*data-dependent"):
        stages_to_onnx([TorchStage(Branching(), {"observation": torch.ones(1, 2)}, ["scores"], {})])
    assert capfd.readouterr() == ("", "")
