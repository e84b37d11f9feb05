"""The operators that stand for a network's layers."""

import math
from collections.abc import Sequence
from functools import reduce

from ..maths import absolute, erf, exp, log, sqrt, tanh
from ..products import matmul
from ..reductions import MAX, SUM, mean
from ..shaping import add_axes, concatenate, drop_axes, move_axis, narrow, pad, reshape, transpose, windows
from ..sizes import divide, fixed, product
from ..tensors import Tensor, broadcast, constant, where
from .arguments import require

MOST_GROUPS = 64
"""Each group of a convolution gets kernels of its own."""


def gemm(
    a: Tensor,
    b: Tensor,
    c: Tensor | None = None,
    *,
    alpha: float = 1,
    beta: float = 1,
    transA: int = 0,
    transB: int = 0,
) -> Tensor:
    result = matmul(transpose(a, [1, 0] if transA else [0, 1]), transpose(b, [1, 0] if transB else [0, 1]))
    if alpha != 1:
        result *= alpha
    return result if c is None else result + broadcast(c if beta == 1 else c * beta, result.shape)


def einsum(*inputs: Tensor, equation: str) -> Tensor:
    given, arrow, wanted = equation.replace(" ", "").partition("->")
    require(arrow and "." not in equation, "an ellipsis, or no arrow")
    summed = sorted(set(given) - set(wanted) - {","})
    letters = [*wanted, *summed]
    factors = []
    for tensor, own in zip(inputs, given.split(","), strict=True):
        ordered = transpose(tensor, [own.index(letter) for letter in letters if letter in own])
        factors.append(add_axes(ordered, [axis for axis, letter in enumerate(letters) if letter not in own]))
    summed_axes = range(len(wanted), len(letters))
    return drop_axes(SUM(reduce(Tensor.__mul__, factors), summed_axes), summed_axes)


def gelu(x: Tensor, *, approximate: str = "none") -> Tensor:
    if approximate == "tanh":
        return 0.5 * x * (1 + tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x * x * x)))
    return 0.5 * x * (1 + erf(x * math.sqrt(0.5)))


def log_sum_exp(x: Tensor, axes: Sequence[int]) -> Tensor:
    largest = MAX(x, axes)
    shift = where(absolute(largest) < math.inf, largest, 0)
    return log(SUM(exp(x - shift), axes)) + shift


def log_softmax(x: Tensor, *, axis: int = -1) -> Tensor:
    shifted = x - MAX(x, [axis])
    return shifted - log(SUM(exp(shifted), [axis]))


def layer_normalisation(
    x: Tensor, scale: Tensor, bias: Tensor | None = None, *, axis: int = -1, epsilon: float = 1e-5, stash_type: int = 1
) -> Tensor:
    scaled = _standardised(x, range(x.axis(axis), x.rank), epsilon) * scale
    return scaled if bias is None else scaled + bias


def instance_normalisation(x: Tensor, scale: Tensor, bias: Tensor, *, epsilon: float = 1e-5) -> Tensor:
    return _standardised(x, range(2, x.rank), epsilon) * _by_channel(scale, x) + _by_channel(bias, x)


def batch_normalisation(
    x: Tensor,
    scale: Tensor,
    bias: Tensor,
    average: Tensor,
    variance: Tensor,
    *,
    epsilon: float = 1e-5,
    momentum: float = 0.9,
    training_mode: int = 0,
) -> Tensor:
    require(not training_mode, "training mode")
    return (x - _by_channel(average, x)) * _by_channel(scale / sqrt(variance + epsilon), x) + _by_channel(bias, x)


def convolution(
    x: Tensor,
    weights: Tensor,
    bias: Tensor | None = None,
    *,
    group: int = 1,
    kernel_shape: Sequence[int] = (),
    **sliding: Sequence[int],
) -> Tensor:
    """Each window becomes a row, and the rows are multiplied with the weights."""
    require(1 <= group <= MOST_GROUPS, f"more than {MOST_GROUPS} groups")
    patches = move_axis(_slide(x, [fixed(size) for size in weights.shape[2:]], 0, **sliding), 1, x.rank - 1)
    channels = weights.shape[1]
    filters = divide(weights.shape[0], group)
    require(channels * group == x.shape[1], "weights for other channels")
    depth = product(weights.shape[1:])
    parts = []
    for number in range(group):
        rows = reshape(narrow(patches, x.rank - 1, number * channels, channels), (*patches.shape[: x.rank - 1], depth))
        matrix = reshape(narrow(weights, 0, number * filters, filters), (filters, depth))
        parts.append(matmul(rows, transpose(matrix, [1, 0])))
    result = concatenate(parts, -1)
    return move_axis(result if bias is None else result + bias, -1, 1)


def max_pool(
    x: Tensor, *, kernel_shape: Sequence[int], ceil_mode: int = 0, storage_order: int = 0, **sliding: Sequence[int]
) -> Tensor:
    require(not ceil_mode, "ceil_mode")
    within = range(-len(kernel_shape), 0)
    return drop_axes(MAX(_slide(x, kernel_shape, MAX.neutral_of(x.dtype), **sliding), within), within)


def average_pool(
    x: Tensor, *, kernel_shape: Sequence[int], ceil_mode: int = 0, count_include_pad: int = 0, **sliding: Sequence[int]
) -> Tensor:
    require(not ceil_mode, "ceil_mode")
    within = range(-len(kernel_shape), 0)
    ones = broadcast(constant(1, x.dtype), (1, 1, *x.shape[2:]))
    counts = SUM(_slide(ones, kernel_shape, count_include_pad, **sliding), within)
    return drop_axes(SUM(_slide(x, kernel_shape, 0, **sliding), within) / counts, within)


def _slide(
    x: Tensor,
    window: Sequence[int],
    padding: float,
    *,
    auto_pad: object = "NOTSET",
    dilations: Sequence[int] = (),
    pads: Sequence[int] = (),
    strides: Sequence[int] = (),
) -> Tensor:
    """[batch, channels, *image] -> [batch, channels, *windows, *window]."""
    require(auto_pad in ("NOTSET", "VALID"), "automatic padding")
    require(len(window) == x.rank - 2, "a window of another rank than its input")
    for number in range(len(window) if pads else 0):
        x = pad(x, 2 + number, pads[number], pads[len(window) + number], padding)
    for number, length in enumerate(window):
        x = windows(x, 2 + number, length, strides[number] if strides else 1, dilations[number] if dilations else 1)
    return x


def _standardised(x: Tensor, axes: Sequence[int], epsilon: float) -> Tensor:
    x = x.stored()
    centred = x - mean(x, axes)
    return centred * (1 / sqrt(mean(centred * centred, axes) + epsilon))


def _by_channel(values: Tensor, x: Tensor) -> Tensor:
    return add_axes(values, range(1, x.rank - 1))
