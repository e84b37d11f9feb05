"""The stages run in torch here, which takes milliseconds where ONNX takes seconds. test_module.py flies real pilots."""

import pytest
import torch
from torch.utils._pytree import tree_leaves
from user_networks import EXACT, INEXACT, INPUTS

from covey.export.cutting.cut import cut_network
from covey.export.cutting.interface import read_example
from covey.export.cutting.stages import ModuleStage
from covey.onboard import CoveyError


def run_stages(cut, observations, states, hears_in_each_exchange):
    """Each agent's scores and next state, from its own tensors and the messages that it hears."""
    agents = range(len(observations))
    known = [{"observation": observations[agent], "state": states[agent]} for agent in agents]
    for number in range(len(cut.stages)):
        stage = ModuleStage(cut, number)
        for agent in agents if number else ():
            senders = [agent, *hears_in_each_exchange[number - 1][agent].nonzero().flatten().tolist()]
            known[agent][f"heard.{number - 1}"] = torch.stack(
                [known[each][f"message.{number - 1}"] for each in senders]
            )
        for tensors in known:
            results = stage(*(tensors[name] for name in stage.example_inputs()))
            tensors.update(zip(stage.output_names(), results, strict=True))
    return torch.stack([each["scores"] for each in known]), [each.get("next_state", each["state"]) for each in known]


def random_links(agents, chance):
    return (torch.rand(agents, agents) < chance).fill_diagonal_(False)


@pytest.mark.parametrize("name", EXACT)
@torch.no_grad()
def test_the_stages_give_the_networks_output_and_send_no_more_than_is_needed(name):
    case = EXACT[name]
    network, example, layers = case.arguments()
    cut = cut_network(read_example(network, example, layers))
    assert tuple(stage.message_length for stage in cut.stages[1:]) == case.messages
    agents = 7
    state = [case.state(agents)] if case.state else []
    states = torch.zeros(agents, sum(tensor.numel() for tensor in tree_leaves(state)) // agents)
    for chance in 0.3, 0.0, 1.0, 0.15:
        observations = torch.randn(agents, INPUTS)
        hears = random_links(agents, chance)
        scores, states = run_stages(cut, observations, states, [hears] * len(case.messages))
        expected = network(observations, case.graph(hears.T if cut.interface.graph.reverse else hears), *state)
        if case.state:
            expected, *state = expected
        torch.testing.assert_close(scores, expected.reshape(agents, -1), atol=2e-5, rtol=1e-4)
    assert cut.interface.graph.reverse == (name in ("target-to-source", "matrix-transposed"))


@pytest.mark.parametrize("name", INEXACT)
def test_what_no_pilot_can_compute_is_refused_with_its_place_and_cause(name):
    with pytest.raises(CoveyError, match=INEXACT[name].refusal):
        cut_network(read_example(*INEXACT[name].arguments()))


@torch.no_grad()
def test_a_mean_divides_by_the_messages_of_its_own_exchange():
    """The two layers count the same neighbours in torch, but a radio may lose a message in one exchange only."""
    case = EXACT["sage"]
    network, example, layers = case.arguments()
    cut = cut_network(read_example(network, example, layers))
    observations = torch.randn(7, INPUTS)
    links = [random_links(7, 0.8), random_links(7, 0.3)]
    first = network.first(network.encode(observations), case.graph(links[0])).relu()
    expected = network.second(first, case.graph(links[1])) + first
    torch.testing.assert_close(run_stages(cut, observations, torch.zeros(7, 0), links)[0], expected)
