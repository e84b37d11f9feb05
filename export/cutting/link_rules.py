"""Rules for lists of links, such as edge_index: filtering and joining them, reading their ends, and scattering."""

import torch

from .aggregation import Aggregation, Reduction
from .call import RECORDINGS, Call, Varying
from .layout import OWN, SLOTS, RowAxis, RowLayout, RowPart, Segment
from .nodes import Read, Selection, TensorNode, Unknowable, compute_unsensed
from .refusal import agent_index, swarm_size, wrong_direction
from .row_rules import check_fit, moved

aten = torch.ops.aten

TRIAL_SLOTS = torch.arange(3)
"""Enough to tell a link's sender from its receiver."""


def link_end(call: Call, index: TensorNode, segment: Segment) -> RowPart:
    """SLOTS if `index` holds the senders of these links, and OWN if it holds their receivers."""
    numbers = compute_unsensed(Read(index, (segment.part,)), TRIAL_SLOTS)
    if not numbers.any():
        return OWN
    if torch.equal(numbers.long(), index.layout.from_rows(TRIAL_SLOTS[:, None].expand(-1, index.layout.row_size))):
        return SLOTS
    raise agent_index(call.place, call.name)


def _gather(call: Call, source: TensorNode, dim: int, index: TensorNode) -> TensorNode | None:
    """The values of the agents at one end of each link, as in `x[edge_index[0]]`."""
    if not _is_agent_dim(source, dim):
        return None
    links = _only_axis(call, index)
    layout = source.layout.with_dimension(dim, (links,))
    sources = {each.part: Read(source, (link_end(call, index, each),)) for each in links.segments}
    fields = call.fields(layout, sensed=source.sensed, uniform=False)
    return Selection(**fields, numbering=source.numbering, sources=sources)


def _index_select(call: Call) -> TensorNode | None:
    return _gather(call, *call.args)


def _gather_elements(call: Call) -> TensorNode | None:
    return _gather(call, *call.args[:3])


def _index(call: Call) -> TensorNode | None:
    source, indices = call.args
    given = [(dim, index) for dim, index in enumerate(indices) if index is not None]
    if len(given) != 1:
        return None
    dim, index = given[0]
    if index.dtype == torch.bool:
        return _filter(call, source, dim, index) if index.layout.axes else None
    if index.numbering and len(index.layout.dimensions) == 2 and index.layout.dimensions[0] == (2,):
        ends = [
            call.apply(aten.index_select.default, source, dim, call.apply(aten.select.int, index, 0, end))
            for end in (0, 1)
        ]
        return call.apply(aten.stack.default, ends, dim)
    return _gather(call, source, dim, index)


def _filter(call: Call, source: TensorNode, dim: int, mask: TensorNode) -> TensorNode:
    """`edge_index[:, mask]`."""
    links = mask.layout.whole_axis(0)
    if links is None or not links.is_links or len(mask.layout.dimensions) > 1:
        raise call.refuse(
            "selects some agents by a mask, so the size of its result depends on the data. Compute the values for "
            "all agents, and choose between them with torch.where."
        )
    check_fit(call, source, source.layout.dimensions[dim], (links,))
    segments = tuple(Segment(part, (*conditions, Read(mask, (part,)))) for part, conditions in links.segments)
    passed = call.analysis.new_links(tuple(sample.shape[dim] for sample in call.samples), segments)
    fields = call.fields(source.layout.with_dimension(dim, (passed,)), sensed=source.sensed, uniform=False)
    sources = {segment.part: Read(source, (segment.part,)) for segment in segments}
    return Selection(**fields, numbering=source.numbering, sources=sources)


def _join(call: Call) -> TensorNode | None:
    """`cat` along the links, by which a layer adds self-links to a list. A value of each agent counts as theirs."""
    nodes: list[TensorNode] = call.args[0]
    dim = call.argument("dim", 0)
    axes = [node.layout.whole_axis(dim) for node in nodes if len(node.layout.axes) == 1]
    if len(axes) < len(nodes) or not any(axis and axis.is_links for axis in axes):
        return None
    segments = []
    sources = {}
    for number, (node, axis) in enumerate(zip(nodes, axes, strict=True)):
        if axis is None:
            return None
        for part, conditions in axis.segments:
            joined_part = RowPart(part.per_slot, (number, *part.path))
            segments.append(Segment(joined_part, conditions))
            sources[joined_part] = Read(node, (part,))
    links = call.analysis.new_links(tuple(sample.shape[dim] for sample in call.samples), tuple(segments))
    fields = call.fields(nodes[0].layout.with_dimension(dim, (links,)), uniform=False)
    return moved(call, Selection(**fields, sources=sources))


