"""Elementwise functions. Those that networks lean on are written out here, so that they run on whole vectors."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from .llvm_ir import FLOAT32, INT32, Value
from .tensors import Tensor, TensorLike, elementwise, where

_LN2_HIGH = 0.693359375
"""ln 2 to nine bits, so that its whole multiples are exact."""
_LN2_LOW = math.log(2) - _LN2_HIGH
_ROUNDER = 1.5 * 2**23
"""Adding this rounds a float32 to a whole number, which is then in its lowest bits."""
_EXP_RANGE = -86.5, 88.8
"""Below, exp is taken as 0, because smaller floats are slow on some CPUs. Above, it overflows."""
_TANH_LIMIT = 10.0
"""From here on, tanh rounds to 1."""
_ERF_SCALE = 0.3275911
_ERF_TERMS = (0.254829592, -0.284496736, 1.421413741, -1.453152027, 1.061405429)
"""Abramowitz and Stegun's formula 7.1.26, which is good to 1.5e-7."""


def unary(name: str) -> Callable[[Tensor], Tensor]:
    """One of LLVM's functions of floats. Those that the CPU has no instruction for call the C library."""

    def apply(tensor: Tensor) -> Tensor:
        return elementwise(lambda value: value.intrinsic(name), _floats(tensor))

    return apply


log = unary("log")
sqrt = unary("sqrt")
round_to_even = unary("roundeven")


def absolute(tensor: Tensor) -> Tensor:
    return unary("fabs")(tensor) if tensor.dtype.kind == "f" else where(tensor < 0, 0 - tensor, tensor)


def larger(first: Value, second: Value) -> Value:
    """NaN wins, here and in `smaller`, so that it reaches the scores and is seen."""
    return ((first > second) | ~first.equals(first)).select(first, second)


def smaller(first: Value, second: Value) -> Value:
    return ((first < second) | ~first.equals(first)).select(first, second)


def maximum(first: Tensor, second: TensorLike) -> Tensor:
    return elementwise(larger, first, second, fold=np.maximum)


def minimum(first: Tensor, second: TensorLike) -> Tensor:
    return elementwise(smaller, first, second, fold=np.minimum)


def exp(tensor: Tensor) -> Tensor:
    return elementwise(_exp, tensor) if tensor.dtype == FLOAT32 else unary("exp")(tensor)


def tanh(tensor: Tensor) -> Tensor:
    return elementwise(_tanh, tensor) if tensor.dtype == FLOAT32 else unary("tanh")(tensor)


def sigmoid(tensor: Tensor) -> Tensor:
    return 1 / (1 + exp(-tensor))


def softplus(tensor: Tensor) -> Tensor:
    return maximum(tensor, 0) + log(1 + exp(-absolute(tensor)))


def erf(tensor: Tensor) -> Tensor:
    if tensor.dtype != FLOAT32:
        raise ValueError(f"its numbers are {tensor.dtype}")
    return elementwise(_erf, tensor)


def power(base: Tensor, exponent: Tensor) -> Tensor:
    known = exponent.known if exponent.shape == () or exponent.shape == (1,) * base.rank else None
    shortcuts: dict[object, Callable[[], Tensor]] = {
        1: lambda: base,
        2: lambda: base * base,
        3: lambda: base * base * base,
        0.5: lambda: sqrt(base),
        -0.5: lambda: 1 / sqrt(base),
        -1: lambda: 1 / _floats(base),
    }
    if known is not None and known.item() in shortcuts:
        return shortcuts[known.item()]()
    return elementwise(lambda x, y: x.intrinsic("pow", y), _floats(base), exponent.cast(base.dtype))


def _floats(tensor: Tensor) -> Tensor:
    if tensor.dtype.kind != "f":
        raise ValueError(f"its numbers are {tensor.dtype}")
    return tensor


def _polynomial(x: Value, terms: Sequence[float]) -> Value:
    """By Horner's rule. The terms run from the constant upwards."""
    result = x.code.literal(terms[-1], x.dtype)
    for term in reversed(terms[:-1]):
        result = result.intrinsic("fmuladd", x, term)
    return result


def _exp_parts(x: Value) -> tuple[Value, Value]:
    """With x = n · ln 2 + r, exp(x) is 2ⁿ · exp(r). Returns 2ⁿ⁻¹, and exp(r) − 1 by its Taylor series."""
    shifted = x.intrinsic("fmuladd", 1 / math.log(2), _ROUNDER)
    n = shifted - _ROUNDER
    r = n.intrinsic("fmuladd", -_LN2_LOW, n.intrinsic("fmuladd", -_LN2_HIGH, x))
    half_scale = ((shifted.reinterpret(INT32) + 126) << 23).reinterpret(FLOAT32)
    return half_scale, r * _polynomial(r, [1 / math.factorial(order) for order in range(1, 8)])


def _exp(x: Value) -> Value:
    lowest, highest = _EXP_RANGE
    underflows = x < lowest
    half_scale, rest = _exp_parts(underflows.select(lowest, (x > highest).select(highest, x)))
    return underflows.select(0, rest.intrinsic("fmuladd", 2, 2) * half_scale)


def _tanh(x: Value) -> Value:
    """It is worked out from exp(2|x|) − 1, which keeps its precision near 0."""
    size = x.intrinsic("fabs")
    half_scale, rest = _exp_parts(2 * (size > _TANH_LIMIT).select(_TANH_LIMIT, size))
    half_excess = half_scale.intrinsic("fmuladd", rest, half_scale - 0.5)
    return (half_excess / (half_excess + 1)).intrinsic("copysign", x)


def _erf(x: Value) -> Value:
    t = x.code.literal(1, FLOAT32) / (1 + _ERF_SCALE * x.intrinsic("fabs"))
    return (1 - t * _polynomial(t, _ERF_TERMS) * _exp(x * x * -1)).intrinsic("copysign", x)
