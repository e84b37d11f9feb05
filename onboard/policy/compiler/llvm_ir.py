"""Writes LLVM IR as text, by https://llvm.org/docs/LangRef.html. Python's operators on a `Value` write instructions.

No instruction has undefined behaviour for any operand, and none lets LLVM reorder floating-point arithmetic. So the
results are the same on every CPU that has fused multiply-add. Only numbers from a policy file ever enter the text.
"""

import struct
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeAlias

import numpy as np

DType: TypeAlias = np.dtype[Any]
Operand: TypeAlias = "Value | float"
Index: TypeAlias = "Value | int"

BOOL = np.dtype(np.bool_)
INT8 = np.dtype(np.int8)
UINT8 = np.dtype(np.uint8)
INT16 = np.dtype(np.int16)
INT32 = np.dtype(np.int32)
INT64 = np.dtype(np.int64)
UINT64 = np.dtype(np.uint64)
FLOAT32 = np.dtype(np.float32)
FLOAT64 = np.dtype(np.float64)

_TYPES = {BOOL: "i1", FLOAT32: "float", FLOAT64: "double"} | {
    dtype: f"i{8 * dtype.itemsize}" for dtype in (INT8, UINT8, INT16, INT32, INT64, UINT64)
}


def type_name(dtype: DType, lanes: int = 1) -> str:
    if dtype not in _TYPES:
        raise ValueError(f"its numbers are {dtype}")
    return _TYPES[dtype] if lanes == 1 else f"<{lanes} x {_TYPES[dtype]}>"


