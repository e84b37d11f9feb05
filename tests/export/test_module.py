"""`export_module` and `covey export MODULE:FACTORY`, with real pilots. test_cutting.py tries many more networks."""

import copy
import re

import numpy as np
import pytest
import torch
from torch.utils._pytree import tree_leaves
from user_networks import EXACT, INPUTS, SHOWN_BY_TRIALS, WIDTH, Net, after_conv
from user_worlds import Exits

from covey.cli.main import main
from covey.export import export_module
from covey.onboard import CoveyError, load_policy
from covey.onboard.policy.in_process import fly_tick


def export(case, out, **options):
    network, example, layers = case.arguments()
    return network, export_module(network, out, example=example, layers=layers, **options)


@torch.no_grad()
def largest_gap(case, network, policy, agents=9, ticks=30):
    """The pilots and the module each keep their own state, while the links change. Agent 0 never hears anyone."""
    pilots = [policy.pilot(agent) for agent in range(agents)]
    state = [case.state(agents)] if case.state else []
    gaps = []
    for _ in range(ticks):
        observations = torch.randn(agents, INPUTS)
        hears = (torch.rand(agents, agents) < torch.rand(())).fill_diagonal_(False)
        hears[0] = False
        expected = network(observations, case.graph(hears), *state)
        if case.state:
            expected, *state = expected
        senders = [np.flatnonzero(row) for row in hears.numpy()]
        decisions, _ = fly_tick(pilots, observations.numpy(), lambda n, _, sent, of=senders: [sent[m] for m in of[n]])
        gaps.append(np.abs(np.stack([decision.action for decision in decisions]) - expected.numpy()).max())
    return max(gaps)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["gcn", "edge-conv", "lstm", "matrix-heads", "matrix-maximum", "no-exchange"])
def test_separate_pilots_act_as_the_module_does(name, tmp_path, capfd):
    case = EXACT[name]
    network, report = export(case, tmp_path / "a.covey")
    policy = load_policy(tmp_path / "a.covey")
    assert policy.backend.name == "compiled"
    assert largest_gap(case, network, policy) < 1e-5
    assert (report.policy, report.exchanges) == (policy.id, len(case.messages))
    assert report.message_bytes == [4 * numbers for numbers in case.messages]
    assert report.state_bytes == sum(4 * each.numel() for each in tree_leaves(case.state(1) if case.state else []))
    assert capfd.readouterr() == ("", "")


@pytest.mark.slow
def test_messages_are_rounded_on_request_and_the_users_objects_are_left_alone(tmp_path):
    case = EXACT["gru-cell"]
    network, example, _ = case.arguments()
    weights = copy.deepcopy(network.train().state_dict())
    generator = torch.get_rng_state()
    shares = []
    report = export_module(
        network,
        str(tmp_path / "a.covey"),
        example=example,
        message_bits=8,
        progress=lambda done, _: shares.append(done),
    )
    assert torch.equal(torch.get_rng_state(), generator) and network.training
    torch.testing.assert_close(network.state_dict(), weights, rtol=0, atol=0)
    assert shares == sorted(shares) and shares[-1] == 1
    assert report.message_bytes == [WIDTH + 1] and report.rounding.applied
    assert 1e-5 < largest_gap(case, network, load_policy(tmp_path / "a.covey")) < 0.01


@pytest.mark.slow
@pytest.mark.parametrize("name", SHOWN_BY_TRIALS)
def test_what_only_a_flight_beside_the_module_can_show_is_refused(name, tmp_path):
    with pytest.raises(CoveyError, match=SHOWN_BY_TRIALS[name].refusal):
        export(SHOWN_BY_TRIALS[name], tmp_path / "a.covey")
    assert not list(tmp_path.iterdir())


@pytest.mark.slow
def test_an_operation_that_onnx_lacks_is_named(tmp_path):
    with pytest.raises(CoveyError, match=r"test_module.py:\d+, `digamma` has no form in ONNX"):
        export(after_conv(lambda net, hidden, x: hidden.exp().digamma()), tmp_path / "a.covey")


OBSERVATION = torch.ones(3, INPUTS)
EDGE_INDEX = torch.tensor([[0, 1], [1, 2]])


def reflex():
    return Net(lambda net, x, graph: net.encode(x)[:, :3])


