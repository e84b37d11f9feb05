"""Tells a spreadsheet's rows of totals and averages from its users.

A label alone decides nothing: a user may be rated "average", or live at the Total filling station. A row is a summary
only if its numbers agree with its label. Where label and numbers disagree, the file is refused.
"""

import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from ..errors import CoveyError
from ..policy.world_spec import Array

_STATISTICS: dict[str, Callable[..., Array]] = {
    r"(sub)?totals?|sum": np.sum,
    r"average|avg|mean": np.mean,
    r"median": np.median,
    r"min(imum)?": np.min,
    r"max(imum)?": np.max,
}
"""The words of each summary's label, and how a spreadsheet works the summary out."""


class Entry(NamedTuple):
    """A row of the file that is not blank."""

    line: int
    label: str
    """What the row is called, in the column of names. Without such a column, the label is empty."""
    remarks: tuple[str, ...]
    """The row's other cells, but for its coordinates."""
    point: tuple[float, float]
    rounding: tuple[float, float]
    """The value of each coordinate's last written digit."""


def is_summary_label(label: str) -> bool:
    """Whether this reads as a summary's label, as "Grand Total" and "Sum of all" do, and "Total garage" does not."""
    words = "|".join(_STATISTICS)
    return bool(re.search(rf"(^|[\W_])({words})\W*$|^\W*({words})\s*(:|\(|of\b|for\b|all\b)", label, re.IGNORECASE))


def _statistic_in(text: str) -> Callable[..., Array] | None:
    for words, statistic in _STATISTICS.items():
        if re.search(rf"(?<![a-z])({words})(?![a-z])", text, re.IGNORECASE):
            return statistic
    return None


def find_summaries(entries: Sequence[Entry]) -> list[Entry]:
    """Those entries that sum up others. Raises a CoveyError for one that may or may not."""
    labelled = {entry.line: statistic for entry in entries if (statistic := _statistic_of(entry))}
    users = [entry for entry in entries if entry.line not in labelled]
    points = np.array([entry.point for entry in users]).reshape(-1, 2)
    lines = np.array([entry.line for entry in users])
    summaries: list[Entry] = []
    for entry in entries:
        statistic = labelled.get(entry.line)
        if statistic is None:
            continue
        section_start = summaries[-1].line if summaries else 0
        section = points[(section_start < lines) & (lines < entry.line)]
        if _agrees(entry, statistic, points) or _agrees(entry, statistic, section):
            summaries.append(entry)
        elif _stands_like_a_summary(entry, statistic, lines):
            raise _ambiguous(entry, f"is labelled {entry.label!r}, but its numbers do not sum up the other rows")
    if users:
        _refuse_unlabelled_summary(users, points)
    return summaries


def _statistic_of(entry: Entry) -> Callable[..., Array] | None:
    """An average is announced in the column of names. A total may be announced in any column."""
    if any(_statistic_in(remark) is np.sum for remark in entry.remarks):
        return np.sum
    return _statistic_in(entry.label)


def _stands_like_a_summary(entry: Entry, statistic: Callable[..., Array], user_lines: Array) -> bool:
    """Among the users, "average" may be a rating and "Max" a name. Below them all, either may be a summary."""
    if not is_summary_label(entry.label):
        return False
    return statistic is np.sum or (len(user_lines) > 1 and entry.line > user_lines[-1])


def _agrees(entry: Entry, statistic: Callable[..., Array], points: Array) -> bool:
    """Whether the entry is this statistic of the points, as nearly as rounded numbers can show."""
    if len(points) < 2:
        return False
    return bool((np.abs(statistic(points, axis=0) - entry.point) <= np.add(entry.rounding, 1e-9)).all())


def _refuse_unlabelled_summary(users: Sequence[Entry], points: Array) -> None:
    """A total may have no label, or one in another language."""
    last = users[-1]
    others = points[:-1]
    # On a grid, a user's place is often the sum of the others' places. It then shares their rows and columns.
    is_on_their_grid = (others == last.point).any(axis=0).all() or not any(last.point)
    if len(others) < 3 or is_on_their_grid:
        return
    if np.allclose(others.sum(axis=0), last.point, rtol=0, atol=np.divide(last.rounding, 2)):
        raise _ambiguous(last, "holds the sum of the rows above it")
    if not last.label and all(user.label for user in users[:-1]) and _agrees(last, np.mean, others):
        raise _ambiguous(last, "has no name, and holds the average of the rows above it")


def _ambiguous(entry: Entry, doubt: str) -> CoveyError:
    return CoveyError(
        f"line {entry.line} {doubt}. If the row is a total or an average, delete it. If it is a user, give it another "
        "name and move it up."
    )
