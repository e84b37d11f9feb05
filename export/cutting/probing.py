"""Finds out by experiment whether an operation that has no rule keeps the agents and links apart.

The operation runs on random tensors of several rows, and again on each row alone. Random values matter: the
network's own may be all zero behind a ReLU, and would then hide a sum over the agents.
"""

import itertools
from collections.abc import Sequence

import torch
from torch import Tensor

from .call import Call
from .layout import RowAxis, RowLayout, dimension
from .nodes import Constant, TensorNode
from .refusal import NotExportable, agent_index, batch_statistics, pooling
from .row_rules import check_fit, moved

aten = torch.ops.aten

ROWS = 5, 3
"""For the first axis and the second."""
MOVES_ENTRIES = {
    *(aten.cat, aten.stack, aten.select, aten.slice, aten.flip, aten.index, aten.index_select),
    *(aten.permute, aten.transpose, aten.t),
}


def probe_rows(call: Call) -> TensorNode:
    varied = [node for node in call.nodes if node.layout.axes]
    axes = min(varied, key=lambda node: node.uniform).layout.axes
    if len(axes) > len(ROWS) or any(len(node.layout.axes) != len(axes) for node in varied):
        raise _mixes(call)
    for node in varied:
        check_fit(call, node, tuple(node.layout.axes), tuple(axes))
    if any(node.numbering for node in varied) and call.function.overloadpacket not in MOVES_ENTRIES:
        raise agent_index(call.place, call.name)
    try:
        layout, order = _find_layout(call, axes)
    except (RuntimeError, IndexError, ValueError):  # the operation needs more rows than one, or a certain number
        raise _mixes(call) from None
    if any(list(sample.shape) != layout.recorded_shape(each) for each, sample in enumerate(call.samples)):
        raise _mixes(call)
    return moved(call, call.operation(layout, [order if node.layout.axes else () for node in call.nodes]))


def _find_layout(call: Call, axes: list[RowAxis]) -> tuple[RowLayout, tuple[int, ...]]:
    """The result's layout, and which of its axes each of the arguments' becomes."""
    rows = ROWS[: len(axes)]
    single = _run(call, _random_arguments(call, [1] * len(axes)))
    dims = [_growing_dim(call, single, len(axes), axis) for axis in range(len(axes))]
    arguments = _random_arguments(call, rows)
    whole = _run(call, arguments)
    alone = {}
    for picked in itertools.product(*map(range, rows)):
        row = {node: node.layout.pick(value, rows, picked) for node, value in arguments.items()}
        alone[picked] = _run(call, row)
    order = tuple(sorted(range(len(axes)), key=dims.__getitem__))
    for layout in _candidates(single.shape, axes, dims):
        ordered_rows = [rows[axis] for axis in order]
        picks = ((layout.pick(whole, ordered_rows, [at[axis] for axis in order]), row) for at, row in alone.items())
        if all(_close(part, row) for part, row in picks):
            return layout, tuple(order.index(axis) for axis in range(len(axes)))
    raise _mixes(call)


def _growing_dim(call: Call, single: Tensor, axis_count: int, axis: int) -> int:
    """The one dimension of the result that doubles when this axis has two rows."""
    doubled = _run(call, _random_arguments(call, [2 if each == axis else 1 for each in range(axis_count)]))
    grown = [dim for dim, size in enumerate(single.shape) if doubled.shape[dim] != size]
    if len(grown) != 1 or doubled.shape[grown[0]] != 2 * single.shape[grown[0]]:
        raise _mixes(call)
    return grown[0]


def _candidates(row_shape: Sequence[int], axes: list[RowAxis], dims: list[int]) -> list[RowLayout]:
    """Within its dimension, an axis may lie outside or inside the numbers of one row."""
    outside = []
    inside = []
    for dim, size in enumerate(row_shape):
        here = [axis for axis, its_dim in zip(axes, dims, strict=True) if its_dim == dim]
        outside.append(dimension([*here, size]))
        inside.append(dimension([size, *here]))
    return [RowLayout(tuple(outside)), RowLayout(tuple(inside))]


def _random_arguments(call: Call, rows: Sequence[int]) -> dict[TensorNode, Tensor]:
    generator = torch.Generator().manual_seed(0)
    arguments = {}
    for node in call.nodes:
        if not node.layout.axes:
            continue
        shape = node.layout.shape(rows)
        if node.dtype.is_floating_point or node.dtype == torch.bool:
            values = torch.randn(shape, generator=generator)
            arguments[node] = values.to(node.dtype) if node.dtype.is_floating_point else values > 0.5
        else:  # integers may be indices, so they stay within the range that was seen
            seen = torch.cat([node.samples[0].flatten(), torch.zeros(1, dtype=node.dtype)])
            arguments[node] = seen[torch.randint(len(seen), shape, generator=generator)]
    return arguments


def _run(call: Call, arguments: dict[TensorNode, Tensor]) -> Tensor:
    result: Tensor = call.run(0, lambda node: node.samples[0] if isinstance(node, Constant) else arguments[node])
    return result


def _close(first: Tensor, second: Tensor) -> bool:
    scale = float(second.double().nan_to_num(0, 0, 0).abs().max()) if second.numel() else 0
    return torch.allclose(first.double(), second.double(), rtol=0, atol=1e-4 * scale, equal_nan=True)


def _mixes(call: Call) -> NotExportable:
    if call.function is aten.native_batch_norm.default:
        return batch_statistics(call.place)
    if call.function.overloadpacket in MOVES_ENTRIES | {aten.roll, aten.select_scatter, aten.slice_scatter}:
        return agent_index(call.place, call.name)
    if any(axis.is_links for node in call.nodes for axis in node.layout.axes):
        return call.refuse(
            "works across the links of the whole swarm, but a pilot has only its own incoming links. Aggregate by "
            "receiver, with a scatter or torch_geometric.utils.softmax."
        )
    return pooling(call.place, call.name)
