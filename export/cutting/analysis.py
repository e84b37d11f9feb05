"""Turns two recordings of the network, on swarms of different sizes, into nodes that one pilot can compute.

Each operation must be shown to keep the agents apart, or to be one of the ways in which a network reads its
neighbours. Any other becomes an Unknowable node. So a network is refused for what it could compute, and not only
for what it happened to compute in some trial.
"""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_flatten, tree_leaves, tree_unflatten

from . import link_rules, matrix_rules, rewrites, row_rules, unlinked
from .call import Call, Varying
from .interface import AgentTensor, Interface
from .layout import SLOTS, RowAxis, RowLayout, Segment, dimension
from .nodes import Adjacency, AgentIndices, Constant, EdgeIndex, Input, Read, TensorNode, Unknowable, constant
from .probing import probe_rows
from .recording import RecordedStep, Recording, Ref
from .refusal import CodePlace, NotExportable, agent_index, describe_error, swarm_size
from .repeatability import same_values

aten = torch.ops.aten

Rule = Callable[[Call], TensorNode | None]
"""Gives None if the call is not of the form that the rule is for."""

RULES: list[Mapping[Any, Rule]] = [rewrites.RULES, link_rules.RULES, matrix_rules.RULES, row_rules.RULES]
"""By operator, tried in this order. An operator that none of them takes is probed."""


class Analysis:
    def __init__(self, interface: Interface, recordings: list[Recording]) -> None:
        self.graph_form = interface.graph
        self._recordings = recordings
        self._nodes: dict[Ref, TensorNode] = {}
        self._seen: dict[Any, TensorNode] = {}
        observation, graph, *state = recordings[0].inputs
        self.agents = RowAxis(tuple(len(sample) for sample in self._samples(observation)))
        self.link_lists: list[RowAxis] = []
        """In the order in which the network made them."""
        self.diagonals: dict[TensorNode, TensorNode] = {}
        """For each diagonal matrix of agents, its diagonal."""
        indices = [torch.arange(count) for count in self.agents.counts]
        self.agent_indices = AgentIndices(layout=RowLayout(((self.agents,),)), samples=indices, numbering=True)
        self.observation = self._input(observation, interface.observation)
        self._nodes[observation] = self.observation
        self.state = [self._input(ref, shape) for ref, shape in zip(state, interface.state, strict=True)]
        self._nodes.update(zip(state, self.state, strict=True))
        self._nodes[graph] = self._graph(self._samples(graph))
        self._follow_steps()
        self.outputs = [self._node(ref, CodePlace()) for ref in recordings[0].outputs]
        for node in self.outputs:
            if isinstance(node, Unknowable):
                raise node.refusal
            if node.numbering:
                raise agent_index(node.place, node.operation)

    def node_for(self, call: Call) -> TensorNode:
        """Equal calls share a node, so that two GCN layers share one exchange of degrees."""
        leaves, structure = tree_flatten((call.args, call.kwargs))
        arguments = tuple(each if isinstance(each, TensorNode) else repr(each) for each in leaves)
        key = call.function, call.output, structure, arguments
        if key not in self._seen:
            try:
                self._seen[key] = self._classify(call)
            except NotExportable as refusal:
                self._seen[key] = Unknowable(layout=RowLayout(()), samples=call.samples, refusal=refusal)
            except Exception as error:  # torch has thousands of operators, and the rules may meet any form of them
                cannot_follow = call.refuse(f"is an operation that the export cannot follow ({describe_error(error)}).")
                raise cannot_follow from error
        return self._seen[key]

    def new_links(self, counts: tuple[int, ...], segments: tuple[Segment, ...]) -> RowAxis:
        self.link_lists.append(RowAxis(counts, segments, is_links=True))
        return self.link_lists[-1]

    def _classify(self, call: Call) -> TensorNode:
        if call.function.overloadpacket in row_rules.FACTORIES:  # these take only a shape from their argument
            return row_rules.filled(call)
        if unknowable := [node for node in call.nodes if isinstance(node, Unknowable)]:
            counts_agents = all(isinstance(node, Constant) or _counts_agents(node) for node in call.nodes)
            return replace(unknowable[0], samples=call.samples, counts_agents=counts_agents)
        if not call.varies and all(isinstance(node, Constant) for node in call.nodes):
            return constant(call.samples[0])
        node = self._by_rule(call)
        if node.when_unlinked is None and len(node.layout.axes) == 2:
            node.when_unlinked = unlinked.value_for(node)
        return node

    def _by_rule(self, call: Call) -> TensorNode:
        for rules in RULES:
            rule = rules.get(call.function.overloadpacket)
            if rule and (node := rule(call)):
                return node
        if call.varies:
            raise swarm_size(call.place, call.name)
        if torch.Tag.pointwise in call.function.tags:
            return row_rules.pointwise(call)
        return probe_rows(call)

    def _follow_steps(self) -> None:
        first, second = (recording.steps for recording in self._recordings)
        for step, twin in zip(first, second, strict=False):
            if (step.function, step.operands, step.results) != (twin.function, twin.operands, twin.results):
                raise _another_path(step)
            call = self._call(step, twin)
            if not step.results:
                _check_python_value(call)
            elif _returns_one_tensor(step.function):
                self._nodes[step.results[0]] = self.node_for(call)
            else:
                for output, ref in enumerate(step.results):
                    self._nodes[ref] = self.node_for(replace(call, output=output))
            if step.results and _size_depends_on_data(call):
                _check_selection(call, self._nodes[step.results[0]])
        if len(first) != len(second):
            raise _another_path(max(first, second, key=len)[min(len(first), len(second))])

    def _call(self, step: RecordedStep, twin: RecordedStep) -> Call:
        def merge(ours: Any, theirs: Any) -> Any:
            if isinstance(ours, Ref):
                return self._node(ours, step.place)
            return ours if repr(ours) == repr(theirs) else Varying((ours, theirs))

        leaves, structure = tree_flatten(step.arguments)
        if len(leaves) != len(tree_leaves(twin.arguments)):
            raise _another_path(step)
        args, kwargs = tree_unflatten(map(merge, leaves, tree_leaves(twin.arguments)), structure)
        return Call(self, step.repeatable_function, args, kwargs, step.place, step.name)

    def _node(self, ref: Ref, place: CodePlace) -> TensorNode:
        if ref not in self._nodes:  # then the network did not compute it in this call
            samples = self._samples(ref)
            if same_values(*samples):
                self._nodes[ref] = constant(samples[0])
            else:
                self._nodes[ref] = Unknowable(
                    layout=RowLayout(()), samples=samples, refusal=swarm_size(place, "tensor")
                )
        return self._nodes[ref]

    def _samples(self, ref: Ref) -> list[Tensor]:
        return [recording.tensors[ref.index] for recording in self._recordings]

    def _input(self, ref: Ref, shape: AgentTensor) -> Input:
        sizes: list[int | RowAxis] = [*shape.before, self.agents, *shape.after]
        dimensions = tuple(dimension([size]) for size in sizes)
        return Input(layout=RowLayout(dimensions), samples=self._samples(ref), sensed=True)

    def _graph(self, samples: list[Tensor]) -> TensorNode:
        form = self.graph_form
        per_agent = (self.agents,)
        if form.is_matrix:
            layout = RowLayout((per_agent, per_agent))
            return Adjacency(
                layout=layout, samples=samples, when_unlinked=0, reverse=form.reverse, self_links=form.self_links
            )
        conditions: tuple[Read, ...] = ()
        if not form.self_links:
            slot_numbers = replace(self.agent_indices, numbering=False)
            is_neighbour = self.node_for(Call(self, aten.gt.Scalar, (slot_numbers, 0), {}, CodePlace(), "edge_index"))
            conditions = (Read(is_neighbour, (SLOTS,)),)
        links = self.new_links(tuple(sample.shape[1] for sample in samples), (Segment(SLOTS, conditions),))
        return EdgeIndex(layout=RowLayout(((2,), (links,))), samples=samples, numbering=True, reverse=form.reverse)


