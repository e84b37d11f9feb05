"""Where a fleet flies and within which limits: the `[map]` table of a fleet file or a swarm file."""

import math
from typing import Annotated

from msgspec import Meta, Struct

from ..errors import CoveyError
from ..policy.world_spec import WorldSpec
from ..tasks.site import MAX_USERS, Frame, Origin
from ..tasks.uav_mbs import TOP_SPEED_CELLS

LAYER_SLACK_M = 1.5
"""Between two layers, beyond separation and position error: room for both UAVs to wander in height."""


class Airspace(Struct, frozen=True, forbid_unknown_fields=True):
    """Heights are above the place of take-off."""

    origin: Origin | None = None
    """Of the map's centre."""
    heading_deg: Annotated[float, Meta(ge=-360, le=360)] = 0.0
    cell_m: Annotated[float, Meta(ge=0.05, le=100)] = 2.0
    tick_s: Annotated[float, Meta(ge=0.1, le=5)] = 2.0
    altitude_m: Annotated[float, Meta(ge=2, le=1000)] = 10.0
    """Of the lowest layer."""
    ceiling_m: Annotated[float, Meta(ge=2, le=1000)] = 120.0
    separation_m: Annotated[float, Meta(ge=0.5, le=100)] = 3.0
    speed_mps: Annotated[float, Meta(ge=0.2, le=20)] = 5.0
    acceleration_mps2: Annotated[float, Meta(ge=0.5, le=8)] = 3.0
    error_m: Annotated[float, Meta(ge=0, le=50)] = 1.5
    """The most that a reported position is wrong by."""
    lag_s: Annotated[float, Meta(ge=0, le=5)] = 0.5
    """The most that the vehicle's velocity trails its setpoint by."""
    size: Annotated[int, Meta(ge=20, le=1024)] = 200
    """The map's side in cells. Its edge is the fence."""
    users: Annotated[tuple[tuple[float, float], ...], Meta(max_length=MAX_USERS)] = ()
    """In cells from the map's corner. With none, they come from a sensor process."""
    simulated: bool = False
    """The autopilots are stand-ins, whose time runs as fast as the swarm's rate needs."""

    def __post_init__(self) -> None:
        if self.origin is None:
            raise CoveyError("[map] needs origin = [LATITUDE, LONGITUDE], the map's centre in degrees.")
        if self.layers < 1:
            raise CoveyError(
                f"ceiling_m = {self.ceiling_m:g} leaves no room above altitude_m = {self.altitude_m:g}. "
                f"It must be {self.altitude_m + self.error_m + LAYER_SLACK_M:g} at least."
            )

    @property
    def frame(self) -> Frame:
        assert self.origin
        return Frame(self.origin, self.heading_deg)

    @property
    def half_width_m(self) -> float:
        return self.size * self.cell_m / 2

    @property
    def top_speed_mps(self) -> float:
        return min(self.speed_mps, TOP_SPEED_CELLS * self.cell_m / self.tick_s)

    @property
    def apart_m(self) -> float:
        """How far apart two reported positions must be for the true ones to be separated."""
        return self.separation_m + 2 * self.error_m

    @property
    def layers(self) -> int:
        room_m = self.ceiling_m - self.error_m - LAYER_SLACK_M - self.altitude_m
        return math.floor(room_m / (self.apart_m + LAYER_SLACK_M)) + 1

    def layer_m(self, agent: int) -> float:
        """When the layers run out, they are used again from the lowest."""
        return self.altitude_m + agent % self.layers * (self.apart_m + LAYER_SLACK_M)


def check_flyable(world: WorldSpec) -> None:
    if world.name != "uav-mbs":
        raise CoveyError(
            f"This policy is for the world {world.name}. Only a uav-mbs policy can fly an autopilot: Covey knows how "
            "to sense and move for no other."
        )