BAD_ARGUMENTS = {
    "must be a torch.nn.Module": {"network": {"weight": torch.ones(1)}},
    "Call network.float()": {"network": reflex().double()},
    "has no values yet": {"network": torch.nn.LazyLinear(3)},
    "returns a tuple of 2": {"network": Net(lambda net, x, graph: (x, x))},
    "one row for each agent": {"network": Net(lambda net, x, graph: x.T)},
    "Give example=(observation, graph)": {"example": OBSERVATION},
    "must be a float32 tensor": {"example": (OBSERVATION.numpy(), EDGE_INDEX)},
    "with finite numbers": {"example": (OBSERVATION / 0, EDGE_INDEX)},
    "fails on the example": {"example": (OBSERVATION[:, :4], EDGE_INDEX)},
    "names agents outside": {"example": (OBSERVATION, EDGE_INDEX + 1)},
    "Compute any link weights": {"example": (OBSERVATION, torch.full((3, 3), 0.5))},
    "1 of the 3 agents are linked to themselves": {"example": (OBSERVATION, torch.tensor([[0, 1], [0, 2]]))},
    "give zeros of its shape": {"example": (OBSERVATION, EDGE_INDEX, None)},
    "no row for each of the 3 agents": {"example": (OBSERVATION, EDGE_INDEX, torch.zeros(1, 4))},
    "not part of the network": {"layers": [torch.nn.ReLU()]},
    "mean 'greedy'": {"choice": "gredy"},
    "as many log standard deviations": {"choice": "continuous"},
    "has no effect": {"temperature": 2},
    "above 0, not -1": {"r_com": -1},
    "message_bits '16'": {"message_bits": 16},
    "for the `world` that you name": {"set": {"agents": 3}},
    "has 2 inputs and 3 discrete actions": {"world": Exits, "choice": "greedy"},
    "must be a path": {"out": None},
}


@pytest.mark.parametrize("words", BAD_ARGUMENTS)
def test_a_bad_argument_gets_one_message_and_no_file(words, tmp_path):
    arguments = {"network": reflex(), "out": tmp_path / "a.covey", "example": (OBSERVATION, EDGE_INDEX)}
    with pytest.raises(CoveyError, match=re.escape(words)):
        export_module(**arguments | BAD_ARGUMENTS[words])
    assert not list(tmp_path.iterdir())


def test_a_file_is_not_replaced_unasked(tmp_path):
    (tmp_path / "a.covey").write_text("earlier")
    with pytest.raises(CoveyError, match="force"):
        export_module(reflex(), tmp_path / "a.covey", example=(OBSERVATION, EDGE_INDEX))
    assert (tmp_path / "a.covey").read_text() == "earlier"


FACTORIES = """
from user_networks import EXACT

def dense():
    network, example, _ = EXACT["matrix-mean"].arguments()
    return network, example

def forgets_the_example():
    return dense()[0]

def misspells():
    return dict(zip(["network", "example"], dense()), rcom=3)

def fails():
    open("weights.pt")
"""


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    """Runs `covey export` beside a user's my_model.py, and returns all that it printed."""
    (tmp_path / "my_model.py").write_text(FACTORIES)
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)

    def run(line):
        code = main(["export", *line.split(), "--out", "a.covey"])
        assert (code == 0) == (tmp_path / "a.covey").exists()
        return " ".join("".join(capsys.readouterr()).split())

    return run


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("my_model:dense", "not named in `layers`"),
        ("my_model:dense --layers cnov", "mean 'conv'"),
        ("my_model:dense --precision int8", "Leave out --precision"),
        ("my_model:forgets_the_example", "must return (network, example)"),
        ("my_model:misspells", "mean 'r_com'"),
        ("my_model:fails", "raised FileNotFoundError"),
        ("my_model:missing", "has no function missing"),
        ("my_model.py", "as in my_model:make"),
        ("my_model.py --choice greedy", "--choice is for your own network"),
    ],
)
def test_the_command_names_a_mistake(command, line, words):
    assert words in command(line)


@pytest.mark.slow
def test_the_commands_flags_reach_the_policy(command):
    printed = command("my_model:dense --layers conv --choice sample --temperature 0.5 --r-com 3")
    assert "32 bytes, for the layer `conv` (Layer)" in printed
    manifest = load_policy("a.covey").manifest
    assert (manifest.networks[0].choice, manifest.networks[0].temperature, manifest.world.r_com) == ("sample", 0.5, 3)
