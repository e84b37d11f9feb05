"""Rules for the operations that keep the agents and links apart, and whose shapes say how."""

from typing import Any

import torch

from .call import RECORDINGS, Call
from .layout import Dimension, RowAxis, RowLayout, axes_of, dimension
from .nodes import Filled, LocalShape, TensorNode, constant
from .refusal import agent_index, swarm_size

aten = torch.ops.aten

_UNSET = {aten.empty, aten.empty_like, aten.new_empty}
FACTORIES = _UNSET | {
    *(aten.zeros, aten.zeros_like, aten.new_zeros, aten.zero),
    *(aten.ones, aten.ones_like, aten.new_ones),
    *(aten.full, aten.full_like, aten.new_full),
}


def filled(call: Call) -> TensorNode:
    """`zeros`, `ones_like` and their kin."""
    if call.function.overloadpacket in _UNSET:
        for sample in call.samples:
            sample.zero_()
    values = torch.cat([sample.flatten()[:1] for sample in call.samples])
    if len(values) and not torch.isclose(values, values[0], 0, 0, equal_nan=True).all():
        raise swarm_size(call.place, call.name)
    if call.samples[0].shape == call.samples[1].shape:
        return constant(call.samples[0])
    layout = RowLayout(tuple(sized_dimension(call, dim) for dim in range(call.samples[0].dim())))
    fields = call.fields(layout, sensed=False, uniform=True)
    return Filled(**fields, value=values[0].item() if len(values) else 0)


def sized_dimension(call: Call, dim: int) -> Dimension:
    """What a dimension of the result counts, going by its size in the two recordings."""
    sizes = [sample.shape[dim] for sample in call.samples]
    if sizes[0] == sizes[1]:
        return dimension(sizes[:1])
    agents = call.analysis.agents
    candidates: list[Dimension] = [(agents,), *((links,) for links in reversed(call.analysis.link_lists))]
    for axes in *candidates, (agents, agents):
        counts = [RowLayout((axes,)).recorded_shape(each)[0] for each in RECORDINGS]
        multiple = sizes[0] // max(counts[0], 1)
        if sizes == [multiple * count for count in counts]:
            return dimension([*axes, multiple])
    raise swarm_size(call.place, call.name)


def _arange(call: Call) -> TensorNode:
    agents = call.analysis.agents
    if any(sample.tolist() != list(range(count)) for sample, count in zip(call.samples, agents.counts, strict=True)):
        raise agent_index(call.place, call.name)
    return call.apply(aten._to_copy.default, call.analysis.agent_indices, dtype=call.samples[0].dtype)


def _reshape(call: Call) -> TensorNode:
    source: TensorNode = call.args[0]
    if call.samples[0].dtype != source.dtype:
        raise call.refuse("reads a tensor's bytes as another type, which a policy file cannot do.")
    if any(min(axis.counts) < 2 for axis in source.layout.axes):
        raise call.refuse(
            "works on a filtered list of links, and too few passed the filter for the export to follow it. Give an "
            "example whose observations are like real ones."
        )
    layout = source.layout.reshaped(call.samples[0].shape)
    if layout is None:
        raise call.refuse("mixes up the rows of different agents or links, so no pilot has a row of its own.")
    if layout == source.layout:
        return source
    return moved(call, call.operation(layout, local_call=(aten.reshape.default, (source, LocalShape()))))


def _expand(call: Call) -> TensorNode:
    source: TensorNode = call.args[0]
    added = call.samples[0].dim() - len(source.layout.dimensions)
    padded = ((),) * added + source.layout.dimensions
    layout = RowLayout(tuple(factors or sized_dimension(call, dim) for dim, factors in enumerate(padded)))
    if layout == source.layout:
        return source
    axes = [align(call, source, layout, broadcast_dims(source, layout))]
    return moved(call, call.operation(layout, axes, (aten.expand.default, (source, LocalShape()))))


def _same_tensor(call: Call) -> TensorNode:
    source: TensorNode = call.args[0]
    return source