def _scatter(call: Call) -> TensorNode | None:
    """`scatter_add`, `scatter_reduce`, `index_add` and `index_reduce`."""
    initial, dim, index, values = call.args[:4]
    if not _is_agent_dim(initial, dim):
        return None
    if call.argument("alpha", 1) != 1:
        values = call.apply(aten.mul.Tensor, values, call.argument("alpha"))
    reduction = call.argument("reduce", "sum")
    return _aggregate(call, initial, dim, index, values, reduction, call.argument("include_self", True))


def _index_put(call: Call) -> TensorNode | None:
    """`out[receivers] = values`, or with accumulate=True their sum."""
    initial, indices, values = call.args[:3]
    if len(indices) != 1 or not _is_agent_dim(initial, 0) or not indices[0].numbering:
        return None
    if call.argument("accumulate", False):
        return _aggregate(call, initial, 0, indices[0], values, "sum", include_initial=True)
    segments = _only_axis(call, indices[0]).segments
    if len(segments) > 1 or not _only_self_links(segments[0]):
        raise call.refuse("writes several links' values to one agent, of which any may stay. Use index_add instead.")
    return _aggregate(call, initial, 0, indices[0], values, "overwrite", include_initial=False)


def _count_links(call: Call) -> TensorNode | None:
    """`torch.bincount(receivers, minlength=agents)`."""
    index: TensorNode = call.args[0]
    agents = Varying(call.analysis.agents.counts)
    if call.argument("minlength") != agents or call.argument("weights") is not None:
        return None
    zeros = call.apply(aten.zeros.default, [agents], dtype=torch.int64)
    return call.apply(aten.index_add.default, zeros, 0, index, call.apply(aten.ones_like.default, index))


def _only_self_links(segment: Segment) -> bool:
    unsensed = [condition for condition in segment.conditions if not condition.node.sensed]
    return not segment.part.per_slot or any(not compute_unsensed(each, TRIAL_SLOTS)[1:].any() for each in unsensed)


def _aggregate(
    call: Call,
    initial: TensorNode,
    dim: int,
    index: TensorNode,
    values: TensorNode,
    reduction: Reduction,
    include_initial: bool,
) -> TensorNode:
    links = _only_axis(call, index)
    if any(link_end(call, index, each) != OWN and not _only_self_links(each) for each in links.segments):
        raise wrong_direction(call.place, call.name)
    if values.numbering or initial.numbering:
        raise agent_index(call.place, call.name)
    wanted = initial.layout.with_dimension(dim, (links,))
    covered = call.function.overloadpacket not in (aten.scatter_add, aten.scatter_reduce) or index.layout == wanted
    if not covered or any(list(values.samples[each].shape) != wanted.recorded_shape(each) for each in RECORDINGS):
        raise call.refuse("must be given an index and a value for each link and each channel of its result.")
    check_fit(call, values, values.layout.dimensions[dim], (links,))
    layout = initial.layout.with_dimension(dim, (call.analysis.agents,))
    return Aggregation(
        **call.fields(layout, sensed=True, uniform=False),
        initial=initial,
        values=values,
        segments=links.segments,
        dim=dim,
        reduction=reduction,
        include_initial=include_initial,
    )


def _largest_index(call: Call) -> TensorNode | None:
    """PyG takes `index.max() + 1` for the number of agents when it is told of none. That may serve as a size only."""
    if not call.args[0].numbering or len(call.args) > 1:
        return None
    refusal = swarm_size(call.place, call.name)
    return Unknowable(layout=RowLayout(()), samples=call.samples, refusal=refusal, counts_agents=True)


def _is_agent_dim(node: TensorNode, dim: int) -> bool:
    return node.per_agent and node.layout.whole_axis(dim) is not None


def _only_axis(call: Call, index: TensorNode) -> RowAxis:
    if not index.numbering or len(index.layout.axes) != 1:
        raise call.refuse(
            "picks agents by fixed or computed indices, but a pilot can reach others only over the links of the "
            "graph that the network is given. To treat agents differently, use torch.where."
        )
    return index.layout.axes[0]


RULES = {
    aten.index_select: _index_select,
    aten.gather: _gather_elements,
    aten.index: _index,
    aten.cat: _join,
    aten.bincount: _count_links,
    aten.index_put: _index_put,
    **dict.fromkeys([aten.scatter_add, aten.scatter_reduce, aten.index_add, aten.index_reduce], _scatter),
    **dict.fromkeys([aten.max, aten.min], _largest_index),
}
