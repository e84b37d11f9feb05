"""Sizes that depend on the number of slots, which is known only as a stage runs."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from typing import Any, TypeAlias

HIGHEST_POWER = 3


class Undecidable(ValueError):
    """The answer depends on the number of slots."""

    def __init__(self) -> None:
        super().__init__("a shape depends on the number of neighbours in a way that cannot be checked beforehand")


@dataclass(frozen=True)
class Polynomial:
    """A whole number such as `slots − 1` or `8 · slots²`. A comparison holds for every number of slots, or raises."""

    coefficients: tuple[int, ...]
    """From the constant term upwards. There are two or more, and the last is not zero."""

    def __add__(self, other: "Size") -> "Size":
        return polynomial([a + b for a, b in zip_longest(self.coefficients, coefficients(other), fillvalue=0)])

    def __mul__(self, other: "Size") -> "Size":
        terms = [0] * (len(self.coefficients) + len(coefficients(other)))
        for power, factor in enumerate(self.coefficients):
            for other_power, other_factor in enumerate(coefficients(other)):
                terms[power + other_power] += factor * other_factor
        return polynomial(terms)

    __radd__ = __add__
    __rmul__ = __mul__

    def __neg__(self) -> "Size":
        return self * -1

    def __sub__(self, other: "Size") -> "Size":
        return self + -other

    def __rsub__(self, other: "Size") -> "Size":
        return -self + other

    def __ge__(self, other: "Size") -> bool:
        if never_negative(self - other):
            return True
        if never_negative(other - self - 1):
            return False
        raise Undecidable

    def __gt__(self, other: "Size") -> bool:
        return self >= other + 1

    def __le__(self, other: "Size") -> bool:
        return not self > other

    def __lt__(self, other: "Size") -> bool:
        return not self >= other


Size: TypeAlias = int | Polynomial
Shape: TypeAlias = tuple[Size, ...]

SLOTS = Polynomial((0, 1))
"""The agent and its neighbours, so 1 at least."""


def polynomial(terms: Sequence[int]) -> Size:
    """The size with these coefficients, as a plain int if it is constant."""
    highest = max((power for power, factor in enumerate(terms) if factor), default=0)
    if highest > HIGHEST_POWER:
        raise Undecidable
    return Polynomial(tuple(map(int, terms[: highest + 1]))) if highest else int(terms[0])


def coefficients(size: Size) -> tuple[int, ...]:
    return size.coefficients if isinstance(size, Polynomial) else (size,)


def evaluate(size: Size, slots: Any) -> Any:
    """`slots` is an int, a size, or a value in generated code."""
    *lower, result = coefficients(size)
    for factor in reversed(lower):
        result = result * slots + factor
    return result


def never_negative(size: Size) -> bool:
    """True only with proof: in terms of the neighbours, who number 0 or more, no coefficient is negative."""
    return min(coefficients(evaluate(size, SLOTS + 1))) >= 0


def product(sizes: Iterable[Size]) -> Size:
    return math.prod(sizes)  # type: ignore[no-any-return,arg-type,unused-ignore]


def divide(size: Size, divisor: Size) -> Size:
    """The exact quotient, by long division."""
    quotient: Size = 0
    divisor_terms = coefficients(divisor)
    while size != 0:
        terms = coefficients(size)
        factor, remainder = divmod(terms[-1], divisor_terms[-1])
        if remainder or len(terms) < len(divisor_terms):
            raise ValueError("a size does not divide evenly")
        term = polynomial([0] * (len(terms) - len(divisor_terms)) + [factor])
        quotient += term
        size -= term * divisor
    return quotient


def fixed(size: Size) -> int:
    """For a size that must not depend on the number of slots."""
    if isinstance(size, Polynomial):
        raise Undecidable
    return size
