"""`covey view`."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

from ..onboard.command_line import Commands, Parser, add_command, whole
from . import output
from .options import add_json

if TYPE_CHECKING:
    from ..viewer.view import ViewRequest


def add(commands: Commands) -> None:
    summary = "Write a page that plays a flight, or plots runs and sweeps."
    parser = add_command(commands, "view", summary, "covey view flight --out flight.html", _view)
    add = parser.add_argument
    add("folders", metavar="FLIGHT_OR_RUN", type=Path, nargs="+", help="one flight or fetched logs, or any runs")
    add("--out", type=Path, metavar="FILE", help="the page, or with .csv its figures (default: the folder's name.html)")
    add("--window", type=_window, metavar="FIRST:LAST", help="the ticks to show in full (default: the first)")
    add("--force", action="store_true", help="replace the file if it exists")
    add_sortie(parser)
    add_json(parser)


def add_sortie(parser: Parser) -> None:
    parser.add_argument(
        "--sortie",
        type=whole(1, 10**6),
        default=1,
        metavar="N",
        help="in fetched logs, which power-up of the fleet to take: each counts its ticks from 0 again. "
        "1 is the latest (the default), 2 the one before, and so on",
    )


def _window(text: str) -> tuple[int, int]:
    first, _, last = text.partition(":")
    if not (first.isdecimal() and last.isdecimal() and int(first) <= int(last)):
        raise argparse.ArgumentTypeError(f"{text!r} is not of the form FIRST:LAST, such as 500:600")
    return int(first), int(last)


def _view(options: argparse.Namespace) -> None:
    from ..viewer.view import ViewRequest

    out = options.out or Path(f"{options.folders[0].resolve().name}.html")
    request = ViewRequest(options.folders, out, options.force, options.window, options.sortie)
    if request.is_of_flight:
        _view_flight(request, options.json)
    else:
        _view_runs(request, options.json)


def _view_flight(request: "ViewRequest", as_json: bool) -> None:
    from ..viewer.view import write_flight

    with output.progress("Replaying", None) as bar:
        page = write_flight(request, lambda done, total: bar.update(completed=done, total=total))
    result = {
        "out": str(request.out),
        "bytes": page.size_bytes,
        "agents": page.agents,
        "window": page.window,
        "missing_agents": page.missing_agents,
        "missing_policies": page.missing_policies,
    }
    rows = [_size_row(page.size_bytes)]
    if page.window:
        first, last = page.window
        rows.append(("in full", f"ticks {first} to {last}"))
    rows += [("missing", sentence) for sentence in page.omissions]
    output.show(as_json, result, f"Wrote {request.out}", rows)


def _view_runs(request: "ViewRequest", as_json: bool) -> None:
    from ..train.curves import compare
    from ..viewer.view import write_runs

    variants = compare(request.folders)
    size_bytes = write_runs(request, variants)
    result = {"out": str(request.out), "bytes": size_bytes, "variants": [variant["name"] for variant in variants]}
    output.show(as_json, result, f"Wrote {request.out}", [_size_row(size_bytes)])


def _size_row(size_bytes: int) -> tuple[str, str]:
    return "size", f"{size_bytes / 1e6:.2f} MB"
