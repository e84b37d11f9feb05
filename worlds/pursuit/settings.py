"""Pursuit's settings, and what each side sees and does."""

from typing import Annotated, Literal, NamedTuple

import msgspec
import numpy as np
from msgspec import Meta, Struct

from ...onboard.errors import CoveyError
from ...onboard.policy.world_spec import Group, Team, WorldSpec
from ..contract import Array
from ..layout import square

PREDATORS = 0
PREY = 1
BITS = 10
WALL_SHARE = 0.03
PREY_SIGHT = 4
# The engine's actions, in its order, as offsets from the middle of a body.
PREY_MOVES = square(1)[:, ::-1].copy()
PREDATOR_MOVES = np.array([(0, -1), (-1, 0), (0, 0), (1, 0), (0, 1)])
ATTACKS = np.array([(-1, -3), (1, -3), (-3, -1), (3, -1), (-3, 1), (3, 1), (-1, 3), (1, 3)]) / 2


class View(NamedTuple):
    """The cells that an agent sees."""

    indices: Array
    """Their places in the engine's square view."""
    offsets: Array
    """Their offsets [cells, 2] from the middle of the agent's body."""


class Side(NamedTuple):
    """The predators or the prey. Lengths are in cells."""

    name: str
    agents: int
    width: int
    sight: int
    actions: Array
    """Each action's offset [actions, 2]: where it moves or strikes."""

    def view(self) -> View:
        span = np.arange(-self.sight, self.sight + 1) if self.width == 1 else np.arange(-self.sight, self.sight) + 0.5
        offsets = np.array([(dx, dy) for dy in span for dx in span])
        indices = np.flatnonzero((offsets**2).sum(1) <= self.sight**2)
        return View(indices, offsets[indices])

    def group(self) -> Group:
        cells = len(self.view().indices)
        layout = {"x": BITS, "y": BITS, "walls": cells, "team": cells, "others": cells}
        return Group(self.name, self.agents, tuple(layout.items()), len(self.actions))


class PursuitSettings(Struct, frozen=True):
    """Sizes and ranges are in cells. `size` includes the wall."""

    predators: Team = 25
    prey: Team = 50
    size: Annotated[int, Meta(ge=8, le=1000)] = 45
    steps: Annotated[int, Meta(ge=1, le=1_000_000)] = 300
    r_obs: Annotated[int, Meta(ge=3, le=64)] = 13
    r_com: Annotated[int, Meta(ge=0, le=10_000)] = 5
    side: Literal["predators", "prey"] = "predators"
    """Who the agents are. Predators face the shipped prey; prey face the scripted predators."""

    def __post_init__(self) -> None:
        if 4 * self.predators + self.prey > (self.size - 2) ** 2 / 3:  # the engine might never find a free cell
            raise CoveyError(
                f"{self.predators} predators and {self.prey} prey fill over a third of a map of size {self.size}. "
                "Use a larger map."
            )

    @property
    def cells_across(self) -> int:
        """The map's side with its walls."""
        return self.size

    @property
    def own_side(self) -> int:
        return PREY if self.side == "prey" else PREDATORS

    def resized(self, agents: int) -> dict[str, int]:
        """The settings that give another team the same density of predators and prey."""
        ratio = agents / getattr(self, self.side)
        counts = {name: max(1, round(getattr(self, name) * ratio)) for name in ("predators", "prey")}
        return counts | {"size": max(8, round(self.size * ratio**0.5))}

    def sides(self) -> tuple[Side, Side]:
        predator_actions = np.concatenate([PREDATOR_MOVES, ATTACKS])
        predators = Side("predator", self.predators, width=2, sight=self.r_obs, actions=predator_actions)
        prey = Side("prey", self.prey, width=1, sight=PREY_SIGHT, actions=PREY_MOVES)
        return predators, prey

    def spec(self) -> WorldSpec:
        group = self.sides()[self.own_side].group()
        return WorldSpec("pursuit", msgspec.structs.asdict(self), (group,), self.steps, self.r_com, "euclidean", 1.5)
