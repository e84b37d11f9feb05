"""The operators of 8-bit weights and messages. ONNX Runtime's docs/ContribOperators.md defines the two products."""

import numpy as np

from ...world_spec import Array
from ..llvm_ir import FLOAT32, INT8, UINT8
from ..maths import absolute, round_to_even
from ..products import times_weights
from ..reductions import MAX
from ..shaping import add_axes, narrow
from ..tensors import Tensor, constant, where
from .arguments import require

MOST_BLOCKS = 256
"""Each block of weights gets a kernel call of its own."""
INT8_ACCURACY = 4
"""The `accuracy_level` that allows inputs to be rounded to 8 bits."""


def quantise(x: Tensor, step: Tensor, zero: Tensor | None = None, *, axis: int = 1, saturate: int = 1) -> Tensor:
    zero = constant(0, UINT8) if zero is None else zero
    require(zero.dtype in (INT8, UINT8), f"{zero.dtype} numbers")
    steps = round_to_even(x / _along(step, x, axis)) + _along(zero, x, axis).cast(x.dtype)
    return steps.cast(zero.dtype)


def dequantise(x: Tensor, step: Tensor, zero: Tensor | None = None, *, axis: int = 1) -> Tensor:
    steps = x.cast(step.dtype)
    if zero is not None:
        steps -= _along(zero, x, axis).cast(step.dtype)
    return steps * _along(step, x, axis)


def matmul_of_bytes(a: Tensor, b: Tensor, a_step: Tensor, b_step: Tensor) -> Tensor:
    require(a.dtype in (INT8, UINT8) and b.dtype == INT8 and b.rank == 2, "other factors than bytes and int8 weights")
    require(a.shape[-1] == b.shape[0], "matrices that do not fit together")
    return times_weights(a, _weights(b)).cast(FLOAT32) * (a_step * b_step)


def matmul_by_blocks(
    a: Tensor,
    b: Tensor,
    steps: Tensor,
    zeros: Tensor | None = None,
    order: Tensor | None = None,
    bias: Tensor | None = None,
    *,
    K: int,
    N: int,
    bits: int,
    block_size: int,
    accuracy_level: int = 0,
) -> Tensor:
    """Within each block of a row, the inputs are rounded to int8 on a scale of their own, as ONNX Runtime does."""
    require(bits == 8 and accuracy_level == INT8_ACCURACY, "other than 8-bit weights and inputs")
    require(zeros is None and order is None and b.dtype == UINT8, "zero points or reordered weights")
    require(a.shape[-1] == K and a.dtype == FLOAT32 and K > 0, "matrices that do not fit together")
    blocks = -(-K // block_size)
    require(blocks <= MOST_BLOCKS, f"more than {MOST_BLOCKS} blocks")
    weights = (_weights(b) ^ 128).view(INT8).reshape(N, blocks, block_size)
    weight_steps = _weights(steps).reshape(N, blocks)
    a = a.stored()
    total: Tensor = constant(0, FLOAT32) if bias is None else bias
    for block in range(blocks):
        length = min(block_size, K - block * block_size)
        inputs = narrow(a, -1, block * block_size, length)
        largest = MAX(absolute(inputs), [-1])
        rounded = round_to_even(inputs * where(largest > 0, 127 / largest, 0)).cast(INT8)
        sums = times_weights(rounded, weights[:, block, :length].T)
        total += sums.cast(FLOAT32) * largest * constant(weight_steps[:, block] / np.float32(127))
    return total


def _along(values: Tensor, x: Tensor, axis: int) -> Tensor:
    """There is one value for all of `x`, or one for each place along an axis."""
    require(values.rank <= 1, "a scale for each block")
    return add_axes(values, range(1, x.rank - x.axis(axis))) if values.shape not in ((), (1,)) else values


def _weights(tensor: Tensor) -> Array:
    if tensor.known is None or 0 in tensor.shape:
        raise ValueError("its weights are not constant")
    return tensor.known
