"""Spells out some operations as simpler ones, for which there are rules."""

from typing import Any

import torch

from .call import Call, Varying
from .layout import axes_of
from .nodes import TensorNode, constant
from .refusal import agent_index

aten = torch.ops.aten

TO_THE_END = 1 << 62
"""torch writes `x[a:]` with an end of at least this."""


def _sizes(shapes: list[list[int]]) -> list[Any]:
    """A shape as an argument, from its sizes in each recording."""
    return [sizes[0] if len(set(sizes)) == 1 else Varying(sizes) for sizes in zip(*shapes, strict=True)]


def _result_shape(call: Call) -> list[Any]:
    return _sizes([list(sample.shape) for sample in call.samples])


def _slice(call: Call) -> TensorNode | None:
    """A slice of the agents is harmless only if it takes all of them in a swarm of any size."""
    source: TensorNode = call.args[0]
    if not axes_of(source.layout.dimensions[call.argument("dim", 0)]):
        return None
    end = call.argument("end")
    reaches_end = end is None or isinstance(end, Varying) or end >= TO_THE_END
    whole = all(before.shape == after.shape for before, after in zip(source.samples, call.samples, strict=True))
    if call.argument("start") not in (None, 0) or not reaches_end or not whole:
        raise agent_index(call.place, call.name)
    return source


def _split(call: Call) -> TensorNode:
    source, sizes = call.args[:2]
    output = call.output or 0
    dim = call.argument("dim", 0)
    if call.varies or axes_of(source.layout.dimensions[dim]):
        raise agent_index(call.place, call.name)
    start = sizes * output if isinstance(sizes, int) else sum(sizes[:output])
    return call.apply(aten.slice.Tensor, source, dim, start, start + call.samples[0].shape[dim])


def _unbind(call: Call) -> TensorNode:
    return call.apply(aten.select.int, call.args[0], call.argument("dim", 0), call.output)


def _repeat(call: Call) -> TensorNode:
    source, repeats = call.args
    spaced = []
    expanded = []
    for recording, sample in enumerate(source.samples):
        shape = [1] * (len(repeats) - sample.dim()) + list(sample.shape)
        counts = [count.values[recording] if isinstance(count, Varying) else count for count in repeats]
        spaced.append([each for size in shape for each in (1, size)])
        expanded.append([each for pair in zip(counts, shape, strict=True) for each in pair])
    tiled = call.apply(aten.expand.default, call.apply(aten.reshape.default, source, _sizes(spaced)), _sizes(expanded))
    return call.apply(aten.reshape.default, tiled, _result_shape(call))


def _copy(call: Call) -> TensorNode:
    """`target.copy_(source)` or `target.fill_(source)`, of which the target gives only the shape and the type."""
    target, source = call.args[:2]
    if not isinstance(source, TensorNode):
        return call.apply(aten.full_like.default, target, source)
    converted = call.apply(aten._to_copy.default, source, dtype=target.dtype)
    return call.apply(aten.expand.default, converted, _result_shape(call))


def _same_agent(call: Call) -> TensorNode:
    indices = call.analysis.agent_indices
    return call.apply(aten.eq.Tensor, call.apply(aten.unsqueeze.default, indices, 1), indices)


def _eye(call: Call) -> TensorNode | None:
    if _result_shape(call) != [Varying(call.analysis.agents.counts)] * 2:
        return None
    return call.apply(aten._to_copy.default, _same_agent(call), dtype=call.samples[0].dtype)


def _diagonal_matrix(call: Call) -> TensorNode | None:
    """`torch.diag(degrees)`."""
    source: TensorNode = call.args[0]
    if len(source.layout.dimensions) != 1 or not source.per_agent or call.argument("offset", 0):
        return None
    zero = constant(torch.zeros((), dtype=source.dtype))
    column = call.apply(aten.unsqueeze.default, source, 1)
    matrix = call.apply(aten.where.self, _same_agent(call), column, zero)
    call.analysis.diagonals[matrix] = source
    return matrix


def _diagonal_product(call: Call) -> TensorNode | None:
    """A product with a diagonal matrix scales rows or columns, and reads no neighbour."""
    left, right = call.args
    diagonals = call.analysis.diagonals
    if left in diagonals:
        return call.apply(aten.mul.Tensor, call.apply(aten.unsqueeze.default, diagonals[left], 1), right)
    return call.apply(aten.mul.Tensor, left, diagonals[right]) if right in diagonals else None


def _index_put(call: Call) -> TensorNode | None:
    """`x[mask] = 0`, and `matrix[indices, indices] = 1`, which sets the diagonal."""
    target, indices, value = call.args[:3]
    given = [index for index in indices if index is not None]
    if value.samples[0].dim() or call.argument("accumulate", False):
        return None
    if len(given) == 1 and given[0].dtype == torch.bool:
        mask = given[0]
    elif len(given) == 2 and all(index is call.analysis.agent_indices for index in indices[-2:]):
        mask = _same_agent(call)
    else:
        return None
    for _ in range(len(target.layout.dimensions) - (len(indices) - len(given)) - mask.samples[0].dim()):
        mask = call.apply(aten.unsqueeze.default, mask, -1)
    return call.apply(aten.where.self, mask, value, target)


def _matrix_times_vector(call: Call) -> TensorNode:
    column = call.apply(aten.mm.default, call.args[0], call.apply(aten.unsqueeze.default, call.args[1], 1))
    return call.apply(aten.squeeze.dim, column, 1)


def _biased_product(call: Call) -> TensorNode:
    bias, left, right = call.args
    product = call.apply(aten.bmm.default, left, right)
    scaled_bias = call.apply(aten.mul.Tensor, bias, call.argument("beta", 1))
    return call.apply(aten.add.Tensor, scaled_bias, product, alpha=call.argument("alpha", 1))


def _distances(call: Call) -> TensorNode:
    """`torch.cdist`."""
    first, second, power = call.args[:3]
    rows = call.apply(aten.unsqueeze.default, first, -2)
    columns = call.apply(aten.unsqueeze.default, second, -3)
    return call.apply(aten.linalg_vector_norm.default, call.apply(aten.sub.Tensor, rows, columns), power, [-1])


def _group_norm(call: Call) -> TensorNode | None:
    """The native operator takes the number of agents as an argument, though it does not need it."""
    if call.output:
        return None
    source, weight, bias = call.args[:3]
    return call.apply(aten.group_norm.default, source, call.argument("group"), weight, bias, call.argument("eps"))


RULES = {
    aten.slice: _slice,
    aten.unbind: _unbind,
    aten.repeat: _repeat,
    aten.eye: _eye,
    aten.diag_embed: _diagonal_matrix,
    aten.mm: _diagonal_product,
    aten.index_put: _index_put,
    aten.mv: _matrix_times_vector,
    aten.baddbmm: _biased_product,
    aten._cdist_forward: _distances,
    aten.native_group_norm: _group_norm,
    **dict.fromkeys([aten.copy, aten.fill], _copy),
    **dict.fromkeys([aten.split, aten.unsafe_split, aten.split_with_sizes, aten.unsafe_split_with_sizes], _split),
}
