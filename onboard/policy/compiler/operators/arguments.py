"""Reads the inputs that an operator needs to know as it is compiled, such as axes and shapes."""

from collections.abc import Sequence

from ..sizes import Polynomial, Size, fixed
from ..tensors import Tensor

MOST_SIZES = 1024


def sizes_in(argument: Tensor | Sequence[int]) -> list[Size]:
    """Many arguments are attributes in older opsets, and inputs in newer ones."""
    if isinstance(argument, Tensor):
        if argument.known is None:
            raise ValueError("a shape or an axis depends on the data")
        if argument.known.size > MOST_SIZES:
            raise ValueError(f"a list of sizes or axes is longer than {MOST_SIZES}")
        argument = argument.known.ravel().tolist()
    if not all(isinstance(size, int | Polynomial) for size in argument):
        raise ValueError("a size or an axis is not a whole number")
    return list(argument)


def integers_in(argument: Tensor | Sequence[int]) -> list[int]:
    return [fixed(size) for size in sizes_in(argument)]


def require(is_covered: object, what: str) -> None:
    """`what` names the form of the operator that is not covered."""
    if not is_covered:
        raise ValueError(f"it has {what}")
