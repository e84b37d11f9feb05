"""Reads the coordinates in a site's CSV file. Whatever could be read in two ways is refused, with its line."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from decimal import Decimal
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..errors import CoveyError
from . import site_header
from .site_header import LATITUDE, Column, check_columns, find_columns, heading_words
from .site_totals import Entry, find_summaries, is_summary_label

MAX_USERS = 20_000
MAX_BYTES = 16 << 20
MOST_TITLE_LINES = 20

_NUMBER = re.compile(r"[-+]?(\d{1,12}\.?\d*|\.\d+)([eE][-+]?\d\d?)?", re.ASCII)
_OTHER_UNITS = r"(survey )?(feet|foot|ft)|yards?|yds?|miles?|mi|inch(es)?|[kcm]m|(kilo|centi|milli)met(re|er)s?"
_UNIT_IN_TITLE = re.compile(rf"(^|\bin |\bunits?\W+|[(\[])({_OTHER_UNITS})\s*($|[^\w\s])|mercator|epsg\W*3857", re.I)
_NAME_HEADINGS = {"name", "id", "label", "site", "user", "place", "location"}


class Table(NamedTuple):
    columns: tuple[Column, Column]
    points: NDArray[np.float64]
    """[users, 2]: latitude and longitude in degrees, or metres east and north."""
    lines: list[int]
    """Each user's line in the file."""
    summary_lines: list[int]
    """The lines of totals and averages, which were left out."""

    @property
    def in_degrees(self) -> bool:
        return self.columns[0].axis is LATITUDE


class _Row(NamedTuple):
    line: int
    cells: list[str]

    def cell(self, position: int) -> str:
        return self.cells[position] if position < len(self.cells) else ""


class _Header(NamedTuple):
    row: _Row
    columns: tuple[Column, Column]
    delimiter: str

    @property
    def is_understood(self) -> bool:
        return all(column.is_understood for column in self.columns)


def read_table(path: Path) -> Table:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise CoveyError(f"{path} has over {MAX_BYTES >> 20} MB, which is more than a site of {MAX_USERS:,} users.")
        text = path.read_text(encoding="utf-8-sig", errors="replace")  # only names and notes can be other than ASCII
    except OSError as error:
        raise CoveyError(f"{path}: {error.strerror}. Check the path of the site file.") from None
    try:
        table = _parse(text)
    except CoveyError as error:  # each of these messages begins with a line's number
        raise CoveyError(f"{path}, {error}") from None
    if table is None:
        raise CoveyError(
            f"{path} has no row that names the columns x and y (in metres), or latitude and longitude. "
            "Add one at the top, and save the file as CSV in UTF-8."
        )
    if not 0 < len(table.points) <= MAX_USERS:
        raise CoveyError(f"{path} lists {len(table.points):,} users, and a site needs 1 to {MAX_USERS:,}.")
    return table


def _parse(text: str) -> Table | None:
    """The delimiter is the one under which the first row that names both coordinates is found."""
    if "\0" in text[:4]:  # the file is UTF-16
        return None
    headers = [header for delimiter in ",;\t" for header in _possible_headers(text, delimiter)]
    if not headers:
        return None
    # A title such as "East field, North plot" looks like a header too, but not like one that is understood.
    header = min(headers, key=lambda header: (not header.is_understood, header.row.line))
    try:
        check_columns(header.row.cells, header.columns)
    except CoveyError as error:
        raise CoveyError(f"line {header.row.line}: {error}") from None
    rows = list(_rows(text, header.delimiter))
    titles = [row for row in rows if row.line < header.row.line]
    return _Body(header).read(titles, rows[len(titles) + 1 :])


def _possible_headers(text: str, delimiter: str) -> Iterator[_Header]:
    top = "\n".join(text.split("\n", MOST_TITLE_LINES + 1)[: MOST_TITLE_LINES + 1])
    for row in _rows(top, delimiter):
        if columns := find_columns(row.cells):
            yield _Header(row, columns, delimiter)


