"""Where each value of a vector points on the map, which says how it changes when the map is turned or mirrored.

A *ring* is eight values, one for each direction of the compass. A *scalar* is one value that points nowhere.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ..onboard.tasks.uav_mbs import DIRECTIONS as DIRECTIONS


@dataclass(frozen=True)
class Layout:
    """Layouts are joined with `+` and repeated with `*`, as lists are."""

    parts: tuple[NDArray[Any], ...] = ()
    """Each is [values, 2]: offsets that the square's symmetries send to one another."""

    @property
    def size(self) -> int:
        return sum(map(len, self.parts))

    def __add__(self, other: "Layout") -> "Layout":
        return Layout(self.parts + other.parts)

    def __mul__(self, times: int) -> "Layout":
        return Layout(self.parts * times)


def pattern(offsets: ArrayLike) -> Layout:
    """The layout of one value for each of these offsets [values, 2]."""
    return Layout((np.asarray(offsets, float),))


RING = pattern(DIRECTIONS)
SCALAR = pattern([(0, 0)])


def square(radius: int) -> NDArray[np.int64]:
    """The offsets within `radius` on both axes [cells, 2], dx outermost."""
    span = range(-radius, radius + 1)
    return np.array([(dx, dy) for dx in span for dy in span])


def squared_distances_to_ring(offsets: NDArray[Any], radius: float) -> NDArray[Any]:
    """offsets [..., 2] -> [..., 8]: the squared distance to each point of a ring."""
    return np.asarray(((offsets[..., None, :] - radius * DIRECTIONS) ** 2).sum(-1))


def bumps(offsets: NDArray[Any], radius: float, sigma: float) -> NDArray[Any]:
    """offsets [..., 2] -> [..., 8]: a Gaussian around each point of a ring."""
    return np.asarray(np.exp(-squared_distances_to_ring(offsets, radius) / (2 * sigma**2)))


def picks(offsets: NDArray[Any], chosen: NDArray[Any]) -> NDArray[Any]:
    """A matrix [offsets, chosen] that picks the chosen cells out of a view: 1 where they are the same cell."""
    return np.asarray((offsets[:, None] == chosen).all(-1), float)
