"""The arithmetic and the reductions that take more than a line."""

import math
import operator
from collections.abc import Callable, Sequence

import numpy as np

from ...onnx_fields import ELEMENT_TYPES
from ..llvm_ir import BOOL
from ..maths import maximum, minimum
from ..reductions import Reduction, first_index, running_sum
from ..shaping import drop_axes, flip
from ..tensors import Tensor, TensorLike, constant, elementwise, where
from .arguments import integers_in, require


def cast(x: Tensor, *, to: int, saturate: int = 1) -> Tensor:
    require(to in ELEMENT_TYPES, f"the element type {to}")
    return x.cast(np.dtype(ELEMENT_TYPES[to]))


def clip(x: Tensor, lowest: "TensorLike | None" = None, highest: "TensorLike | None" = None) -> Tensor:
    if lowest is not None:
        x = maximum(x, lowest)
    return x if highest is None else minimum(x, highest)


def modulo(x: Tensor, y: Tensor, *, fmod: int = 0) -> Tensor:
    remainder = elementwise(operator.mod, x, y)
    if fmod:
        return remainder
    has_other_sign = ~remainder.equals(0) & ((remainder < 0) ^ (y < 0))
    return where(has_other_sign, remainder + y, remainder)


def is_infinite(x: Tensor, *, detect_negative: int = 1, detect_positive: int = 1) -> Tensor:
    negative = x.equals(-math.inf) & constant(detect_negative, BOOL)
    return negative | x.equals(math.inf) & constant(detect_positive, BOOL)


def over_axes(reduction: Callable[[Tensor, Sequence[int]], Tensor]) -> Callable[..., Tensor]:
    """The entry for an operator whose name begins with Reduce."""

    def reduce(
        x: Tensor, axes: Tensor | Sequence[int] | None = None, *, keepdims: int = 1, noop_with_empty_axes: int = 0
    ) -> Tensor:
        reduced = [] if axes is None else integers_in(axes)
        if not reduced and not noop_with_empty_axes:
            reduced = list(range(x.rank))
        result = reduction(x, reduced)
        return result if keepdims else drop_axes(result, reduced)

    return reduce


def arg_extreme(
    extreme: Reduction, x: Tensor, *, axis: int = 0, keepdims: int = 1, select_last_index: int = 0
) -> Tensor:
    if select_last_index:
        index = constant(x.shape[axis] - 1) - first_index(extreme, flip(x, axis), axis)
    else:
        index = first_index(extreme, x, axis)
    return index if keepdims else drop_axes(index, [axis])


def cumulative_sum(x: Tensor, along: Tensor, *, exclusive: int = 0, reverse: int = 0) -> Tensor:
    require(not exclusive, "an exclusive sum")
    [axis] = integers_in(along)
    return flip(running_sum(flip(x, axis), axis), axis) if reverse else running_sum(x, axis)
