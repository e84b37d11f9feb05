"""The operators that take indices. Each flattens its tensors into rows, for `lookups`."""

import operator
from collections.abc import Callable, Sequence

from ..llvm_ir import INT64, Value
from ..lookups import put_rows, take_rows
from ..maths import larger, smaller
from ..reductions import SUM
from ..shaping import add_axes, drop_axes, move_axis, narrow, positions, reshape, transpose
from ..sizes import Shape, Size, fixed, product
from ..tensors import Tensor, broadcast, constant, where
from .arguments import integers_in, require

_SCATTERS: dict[str, Callable[[Value, Value], Value]] = {
    "none": lambda old, new: new,
    "add": operator.add,
    "mul": operator.mul,
    "max": larger,
    "min": smaller,
}


def gather(x: Tensor, indices: Tensor, *, axis: int = 0) -> Tensor:
    axis = x.axis(axis)
    size = x.shape[axis]
    if indices.rank == 0 and indices.known is not None:
        [index] = integers_in(indices)
        require(-size <= index < size, "an index that is out of range")
        return drop_axes(narrow(x, axis, index + size if index < 0 else index, 1), [axis])
    others = (*x.shape[:axis], *x.shape[axis + 1 :])
    rows = take_rows(reshape(move_axis(x, axis, 0), (size, product(others))), _row_numbers([indices], (size,)))
    taken = reshape(rows, (*indices.shape, *others))
    before = range(indices.rank, indices.rank + axis)
    return transpose(taken, [*before, *range(indices.rank), *range(before.stop, taken.rank)])


def gather_elements(x: Tensor, indices: Tensor, *, axis: int = 0) -> Tensor:
    return reshape(take_rows(_as_rows(x, x.rank), _element_numbers(x, indices, axis)), indices.shape)


def gather_nd(x: Tensor, indices: Tensor, *, batch_dims: int = 0) -> Tensor:
    require(batch_dims == 0, "batch dimensions")
    axes = fixed(indices.shape[-1])
    rows = take_rows(_as_rows(x, axes), _tuple_numbers(x, indices))
    return reshape(rows, (*indices.shape[:-1], *x.shape[axes:]))


def scatter_elements(x: Tensor, indices: Tensor, updates: Tensor, *, axis: int = 0, reduction: str = "none") -> Tensor:
    rows = _element_numbers(x, indices, axis)
    return reshape(put_rows(_as_rows(x, x.rank), rows, _as_rows(updates, updates.rank), _SCATTERS[reduction]), x.shape)


def scatter_nd(x: Tensor, indices: Tensor, updates: Tensor, *, reduction: str = "none") -> Tensor:
    table = _as_rows(x, fixed(indices.shape[-1]))
    rows = _tuple_numbers(x, indices)
    return reshape(put_rows(table, rows, _as_rows(updates, indices.rank - 1), _SCATTERS[reduction]), x.shape)


def top_k(x: Tensor, k: Tensor, *, axis: int = -1, largest: int = 1, sorted: int = 1) -> list[Tensor]:
    """A number's rank is how many others beat it. Of two equal numbers, the first wins."""
    [count] = integers_in(k)
    require(0 <= count <= x.shape[axis], "a k that is out of range")
    row = move_axis(x, axis, -1).stored()
    own = add_axes(row, [-1])
    other = add_axes(row, [-2])
    own_place = positions(own.shape, -2)
    is_better = (other > own if largest else other < own) | ~other.equals(other) & own.equals(own)
    is_tied = other.equals(own) | ~other.equals(other) & ~own.equals(own)
    ranks = SUM((is_better | is_tied & (positions(other.shape, -1) < own_place)).cast(INT64), [-1])
    indices = drop_axes(SUM(where(ranks.equals(positions((count,), 0)), own_place, 0), [-2]), [-2])
    return [move_axis(each, -1, axis) for each in (gather_elements(row, indices, axis=-1), indices)]


def _as_rows(x: Tensor, axes: int) -> Tensor:
    """One row for each place on the first so many axes."""
    return reshape(x, (product(x.shape[:axes]), product(x.shape[axes:])))


def _element_numbers(x: Tensor, indices: Tensor, axis: int) -> Tensor:
    require(indices.rank == x.rank, "indices of another rank than its data")
    by_axis = [indices if each == x.axis(axis) else positions(indices.shape, each) for each in range(x.rank)]
    return _row_numbers([broadcast(each, indices.shape) for each in by_axis], x.shape)


def _tuple_numbers(x: Tensor, indices: Tensor) -> Tensor:
    axes = fixed(indices.shape[-1])
    require(1 <= axes <= x.rank, "more indices than axes")
    return _row_numbers([narrow(indices, -1, axis, 1) for axis in range(axes)], x.shape[:axes])


def _row_numbers(by_axis: Sequence[Tensor], shape: Shape) -> Tensor:
    """Indices on several axes as one flat list of row numbers, with −1 wherever an index is out of range."""
    number: Tensor = constant(0)
    in_range: Tensor = constant(True)
    for given, size in zip(by_axis, shape, strict=True):
        require(given.dtype.kind == "i", "indices that are not whole numbers")
        index = _from_front(given.cast(INT64), size)
        in_range &= (index >= 0) & (index < constant(size))
        number = number * constant(size) + index
    return reshape(where(in_range, number, -1), (product(number.shape),))


def _from_front(index: Tensor, size: Size) -> Tensor:
    return where(index < 0, index + constant(size), index).stored()
