"""Turns the fleet file's `fence` into rings of corners on the map. Only the workstation imports this, and shapely."""

import re
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import shapely

from ..errors import CoveyError
from ..policy.world_spec import Array
from .airspace import MOST_FENCE_CORNERS, Airspace, Ring
from .fence_formats import Area, read_areas
from .geofence import margin_m

MOST_NAMED = 4


def read_fence(fence: Any, space: Airspace, folder: Path) -> tuple[Ring, ...]:
    """`fence` is a file's name, or a list of corners in metres. What lies off the map is left out."""
    if not isinstance(fence, str):
        try:
            corners = np.array(msgspec.convert(fence, list[tuple[float, float]])).reshape(-1, 2)
        except msgspec.ValidationError:
            raise CoveyError('[map] needs fence = "FILE", or its corners in metres: [[x, y], [x, y], …].') from None
        _check_corner_count([corners])
        return _rings_on_map(_polygon("[map]'s fence", [corners]), space)

    path = folder / fence
    if not path.is_file():
        raise CoveyError(f"[map] has fence = {fence!r}, and there is no file {path}.")
    try:
        return _rings_on_map(_allowed_area(read_areas(path), space), space)
    except CoveyError as error:
        raise CoveyError(f"The fence {path} cannot be used. {error}") from None


def _allowed_area(areas: list[Area], space: Airspace) -> Any:
    outlines = [area for area in areas if not area.is_no_fly]
    if not outlines:
        raise CoveyError("It has no polygon to stay inside. Draw one; a line or a path does not count.")
    if len(outlines) > 1:
        names = ", ".join(area.name for area in outlines[:MOST_NAMED])
        raise CoveyError(
            f"It has {len(outlines)} polygons to stay inside ({names}), and Covey cannot tell which is the fence. "
            'Keep one, and make the others holes in it or put "no-fly" in their names.'
        )
    _check_corner_count([ring for area in areas for ring in area.rings])
    _check_is_near_map(outlines[0], space)
    no_fly_zones = [_on_map(area, space) for area in areas if area.is_no_fly]
    return _on_map(outlines[0], space).difference(shapely.union_all(no_fly_zones))


def _check_corner_count(rings: list[Array]) -> None:
    corners = sum(map(len, rings))
    if corners > MOST_FENCE_CORNERS:
        raise CoveyError(f"The fence has {corners:,} corners, and Covey takes {MOST_FENCE_CORNERS:,}. Simplify it.")


def _check_is_near_map(area: Area, space: Airspace) -> None:
    if _touches_map(area.rings[0], space):
        return
    if _touches_map(area.rings[0][:, ::-1], space):
        raise CoveyError(
            f"The latitudes and longitudes of {area.name} are swapped, or those of the origin are. The origin has its "
            "latitude first, and GeoJSON and KML have the longitude first."
        )
    if not _is_in_degrees(area.rings[0]):
        raise CoveyError(f"The coordinates of {area.name} are not degrees. Save the file in WGS 84 (EPSG:4326).")
    if len(area.rings[0]):
        distance_m = np.hypot(*space.frame.to_map(*area.rings[0].T)).min()
        raise CoveyError(f"The polygon {area.name} lies {distance_m:,.0f} m from the origin, off the map. Check both.")


def _is_in_degrees(ring: Array) -> bool:
    return bool((np.abs(ring) <= (90, 180)).all())


def _touches_map(ring: Array, space: Airspace) -> bool:
    if not _is_in_degrees(ring):
        return False
    corners = shapely.multipoints(np.column_stack(space.frame.to_map(*ring.T)))
    return bool(corners.convex_hull.intersects(_square(space)))


def _on_map(area: Area, space: Airspace) -> Any:
    # A no-fly zone that is far from the map is harmless, unless a mistake in its coordinates has put it there.
    if area.is_no_fly and (not _is_in_degrees(area.rings[0]) or _touches_map(area.rings[0][:, ::-1], space)):
        _check_is_near_map(area, space)
    return _polygon(area.name, [np.column_stack(space.frame.to_map(*ring.T)) for ring in area.rings])


def _polygon(name: str, rings: list[Array]) -> Any:
    """`rings` has the outline and then the holes, in metres."""
    for ring in rings:
        if not np.isfinite(ring).all() or len(np.unique(ring, axis=0)) < 3:
            raise CoveyError(f"A ring of {name} does not have three corners with finite coordinates.")
    polygon = shapely.Polygon(rings[0], rings[1:])
    if polygon.is_valid:
        return polygon
    reason, *place = re.split(r"[\[ ](?=-?\d)|\]", shapely.is_valid_reason(polygon))
    where = f"x = {float(place[0]):.0f} m, y = {float(place[1]):.0f} m on the map"
    if "intersection" in reason:
        raise CoveyError(f"An edge of {name} crosses another at {where}. Draw it again.")
    raise CoveyError(f"The rings of {name} do not make a polygon: {reason.lower()}, at {where}. Draw it again.")


def _square(space: Airspace) -> Any:
    return shapely.box(-space.half_width_m, -space.half_width_m, space.half_width_m, space.half_width_m)


def _rings_on_map(allowed: Any, space: Airspace) -> tuple[Ring, ...]:
    """Corners are rounded to a millimetre, so that two workstations give one release."""
    allowed = allowed.intersection(_square(space))
    if allowed.buffer(-margin_m(space)).is_empty:
        raise CoveyError(f"No place on the map is {margin_m(space):g} m inside the fence, as a UAV must stay.")
    polygons = [part for part in shapely.get_parts(shapely.normalize(allowed)) if part.area > 0]
    rings = [np.round(ring.coords[:-1], 3) for polygon in polygons for ring in (polygon.exterior, *polygon.interiors)]
    _check_corner_count(rings)
    return tuple(tuple((x, y) for x, y in ring.tolist()) for ring in rings)
