"""Tensors as the compiler sees them: recipes for numbers that do not exist yet.

A `Stored` tensor is a view of a buffer. A `Computed` one is an elementwise function of others, and is worked out inside
whichever loop reads it. All reads and writes go through `Stored`, which cannot be made to reach outside its buffer.
"""

import operator
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np

from ..world_spec import Array
from .kernel import Kernel, Place, vector_axis
from .llvm_ir import INT64, DType, Function, Index, Pointer, Value, type_name
from .sizes import Polynomial, Shape, Size, Undecidable, coefficients, never_negative, product

MAX_NUMBERS = 1 << 26
"""In one tensor, for one slot."""
MAX_RANK = 12
MOST_FUSED = 48
"""A longer chain of elementwise operations is stored on the way, which bounds the size of a kernel."""

Step: TypeAlias = Callable[[Kernel], None]
TensorLike: TypeAlias = "Tensor | float"


@dataclass(eq=False)
class Buffer:
    dtype: DType
    size: Size
    """In numbers."""
    steps: list[Step] = field(default_factory=list)
    """The kernels that fill it, in order. They are written only if the buffer is needed."""
    content: Array | None = None
    """If it is known as the policy is compiled. It is flat, and of type `object` if it holds polynomials."""
    port: str | None = None
    """The name under which the runner holds it, if it is an input or an output."""


class Tensor(ABC):
    shape: Shape
    dtype: DType

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def known(self) -> Array | None:
        """The numbers, if they are known as the policy is compiled."""
        return None

    @property
    @abstractmethod
    def views(self) -> list["Stored"]:
        """Those that `load` reads."""

    @abstractmethod
    def load(self, kernel: Kernel, place: Place) -> Value:
        """It may give one number in place of a vector whose lanes would all be equal."""

    @abstractmethod
    def viewed(self, change: Callable[["Stored"], "Stored"]) -> "Tensor":
        """The same recipe, with this change to each view that it reads."""

    @abstractmethod
    def stored(self) -> "Stored":
        """The same numbers in memory, so that they are worked out only once."""

    def axis(self, axis: int) -> int:
        """Counted from the front."""
        if not -self.rank <= axis < self.rank:
            raise ValueError(f"a tensor of rank {self.rank} has no axis {axis}")
        return axis % self.rank

    def cast(self, dtype: DType) -> "Tensor":
        if dtype == self.dtype:
            return self
        return elementwise(lambda value: value.cast(dtype), self, fold=lambda known: _cast_known(known, dtype))

    def equals(self, other: TensorLike) -> "Tensor":
        return elementwise(Value.equals, self, other, fold=lambda left, right: (left <= right) & (left >= right))

    def __add__(self, other: TensorLike) -> "Tensor":
        return _like_numpy(operator.add, self, other)

    def __sub__(self, other: TensorLike) -> "Tensor":
        return _like_numpy(operator.sub, self, other)

    def __rsub__(self, other: float) -> "Tensor":
        return _like_numpy(operator.sub, other, self)

    def __mul__(self, other: TensorLike) -> "Tensor":
        return _like_numpy(operator.mul, self, other)

    __radd__ = __add__
    __rmul__ = __mul__

    def __neg__(self) -> "Tensor":
        return self * -1

    def __truediv__(self, other: TensorLike) -> "Tensor":
        return elementwise(operator.truediv, self, other, fold=_divide_known)

    def __rtruediv__(self, other: float) -> "Tensor":
        return constant(other, self.dtype) / self

    def __and__(self, other: "Tensor") -> "Tensor":
        return _like_numpy(operator.and_, self, other)

    def __or__(self, other: "Tensor") -> "Tensor":
        return _like_numpy(operator.or_, self, other)

    def __xor__(self, other: "Tensor") -> "Tensor":
        return _like_numpy(operator.xor, self, other)

    def __invert__(self) -> "Tensor":
        return _like_numpy(operator.invert, self)

    def __lt__(self, other: TensorLike) -> "Tensor":
        return _like_numpy(operator.lt, self, other)

    def __le__(self, other: TensorLike) -> "Tensor":
        return _like_numpy(operator.le, self, other)

    def __gt__(self, other: TensorLike) -> "Tensor":
        return _like_numpy(operator.gt, self, other)

    def __ge__(self, other: TensorLike) -> "Tensor":
        return _like_numpy(operator.ge, self, other)

    def __bool__(self) -> bool:
        raise TypeError("a tensor's numbers are not known yet")


