"""Navigation's settings, and the observation layout that follows from them."""

from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

from ...onboard.errors import CoveyError
from ...onboard.policy.world_spec import Group, Team, WorldSpec

STEP_S = 0.1
TOP_SPEED_MPS = 1.0
TOP_ACCELERATION_MPS2 = 2.0
LAG_RANGE_S = (0.1, 0.4)
"""The time constant with which the velocity follows the action is drawn from this range for each episode."""
POSITION_NOISE_M = 0.01
VELOCITY_NOISE_MPS = 0.02
ARRIVAL_M = 0.15
COLLISION_M = 0.3
SPACING_M = 0.6
"""The least distance between two starts, and between two goals."""
FAR_M = 12.0
"""The observation's `to_goal` has the length ln(1 + metres), up to this distance, so it suits a room of any size."""
LEAST_AREA_M2 = 1.0
"""The floor that each agent needs, so that random starts can always be spaced."""

OBSERVATION = (("position", 2), ("velocity", 2), ("goal", 2), ("to_goal", 2))


class NavigationSettings(Struct, frozen=True):
    """Sizes and ranges are in metres."""

    agents: Team = 8
    size: Annotated[float, Meta(ge=2, le=300)] = 6.0
    steps: Annotated[int, Meta(ge=1, le=1_000_000)] = 150
    r_com: Annotated[float, Meta(ge=0, le=1000)] = 2.0
    crossing: Annotated[float, Meta(ge=0, le=1)] = 0.25
    """The share of episodes in which starts and goals are opposite points on a circle."""

    def __post_init__(self) -> None:
        if self.size**2 < self.agents * LEAST_AREA_M2:
            raise CoveyError(
                f"A square of {self.size:g} m is too small for {self.agents} agents, who need {LEAST_AREA_M2:g} m² "
                "each. Use a larger size or fewer agents."
            )

    def resized(self, agents: int) -> dict[str, Any]:
        """The same floor area for each agent."""
        return {"agents": agents, "size": max(2.0, self.size * (agents / self.agents) ** 0.5)}

    def spec(self) -> WorldSpec:
        bounds = ((-TOP_SPEED_MPS, TOP_SPEED_MPS),) * 2
        group = Group("uav", self.agents, OBSERVATION, actions=2, continuous=True, action_bounds=bounds)
        settings = msgspec.structs.asdict(self)
        return WorldSpec("navigation", settings, (group,), self.steps, self.r_com, "euclidean", TOP_SPEED_MPS * STEP_S)
