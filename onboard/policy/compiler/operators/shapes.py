"""The operators that rearrange numbers, or make them from shapes."""

from collections.abc import Sequence

import numpy as np

from ...world_spec import Array
from ..llvm_ir import FLOAT32, INT64
from ..shaping import add_axes, drop_axes, narrow, pad, positions, reshape, transpose
from ..sizes import Size, divide, fixed, product
from ..tensors import Tensor, broadcast, broadcast_shapes, constant, where
from .arguments import integers_in, require, sizes_in

ENDLESS = 2**31 - 1
"""Exporters write this, or more, for the end of an axis whose size they do not know."""


def constant_node(
    *,
    value: Array | None = None,
    value_float: float | None = None,
    value_floats: list[float] | None = None,
    value_int: int | None = None,
    value_ints: list[int] | None = None,
) -> Tensor:
    forms = (value, None), (value_float, FLOAT32), (value_floats, FLOAT32), (value_int, INT64), (value_ints, INT64)
    [tensor] = [constant(given, dtype) for given, dtype in forms if given is not None]
    return tensor


def filled(shape: Tensor, *, value: Array | None = None) -> Tensor:
    number = constant(0, FLOAT32) if value is None else reshape(constant(value), ())
    return broadcast(number, tuple(sizes_in(shape)))


def expand(x: Tensor, shape: Tensor) -> Tensor:
    return broadcast(x, broadcast_shapes(x.shape, tuple(sizes_in(shape))))


def flatten(x: Tensor, *, axis: int = 1) -> Tensor:
    return reshape(x, (product(x.shape[:axis]), product(x.shape[axis:])))


def pad_node(
    x: Tensor, pads: Tensor, value: Tensor | None = None, axes: Tensor | None = None, *, mode: str = "constant"
) -> Tensor:
    require(mode == "constant", "a mode other than constant")
    padded = range(x.rank) if axes is None else integers_in(axes)
    amounts = integers_in(pads)
    for axis, before, after in zip(padded, amounts[: len(padded)], amounts[len(padded) :], strict=True):
        cut = max(-before, 0)
        x = narrow(x, axis, cut, x.shape[axis] - cut - max(-after, 0))
        x = pad(x, axis, max(before, 0), max(after, 0), 0 if value is None else reshape(value, ()))
    return x


def range_node(start: Tensor, limit: Tensor, delta: Tensor) -> Tensor:
    [first] = sizes_in(start)
    [stop] = sizes_in(limit)
    [step] = integers_in(delta)
    count = _count(first, stop, step)
    return positions((count,), 0).cast(start.dtype) * delta + start


def reshape_node(x: Tensor, shape: Tensor, *, allowzero: int = 0) -> Tensor:
    sizes = [x.shape[axis] if size == 0 and not allowzero else size for axis, size in enumerate(sizes_in(shape))]
    if -1 in sizes:
        sizes[sizes.index(-1)] = divide(product(x.shape), -product(sizes))
    return reshape(x, tuple(sizes))


def shape_node(x: Tensor, *, start: int = 0, end: int | None = None) -> Tensor:
    return constant(np.array(x.shape[start:end], object))


def size_node(x: Tensor) -> Tensor:
    return constant(product(x.shape))


def slice_node(
    x: Tensor, starts: Tensor, ends: Tensor, axes: Tensor | None = None, steps: Tensor | None = None
) -> Tensor:
    first_places = sizes_in(starts)
    sliced = range(len(first_places)) if axes is None else integers_in(axes)
    strides = [1] * len(first_places) if steps is None else integers_in(steps)
    for axis, start, end, step in zip(sliced, first_places, sizes_in(ends), strides, strict=True):
        size = x.shape[axis]
        if step > 0:
            start = _clamp(start, size, 0, size)
            end = _clamp(end, size, 0, size)
        else:
            start = _clamp(start, size, 0, size - 1)
            end = _clamp(end, size, -1, size - 1)
        x = narrow(x, axis, start, 0 if size == 0 else _count(start, end, step), step)
    return x


def split(x: Tensor, sizes: Tensor | None = None, *, axis: int = 0, num_outputs: int) -> list[Tensor]:
    whole = x.shape[axis]
    if sizes is None:
        usual = -(-fixed(whole) // num_outputs)
        require(num_outputs <= fixed(whole), "more parts than numbers")
        lengths: Sequence[Size] = [*[usual] * (num_outputs - 1), whole - usual * (num_outputs - 1)]
    else:
        lengths = sizes_in(sizes)
    require(sum(lengths) == whole, "parts that do not add up")
    parts = []
    start: Size = 0
    for length in lengths:
        parts.append(narrow(x, axis, start, length))
        start += length
    return parts


def squeeze(x: Tensor, axes: Tensor | None = None) -> Tensor:
    if axes is None:
        return reshape(x, tuple(size for size in x.shape if fixed(size) != 1))
    return drop_axes(x, integers_in(axes))


def tile(x: Tensor, repeats: Tensor) -> Tensor:
    pairs = list(zip(sizes_in(repeats), x.shape, strict=True))
    repeated = broadcast(add_axes(x, range(0, 2 * x.rank, 2)), tuple(size for pair in pairs for size in pair))
    return reshape(repeated, tuple(map(product, pairs)))


def transpose_node(x: Tensor, *, perm: Sequence[int] | None = None) -> Tensor:
    return transpose(x, range(x.rank)[::-1] if perm is None else perm)


def triangle(x: Tensor, diagonal: Tensor | None = None, *, upper: int = 1) -> Tensor:
    above = positions(x.shape, -1) - positions(x.shape, -2)
    limit = 0 if diagonal is None else diagonal
    return where(above >= limit if upper else above <= limit, x, 0)


def unsqueeze(x: Tensor, axes: Tensor) -> Tensor:
    return add_axes(x, integers_in(axes))


def _clamp(place: Size, size: Size, lowest: Size, highest: Size) -> Size:
    """A slice's start or end, which counts from the back if it is negative."""
    if isinstance(place, int) and abs(place) >= ENDLESS:
        return highest if place > 0 else lowest
    if place < 0:
        place += size
    if place >= lowest:
        return place if highest >= place else highest
    return lowest


def _count(start: Size, stop: Size, step: int) -> Size:
    """The length of `range(start, stop, step)`."""
    span = stop - start
    if isinstance(span, int):
        return len(range(0, span, step))
    return divide(span, step)
