"""Other views of a tensor's numbers. Only joining and some reshaping copy them."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import TypeVar

import numpy as np

from .kernel import Kernel, Place
from .llvm_ir import INT64
from .sizes import Shape, Size, product
from .tensors import Stored, Tensor, TensorLike, broadcast, check_shape, constant, copied, empty

SomeTensor = TypeVar("SomeTensor", Stored, Tensor)


def transpose(tensor: Tensor, order: Sequence[int]) -> Tensor:
    if sorted(order) != list(range(tensor.rank)):
        raise ValueError(f"{list(order)} is not an order of {tensor.rank} axes")

    def reordered(view: Stored) -> Stored:
        shape = tuple(view.shape[axis] for axis in order)
        return replace(view, shape=shape, strides=tuple(view.strides[axis] for axis in order))

    return tensor.viewed(reordered)


def move_axis(tensor: Tensor, source: int, destination: int) -> Tensor:
    order = list(range(tensor.rank))
    order.insert(tensor.axis(destination), order.pop(tensor.axis(source)))
    return transpose(tensor, order)


def narrow(tensor: SomeTensor, axis: int, start: Size, count: Size, step: int = 1) -> SomeTensor:
    """`count` places along an axis."""
    axis = tensor.axis(axis)

    def narrowed(view: Stored) -> Stored:
        stride = view.strides[axis]
        shape = with_size(view.shape, axis, count)
        return Stored(view.buffer, shape, with_size(view.strides, axis, stride * step), view.offset + start * stride)

    return tensor.viewed(narrowed)


def flip(tensor: Tensor, axis: int) -> Tensor:
    size = tensor.shape[axis]
    return narrow(tensor, axis, size - 1, size, step=-1)


def reshape(tensor: Tensor, shape: Shape) -> Tensor:
    check_shape(shape)
    if product(shape) != product(tensor.shape):
        raise ValueError("the new shape has another number of elements")
    if 0 in shape:
        return empty(shape, tensor.dtype)
    if any(_strides_for(view, shape) is None for view in tensor.views):
        tensor = copied(tensor) if tensor.known is None else constant(tensor.known)
    return tensor.viewed(lambda view: replace(view, shape=shape, strides=_strides_for(view, shape) or ()))


def add_axes(tensor: Tensor, axes: Iterable[int]) -> Tensor:
    """New axes of size 1, at these places of the result."""
    places = list(axes)
    rank = tensor.rank + len(places)
    if not all(-rank <= place < rank for place in places):
        raise ValueError(f"{places} are not axes of a tensor of rank {rank}")
    shape = list(tensor.shape)
    for place in sorted(place % rank for place in places):
        shape.insert(place, 1)
    return reshape(tensor, tuple(shape))


def drop_axes(tensor: Tensor, axes: Iterable[int]) -> Tensor:
    """Each must have the size 1."""
    dropped = {tensor.axis(axis) for axis in axes}
    return reshape(tensor, tuple(size for axis, size in enumerate(tensor.shape) if axis not in dropped))


def concatenate(parts: Sequence[Tensor], axis: int) -> Tensor:
    first = parts[0]
    axis = first.axis(axis)
    if len(parts) == 1:
        return first
    whole = empty(with_size(first.shape, axis, sum(part.shape[axis] for part in parts)), first.dtype)
    start: Size = 0
    for part in parts:
        narrow(whole, axis, start, part.shape[axis]).assign(part)
        start += part.shape[axis]
    known = [part.known for part in parts if part.known is not None]
    return constant(np.concatenate(known, axis)) if len(known) == len(parts) else whole


def pad(tensor: Tensor, axis: int, before: int, after: int, value: TensorLike = 0) -> Tensor:
    filler = value if isinstance(value, Tensor) else constant(value, tensor.dtype)

    def border(size: int) -> list[Tensor]:
        return [broadcast(filler, with_size(tensor.shape, axis, size))] if size else []

    return concatenate([*border(before), tensor, *border(after)], axis)


def windows(tensor: Tensor, axis: int, length: int, step: int, dilation: int) -> Stored:
    """Slide a window along an axis. That axis then counts the windows, and a new last axis runs within each."""
    view = tensor.stored()
    size = view.shape[axis]
    if not isinstance(size, int) or min(length, step, dilation) < 1:
        raise ValueError("a window needs an axis of a fixed size, and steps above 0")
    count = (size - (length - 1) * dilation - 1) // step + 1
    stride = view.strides[axis]
    shape = (*with_size(view.shape, axis, count), length)
    return replace(view, shape=shape, strides=(*with_size(view.strides, axis, stride * step), stride * dilation))


def positions(shape: Shape, axis: int) -> Tensor:
    """Each place's index on this axis, in a shape that broadcasts to `shape`."""
    size = shape[axis]
    indices = empty((size,), INT64)

    def count(kernel: Kernel) -> None:
        for index in kernel.loop(0, kernel.size(size)):
            indices.store(kernel, Place((index,)), kernel.value(index))

    if isinstance(size, int):
        indices.buffer.content = np.arange(size)
    else:
        indices.buffer.steps.append(count)
    return reshape(indices, with_size((1,) * len(shape), axis, size))


def with_size(shape: Shape, axis: int, size: Size) -> Shape:
    sizes = list(shape)
    sizes[axis] = size
    return tuple(sizes)


def _strides_for(view: Stored, shape: Shape) -> Shape | None:
    """The strides that give a view this shape, or None if its numbers would have to move."""
    # From the innermost outwards, join the axes into runs whose numbers are evenly spaced: (size, stride).
    runs: list[tuple[Size, Size]] = []
    for size, stride in zip(reversed(view.shape), reversed(view.strides), strict=True):
        if runs and stride == runs[-1][0] * runs[-1][1]:
            runs[-1] = runs[-1][0] * size, runs[-1][1]
        elif size != 1:
            runs.append((size, stride))
    strides: list[Size] = []
    taken: Size = 1
    for size in reversed(shape):
        strides.append(taken * runs[0][1] if runs and size != 1 else 0)
        taken *= size
        if runs and taken == runs[0][0]:
            del runs[0]
            taken = 1
    return None if runs else tuple(reversed(strides))
