"""From the user's module to a plan of stages."""

from dataclasses import dataclass, replace

from ...onboard.errors import CoveyError
from .analysis import Analysis
from .interface import Interface
from .nodes import TensorNode
from .plan import StagePlan, plan_stages
from .recording import Recording, record, without_assertions, without_mutation
from .refusal import CodePlace, NotExportable, WrongDirection
from .repeatability import check_repeatable
from .swarms import Swarms

RECORDED_SIZES = 11, 13
"""Primes, so that no reshape can spread the agents over two dimensions by chance."""


@dataclass(frozen=True)
class Cut:
    interface: Interface
    """With the direction of the links that the network turned out to use."""
    analysis: Analysis
    stages: list[StagePlan]

    @property
    def output_size(self) -> int:
        return self.analysis.outputs[0].layout.row_size

    @property
    def nodes(self) -> list[TensorNode]:
        """All that the stages compute."""
        return [node for stage in self.stages for node, _ in stage.computes]


def cut_network(interface: Interface) -> Cut:
    """Raises NotExportable unless each agent's output follows from its own values and its neighbours' messages."""
    swarms = Swarms(interface)
    links = swarms.connected_links(len(interface.example_rows))
    check_repeatable(interface, interface.inputs(interface.example_rows, links))
    try:
        return _cut(interface)
    except WrongDirection as refusal:
        try:
            return _cut(replace(interface, graph=replace(interface.graph, reverse=True)))
        except WrongDirection:
            raise refusal from None


def _cut(interface: Interface) -> Cut:
    swarms = Swarms(interface)
    analysis = Analysis(interface, [_record_swarm(interface, swarms, agents) for agents in RECORDED_SIZES])
    output, *next_state = analysis.outputs
    dimensions = [factors for factors in output.layout.dimensions if factors]  # PyG's dense layers add a batch of 1
    if not output.per_agent or not output.layout.row_size or dimensions[0] != (analysis.agents,):
        raise NotExportable(
            output.place,
            f"the output for {RECORDED_SIZES[0]} agents has the shape {list(output.samples[0].shape)}. It must have "
            "one row for each agent.",
        )
    for before, after in zip(analysis.state, next_state, strict=True):
        if (before.layout, before.dtype) != (after.layout, after.dtype):
            raise NotExportable(
                CodePlace(),
                f"a float32 state of the shape {list(before.samples[0].shape)} comes back as {after.dtype} of the "
                f"shape {list(after.samples[0].shape)}. The next state must have the same form, agent for agent.",
            )
    return Cut(interface, analysis, plan_stages(analysis.outputs))


def _record_swarm(interface: Interface, swarms: Swarms, agents: int) -> Recording:
    """Noise keeps an example of zeros from emptying a filter, but a network that looks values up may not take it."""
    links = swarms.connected_links(agents)
    for noise in 0.3, 0.0:
        inputs = interface.inputs(swarms.observations(agents, noise), links, swarms.states(agents))
        try:
            recording = record(interface, [tensor.clone() for tensor in inputs])
        except CoveyError:
            raise
        except Exception as error:  # the user's code can raise anything
            failure = error
        else:
            return without_mutation(without_assertions(recording, interface, inputs), inputs)
    raise interface.failure(failure, f"{agents} agents") from failure