class Value:
    """A number, or a vector of `lanes` numbers. A number is repeated to fit a vector that it meets."""

    def __init__(self, code: "Function", name: str, dtype: DType, lanes: int = 1) -> None:
        self.code = code
        self.name = name
        self.dtype = dtype
        self.lanes = lanes
        self.type = type_name(dtype, lanes)

    def __str__(self) -> str:
        return f"{self.type} {self.name}"

    def __add__(self, other: Operand) -> "Value":
        return self._binary(other, f="fadd", i="add", u="add")

    def __sub__(self, other: Operand) -> "Value":
        return self._binary(other, f="fsub", i="sub", u="sub")

    def __rsub__(self, other: float) -> "Value":
        return self.code.literal(other, self.dtype) - self

    def __mul__(self, other: Operand) -> "Value":
        return self._binary(other, f="fmul", i="mul", u="mul")

    __radd__ = __add__
    __rmul__ = __mul__

    def __truediv__(self, other: Operand) -> "Value":
        """Whole numbers round towards zero, and give 0 for a divisor of 0."""
        if self.dtype.kind == "f":
            return self._binary(other, f="fdiv")
        _, divisor = self.code.alike(self, other)
        would_trap = divisor.equals(0) | divisor.equals(-1) if self.dtype.kind == "i" else divisor.equals(0)
        quotient = self._binary(would_trap.select(1, divisor), i="sdiv", u="udiv")
        return would_trap.select(self * divisor, quotient)

    def __mod__(self, other: Operand) -> "Value":
        """The remainder has the sign of the dividend, as in C."""
        return self._binary(other, f="frem") if self.dtype.kind == "f" else self - self / other * other

    def __and__(self, other: Operand) -> "Value":
        return self._binary(other, b="and", i="and", u="and")

    def __or__(self, other: Operand) -> "Value":
        return self._binary(other, b="or", i="or", u="or")

    def __xor__(self, other: Operand) -> "Value":
        return self._binary(other, b="xor", i="xor", u="xor")

    def __lshift__(self, bits: int) -> "Value":
        return self._binary(bits, i="shl", u="shl")

    def __rshift__(self, bits: int) -> "Value":
        return self._binary(bits, i="ashr", u="lshr")

    def __lt__(self, other: Operand) -> "Value":
        return self._binary(other, BOOL, f="fcmp olt", i="icmp slt", u="icmp ult", b="icmp ult")

    def __le__(self, other: Operand) -> "Value":
        return self._binary(other, BOOL, f="fcmp ole", i="icmp sle", u="icmp ule", b="icmp ule")

    def __gt__(self, other: Operand) -> "Value":
        return self._binary(other, BOOL, f="fcmp ogt", i="icmp sgt", u="icmp ugt", b="icmp ugt")

    def __ge__(self, other: Operand) -> "Value":
        return self._binary(other, BOOL, f="fcmp oge", i="icmp sge", u="icmp uge", b="icmp uge")

    def equals(self, other: Operand) -> "Value":
        return self._binary(other, BOOL, f="fcmp oeq", i="icmp eq", u="icmp eq", b="icmp eq")

    def __invert__(self) -> "Value":
        return self._binary(True, b="xor")

    def select(self, if_true: Operand, if_false: Operand) -> "Value":
        """This value is the condition."""
        if self.dtype != BOOL:
            raise ValueError(f"a condition is {self.dtype}")
        first, second = self.code.alike(if_true, if_false, lanes=self.lanes)
        return self.code.emit(f"select {self}, {first}, {second}", first.dtype, first.lanes)

    def cast(self, dtype: DType) -> "Value":
        """A float that is out of a whole type's range gives the nearest number in it. NaN gives some number."""
        target = type_name(dtype, self.lanes)
        if dtype == self.dtype:
            return self
        if dtype == BOOL:
            return ~self.equals(0)
        if target == self.type:
            return Value(self.code, self.name, dtype, self.lanes)
        widens = dtype.itemsize >= self.dtype.itemsize
        if self.dtype.kind == "f" and dtype.itemsize < INT32.itemsize:  # LLVM's own way takes one lane at a time.
            limits = np.iinfo(dtype)
            raised = (self > limits.min).select(self, limits.min)
            bounded = (raised < limits.max).select(raised, limits.max)
            return self.code.emit(f"fptosi {bounded} to {type_name(INT32, self.lanes)}", INT32, self.lanes).cast(dtype)
        if self.dtype.kind == "f" and dtype.kind != "f":
            name = "fptosi" if dtype.kind == "i" else "fptoui"
            overloads = f"{_overload(dtype, self.lanes)}.{_overload(self.dtype, self.lanes)}"
            return self.code.call(f"llvm.{name}.sat.{overloads}", [self], dtype, self.lanes)
        if self.dtype.kind == "f":
            instruction = "fpext" if widens else "fptrunc"
        elif dtype.kind == "f":
            instruction = "sitofp" if self.dtype.kind == "i" else "uitofp"
        elif widens:
            instruction = "sext" if self.dtype.kind == "i" else "zext"
        else:
            instruction = "trunc"
        return self.code.emit(f"{instruction} {self} to {target}", dtype, self.lanes)

    def reinterpret(self, dtype: DType) -> "Value":
        """The same bits, as numbers of another type."""
        bits = self.lanes * (1 if self.dtype == BOOL else 8 * self.dtype.itemsize)
        lanes = bits // (8 * dtype.itemsize)
        return self.code.emit(f"bitcast {self} to {type_name(dtype, lanes)}", dtype, lanes)

    def pick(self, lanes: Sequence[int]) -> "Value":
        """These lanes of a vector, in this order. The lane after the last holds zero."""
        if len(lanes) == 1:
            return self.code.emit(f"extractelement {self}, i32 {lanes[0]}", self.dtype)
        vector = str(self)
        vector_type = f"<{self.lanes} x {type_name(self.dtype)}>"
        if self.lanes == 1:
            inserted = self.code.emit(f"insertelement {vector_type} poison, {self}, i32 0", self.dtype)
            vector = f"{vector_type} {inserted.name}"
        order = f"<{len(lanes)} x i32> <{', '.join(f'i32 {lane}' for lane in lanes)}>"
        return self.code.emit(f"shufflevector {vector}, {vector_type} zeroinitializer, {order}", self.dtype, len(lanes))

    def repeat(self, lanes: int) -> "Value":
        """A number as a vector. A vector stays as it is."""
        return self if self.lanes >= lanes else self.pick([0] * lanes)

    def intrinsic(self, name: str, *others: Operand) -> "Value":
        """One of LLVM's own functions whose operands and result have one type, such as "sqrt" or "fmuladd"."""
        operands = self.code.alike(self, *others)
        lanes = operands[0].lanes
        return self.code.call(f"llvm.{name}.{_overload(self.dtype, lanes)}", operands, self.dtype, lanes)

    def _binary(self, other: Operand, result: DType | None = None, **by_kind: str) -> "Value":
        """`by_kind` has the instruction for each kind of number that has one, by numpy's letter for the kind."""
        if self.dtype.kind not in by_kind:
            raise ValueError(f"its numbers are {self.dtype}")
        left, right = self.code.alike(self, other)
        dtype = self.dtype if result is None else result
        return self.code.emit(f"{by_kind[self.dtype.kind]} {left}, {right.name}", dtype, left.lanes)


def _overload(dtype: DType, lanes: int) -> str:
    """How a type appears in the name of an intrinsic."""
    element = f"{'f' if dtype.kind == 'f' else 'i'}{8 * dtype.itemsize}"
    return element if lanes == 1 else f"v{lanes}{element}"


