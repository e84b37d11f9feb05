"""The figures of a page's charts, as one CSV file."""

import csv
import io
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

FIGURE_NAMES = {
    "score": "score",
    "worst": "worst tick ms",
    "bytes": "bytes a tick",
    "dropped": "dropped",
    "event": "events",
}
FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def flight_csv(data: dict[str, Any]) -> bytes:
    return _to_csv(_flight_rows(data))


def runs_csv(data: dict[str, Any]) -> bytes:
    return _to_csv(_runs_rows(data))


def _flight_rows(data: dict[str, Any]) -> Iterator[Sequence[Any]]:
    overview = data["overview"]
    node_names = {node.agent: node.name or f"agent {node.agent}" for node in data["nodes"]}
    yield "figure", "line", "tick", "value"
    for chart, figure in FIGURE_NAMES.items():
        for line, values in overview[chart].items():
            for tick, value in zip(overview["ticks"], values, strict=True):
                if value is not None:
                    yield figure, node_names.get(line, line), tick, value


def _runs_rows(data: dict[str, Any]) -> Iterator[Sequence[Any]]:
    yield "figure", "variant", "seeds", "episodes", "minutes", "steps", "mean", "lowest", "highest"
    for variant in data["variants"]:
        for figure, by_axis in variant["curves"].items():
            for point in zip(*by_axis["episodes"], strict=True):
                yield figure, variant["name"], variant["seeds"], *point


def _to_csv(rows: Iterable[Sequence[Any]]) -> bytes:
    text = io.StringIO()
    csv.writer(text).writerows(map(_as_plain_text, row) for row in rows)
    return text.getvalue().encode()


def _as_plain_text(cell: Any) -> Any:
    """Text that a spreadsheet would take for a formula gets an apostrophe."""
    if isinstance(cell, str) and cell.startswith(FORMULA_STARTS):
        return f"'{cell}"
    return cell
