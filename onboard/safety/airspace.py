"""Where a fleet flies, and within which limits. This is the one definition of the `[map]` table."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any

import msgspec
import numpy as np
from msgspec import Meta, Struct

from ..errors import CoveyError, unknown
from ..files.settings import parse_settings
from ..policy.world_spec import WorldSpec
from ..tasks.site import MAX_USERS, Frame, Origin, read_site
from ..tasks.uav_mbs import TOP_SPEED_CELLS

LAYER_SLACK_M = 1.5
"""The gap between two layers beyond separation and position error. It lets both UAVs wander in height."""
MOST_FENCE_CORNERS = 2000

Ring = Annotated[tuple[tuple[float, float], ...], Meta(min_length=3, max_length=MOST_FENCE_CORNERS)]
"""The corners of a closed line, in metres along the map's axes from its centre."""


class Airspace(Struct, frozen=True, forbid_unknown_fields=True):
    """The `[map]` table of a swarm file. Heights are above the place of take-off."""

    origin: Origin | None = None
    """The latitude and longitude of the map's centre."""
    heading_deg: Annotated[float, Meta(ge=-360, le=360)] = 0.0
    """The direction of the map's y axis, clockwise from north."""
    cell_m: Annotated[float, Meta(ge=0.05, le=100)] = 2.0
    tick_s: Annotated[float, Meta(ge=0.1, le=5)] = 2.0
    altitude_m: Annotated[float, Meta(ge=2, le=1000)] = 10.0
    """The height of the lowest layer."""
    ceiling_m: Annotated[float, Meta(ge=2, le=1000)] = 120.0
    separation_m: Annotated[float, Meta(ge=0.5, le=100)] = 3.0
    speed_mps: Annotated[float, Meta(ge=0.2, le=20)] = 5.0
    acceleration_mps2: Annotated[float, Meta(ge=0.5, le=8)] = 3.0
    error_m: Annotated[float, Meta(ge=0, le=50)] = 1.5
    """The most that a reported position is wrong by."""
    lag_s: Annotated[float, Meta(ge=0, le=5)] = 0.5
    """The most that the vehicle's velocity trails its setpoint by. A firmware's own lag counts if it is longer."""
    manual_speed_mps: Annotated[float, Meta(ge=4, le=100)] = 15.0
    """The top speed of a UAV that a safety pilot or a failsafe is flying. One that has lost GPS drifts at 4 m/s."""
    size: Annotated[int, Meta(ge=20, le=1024)] = 200
    """The map's side in cells."""
    fence: tuple[Ring, ...] = ()
    """The geofence's outline and holes, all on the map. With none, the geofence is the map's edge."""
    users: Annotated[tuple[tuple[float, float], ...], Meta(max_length=MAX_USERS)] = ()
    """The ground users, in cells from the map's corner. With none, they come from a sensor process."""
    simulated: bool = False
    """Whether the autopilots are simulated. Their time then runs as fast as the swarm's rate needs."""

    def __post_init__(self) -> None:
        if self.origin is None:
            raise CoveyError("[map] needs origin = [LATITUDE, LONGITUDE], the map's centre in degrees.")
        if not all(np.abs(ring).max() <= self.half_width_m + 0.001 for ring in self.fence):
            raise CoveyError(f"The fence has a corner off the map, which ends {self.half_width_m:g} m from its centre.")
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
        usable_m = self.ceiling_m - self.error_m - LAYER_SLACK_M - self.altitude_m
        return math.floor(usable_m / (self.apart_m + LAYER_SLACK_M)) + 1

    def layer_m(self, agent: int) -> float:
        """The height at which an agent flies. When the layers run out, they are used again from the lowest."""
        return self.altitude_m + agent % self.layers * (self.apart_m + LAYER_SLACK_M)

    def check_policy(self, world: WorldSpec) -> None:
        """Refuse a policy that was trained for another map. The map is never changed to suit a policy."""
        check_flyable(world)
        trained_size = world.settings["size"]
        if trained_size != self.size:
            raise CoveyError(
                f"The policy was trained on a map of {trained_size} cells, and the [map] has size = {self.size}. "
                f"That would move the fence from {self.size * self.cell_m:g} m wide to "
                f"{trained_size * self.cell_m:g} m. If your site allows that, write size = {trained_size} in [map]."
            )
        if "users" in world.settings:
            self._check_trained_site(world.settings)

    def _check_trained_site(self, trained: Mapping[str, Any]) -> None:
        """A policy that has learnt where its ground users are must find them in the same cells."""
        if trained["cell_m"] != self.cell_m:
            raise _other_site("cell_m", f"{trained['cell_m']:g}", f"{self.cell_m:g}")

        trained_heading_deg = trained.get("heading_deg", 0)
        if abs(math.remainder(trained_heading_deg - self.heading_deg, 360)) > 0.01:
            raise _other_site("heading_deg", f"{trained_heading_deg:g}", f"{self.heading_deg:g}")

        assert self.origin
        if trained_origin := trained.get("origin"):
            if math.hypot(*self.frame.to_map(*trained_origin)) > self.cell_m / 2:
                raise _other_site("origin", str(list(trained_origin)), str(list(self.origin)))
        elif self.users:
            shift_cells = math.dist(_middle(trained["users"]), _middle(self.users))
            if shift_cells > 1:
                raise CoveyError(
                    f"The policy learnt its site with no origin, so with the ground users centred on the map. Under "
                    f"the [map]'s origin they lie {shift_cells * self.cell_m:,.0f} m from there. Train it with "
                    f"--set origin={self.origin[0]},{self.origin[1]}."
                )


def read_map(table: Mapping[str, Any], folder: Path) -> Airspace:
    """The `[map]` table of a fleet file in `folder`. It names files in place of listing what they hold."""
    keys = {*Airspace.__struct_fields__, "site", "sensor"} - {"users", "simulated"}
    for key in table:
        if key not in keys:
            raise unknown("key of [map]", key, keys)

    limits = dict(table)
    site = limits.pop("site", "")
    sensor = limits.pop("sensor", False)
    fence = limits.pop("fence", None)
    space = parse_settings(Airspace, limits)
    if fence is not None:
        from .fence_file import read_fence  # a vehicle has no shapely

        space = msgspec.structs.replace(space, fence=read_fence(fence, space, folder))
    if sensor is True and site == "":
        return space
    if sensor is not False or not isinstance(site, str) or not site:
        raise CoveyError('[map] needs the ground users: either site = "FILE.csv" or sensor = true.')

    if not (folder / site).is_file():
        raise CoveyError(f"[map] has site = {site!r}, and there is no file {folder / site}.")
    users = read_site(folder / site, space.size, space.cell_m, space.origin, space.heading_deg).users
    return msgspec.structs.replace(space, users=tuple(users))


def check_flyable(world: WorldSpec) -> None:
    if world.name != "uav-mbs":
        raise CoveyError(
            f"This policy is for the world {world.name}. Only a uav-mbs policy can fly an autopilot: Covey knows how "
            "to sense and move for no other."
        )


def _other_site(key: str, trained: str, stated: str) -> CoveyError:
    return CoveyError(
        f"The policy learnt its site with {key} = {trained}, and the [map] has {stated}. "
        f"Write the policy's {key} in [map], or train a policy for this map."
    )


def _middle(users: Sequence[Sequence[float]]) -> list[float]:
    """The centre of the users' bounding box."""
    middle: list[float] = ((np.min(users, axis=0) + np.max(users, axis=0)) / 2).tolist()
    return middle