class Pointer:
    def __init__(self, code: "Function", name: str) -> None:
        self.code = code
        self.name = name

    def __str__(self) -> str:
        return f"ptr {self.name}"

    def __add__(self, offset_bytes: Index) -> "Pointer":
        return self.advance(offset_bytes, UINT8)

    def advance(self, elements: Index, dtype: DType) -> "Pointer":
        if isinstance(elements, int):
            if elements == 0:
                return self
            elements = self.code.literal(elements, INT64)
        return self.code.emit_pointer(f"getelementptr i{8 * dtype.itemsize}, {self}, {elements}")

    def load(self, dtype: DType, lanes: int = 1) -> Value:
        if dtype == BOOL:  # In memory it takes a byte.
            return self.load(UINT8, lanes).cast(BOOL)
        return self.code.emit(f"load {type_name(dtype, lanes)}, {self}, align 1", dtype, lanes)

    def load_in_turn(self, dtype: DType, lanes: int = 1) -> Value:
        """LLVM moves loads of nearby addresses together, even if it then runs out of registers. This one stays put."""
        return self.code.emit(f"load volatile {type_name(dtype, lanes)}, {self}, align 1", dtype, lanes)

    def load_pointer(self) -> "Pointer":
        return self.code.emit_pointer(f"load ptr, {self}")

    def store(self, value: Value) -> None:
        self.code.write(f"store {value.cast(UINT8) if value.dtype == BOOL else value}, {self}, align 1")

    def prefetch(self) -> None:
        """Ask for this cache line early. It is only a hint, and is harmless at any address."""
        self.code.declarations.add("declare void @llvm.prefetch.p0(ptr, i32, i32, i32)")
        self.code.write(f"call void @llvm.prefetch.p0({self}, i32 0, i32 3, i32 1)")


class Variable:
    """A value that changes, as a sum does in a loop. LLVM keeps it in registers."""

    def __init__(self, initial: Value) -> None:
        self._initial = initial
        self._place = initial.code.reserve(initial.type)
        self.set(initial)

    def get(self) -> Value:
        like = self._initial
        return like.code.emit(f"load {like.type}, {self._place}", like.dtype, like.lanes)

    def set(self, value: Value) -> None:
        value.code.write(f"store {value}, {self._place}")


class Function:
    """One function's instructions. Its loops are generators: the body of a Python `for` writes the loop's body."""

    def __init__(self) -> None:
        self.declarations: set[str] = set()
        self._reserved: list[str] = []
        self._lines: list[str] = []

    def body(self, result: Value) -> str:
        return "\n".join(["{", *self._reserved, *self._lines, f"ret {result}", "}"])

    def write(self, line: str) -> None:
        self._lines.append(line)

    def emit(self, instruction: str, dtype: DType, lanes: int = 1) -> Value:
        return Value(self, self.emit_pointer(instruction).name, dtype, lanes)

    def emit_pointer(self, instruction: str) -> Pointer:
        name = f"%v{len(self._lines)}"
        self.write(f"{name} = {instruction}")
        return Pointer(self, name)

    def reserve(self, llvm_type: str) -> Pointer:
        name = f"%variable{len(self._reserved)}"
        self._reserved.append(f"{name} = alloca {llvm_type}")
        return Pointer(self, name)

    def literal(self, number: float, dtype: DType, lanes: int = 1) -> Value:
        # LLVM takes any float as the bits of a double.
        text = "0x" + struct.pack(">d", dtype.type(number)).hex() if dtype.kind == "f" else str(int(number))
        return Value(self, text if lanes == 1 else f"splat ({type_name(dtype)} {text})", dtype, lanes)

    def alike(self, *operands: Operand, lanes: int = 1) -> list[Value]:
        """The operands as values of one type and one length."""
        values = [operand for operand in operands if isinstance(operand, Value)]
        dtype = values[0].dtype
        if any(value.dtype != dtype for value in values):
            raise ValueError(f"its inputs mix {' and '.join(sorted({str(value.dtype) for value in values}))}")
        lanes = max(lanes, *(value.lanes for value in values))
        return [
            each.repeat(lanes) if isinstance(each, Value) else self.literal(each, dtype, lanes) for each in operands
        ]

    def call(self, name: str, arguments: Sequence[Value], dtype: DType, lanes: int) -> Value:
        """Call an intrinsic."""
        result = type_name(dtype, lanes)
        self.declarations.add(f"declare {result} @{name}({', '.join(value.type for value in arguments)})")
        return self.emit(f"call {result} @{name}({', '.join(map(str, arguments))})", dtype, lanes)

    def loop(self, start: Index, stop: Index, step: int = 1) -> Iterator[Index]:
        """Like `range`. Where that has a single number, or none, no loop is written."""
        if isinstance(start, int) and isinstance(stop, int) and stop - start <= step:
            yield from range(start, stop, step)
            return
        counter = Variable(start if isinstance(start, Value) else self.literal(start, INT64))
        with self.when(counter.get() < stop):
            label = f"loop{len(self._lines)}"
            self.write(f"br label %{label}\n{label}:")
            index = counter.get()
            yield index
            following = index + step
            counter.set(following)
            self.write(f"br {following < stop}, label %{label}, label %{label}.end\n{label}.end:")

    @contextmanager
    def when(self, condition: Value) -> Iterator[None]:
        label = f"when{len(self._lines)}"
        self.write(f"br {condition}, label %{label}, label %{label}.end\n{label}:")
        yield
        self.write(f"br label %{label}.end\n{label}.end:")
