"""Where the agents or the links lie in a tensor, however it has been reshaped."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

from torch import Tensor

if TYPE_CHECKING:
    from .nodes import Read


class RowPart(NamedTuple):
    """The rows of one axis that a pilot computes."""

    per_slot: bool
    """True for one row for each slot (the agent itself, then its neighbours); false for the agent's one row."""
    path: tuple[int, ...] = ()
    """In a list of links that was joined from several, which one these rows came from, outermost first."""


OWN = RowPart(per_slot=False)
SLOTS = RowPart(per_slot=True)


class Segment(NamedTuple):
    """A run of links in a list: those of the graph, or the self-links that a layer added."""

    part: RowPart
    conditions: tuple["Read", ...] = ()
    """Boolean tensors. A link is in the list where all of them are true."""


@dataclass(frozen=True)
class RowAxis:
    """What a tensor has one row for: each agent, or each link of a list."""

    counts: tuple[int, ...]
    """The number of rows in each of the two recordings."""
    segments: tuple[Segment, ...] = (Segment(OWN),)
    is_links: bool = False


Dimension = tuple[int | RowAxis, ...]
"""The factors of one dimension's size, outermost first. After `x.flatten(0, 1)` it may be (agents, heads)."""


def dimension(factors: Iterable[int | RowAxis]) -> Dimension:
    """The factors in their shortest form, so that equal dimensions compare equal."""
    merged: list[int | RowAxis] = []
    for factor in factors:
        if isinstance(factor, int) and merged and isinstance(merged[-1], int):
            merged[-1] *= factor
        elif factor != 1:
            merged.append(factor)
    return tuple(merged)


def axes_of(factors: Dimension) -> list[RowAxis]:
    return [factor for factor in factors if isinstance(factor, RowAxis)]


@dataclass(frozen=True)
class RowLayout:
    dimensions: tuple[Dimension, ...]

    @staticmethod
    def fixed(shape: Iterable[int]) -> "RowLayout":
        return RowLayout(tuple(dimension([size]) for size in shape))

    @property
    def axes(self) -> list[RowAxis]:
        """None for a constant, one for a value of each agent or link, and two for a value of each pair of agents."""
        return [axis for factors in self.dimensions for axis in axes_of(factors)]

    @property
    def row_size(self) -> int:
        """How many numbers one agent, link or pair has."""
        return math.prod(self.shape([1] * len(self.axes)))

    def axes_in(self, dim: int) -> range:
        """The places in `axes` of those that lie in this dimension."""
        dim %= len(self.dimensions)
        first = sum(len(axes_of(factors)) for factors in self.dimensions[:dim])
        return range(first, first + len(axes_of(self.dimensions[dim])))

    def whole_axis(self, dim: int) -> RowAxis | None:
        """The axis that fills this dimension alone, if one does."""
        factors = self.dimensions[dim]
        return factors[0] if len(factors) == 1 and isinstance(factors[0], RowAxis) else None

    def with_dimension(self, dim: int, factors: Dimension) -> "RowLayout":
        dimensions = list(self.dimensions)
        dimensions[dim] = factors
        return RowLayout(tuple(dimensions))

    def shape(self, rows: Sequence[int]) -> list[int]:
        """The tensor's shape when its axes have these numbers of rows."""
        return [math.prod(sizes) for sizes in self._factor_sizes(rows)]

    def recorded_shape(self, recording: int) -> list[int]:
        return self.shape([axis.counts[recording] for axis in self.axes])

    def pick(self, tensor: Tensor, rows: Sequence[int], picked: Sequence[int]) -> Tensor:
        """One row of each axis, from a tensor whose axes have `rows` rows."""
        unfolded = tensor.reshape([size for sizes in self._factor_sizes(rows) for size in sizes])
        for dim, row in zip(self._factor_dims(), picked, strict=True):
            unfolded = unfolded.narrow(dim, row, 1)
        return unfolded.reshape(self.shape([1] * len(rows)))

    def from_rows(self, matrix: Tensor) -> Tensor:
        """Lay out a matrix [rows, row_size] as this tensor, which has one axis."""
        (axis_dim,) = self._factor_dims()
        sizes = [size for sizes in self._factor_sizes([1]) for size in sizes]
        if axis_dim:
            matrix = matrix.reshape(-1, math.prod(sizes[:axis_dim]), math.prod(sizes[axis_dim:])).transpose(0, 1)
            return matrix.reshape(self.shape([matrix.shape[1]]))
        return matrix.reshape(self.shape([matrix.shape[0]]))

    def reshaped(self, shape: Sequence[int]) -> "RowLayout | None":
        """The layout after a reshape of the first recording's tensor, or None if that would cut through an axis."""
        waiting = list(dimension(factor for factors in self.dimensions for factor in factors))
        dimensions = []
        for size in shape:
            taken: list[int | RowAxis] = []
            while size > 1 and waiting:
                factor = waiting.pop(0)
                length = factor.counts[0] if isinstance(factor, RowAxis) else factor
                if length and size % length == 0:
                    taken.append(factor)
                    size //= length
                elif isinstance(factor, int) and factor % size == 0:
                    taken.append(size)
                    waiting.insert(0, factor // size)
                    size = 1
                else:
                    return None
            dimensions.append(dimension(taken))
        return None if waiting else RowLayout(tuple(dimensions))

    def _factor_sizes(self, rows: Sequence[int]) -> list[list[int]]:
        counts = iter(rows)
        return [
            [next(counts) if isinstance(each, RowAxis) else each for each in factors] for factors in self.dimensions
        ]

    def _factor_dims(self) -> list[int]:
        """Where each axis lies once every factor has a dimension of its own."""
        unfolded = [factor for factors in self.dimensions for factor in factors]
        return [dim for dim, factor in enumerate(unfolded) if isinstance(factor, RowAxis)]