def _returns_one_tensor(function: Any) -> bool:
    return [type(result.type) for result in function._schema.returns] == [torch.TensorType]


def _counts_agents(node: TensorNode) -> bool:
    return isinstance(node, Unknowable) and node.counts_agents


def _check_python_value(call: Call) -> None:
    """An operation such as `item` or `bool` has handed a tensor's value to Python."""
    is_assertion = not call.function._schema.returns
    if is_assertion or all(isinstance(node, Constant) or _counts_agents(node) for node in call.nodes):
        return
    for node in call.nodes:
        if isinstance(node, Unknowable) and node.dtype == torch.int64:  # a size, and the fault lies before it
            raise node.refusal
    raise NotExportable(
        call.place,
        "Python reads the value of a tensor, as in `if tensor:` or `tensor.item()`. The export can follow only one "
        "side of a branch that depends on data. Use torch.where instead.",
    )


def _size_depends_on_data(call: Call) -> bool:
    selectors = call.nodes
    if call.function is aten.index.Tensor:
        selectors = [node for node in selectors[1:] if node.dtype == torch.bool]
    is_dynamic = torch.Tag.dynamic_output_shape in call.function.tags
    return is_dynamic and any(node.sensed or isinstance(node, Unknowable) for node in selectors)


def _check_selection(call: Call, selected: TensorNode) -> None:
    """Python can branch on a size unseen, as in `if len(x[mask])`, so this matters even if no output reads it."""
    if isinstance(selected, Unknowable):
        raise selected.refusal
    if not all(sample.numel() for sample in selected.samples):
        raise call.refuse(
            "selects links by their values, and none passed in a trial, so the export cannot see what the network "
            "does with those that pass. Give an example whose observations are like real ones."
        )


def _another_path(step: RecordedStep) -> NotExportable:
    return NotExportable(
        step.place,
        f"the network runs other operations for a swarm of another size, from `{step.name}` on. It loops over the "
        "agents or links, reads them as a sequence, or branches on their number. Compute all agents' rows at once.",
    )
