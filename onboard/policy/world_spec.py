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

Action = int | list[int | float]
"""As links and records carry it: a number, or a list for a multi-discrete or a continuous action."""
Array = NDArray[Any]

Count = Annotated[int, Meta(ge=1, le=1 << 20)]
Start = Annotated[int, Meta(ge=-(1 << 62), le=1 << 62)]
Team = Annotated[int, Meta(ge=1, le=MAX_AGENTS)]


class Group(Struct, frozen=True, omit_defaults=True):
    """Agents that share weights. Agents are numbered group by group.

    Inside Covey a discrete action is counted from 0, whatever its space's start, so that HOLD is never an action.
    """

    name: str
    agents: Team
    observation: tuple[tuple[str, Count], ...]
    """The name and length of each part, in order."""
    actions: Count
    """The number of discrete actions, over all parts of a multi-discrete one, or of continuous dimensions."""
    continuous: bool = False
    action_counts: tuple[Count, ...] = ()
    """For a multi-discrete action, the number of choices in each part."""
    action_starts: tuple[Start, ...] = ()
    """The lowest value of each part of a discrete action, as in `Discrete(n, start=...)`. Empty means 0."""
    action_bounds: tuple[tuple[float, float], ...] = ()
    """The lowest and highest value of each continuous dimension. If it is empty, sampled actions lie in [−1, 1]."""
    observation_spaces: tuple[str, ...] = ()
    """The kind and shape of each part in a user's world, such as "Box(3, 2)". Empty where it was not recorded."""

    def __post_init__(self) -> None:
        if self.continuous:
            self._check_continuous_actions()
        else:
            self._check_discrete_actions()

    @property
    def inputs(self) -> int:
        return sum(length for _, length in self.observation)

    @property
    def has_vector_action(self) -> bool:
        """Whether an action is a list: continuous or multi-discrete."""
        return self.continuous or bool(self.action_counts)

    def with_start(self, action: Any) -> Any:
        """An action that is counted from 0, as the user's environment numbers it."""
        if not self.action_starts:
            return action
        if not self.action_counts:
            return action + self.action_starts[0]
        return [part + start for part, start in zip(action, self.action_starts, strict=True)]

    def _check_continuous_actions(self) -> None:
        if self.action_counts or self.action_starts:
            raise CoveyError(f"The group {self.name} has continuous actions, which can have no counts or starts.")
        if len(self.action_bounds) not in (0, self.actions):
            raise CoveyError(
                f"The group {self.name} has {self.actions} action dimensions, but {len(self.action_bounds)} bounds."
            )
        for low, high in self.action_bounds:
            if not (low <= high and math.isfinite(high - low)):
                raise CoveyError(
                    f"The group {self.name} has the action bounds {low} and {high}. Give finite ones, the lower first."
                )

    def _check_discrete_actions(self) -> None:
        if self.action_bounds:
            raise CoveyError(f"The group {self.name} has discrete actions, which can have no bounds.")
        if self.action_counts and sum(self.action_counts) != self.actions:
            raise CoveyError(
                f"The group {self.name} has {self.actions} actions, but its parts {self.action_counts} have "
                f"{sum(self.action_counts)}."
            )
        parts = len(self.action_counts) or 1
        if len(self.action_starts) not in (0, parts):
            raise CoveyError(
                f"The group {self.name} needs {parts} action starts, one for each part, not {len(self.action_starts)}."
            )


class WorldSpec(Struct, frozen=True, omit_defaults=True):
    name: str
    settings: dict[str, Any]
    groups: Annotated[tuple[Group, ...], Meta(min_length=1, max_length=64)]
    steps: Count
    r_com: Annotated[float, Meta(ge=0)]
    metric: Literal["euclidean", "chebyshev", "given"]
    """With `given`, the world itself names each agent's neighbours."""
    top_speed: Annotated[float, Meta(gt=0)]
    """The farthest that an agent moves in a tick, in the unit of R_com."""
    has_positions: bool = True
    """False in a world that names neighbours but gives no positions."""

    def __post_init__(self) -> None:
        if self.agents > MAX_AGENTS:
            raise CoveyError(
                f"The world {self.name} has {self.agents:,} agents, and Covey takes {MAX_AGENTS:,} at most."
            )

    @property
    def agents(self) -> int:
        return sum(group.agents for group in self.groups)

    @property
    def has_vector_actions(self) -> bool:
        return any(group.has_vector_action for group in self.groups)

    def distance(self, a: tuple[float, float], b: tuple[float, float]) -> float:
        return math.dist(a, b) if self.metric == "euclidean" else max(abs(a[0] - b[0]), abs(a[1] - b[1]))

    def membership(self) -> NDArray[np.int64]:
        """Each agent's group [agents]."""
        return np.repeat(np.arange(len(self.groups)), [group.agents for group in self.groups])
