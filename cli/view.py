"""`covey view`."""

import argparse
from pathlib import Path
from typing import Any

from ..onboard.command_line import Commands, add_command
from ..onboard.errors import CoveyError
from ..onboard.files.writing import check_folder, check_writable, write_atomically
from . import output
from .options import add_json, add_sortie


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


def _window(text: str) -> tuple[int, int]:
    first, _, last = text.partition(":")
    if not (first.isdecimal() and last.isdecimal() and int(first) <= int(last)):
        raise argparse.ArgumentTypeError(f"{text!r} is not of the form FIRST:LAST, such as 500:600")
    return int(first), int(last)


def _view(options: argparse.Namespace) -> None:
    from ..viewer import pages
    from ..viewer.sources import is_flight

    folders = options.folders
    out = options.out or Path(f"{folders[0].resolve().name}.html")
    if out.suffix.lower() not in (".html", ".htm", ".csv"):
        raise CoveyError(f"{out} must end in .html for a page, or in .csv for its figures.")
    check_writable(out, options.force, (table for folder in folders for table in folder.rglob("figures.csv")))
    for folder in folders:
        check_folder(folder)
    if flights := [folder for folder in folders if is_flight(folder)]:
        if len(folders) > 1:
            raise CoveyError(f"{flights[0]} is a flight, and a page shows one flight alone. Leave the others out.")
        kind, data, rows = "flight", _flight(options), pages.flight_rows
        facts = {"agents": len(data["nodes"]), "window": data["window"]}
    else:
        from ..train.curves import compare

        if options.window or options.sortie > 1:
            raise CoveyError(f"--window and --sortie are for a flight, and {folders[0]} is none. Leave them out.")
        kind, data, rows = "runs", {"variants": compare(folders)}, pages.runs_rows
        facts = {"variants": [variant["name"] for variant in data["variants"]]}
    content = pages.to_csv(rows(data)) if out.suffix.lower() == ".csv" else pages.render(kind, data)
    write_atomically(out, content)
    table = [("size", f"{len(content) / 1e6:.2f} MB")]
    if kind == "flight" and data["window"]:
        table.append(("in full", "ticks {} to {}".format(*data["window"])))
    output.show(options.json, {"out": str(out), "bytes": len(content), **facts}, f"Wrote {out}", table)


def _flight(options: argparse.Namespace) -> dict[str, Any]:
    from ..viewer.flight import FlightView
    from ..viewer.sources import Sources

    with output.progress("Replaying", None) as bar:
        view = FlightView(sources := Sources(options.folders[0], options.sortie), options.window)
        bar.update(total=len(sources.nodes))
        view.read(bar.advance)
    data = view.data()
    if not (ticks := data["overview"]["ticks"]):
        raise CoveyError(f"{sources.folder} holds no tick: the flight ended before its first.")
    last = ticks[-1] + data["overview"]["width"] - 1
    if options.window and not view.minds:
        raise CoveyError(
            "The flight has no tick from {} to {}. It runs from {} to {}.".format(*options.window, ticks[0], last)
        )
    return data | {
        "window": [view.window.start, max(mind.tick for mind in view.minds)] if view.window and view.minds else None
    }