def _rows(text: str, delimiter: str) -> Iterator[_Row]:
    """The rows that are not blank, each with the line on which it begins."""
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    line = 1
    try:
        for cells in reader:
            stripped = [cell.strip() for cell in cells]
            if any(stripped):
                yield _Row(line, stripped)
            line = reader.line_num + 1
    except csv.Error as error:
        raise CoveyError(f"line {line}: {error}. Close any open quotation mark, and save the file as CSV.") from None


def _is_number(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell.strip(' "').replace("−", "-").replace(",", ".")))


class _Body:
    """Reads the rows under a header."""

    def __init__(self, header: _Header) -> None:
        self._header, self._columns, self._delimiter = header
        self._in_degrees = self._columns[0].axis is LATITUDE
        taken = [column.position for column in self._columns]
        self._other_positions = [position for position in range(len(self._header.cells)) if position not in taken]
        self._name_position = self._find_names()

    def _find_names(self) -> int | None:
        """The first column holds the rows' names, unless it holds a coordinate."""
        for position in self._other_positions:
            if position == 0 or heading_words(self._header.cells[position]) & _NAME_HEADINGS:
                return position
        return None

    def read(self, titles: Sequence[_Row], rows: Sequence[_Row]) -> Table:
        for row in *titles, self._header, *rows:
            self._refuse_open_quote(row)
        for row in titles:
            self._check_title(row)
        empty_summaries = {row.line for row in rows if self._is_summary_without_numbers(row)}
        rows = [row for row in rows if row.line not in empty_summaries]
        entries = [self._entry(row) for row in rows]
        summaries = {entry.line for entry in find_summaries(entries)}
        user_rows = [row for row in rows if row.line not in summaries]
        self._check_decimal_marks(user_rows)
        self._refuse_commented_rows(user_rows)
        for position in self._other_positions:
            self._check_other_column(position, user_rows)
        users = [entry for entry in entries if entry.line not in summaries]
        signs = [-1 if column.is_reversed else 1 for column in self._columns]
        points = np.array([user.point for user in users]).reshape(-1, 2) * signs
        return Table(self._columns, points, [user.line for user in users], sorted(summaries | empty_summaries))

    def _refuse_open_quote(self, row: _Row) -> None:
        """A quoted note may have several lines, but lines that hold two numbers are rows that the quote swallowed."""
        for cell in row.cells:
            lines = cell.split("\n")
            if len(lines) > 1 and any(sum(map(_is_number, line.split(self._delimiter))) >= 2 for line in lines):
                raise CoveyError(
                    f"line {row.line} opens a quotation mark that takes in the rows after it. Close or remove the mark."
                )

    def _check_title(self, row: _Row) -> None:
        if all(_is_number(row.cell(column.position)) for column in self._columns):
            raise CoveyError(
                f"line {row.line} looks like a user, but is above the columns' names on line {self._header.line}. "
                "Move those to the top."
            )
        for cell in row.cells:
            if not self._in_degrees and _UNIT_IN_TITLE.search(cell):
                raise CoveyError(f"line {row.line} says {cell!r:.80}. Give metres on the ground, and remove that line.")

    def _is_summary_without_numbers(self, row: _Row) -> bool:
        """Such as a row that totals only the column of people."""
        label = row.cell(self._name_position or 0)
        has_number = any(_is_number(row.cell(column.position)) for column in self._columns)
        return not has_number and is_summary_label(label)

    def _entry(self, row: _Row) -> Entry:
        width = len(self._header.cells)
        if any(row.cells[width:]):
            raise CoveyError(f"line {row.line} has {len(row.cells)} cells, not {width}. Write decimals with a point.")
        first, second = (self._number(row, column) for column in self._columns)
        label = "" if self._name_position is None else row.cell(self._name_position)
        remarks = tuple(row.cell(position) for position in self._other_positions)
        return Entry(row.line, label, remarks, (float(first), float(second)), (_last_digit(first), _last_digit(second)))

    def _number(self, row: _Row, column: Column) -> Decimal:
        cell = row.cell(column.position)
        written = cell.replace("−", "-")
        # Where commas part the cells, one inside a length may group thousands. Elsewhere it is the decimal mark.
        if self._in_degrees or self._delimiter != ",":
            written = written.replace(",", ".")
        if not _NUMBER.fullmatch(written):
            raise CoveyError(f"line {row.line}: {column.axis.name} is {cell!r:.80}. Write a plain number.")
        number = Decimal(written)
        if self._in_degrees and column.is_reversed and number < 0:
            raise CoveyError(
                f"line {row.line} has {cell} under {column.heading!r}, which could lie on either side of zero. "
                f"Name the column {column.axis.name}, and write south and west as negative numbers."
            )
        return number

    def _check_decimal_marks(self, rows: Sequence[_Row]) -> None:
        cells = [(row.line, row.cell(column.position)) for row in rows for column in self._columns]
        with_point = [(line, cell) for line, cell in cells if "." in cell]
        with_comma = [(line, cell) for line, cell in cells if "," in cell]
        if with_point and with_comma:
            line = max(with_point[0][0], with_comma[0][0])
            raise CoveyError(
                f"line {line}: the file has both {with_point[0][1]} and {with_comma[0][1]}. "
                "Remove any thousands separators."
            )
        marked = with_point or with_comma
        could_all_be_grouped = all(re.fullmatch(r"[-−+]?[1-9]\d{0,2}[.,]\d{3}", cell) for _, cell in marked)
        has_whole_hundreds = any(re.fullmatch(r"[-−+]?\d{3}", cell) for _, cell in cells)
        if marked and could_all_be_grouped and has_whole_hundreds and self._delimiter != "," and not self._in_degrees:
            line, cell = marked[0]
            raise CoveyError(
                f"line {line} has {cell}, whose mark could be a decimal one or part the thousands. "
                "Remove any thousands separators, or write fewer decimals."
            )

    def _refuse_commented_rows(self, rows: Sequence[_Row]) -> None:
        commented = [row for row in rows if re.match(r"(#|//)(?!\d)", row.cells[0])]
        if commented and len(commented) < len(rows):
            raise CoveyError(
                f"line {commented[0].line} begins like a comment, but holds a user. Delete the row, or that mark."
            )

    def _check_other_column(self, position: int, rows: Sequence[_Row]) -> None:
        """Refuse a column that gives the coordinates a unit or a hemisphere, and a row that has lost a cell."""
        heading = self._header.cells[position]
        filled = [row for row in rows if row.cell(position)]
        words = [row.cell(position).lower() for row in filled]
        if not self._in_degrees and heading_words(heading) & {"unit", "units", "uom", "crs", "projection"}:
            for row in filled:
                if _UNIT_IN_TITLE.search(row.cell(position)):
                    raise CoveyError(f"line {row.line} has the {heading} {row.cell(position)!r}. Give metres.")
        if self._in_degrees and _are_hemispheres(heading, words):
            for row, word in zip(filled, words, strict=True):
                if word not in site_header.NORTH_WORDS | site_header.EAST_WORDS | {"ne"}:
                    raise CoveyError(
                        f"line {row.line} has the hemisphere {row.cell(position)!r} in a column of its own. "
                        "Remove that column, and write south and west as negative numbers."
                    )
        if position < self._columns[0].position and not all(map(_is_number, words)):
            for row in filled:
                if len(row.cells) < len(self._header.cells) and _is_number(row.cell(position)):
                    raise CoveyError(
                        f"line {row.line} has {len(row.cells)} cells, not {len(self._header.cells)}, and a number "
                        f"under {heading!r}, so its cells may have shifted. Give the row every cell."
                    )


def _last_digit(number: Decimal) -> float:
    return 10.0 ** int(number.as_tuple().exponent)


def _are_hemispheres(heading: str, words: Sequence[str]) -> bool:
    """Whether a column holds hemispheres, and not the sectors of a site: those lie on both sides of its middle."""
    found = set(words)
    if found <= {"ne", "nw", "se", "sw"}:
        return "hemi" in heading.lower()
    north_or_south = site_header.NORTH_WORDS | site_header.SOUTH_WORDS
    east_or_west = site_header.EAST_WORDS | site_header.WEST_WORDS
    return (found <= north_or_south or found <= east_or_west) and (len(found) == 1 or "hemi" in heading.lower())
