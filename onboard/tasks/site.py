"""Places the ground users of a site file on the map, and ties the map's cells to the earth."""

import logging
import math
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import numpy as np
from msgspec import Meta
from numpy.typing import NDArray

from ..errors import CoveyError
from .site_table import MAX_USERS as MAX_USERS
from .site_table import Table, read_table

logger = logging.getLogger(__name__)

MERCATOR_SUSPECT_M = 500_000
"""This far from the equator, Web Mercator (EPSG:3857) stretches distances by 0.3%, and by more with every step."""
NATIONAL_GRID_M = 1_300_000
"""The northings of national grids, such as Britain's and Switzerland's, stay below this."""
UTM_EASTING_M = 160_000, 840_000

Points = NDArray[np.float64]
Origin = tuple[Annotated[float, Meta(ge=-90, le=90)], Annotated[float, Meta(ge=-180, le=180)]]
"""Latitude and longitude on WGS 84, in degrees."""


class Frame(NamedTuple):
    """Metres along the map's axes, from its centre. With heading 0, x is east and y is north."""

    origin: Origin
    heading_deg: float = 0.0
    """The direction of the y axis, clockwise from north."""

    def to_map(self, latitude: Any, longitude: Any) -> tuple[Any, Any]:
        import pymap3d

        east, north, up = pymap3d.geodetic2enu(latitude, longitude, 0, *self.origin, 0)
        # The plane's far side folds back onto it, so the length is taken through the earth.
        stretch = np.hypot(1, up / np.maximum(np.hypot(east, north), 1e-3))
        return self.turn_to_map(stretch * east, stretch * north)

    def to_earth(self, x: Any, y: Any) -> tuple[Any, Any]:
        import pymap3d

        latitude, longitude, _ = pymap3d.enu2geodetic(*self.turn_to_earth(x, y), 0, *self.origin, 0)
        return latitude, longitude

    def turn_to_map(self, east: Any, north: Any) -> tuple[Any, Any]:
        return _turn(east, north, self.heading_deg)

    def turn_to_earth(self, x: Any, y: Any) -> tuple[Any, Any]:
        return _turn(x, y, -self.heading_deg)


def _turn(x: Any, y: Any, degrees: float) -> tuple[Any, Any]:
    cos = math.cos(math.radians(degrees))
    sin = math.sin(math.radians(degrees))
    return cos * x - sin * y, sin * x + cos * y


class FarFromOrigin(CoveyError):
    """A site would fit on the map, but not around this origin."""


class Site(NamedTuple):
    users: list[tuple[float, float]]
    """Each user's place, in cells from the map's corner."""
    origin: Origin | None
    """Where the map's centre lies on the earth, if that is known."""


def read_site(path: Path, size: int, cell_m: float, origin: Origin | None = None, heading_deg: float = 0) -> Site:
    """Read a site file onto a map of `size` cells, whose y axis points `heading_deg` clockwise from north.

    The map's centre is the `origin`, from which metres in the file count. With no origin, the map is centred on the
    users' bounding box. What was found is logged, for the commands to print.
    """
    table = read_table(path)
    if table.in_degrees:
        _check_degrees(path, table)
        origin = origin or _middle_on_earth(table.points, heading_deg)
        metres = np.column_stack(Frame(origin, heading_deg).to_map(*table.points.T))
    else:
        _check_metres(path, table, cell_m)
        metres = np.column_stack(_turn(table.points[:, 0], table.points[:, 1], heading_deg))
        if origin is None:
            metres -= _middle(metres)
    _check_on_map(path, table, metres, size, cell_m)
    logger.info("%s", _describe(path, table, metres))
    cells = (metres / cell_m + size / 2).round(3)
    return Site([(x, y) for x, y in cells.tolist()], origin)


def _middle(points: Points) -> Points:
    return np.asarray((points.min(0) + points.max(0)) / 2)


def _middle_on_earth(degrees: Points, heading_deg: float) -> Origin:
    around_first = Frame((degrees[0, 0], degrees[0, 1]), heading_deg)
    latitude, longitude = around_first.to_earth(*_middle(np.column_stack(around_first.to_map(*degrees.T))))
    return round(float(latitude), 7), round(float(longitude), 7)


def _check_degrees(path: Path, table: Table) -> None:
    out_of_range = np.argwhere(np.abs(table.points) > (90, 180))
    if len(out_of_range):
        user, axis = out_of_range[0]
        raise CoveyError(
            f"{path}, line {table.lines[user]} has the {table.columns[axis].axis.name} {table.points[user, axis]:g}. "
            "Write degrees, such as 47.3977."
        )


def _check_metres(path: Path, table: Table, cell_m: float) -> None:
    span_m = np.ptp(table.points, axis=0).max()
    if 0 < span_m < cell_m:
        raise CoveyError(
            f"The users in {path} are all within {span_m:.2g} m, which is less than a cell. x and y are plain "
            "metres: remove any thousands separators, or if they are degrees, name them longitude and latitude."
        )
    east, north = np.median(table.points, axis=0)
    if abs(north) > MERCATOR_SUSPECT_M and not _is_survey_grid(table, east, north):
        stretch = math.cosh(min(abs(north) / 6_378_137, math.pi))  # by the earth's radius, up to the map's edge
        raise CoveyError(
            f"{path}, line {table.lines[0]}: x = {table.points[0, 0]:,.0f} and y = {table.points[0, 1]:,.0f} may be "
            f"Web Mercator (EPSG:3857), in which distances there are {stretch:.2f} times too long. Export the site as "
            "latitude and longitude (EPSG:4326). If these are true metres, name the columns 'x (UTM)' and 'y (UTM)'."
        )


def _is_survey_grid(table: Table, east: float, north: float) -> bool:
    """Whether large coordinates are shown to be true metres. Web Mercator's look much the same."""
    words = table.columns[0].words | table.columns[1].words
    if "utm" in words:
        return True
    could_be_utm = UTM_EASTING_M[0] < east < UTM_EASTING_M[1] and north > 0
    return bool(words & {"easting", "eastings"}) and (could_be_utm or abs(north) < NATIONAL_GRID_M)


def _check_on_map(path: Path, table: Table, metres: Points, size: int, cell_m: float) -> None:
    needed_m = 2 * np.abs(metres).max()
    width_m = size * cell_m
    if needed_m <= width_m:
        return
    problem = (
        f"The users in {path} need a map {needed_m:,.0f} m wide, "
        f"and {size} cells of {cell_m:g} m make {width_m:,.0f} m."
    )
    if np.ptp(metres, axis=0).max() <= width_m:
        cause = "" if table.in_degrees else ", from which x and y count"
        raise FarFromOrigin(
            f"{problem} Their middle lies {np.hypot(*_middle(metres)):,.0f} m from the origin{cause}. "
            "Move the origin, or raise size or cell_m."
        )
    farthest = np.abs(metres - np.median(metres, axis=0)).max(axis=1).argmax()
    raise CoveyError(f"{problem} Check line {table.lines[farthest]} for a stray row, or raise size or cell_m.")


def _describe(path: Path, table: Table, metres: Points) -> str:
    users = "1 user" if len(metres) == 1 else f"{len(metres):,} users"
    x_m, y_m = np.ptp(metres, axis=0)
    found = f"{path} has {users}, over {x_m:,.0f} m × {y_m:,.0f} m."
    if not table.summary_lines:
        return found
    lines = ", ".join(map(str, table.summary_lines))
    return f"{found} Left out as a total or an average: line {lines}."
