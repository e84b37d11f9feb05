"""Works out what a tensor of pairs holds for two agents that have no link, where that is one known number."""

import math

import torch
from torch.utils._pytree import tree_map_only

from .nodes import SUMMED, Constant, Filled, Operand, Operation, TensorNode

aten = torch.ops.aten

MASKED_BELOW = -1e4
"""A score this low is taken for a mask: its exponential is 0, and adding a real score leaves it so."""

_KEEPS_VALUES = {
    *(aten.reshape, aten.expand, aten.permute, aten.transpose, aten.t),
    *(aten.select, aten.slice, aten.cat, aten.stack, aten.amax, aten.amin, aten.mean),
}


def value_for(node: TensorNode) -> float | None:
    """`node` has two axes of agents. Its arguments' own values have been worked out already."""
    if isinstance(node, Filled):
        return node.value
    if not isinstance(node, Operation):
        return None
    values = [_value(operand.node) for operand in node.operands]
    operator = getattr(node.function, "overloadpacket", None)
    if node.operands[0].node.numbering:
        return _compare_indices(node)
    if operator in _KEEPS_VALUES:
        return values[0] if len(set(values)) == 1 else None
    if operator in (aten.sum, aten.mm, aten.bmm):
        return 0 if 0 in values and not node.aggregates else None
    if operator is None or operator is aten.masked_fill or torch.Tag.pointwise in node.function.tags:
        return _from_some(node, values) if None in values else _from_all(node, values)
    return None


def _value(node: TensorNode) -> float | None:
    if isinstance(node, Filled):
        return node.value
    if isinstance(node, Constant):
        distinct = node.samples[0].unique()
        return distinct.item() if len(distinct) == 1 else None
    if node.uniform and isinstance(node, Operation) and not any(SUMMED in each.axes for each in node.operands):
        return value_for(node)
    return node.when_unlinked


def _compare_indices(node: Operation) -> float | None:
    """`torch.eye` is spelled out as a comparison of the two agents' indices, which differ if there is no link."""
    if node.function not in (aten.eq.Tensor, aten.ne.Tensor):
        return None
    if sorted(operand.axes for operand in node.operands) != [(0,), (1,)]:
        return None
    return float(node.function is aten.ne.Tensor)


def _from_all(node: Operation, values: list[float | None]) -> float | None:
    given = iter(values)
    args, kwargs = tree_map_only(Operand, lambda each: torch.tensor(next(given), dtype=each.node.dtype), node.arguments)
    result = float(node.function(*args, **kwargs))
    return None if math.isnan(result) else result


def _from_some(node: Operation, values: list[float | None]) -> float | None:
    """The operations whose result follows from only some of their arguments."""
    given = iter(values)
    args, kwargs = tree_map_only(Operand, lambda _: next(given), node.arguments)
    operator = getattr(node.function, "overloadpacket", None)
    result: float | None = None
    if operator in (aten.mul, aten.logical_and, aten.bitwise_and):
        result = 0 if 0 in args else None
    elif operator is aten.div and args[0] == 0:
        result = 0
    elif operator is aten.where and args[0] is not None:
        result = args[1] if args[0] else args[2]
    elif operator is aten.masked_fill and args[1] is not None:
        result = args[2] if args[1] else args[0]
    elif operator in (aten.add, aten.sub) and kwargs.get("alpha", 1) == 1:
        known = args[0] if args[0] is not None else args[1]
        if known is not None and args[0] is None and operator is aten.sub:
            known = -known
        result = known if known is not None and abs(known) >= -MASKED_BELOW else None
    return result