def _convert(call: Call) -> TensorNode:
    source: TensorNode = call.args[0]
    dtype = call.samples[0].dtype
    if dtype == source.dtype:
        return source
    node = call.operation(source.layout, local_call=(torch.Tensor.to, (source, dtype)))
    if source.numbering and dtype not in (torch.int32, torch.int64):
        raise agent_index(call.place, call.name)
    return moved(call, node)


def moved(call: Call, node: TensorNode) -> TensorNode:
    """For an operation that only moves its arguments' entries about: agents' indices stay indices."""
    numbering = [each.numbering for each in call.nodes]
    if any(numbering) and not all(numbering):
        raise agent_index(call.place, call.name)
    node.numbering = any(numbering)
    return node


def pointwise(call: Call) -> TensorNode:
    if any(node.numbering for node in call.nodes):
        compares_two = call.function in (aten.eq.Tensor, aten.ne.Tensor) and all(each.numbering for each in call.nodes)
        if not compares_two:  # whether a link is a self-link is all that a pilot can tell from indices
            raise agent_index(call.place, call.name)
    layout = broadcast(call.nodes, call.samples[0].dim())
    return call.operation(layout, [align(call, node, layout, broadcast_dims(node, layout)) for node in call.nodes])


def _choose(call: Call) -> TensorNode:
    """`where` and `masked_fill`. ONNX Runtime has no Where for bools, so a choice between them becomes logic."""
    if call.samples[0].dtype != torch.bool:
        return pointwise(call)
    if call.function.overloadpacket is aten.where:
        condition, if_true, if_false = call.args
    else:
        if_false, condition, if_true = call.args
    if not isinstance(if_true, TensorNode):
        if_true = constant(torch.tensor(bool(if_true)))
    kept = call.apply(aten.logical_and.default, call.apply(aten.logical_not.default, condition), if_false)
    return call.apply(aten.logical_or.default, call.apply(aten.logical_and.default, condition, if_true), kept)


def broadcast(nodes: list[TensorNode], rank: int) -> RowLayout:
    dimensions: list[Dimension] = [()] * rank
    for node in sorted(nodes, key=lambda node: not node.uniform):  # a uniform node's axes were only guessed
        for dim, factors in enumerate(node.layout.dimensions, rank - len(node.layout.dimensions)):
            dimensions[dim] = factors or dimensions[dim]
    return RowLayout(tuple(dimensions))


def broadcast_dims(node: TensorNode, layout: RowLayout) -> list[int]:
    rank = len(layout.dimensions)
    return list(range(rank - len(node.layout.dimensions), rank))


def align(call: Call, node: TensorNode, layout: RowLayout, dims: list[int]) -> tuple[int, ...]:
    """Which of the result's axes the node's own become, when its dimensions become the result's `dims`."""
    axes: list[int] = []
    for factors, dim in zip(node.layout.dimensions, dims, strict=True):
        if axes_of(factors):
            check_fit(call, node, factors, layout.dimensions[dim])
            axes += layout.axes_in(dim)
    return tuple(axes)


def check_fit(call: Call, node: TensorNode, factors: Dimension, wanted: Dimension) -> None:
    if factors != wanted and not (node.uniform and _sizes(factors) == _sizes(wanted)):
        raise call.refuse("combines rows that belong to different agents or links.")


def _sizes(factors: Dimension) -> list[Any]:
    return [factor.counts if isinstance(factor, RowAxis) else factor for factor in factors]


RULES = {
    aten.arange: _arange,
    aten.expand: _expand,
    aten._to_copy: _convert,
    aten.masked_fill: _choose,
    aten.where: _choose,
    aten.floor_divide: pointwise,
    aten._prelu_kernel: pointwise,
    **dict.fromkeys([aten.view, aten.reshape, aten.squeeze, aten.unsqueeze], _reshape),
    **dict.fromkeys([aten.alias, aten.clone, aten.detach], _same_tensor),
}
