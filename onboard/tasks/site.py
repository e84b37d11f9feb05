"""Ground users from a spreadsheet, and the tie between the map's cells and the earth."""

import csv
import io
import math
import re
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import numpy as np
from msgspec import Meta
from numpy.typing import NDArray

from ..errors import CoveyError

MAX_USERS = 20_000
MAX_BYTES = 16 << 20
_COLUMNS = {
    ("x", "y"): (("x", "east", "easting"), ("y", "north", "northing")),
    ("latitude", "longitude"): (("latitude", "lat"), ("longitude", "lon", "lng", "long")),
}

Origin = tuple[Annotated[float, Meta(ge=-90, le=90)], Annotated[float, Meta(ge=-180, le=180)]]
"""Latitude and longitude on WGS 84, in degrees."""


class Frame(NamedTuple):
    """Metres along the map's axes, from its centre. With heading 0, x is east and y is north."""

    origin: Origin
    heading_deg: float = 0.0
    """Of the y axis, clockwise from north."""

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
    cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    return cos * x - sin * y, sin * x + cos * y


class Site(NamedTuple):
    users: list[tuple[float, float]]
    """In cells from the map's corner."""
    origin: Origin | None


def read_site(path: Path, size: int, cell_m: float, origin: Origin | None = None, heading_deg: float = 0) -> Site:
    """The map is centred on the users' bounding box, unless they are in degrees and it has an origin."""
    names, points = _read_points(path)
    if names == ("latitude", "longitude"):
        if (wrong := np.abs(points) > (90, 180)).any():
            row, axis = np.argwhere(wrong)[0]
            raise CoveyError(f"{path} has the {names[axis]} {points[row, axis]:g}. Write degrees, such as 47.3977.")
        if origin is None:
            first = Frame((points[0, 0], points[0, 1]))
            latitude, longitude = first.to_earth(*_middle(np.column_stack(first.to_map(*points.T))))
            origin = round(float(latitude), 7), round(float(longitude), 7)
        metres = np.column_stack(Frame(origin, heading_deg).to_map(*points.T))
    else:
        metres = points - _middle(points)
        if 0 < (span_m := 2 * np.abs(metres).max()) < cell_m:
            raise CoveyError(
                f"The users in {path} are all within {span_m:.2g} m, which is less than a cell. x and y are plain "
                "metres: remove any thousands separators, or if they are degrees, name them longitude and latitude."
            )
    if (needed_m := 2 * np.abs(metres).max()) > size * cell_m:
        raise CoveyError(
            f"The users in {path} need a map {needed_m:,.0f} m wide, and {size} cells of {cell_m:g} m make "
            f"{size * cell_m:,.0f} m. Check the file for a stray row, or raise size or cell_m."
        )
    return Site([(x, y) for x, y in (metres / cell_m + size / 2).round(3).tolist()], origin)


def _middle(points: NDArray[np.float64]) -> NDArray[np.float64]:
    return np.asarray((points.min(0) + points.max(0)) / 2)


def _read_points(path: Path) -> tuple[tuple[str, str], NDArray[np.float64]]:
    if path.stat().st_size > MAX_BYTES:
        raise CoveyError(f"{path} has over {MAX_BYTES >> 20} MB, which is more than a site of {MAX_USERS:,} users.")
    text = path.read_text(encoding="utf-8-sig", errors="replace")  # only names and notes can be other than ASCII
    for delimiter in ",;\t":
        reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
        try:
            for row in reader:
                words = ["".join(re.findall(r"^[a-z]+", cell.strip().lower())) for cell in row]  # "X (m)" is x
                for names, spellings in reversed(_COLUMNS.items()):
                    found = [[n for n, word in enumerate(words) if word in each] for each in spellings]
                    if all(found):
                        for header in (row[place] for places in found for place in places):
                            if re.search(r"(?<![a-z])(km|cm|mm|ft|feet|mi|miles|yd)(?![a-z])", header.lower()):
                                raise CoveyError(f"{path} has the column {header!r}. Give metres, or degrees.")
                        return names, _read_rows(path, reader, dict(zip(names, found, strict=True)), len(row))
                if reader.line_num > 20:
                    break
        except csv.Error as error:
            raise CoveyError(f"{path}, line {reader.line_num}: {error}. Save it as CSV.") from None
    raise CoveyError(
        f"{path} has no row that names the columns x and y (in metres), or latitude and longitude. "
        "Add one at the top, and save it as CSV in UTF-8."
    )


def _read_rows(path: Path, reader: Any, columns: dict[str, list[int]], width: int) -> NDArray[np.float64]:
    if twice := [name for name, places in columns.items() if len(places) > 1]:
        raise CoveyError(f"{path} has two columns for {twice[0]}. Rename one.")
    points: list[float] = []
    marks: dict[str, str] = {}
    for row in reader:
        if {"total", "sum", "average", "mean"} & {cell.strip(" :").lower() for cell in row}:
            continue
        if any(cell.strip() for cell in row[width:]):
            raise CoveyError(
                f"{path}, line {reader.line_num} has {len(row)} cells, not {width}. Write decimals with a point."
            )
        for name, (place,) in columns.items() if any(cell.strip() for cell in row) else ():
            cell = "".join(row[place : place + 1]).strip().replace("−", "-")
            # Where commas part the cells, one inside a length may group thousands. Elsewhere it is the decimal mark.
            written = cell if reader.dialect.delimiter == "," and name in "xy" else cell.replace(",", ".")
            if not re.fullmatch(r"[-+]?(\d{1,12}\.?\d*|\.\d+)([eE][-+]?\d\d?)?", written, re.ASCII):
                raise CoveyError(f"{path}, line {reader.line_num}: {name} is {cell!r}. Write a plain number.")
            marks |= {mark: cell for mark in ".," if mark in cell}
            if len(marks) > 1:
                raise CoveyError(f"{path} has both {marks['.']} and {marks[',']}. Remove any thousands separators.")
            points.append(float(written))
    if not 0 < len(points) // 2 <= MAX_USERS:
        raise CoveyError(f"{path} lists {len(points) // 2:,} users, and a site needs 1 to {MAX_USERS:,}.")
    return np.reshape(points, (-1, 2))
