"""UAV-MBS's settings, and the observation layout that follows from them."""

from pathlib import Path
from typing import Annotated, Any

import msgspec
import numpy as np
from msgspec import Meta, Struct

from ...onboard.errors import CoveyError
from ...onboard.files.settings import parse_settings
from ...onboard.policy.world_spec import Group, Team, WorldSpec
from ...onboard.tasks.site import MAX_USERS, FarFromOrigin, Origin, read_site
from ...onboard.tasks.uav_mbs import BITS, THRUST, TOP_SPEED_CELLS, visible_offsets

ACTIONS = len(THRUST)
BORDER_CELLS = 5.0


class UavMbsSettings(Struct, frozen=True):
    """Sizes and ranges are in cells."""

    agents: Team = 20
    pois: Annotated[int, Meta(ge=1, le=MAX_USERS)] = 120
    """The number of ground users, which the paper calls points of interest (PoIs)."""
    clusters: Annotated[int, Meta(ge=1, le=1000)] = 3
    size: Annotated[int, Meta(ge=20, le=100_000)] = 200
    steps: Annotated[int, Meta(ge=1, le=1_000_000)] = 100
    r_cov: Annotated[int, Meta(ge=1, le=64)] = 10
    r_obs: Annotated[int, Meta(ge=1, le=64)] = 13
    r_com: Annotated[int, Meta(ge=0, le=100_000)] = 18
    site: str = ""
    """A CSV file, which `with_site` turns into `users`."""
    users: Annotated[tuple[tuple[float, float], ...], Meta(max_length=MAX_USERS)] = ()
    """Places in cells from the map's corner. If there are any, they are the PoIs of every episode."""
    cell_m: Annotated[float, Meta(ge=0.01, le=10_000)] = 2.0
    origin: Origin | None = None
    """Where the map's centre lies on the earth."""
    heading_deg: Annotated[float, Meta(ge=-360, le=360)] = 0.0
    """The direction of the map's y axis, clockwise from north."""

    def __post_init__(self) -> None:
        if self.size + self.r_obs > 1 << BITS:
            raise CoveyError(
                f"A map of {self.size} cells for {self.agents} UAVs is too large: the observation's {BITS} position "
                f"bits reach {(1 << BITS) - self.r_obs} cells. Use a smaller map or fewer UAVs."
            )
        if not all(0 <= x <= self.size and 0 <= y <= self.size for x, y in self.users):
            raise CoveyError(f"The site's users do not fit on a map of size {self.size}. Give the site again.")
        if self.users and len(self.users) != self.pois:
            raise CoveyError(f"The site has {len(self.users)} users, so pois cannot be {self.pois}. Leave it out.")

    @property
    def cells_across(self) -> int:
        """The map's side with its walls."""
        return self.size + 2 * self.r_obs

    def resized(self, agents: int) -> dict[str, int]:
        """The settings that give another team the same density of UAVs, PoIs and clusters. A site stays as it is."""
        ratio = 1 if self.users else agents / self.agents
        return {
            "pois": max(1, round(self.pois * ratio)),
            "clusters": max(1, round(self.clusters * ratio)),
            "agents": agents,
            "size": max(20, round(self.size * ratio**0.5)),
        }

    def spec(self) -> WorldSpec:
        cells = len(visible_offsets(self.r_obs))
        layout = {"x": BITS, "y": BITS, "uavs": cells, "pois": cells, "walls": cells, "velocity": 2, "index": BITS}
        group = Group("uav", self.agents, tuple(layout.items()), ACTIONS)
        settings = {name: value for name, value in msgspec.structs.asdict(self).items() if value not in ("", (), None)}
        if not self.users and not self.heading_deg:  # a heading means something only for a site
            del settings["heading_deg"]
        return WorldSpec("uav-mbs", settings, (group,), self.steps, self.r_com, "euclidean", TOP_SPEED_CELLS)


def with_site(values: dict[str, Any]) -> dict[str, Any]:
    """Replace the name of a site file by its users, so that they travel in the run and the policy."""
    if "site" not in values:
        return values
    given = parse_settings(UavMbsSettings, values | {"users": ()})
    rest = {name: value for name, value in values.items() if name not in ("site", "users")}
    if not given.site:
        return rest
    site = read_site(Path(given.site), given.size, given.cell_m, given.origin, given.heading_deg)
    return rest | {"users": site.users, "pois": len(site.users), "origin": site.origin}


def inherited_settings(trained: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    """Those of a policy's settings that still hold under these changes. Its site can be replaced, but not moved."""
    if "users" not in trained:
        return trained
    if "site" in changes:
        return _for_another_site(trained, changes)
    placement = {"heading_deg": 0.0} | trained
    for key in "size", "cell_m", "origin", "heading_deg":
        if key in changes and not np.array_equal(changes[key], placement.get(key, ())):
            raise CoveyError(
                f"This policy's site was placed with {key} = {placement.get(key)}. To change that, set site too."
            )
    return trained


def _for_another_site(trained: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    """The map stays where it was in training, as a fleet's would, unless the new site is somewhere else."""
    kept = {key: value for key, value in trained.items() if key not in ("users", "pois")}
    if "origin" in kept:
        try:
            with_site(kept | changes)
        except FarFromOrigin:
            del kept["origin"]
    return kept
