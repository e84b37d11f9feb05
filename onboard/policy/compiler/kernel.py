"""A kernel is one loop nest, as a function of the number of slots and of a pointer to each view that it uses."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

from .cpu import Cpu
from .layout import Fault
from .llvm_ir import INT32, INT64, Function, Index, Pointer, Value, Variable
from .sizes import Shape, Size, evaluate

if TYPE_CHECKING:
    from .tensors import Stored

LANES = 16
"""Loops take so many numbers at a time on every CPU, so that sums round alike. LLVM splits them over its registers."""
SLOT_LANES = 8
"""The same along an axis of slots, which is often short."""


class Place(NamedTuple):
    """Where in a tensor: an index on each axis, and `lanes` numbers from there along `axis`."""

    indices: tuple[Index, ...]
    axis: int = -1
    lanes: int = 1

    def moved(self, axis: int, index: Index) -> "Place":
        indices = list(self.indices)
        indices[axis] = index
        return self._replace(indices=tuple(indices))


class Kernel(Function):
    def __init__(self, cpu: Cpu) -> None:
        super().__init__()
        self.cpu = cpu
        self.views: list[Stored] = []
        """The function's parameters, after the slots."""
        self.can_fault = False
        self._faults = Variable(self.literal(0, INT32))

    def definition(self) -> str:
        """All of the function but its name. Kernels that differ only in their buffers have the same."""
        parameters = ["i64 %slots", *(f"ptr %view{number}" for number in range(len(self.views)))]
        return f"({', '.join(parameters)}) noinline nounwind {self.body(self._faults.get())}"

    def pointer(self, view: "Stored") -> Pointer:
        """To the view's first number."""
        if view not in self.views:
            self.views.append(view)
        return Pointer(self, f"%view{self.views.index(view)}")

    def size(self, size: Size) -> Index:
        return evaluate(size, Value(self, "%slots", INT64))  # type: ignore[no-any-return]

    def value(self, index: Index) -> Value:
        return index if isinstance(index, Value) else self.literal(index, INT64)

    def report(self, fault: Fault, condition: Value) -> None:
        self.can_fault = True
        self._faults.set(self._faults.get() | condition.cast(INT32) * int(fault))

    def pieces(self, size: Size, lanes: int = LANES) -> Iterator[tuple[Index, int]]:
        """Cover an axis exactly with vectors. Yields the start and the length of each."""
        if isinstance(size, int):
            whole = size - size % lanes
            for start in self.loop(0, whole, lanes):
                yield start, lanes
            if whole < size:
                yield whole, size - whole
            return
        stop = self.value(self.size(size))
        covered = stop & -SLOT_LANES
        for start in self.loop(0, covered, SLOT_LANES):
            yield start, SLOT_LANES
        for start in self.loop(covered, stop):
            yield start, 1

    def walk(
        self, shape: Shape, axes: Sequence[int], along: int | None, start: Place | None = None, lanes: int = LANES
    ) -> Iterator[Place]:
        """Visit all places on these axes. If `along` is among them, it is innermost and is taken in vectors."""
        place = start or Place((0,) * len(shape))
        outer = [axis for axis in axes if axis != along]
        if outer:
            for index in self.loop(0, self.size(shape[outer[0]])):
                inner = [axis for axis in axes if axis != outer[0]]
                yield from self.walk(shape, inner, along, place.moved(outer[0], index), lanes)
        elif axes:
            for index, count in self.pieces(shape[axes[0]], lanes):
                yield Place(place.moved(axes[0], index).indices, axes[0], count)
        else:
            yield place


def vector_axis(shape: Shape, views: Sequence["Stored"]) -> int | None:
    """The axis along which vectors are cheapest: it is long, and its numbers lie side by side in most of the views."""

    def cost_per_number(axis: int) -> float:
        size = shape[axis]
        lanes = min(size, LANES) if isinstance(size, int) else 2
        scattered = sum(view.strides[axis] not in (0, 1) for view in views)
        return len(views) / lanes + scattered

    candidates = [axis for axis in reversed(range(len(shape))) if shape[axis] not in (0, 1)]
    return min(candidates, key=cost_per_number, default=None)
