"""What a policy and a world must agree on."""

import math
from typing import Annotated, Any, Literal

import numpy as np
from msgspec import Meta, Struct
from numpy.typing import NDArray

from ..errors import CoveyError

MAX_AGENTS = 1000
HOLD = -1
"""In place of an action: brake to a stop."""

Action = int | list[float]
Array = NDArray[Any]

Count = Annotated[int, Meta(ge=1, le=1 << 20)]
Team = Annotated[int, Meta(ge=1, le=MAX_AGENTS)]


class Group(Struct, frozen=True):
    """Agents that share weights. Agents are numbered group by group."""

    name: str
    agents: Team
    observation: tuple[tuple[str, Count], ...]
    """The name and length of each part, in order."""
    actions: Count
    continuous: bool = False
    """Then `actions` counts dimensions, each in [−1, 1]."""

    @property
    def inputs(self) -> int:
        return sum(length for _, length in self.observation)


class WorldSpec(Struct, frozen=True):
    name: str
    settings: dict[str, Any]
    groups: Annotated[tuple[Group, ...], Meta(min_length=1, max_length=64)]
    steps: Count
    r_com: Annotated[float, Meta(ge=0)]
    metric: Literal["euclidean", "chebyshev", "given"]
    """With `given`, the world itself names each agent's neighbours."""
    top_speed: Annotated[float, Meta(gt=0)]
    """The farthest that an agent moves in a tick, in the unit of R_com."""

    def __post_init__(self) -> None:
        if self.agents > MAX_AGENTS:
            raise CoveyError(
                f"The world {self.name} has {self.agents:,} agents, and Covey takes {MAX_AGENTS:,} at most."
            )

    @property
    def agents(self) -> int:
        return sum(group.agents for group in self.groups)

    @property
    def continuous(self) -> bool:
        return self.groups[0].continuous

    def distance(self, a: tuple[float, float], b: tuple[float, float]) -> float:
        return math.dist(a, b) if self.metric == "euclidean" else max(abs(a[0] - b[0]), abs(a[1] - b[1]))

    def membership(self) -> NDArray[np.int64]:
        """Each agent's group [agents]."""
        return np.repeat(np.arange(len(self.groups)), [group.agents for group in self.groups])
