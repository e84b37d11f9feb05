"""Reads the areas in a GeoJSON, KML or KMZ file, or in a QGroundControl plan. `fence_file.py` makes a fence of them."""

import io
import json
import re
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree import ElementTree

import numpy as np

from ..errors import CoveyError
from ..policy.world_spec import Array
from ..tasks.site import Frame

MOST_BYTES = 4 << 20
CIRCLE_CORNERS = 48
_NO_FLY = re.compile(r"no[ _-]*fly|keep[ _-]*out|exclusion|\bnfz", re.IGNORECASE)
_WGS84 = re.compile(r"CRS:?84h?$|EPSG:+(4326|4979)$", re.IGNORECASE)


class Area(NamedTuple):
    name: str
    """For messages."""
    rings: list[Array]
    """The outline and then any holes, each [corners, (latitude, longitude)]."""
    is_no_fly: bool


def read_areas(path: Path) -> list[Area]:
    readers = {".geojson": _from_geojson, ".json": _from_geojson, ".kml": _from_kml, ".kmz": _from_kmz}
    readers[".plan"] = _from_plan
    suffix = path.suffix.lower()
    if suffix not in readers:
        raise CoveyError("A fence's file must end in .geojson, .json, .kml, .kmz or .plan.")
    with path.open("rb") as file:
        content = _within_limit(file.read(MOST_BYTES + 1))
    try:
        return list(readers[suffix](content))
    except (ValueError, ElementTree.ParseError, zipfile.BadZipFile, RecursionError) as error:
        raise CoveyError(f"It is not a valid {suffix} file ({error}). Save it again.") from None
    except (LookupError, TypeError, AttributeError):
        raise CoveyError(f"It does not have the structure of a {suffix} file. Save it again.") from None


def _within_limit(content: bytes) -> bytes:
    if len(content) > MOST_BYTES:
        raise CoveyError(f"It holds over {MOST_BYTES >> 20} MB. Save the fence in a file of its own.")
    return content


def _from_geojson(content: bytes) -> Iterator[Area]:
    document = json.loads(content)
    crs = ((document.get("crs") or {}).get("properties") or {}).get("name", "CRS84")
    if not _WGS84.search(crs):
        raise CoveyError(f"Its coordinates are in {crs}. Save it in WGS 84 (EPSG:4326).")
    for number, feature in enumerate(document.get("features", [document]), start=1):
        properties = {key.lower(): value for key, value in (feature.get("properties") or {}).items()}
        label = str(properties.get("name") or "")
        polygons = _geojson_polygons(feature.get("geometry", feature))
        yield from _named_areas(label, number, [[_from_lon_lat(ring) for ring in rings] for rings in polygons])


def _geojson_polygons(geometry: Any) -> list[Any]:
    kind = geometry["type"] if geometry else None
    if kind == "Polygon":
        return [geometry["coordinates"]]
    if kind == "MultiPolygon":
        return list(geometry["coordinates"])
    if kind == "GeometryCollection":
        return [polygon for part in geometry["geometries"] for polygon in _geojson_polygons(part)]
    return []


def _from_kmz(content: bytes) -> Iterator[Area]:
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        names = [name for name in archive.namelist() if name.lower().endswith(".kml") and "__MACOSX" not in name]
        if len(names) != 1:
            raise CoveyError(f"It holds {len(names)} KML files. Save the fence as one.")
        with archive.open(names[0]) as file:
            return _from_kml(_within_limit(file.read(MOST_BYTES + 1)))


def _from_kml(content: bytes) -> Iterator[Area]:
    document = ElementTree.fromstring(content)
    if document.find(".//{*}NetworkLink") is not None:
        raise CoveyError("It links to another file, which may hold part of the fence. Save the polygons in it.")
    for number, placemark in enumerate(document.iterfind(".//{*}Placemark"), start=1):
        polygons = []
        for polygon in placemark.iterfind(".//{*}Polygon"):
            outline = polygon.findall("{*}outerBoundaryIs//{*}coordinates")[0]
            holes = polygon.findall("{*}innerBoundaryIs//{*}coordinates")
            polygons.append([_kml_ring(ring.text or "") for ring in (outline, *holes)])
        yield from _named_areas(placemark.findtext("{*}name", "").strip(), number, polygons)


def _kml_ring(text: str) -> Array:
    corners = re.sub(r"\s*,\s*", ",", text).split()
    return _from_lon_lat([corner.split(",") for corner in corners])


def _from_lon_lat(corners: list[list[Any]]) -> Array:
    """GeoJSON and KML give the longitude first, and may add an altitude."""
    return np.array([(corner[1], corner[0]) for corner in corners], float).reshape(-1, 2)


def _named_areas(label: str, number: int, polygons: list[list[Array]]) -> Iterator[Area]:
    """Points and lines, such as a launch pad's mark, are passed over, unless they were meant as a no-fly zone."""
    name = repr(label[:60]) if label else f"feature {number}"
    is_no_fly = bool(_NO_FLY.search(label))
    if is_no_fly and not polygons:
        raise CoveyError(f"The no-fly zone {name} is a point or a line. Draw it as a polygon.")
    for rings in polygons:
        yield Area(name, [rings[0], *rings[1:]], is_no_fly)


def _from_plan(content: bytes) -> Iterator[Area]:
    fence = json.loads(content).get("geoFence", {"version": 2})
    if fence["version"] != 2:
        raise CoveyError(f"Its geofence has version {fence['version']}, not 2. Save it again in QGroundControl.")
    for number, polygon in enumerate(fence.get("polygons", []), start=1):
        corners = np.array([corner[:2] for corner in polygon["polygon"]], float).reshape(-1, 2)
        yield Area(f"polygon {number}", [corners], is_no_fly=not polygon["inclusion"])
    for number, circle in enumerate(fence.get("circles", []), start=1):
        is_no_fly = not circle["inclusion"]
        yield Area(f"circle {number}", [_around_circle(circle["circle"], is_no_fly)], is_no_fly)


def _around_circle(circle: Any, is_no_fly: bool) -> Array:
    """A polygon that errs on the safe side: within a circle to stay in, and outside one to keep out of."""
    radius_m = float(circle["radius"])
    if is_no_fly:
        radius_m /= np.cos(np.pi / CIRCLE_CORNERS)
    angles = np.linspace(0, 2 * np.pi, CIRCLE_CORNERS, endpoint=False)
    centre = Frame((circle["center"][0], circle["center"][1]))
    return np.column_stack(centre.to_earth(radius_m * np.cos(angles), radius_m * np.sin(angles)))
