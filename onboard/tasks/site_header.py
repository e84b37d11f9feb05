"""Reads a site file's header: which columns hold the coordinates, in which unit, and counted which way.

Every word in a coordinate's heading must be known here. So no unit or hemisphere can be ignored.
"""

import itertools
import re
from collections.abc import Sequence
from typing import NamedTuple

from ..errors import CoveyError


class Axis(NamedTuple):
    name: str
    spellings: frozenset[str]
    """A heading names the axis with one of these words."""
    harmless: frozenset[str]
    """Words that may stand beside that one, and change nothing."""
    reversing: frozenset[str]
    """Words which say that the numbers count the other way."""


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


METRE_WORDS = _words("m metre metres meter meters")
DEGREE_WORDS = _words("° deg degs degree degrees dd dec decimal")
SOUTH_WORDS = _words("s south")
WEST_WORDS = _words("w west")
NORTH_WORDS = _words("n north")
EAST_WORDS = _words("e east")
_FILLER = _words("in of the coord coords coordinate coordinates pos position point location loc axis user gps value")
_METRES = METRE_WORDS | _FILLER | {"utm", "local", "offset", "enu"}
_DEGREES = DEGREE_WORDS | _FILLER | {"wgs"}

X = Axis("x", _words("x east easting eastings"), _METRES | EAST_WORDS, WEST_WORDS)
Y = Axis("y", _words("y north northing northings"), _METRES | NORTH_WORDS, SOUTH_WORDS)
LATITUDE = Axis("latitude", _words("latitude lat"), _DEGREES | NORTH_WORDS | {"y"}, SOUTH_WORDS)
LONGITUDE = Axis("longitude", _words("longitude lon lng long"), _DEGREES | EAST_WORDS | {"x"}, WEST_WORDS)


class Column(NamedTuple):
    axis: Axis
    position: int
    heading: str

    @property
    def words(self) -> frozenset[str]:
        return heading_words(self.heading)

    @property
    def is_reversed(self) -> bool:
        """Whether the numbers count southwards or westwards."""
        return bool(self.words & self.axis.reversing)

    @property
    def is_understood(self) -> bool:
        says_both_ways = self.is_reversed and self.words & (NORTH_WORDS | EAST_WORDS)
        return not says_both_ways and self.words <= self.axis.spellings | self.axis.harmless | self.axis.reversing


def heading_words(heading: str) -> frozenset[str]:
    """The words and numbers of a heading in lower case: `decimalLatitude (WGS 84)` has decimal, latitude and wgs."""
    text = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", heading).lower().replace("º", "°")
    text = re.sub(r"wgs[\W_]*(19)?84|epsg[\W_]*4326", " wgs ", text)
    text = re.sub(r"utm[\W_]*(zone[\W_]*)?\d\d?[a-z]?(?![a-z\d])", " utm ", text)
    text = re.sub(r"(?<=[a-z])[12]$", "", text.strip())  # as in x1
    return frozenset(re.findall(r"[^\W\d_]+|\d+|[°'\"′″%]", text))


def find_columns(cells: Sequence[str]) -> tuple[Column, Column] | None:
    """The two coordinates' columns, if this row names them. Degrees are preferred to metres."""
    for axes in (LATITUDE, LONGITUDE), (X, Y):
        first, second = (_candidates(axis, cells) for axis in axes)
        for one, other in itertools.product(first, second):
            if one.position != other.position:
                return one, other
    return None


def check_columns(cells: Sequence[str], columns: tuple[Column, Column]) -> None:
    """Refuse a header that names a coordinate twice, or with a word that is not known."""
    for column in columns:
        rivals = [rival.heading for rival in _candidates(column.axis, cells)]
        if len(rivals) > 1:
            raise CoveyError(
                f"there are two columns for {column.axis.name}, {rivals[0]!r} and {rivals[1]!r}. Rename one."
            )
        if not column.is_understood:
            raise CoveyError(
                f"Covey cannot read the unit or direction in the heading {column.heading!r}. Give metres east and "
                "north as x and y, or signed decimal degrees as latitude and longitude, and name the columns so."
            )


def _candidates(axis: Axis, cells: Sequence[str]) -> list[Column]:
    columns = [Column(axis, index, heading) for index, heading in enumerate(cells)]
    named = [column for column in columns if column.words & axis.spellings]
    understood = [column for column in named if column.is_understood]
    # A heading such as "Survey of the north field" only mentions an axis. "North (feet)" begins with it.
    return understood or [column for column in named if _first_word(column.heading) in axis.spellings]


def _first_word(heading: str) -> str:
    return re.split(r"[^a-z]", heading.strip().lower())[0]
