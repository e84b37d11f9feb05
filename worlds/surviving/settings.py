"""Surviving's settings, and the observation layout that follows from them."""

from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from ...onboard.policy.world_spec import Group, Team, WorldSpec

INDEX_BITS = 7
EAT = 4


class SurvivingSettings(Struct, frozen=True):
    """Sizes and ranges are in cells. The wall is R_obs thick, and lies outside `size`."""

    agents: Team = 100
    size: Annotated[int, Meta(ge=2, le=1000)] = 30
    resources: Annotated[int, Meta(ge=1, le=10_000)] = 8
    steps: Annotated[int, Meta(ge=1, le=1_000_000)] = 500
    r_obs: Annotated[int, Meta(ge=1, le=16)] = 1
    r_com: Annotated[int, Meta(ge=0, le=10_000)] = 3

    @property
    def bits(self) -> int:
        """The length of x, and of y, in the observation."""
        return max(5, (self.size + self.r_obs).bit_length())

    @property
    def cells_across(self) -> int:
        """The map's side with its walls."""
        return self.size + 2 * self.r_obs

    def resized(self, agents: int) -> dict[str, int]:
        """The same food for each agent, and the same density as far as the position bits reach."""
        ratio = agents / self.agents
        largest = max(self.size, (1 << self.bits) - 2 * self.r_obs)
        size = min(max(2, round(self.size * ratio**0.5)), largest)
        return {"agents": agents, "size": size, "resources": max(1, round(self.resources * ratio))}

    def spec(self) -> WorldSpec:
        cells = (2 * self.r_obs + 1) ** 2
        layout = {"x": self.bits, "y": self.bits, "food": cells, "agents": cells, "index": INDEX_BITS, "carried": 1}
        group = Group("agent", self.agents, tuple(layout.items()), EAT + 1)
        return WorldSpec("surviving", msgspec.structs.asdict(self), (group,), self.steps, self.r_com, "chebyshev", 1)