@dataclass(frozen=True)
class Stored(Tensor):
    buffer: Buffer
    shape: Shape
    strides: Shape
    """In numbers, as is the offset. A stride of 0 repeats a number along its axis."""
    offset: Size = 0

    def __post_init__(self) -> None:
        """Prove that the view lies within its buffer, whatever the number of slots."""
        check_shape(self.shape)
        lowest = highest = self.offset
        for size, stride in zip(self.shape, self.strides, strict=True):
            if never_negative(stride):
                highest += (size - 1) * stride
            elif never_negative(-stride):
                lowest += (size - 1) * stride
            else:
                raise Undecidable
        if 0 not in self.shape and not (never_negative(lowest) and never_negative(self.buffer.size - 1 - highest)):
            raise ValueError("it would reach outside a tensor")

    @property
    def dtype(self) -> DType:  # type: ignore[override]
        return self.buffer.dtype

    @cached_property
    def known(self) -> Array | None:
        content = self.buffer.content
        layout: Any = (self.offset, *self.shape, *self.strides)
        if content is None or not all(isinstance(size, int) for size in layout):
            return None
        strides = [stride * content.itemsize for stride in layout[1 + self.rank :]]
        return np.lib.stride_tricks.as_strided(content[layout[0] :], layout[1 : 1 + self.rank], strides)

    @property
    def views(self) -> list["Stored"]:
        return [self]

    def address(self, kernel: Kernel, place: Place) -> Pointer:
        pointer = kernel.pointer(self)
        for index, stride in zip(place.indices, self.strides, strict=True):
            if stride != 0 and index != 0:
                pointer = pointer.advance(index if stride == 1 else index * kernel.size(stride), self.dtype)
        return pointer

    def load(self, kernel: Kernel, place: Place) -> Value:
        content = self.buffer.content
        if content is not None and content.size == 1 and content.dtype != object:
            return kernel.literal(content.item(), self.dtype)
        if place.lanes == 1 or self.strides[place.axis] == 0:
            return self.address(kernel, place).load(self.dtype)
        if self.strides[place.axis] == 1:
            return self.address(kernel, place).load(self.dtype, place.lanes)
        vector = kernel.literal(0, self.dtype, place.lanes)
        for lane, pointer in enumerate(self._lane_addresses(kernel, place)):
            number = pointer.load(self.dtype)
            vector = kernel.emit(f"insertelement {vector}, {number}, i32 {lane}", self.dtype, place.lanes)
        return vector

    def store(self, kernel: Kernel, place: Place, value: Value) -> None:
        value = value.repeat(place.lanes)
        assert (value.dtype, value.lanes) == (self.dtype, place.lanes)
        if place.lanes == 1 or self.strides[place.axis] == 1:
            self.address(kernel, place).store(value)
            return
        for lane, pointer in enumerate(self._lane_addresses(kernel, place)):
            pointer.store(value.pick([lane]))

    def assign(self, source: Tensor) -> None:
        """Add a step that copies `source` into this view."""
        if (source.shape, source.dtype) != (self.shape, self.dtype):
            raise ValueError(f"a tensor of {source.dtype} has another shape or type than its place")

        def copy(kernel: Kernel) -> None:
            for place in kernel.walk(self.shape, range(self.rank), vector_axis(self.shape, [self, *source.views])):
                self.store(kernel, place, source.load(kernel, place))

        self.buffer.steps.append(copy)

    def viewed(self, change: Callable[["Stored"], "Stored"]) -> "Stored":
        return change(self)

    def stored(self) -> "Stored":
        return self

    def _lane_addresses(self, kernel: Kernel, place: Place) -> list[Pointer]:
        first = self.address(kernel, place)
        stride: Index = kernel.size(self.strides[place.axis])
        return [first.advance(lane * stride, self.dtype) for lane in range(place.lanes)]


class Computed(Tensor):
    def __init__(self, function: Callable[..., Value], inputs: Sequence[Tensor], dtype: DType) -> None:
        """The inputs all have the tensor's shape."""
        self.function = function
        self.inputs = inputs
        self.shape = inputs[0].shape
        self.dtype = dtype
        self.operations: int = 1 + sum(each.operations for each in inputs if isinstance(each, Computed))

    @property
    def views(self) -> list[Stored]:
        return [view for each in self.inputs for view in each.views]

    def load(self, kernel: Kernel, place: Place) -> Value:
        return self.function(*(each.load(kernel, place) for each in self.inputs))

    def viewed(self, change: Callable[[Stored], Stored]) -> Tensor:
        return Computed(self.function, [each.viewed(change) for each in self.inputs], self.dtype)

    def stored(self) -> Stored:
        return copied(self)


def check_shape(shape: Shape) -> None:
    if not all(isinstance(size, int | Polynomial) and never_negative(size) for size in shape):
        raise ValueError("a size may be negative, or is not a whole number")
    numbers = product(size for size in shape if size != 0)
    if len(shape) > MAX_RANK or sum(map(abs, coefficients(numbers))) > MAX_NUMBERS:
        raise ValueError(f"a tensor has more than {MAX_NUMBERS:,} numbers or {MAX_RANK} axes")


