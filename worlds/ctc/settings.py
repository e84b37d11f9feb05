"""CTC's settings, and the observation layouts that follow from them."""

from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from ...onboard.errors import CoveyError
from ...onboard.policy.world_spec import Group, Team, WorldSpec

BITS = 7
# The actions that follow the four moves. Only hunters have the last two.
STAY = 4
PICK = 5
DEPOSIT = 6
# How many kinds of thing each sees in a cell.
HUNTER_CHANNELS = 7
BANK_CHANNELS = 5


class CtcSettings(Struct, frozen=True):
    """Sizes and ranges are in cells. The wall is R_obs thick, and lies outside `size`."""

    hunters: Team = 30
    red_banks: Team = 10
    blue_banks: Team = 10
    size: Annotated[int, Meta(ge=2, le=110)] = 34
    resources: Annotated[int, Meta(ge=1, le=10_000)] = 5
    """The number of resource points of each colour."""
    steps: Annotated[int, Meta(ge=1, le=1_000_000)] = 500
    r_obs: Annotated[int, Meta(ge=1, le=16)] = 3
    r_com: Annotated[int, Meta(ge=0, le=10_000)] = 5

    @property
    def cells_across(self) -> int:
        """The map's side with its walls."""
        return self.size + 2 * self.r_obs

    def resized(self, agents: int) -> dict[str, int]:
        """The same shares of each group, and the same density as far as the position bits reach."""
        if agents < 3:
            raise CoveyError(f"CTC needs a hunter and a bank of each colour, so 3 agents at least, not {agents}.")
        ratio = agents / (self.hunters + self.red_banks + self.blue_banks)
        red = max(1, int(self.red_banks * ratio))
        blue = max(1, int(self.blue_banks * ratio))
        return {
            "hunters": agents - red - blue,
            "red_banks": red,
            "blue_banks": blue,
            "size": min(max(2, round(self.size * ratio**0.5)), 110),
            "resources": max(1, round(self.resources * ratio)),
        }

    def spec(self) -> WorldSpec:
        cells = (2 * self.r_obs + 1) ** 2
        position = ("x", BITS), ("y", BITS)
        hunter = (*position, ("view", cells * HUNTER_CHANNELS), ("carried", 2))
        bank = (*position, ("view", cells * BANK_CHANNELS))
        groups = (
            Group("hunter", self.hunters, hunter, DEPOSIT + 1),
            Group("red_bank", self.red_banks, bank, STAY + 1),
            Group("blue_bank", self.blue_banks, bank, STAY + 1),
        )
        return WorldSpec("ctc", msgspec.structs.asdict(self), groups, self.steps, self.r_com, "chebyshev", 1)
