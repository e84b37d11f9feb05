"""Sums, extremes and their like. A reduced axis stays, with the size 1."""

import math
import operator
from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

from .kernel import LANES, SLOT_LANES, Kernel, Place, vector_axis
from .layout import Fault
from .llvm_ir import BOOL, INT64, DType, Value, Variable
from .maths import exp, larger, smaller
from .shaping import positions
from .sizes import product
from .tensors import Stored, Tensor, constant, elementwise, empty, where

BLOCK = 32
"""A long sum is taken in blocks of so many terms. In one run, a thousand neighbours would cost two digits."""
SIDE_BY_SIDE = 32
"""So many separate results are worked out at once, which hides the latency of each step."""


@dataclass(frozen=True)
class Reduction:
    combine: Callable[[Value, Value], Value]
    neutral: float

    def __call__(self, tensor: Tensor, axes: Iterable[int]) -> Tensor:
        elementwise(self.combine, tensor, tensor)  # This refuses a type that cannot be combined.
        reduced = sorted({tensor.axis(axis) for axis in axes})
        if all(tensor.shape[axis] == 1 for axis in reduced):
            return tensor
        result = empty(tuple(1 if axis in reduced else size for axis, size in enumerate(tensor.shape)), tensor.dtype)
        result.buffer.steps.append(lambda kernel: self._write(kernel, tensor, reduced, result))
        return result

    def neutral_of(self, dtype: DType) -> float:
        if dtype.kind == "f" or math.isfinite(self.neutral):
            return self.neutral
        if dtype == BOOL:
            return self.neutral > 0
        return np.iinfo(dtype).max if self.neutral > 0 else np.iinfo(dtype).min

    def _write(self, kernel: Kernel, tensor: Tensor, reduced: list[int], result: Stored) -> None:
        shape = tensor.shape
        kept = [axis for axis in range(tensor.rank) if axis not in reduced]
        along = vector_axis(shape, tensor.views)
        for outer in kernel.walk(shape, kept, along, lanes=SIDE_BY_SIDE):
            if along in reduced:
                total = self._across_lanes(kernel, tensor, reduced, along, outer)
            else:
                total = self._lane_by_lane(kernel, tensor, reduced, outer)
            result.store(kernel, outer, total)

    def _lane_by_lane(self, kernel: Kernel, tensor: Tensor, reduced: list[int], outer: Place) -> Value:
        """A vector of separate results, where the vectors lie along a kept axis."""
        totals = self._start(kernel, tensor, outer.lanes)
        first_axis, *other_axes = sorted(reduced, key=lambda axis: tensor.shape[axis] == 1)
        size = kernel.size(tensor.shape[first_axis])
        for start in kernel.loop(0, size, BLOCK):
            block = self._start(kernel, tensor, outer.lanes)
            for index in kernel.loop(start, smaller(kernel.value(start + BLOCK), kernel.value(size))):
                for place in kernel.walk(tensor.shape, other_axes, None, outer.moved(first_axis, index)):
                    block.set(self.combine(block.get(), tensor.load(kernel, place)))
            totals.set(self.combine(totals.get(), block.get()))
        return totals.get()

    def _across_lanes(self, kernel: Kernel, tensor: Tensor, reduced: list[int], along: int, outer: Place) -> Value:
        """One result, where the vectors lie along a reduced axis. Each lane keeps a partial result of its own."""
        size = tensor.shape[along]
        lanes = min(size, LANES) if isinstance(size, int) else SLOT_LANES
        partial = self._start(kernel, tensor, lanes)
        leftover = None if isinstance(size, int) and size % lanes == 0 else self._start(kernel, tensor, 1)
        for place in kernel.walk(tensor.shape, reduced, along, outer):
            value = tensor.load(kernel, place).repeat(place.lanes)
            if leftover is None or place.lanes == lanes:
                partial.set(self.combine(partial.get(), value))
            else:
                leftover.set(self.combine(leftover.get(), self._fold_lanes(value)))
        total = self._fold_lanes(partial.get())
        return total if leftover is None else self.combine(total, leftover.get())

    def _start(self, kernel: Kernel, tensor: Tensor, lanes: int) -> Variable:
        return Variable(kernel.literal(self.neutral_of(tensor.dtype), tensor.dtype, lanes))

    def _fold_lanes(self, vector: Value) -> Value:
        if vector.lanes == 1:
            return vector
        half = vector.lanes // 2
        total = self._fold_lanes(self.combine(vector.pick(range(half)), vector.pick(range(half, 2 * half))))
        return self.combine(total, vector.pick([2 * half])) if vector.lanes % 2 else total


SUM = Reduction(operator.add, 0)
PRODUCT = Reduction(operator.mul, 1)
MAX = Reduction(larger, -math.inf)
MIN = Reduction(smaller, math.inf)


def mean(tensor: Tensor, axes: Iterable[int]) -> Tensor:
    reduced = {tensor.axis(axis) for axis in axes}
    count = constant(product(tensor.shape[axis] for axis in reduced))
    return SUM(tensor, reduced) / count.cast(tensor.dtype)


def softmax(tensor: Tensor, axis: int) -> Tensor:
    tensor = tensor.stored()
    weights = exp(tensor - MAX(tensor, [axis])).stored()
    return weights / SUM(weights, [axis])


def first_index(extreme: Reduction, tensor: Tensor, axis: int) -> Tensor:
    """Where along an axis the MAX or the MIN first is. NaN counts as both."""
    tensor = tensor.stored()
    is_extreme = tensor.equals(extreme(tensor, [axis])) | ~tensor.equals(tensor)
    return MIN(where(is_extreme, positions(tensor.shape, axis), np.iinfo(INT64).max), [axis])


def running_sum(tensor: Tensor, axis: int) -> Tensor:
    """Each place gets the sum of itself and all before it."""
    elementwise(operator.add, tensor, tensor)
    axis = tensor.axis(axis)
    result = empty(tensor.shape, tensor.dtype)

    def add_up(kernel: Kernel) -> None:
        others = [other for other in range(tensor.rank) if other != axis]
        for outer in kernel.walk(tensor.shape, others, tensor.rank - 1):
            total = Variable(kernel.literal(0, tensor.dtype, outer.lanes))
            for place in kernel.walk(tensor.shape, [axis], None, outer):
                total.set(total.get() + tensor.load(kernel, place))
                result.store(kernel, place, total.get())

    result.buffer.steps.append(add_up)
    return result


def checked_finite(tensor: Tensor) -> Stored:
    """A single bool, as `is_finite` in the pilot's runners gives it. The code reports NOT_FINITE if it is false."""
    squares = SUM(tensor * tensor, range(tensor.rank))
    result = empty((), BOOL)

    def check(kernel: Kernel) -> None:
        is_finite = squares.load(kernel, Place((0,) * tensor.rank)) < math.inf
        kernel.report(Fault.NOT_FINITE, ~is_finite)
        result.store(kernel, Place(()), is_finite)

    result.buffer.steps.append(check)
    return result