def empty(shape: Shape, dtype: DType, port: str | None = None) -> Stored:
    """A new buffer, with its last axis innermost."""
    type_name(dtype)
    strides = tuple(product(shape[axis + 1 :]) for axis in range(len(shape)))
    return Stored(Buffer(dtype, product(shape), port=port), shape, strides)


def copied(tensor: Tensor) -> Stored:
    copy = empty(tensor.shape, tensor.dtype)
    copy.assign(tensor)
    return copy


def constant(values: Any, dtype: DType | None = None) -> Stored:
    """Numbers that are known now. If they are sizes, and some are polynomials, a kernel works them out as int64."""
    array = np.asarray(values)
    if array.dtype == object and any(isinstance(each, Polynomial) for each in array.flat):
        return _sizes(array)
    array = np.asarray(array, INT64 if dtype is None and array.dtype == object else dtype)
    tensor = empty(array.shape, array.dtype)
    tensor.buffer.content = array.ravel()
    return tensor


def broadcast(tensor: Tensor, shape: Shape) -> Tensor:
    """Repeat a tensor along new axes in front, and along those of size 1."""
    if tensor.shape == shape:
        return tensor
    if broadcast_shapes(tensor.shape, shape) != shape:
        raise ValueError("a tensor cannot be broadcast to the shape that it needs")
    if product(shape) != product(tensor.shape):
        tensor = tensor.stored()

    def repeated(view: Stored) -> Stored:
        strides = [0 if size == 1 else stride for size, stride in zip(view.shape, view.strides, strict=True)]
        return replace(view, shape=shape, strides=(*[0] * (len(shape) - view.rank), *strides))

    return tensor.viewed(repeated)


def broadcast_shapes(*shapes: Shape) -> Shape:
    rank = max(map(len, shapes))
    result = []
    for sizes in zip(*((1,) * (rank - len(shape)) + shape for shape in shapes), strict=True):
        larger = set(sizes) - {1}
        if len(larger) > 1:
            raise ValueError("its inputs' shapes do not fit together for every number of neighbours")
        result.append(larger.pop() if larger else 1)
    return tuple(result)


def elementwise(function: Callable[..., Value], *inputs: TensorLike, fold: Callable[..., Any] | None = None) -> Tensor:
    """Apply a function of `Value`s to tensors, which are broadcast. A plain number takes the last tensor's type.

    `fold` is the same function in numpy. With it, known inputs give a known result, which can serve as a shape.
    """
    number_type = [each.dtype for each in inputs if isinstance(each, Tensor)][-1]
    tensors = [each if isinstance(each, Tensor) else constant(each, number_type) for each in inputs]
    shape = broadcast_shapes(*(tensor.shape for tensor in tensors))
    check_shape(shape)
    rehearsal = Function()
    dtype = function(*(Value(rehearsal, "%input", tensor.dtype) for tensor in tensors)).dtype
    if fold and all(tensor.known is not None for tensor in tensors):
        with suppress(Undecidable), np.errstate(all="ignore"):
            return constant(fold(*(tensor.known for tensor in tensors)), dtype)
    if sum(tensor.operations for tensor in tensors if isinstance(tensor, Computed)) > MOST_FUSED:
        tensors = [tensor.stored() for tensor in tensors]
    return Computed(function, [broadcast(tensor, shape) for tensor in tensors], dtype)


def where(condition: Tensor, if_true: TensorLike, if_false: TensorLike) -> Tensor:
    """One of the two at least must be a tensor."""
    return elementwise(Value.select, condition, if_true, if_false, fold=np.where)


def _like_numpy(function: Callable[..., Any], *inputs: TensorLike) -> Tensor:
    return elementwise(function, *inputs, fold=function)


def _cast_known(known: Array, dtype: DType) -> Array:
    if known.dtype == object:
        raise Undecidable
    return known.astype(dtype)


def _divide_known(dividend: Array, divisor: Array) -> Any:
    if object in (dividend.dtype, divisor.dtype):
        raise Undecidable
    if dividend.dtype.kind == "f":
        return dividend / divisor
    return (dividend - np.fmod(dividend, divisor)) // divisor


def _sizes(sizes: Array) -> Stored:
    tensor = empty(sizes.shape, INT64)
    if sizes.size > MAX_RANK * MAX_RANK:
        raise Undecidable

    def work_out(kernel: Kernel) -> None:
        for indices, size in np.ndenumerate(sizes):
            tensor.store(kernel, Place(indices), kernel.value(kernel.size(size)))

    tensor.buffer.content = sizes.ravel()
    tensor.buffer.steps.append(work_out)
    return tensor
