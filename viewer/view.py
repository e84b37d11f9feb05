"""Writes the page of a flight or of training runs, or their figures as CSV."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..onboard.errors import CoveyError
from ..onboard.files.writing import check_folder, check_writable, write_atomically
from .figures_csv import flight_csv, runs_csv
from .flight_folder import FlightFolder, is_flight
from .flight_view import FlightView, Progress
from .pages import render
from .timeline import Timeline


@dataclass(frozen=True)
class ViewRequest:
    """What `covey view` was asked for. It is checked at once, before any long work."""

    folders: Sequence[Path]
    out: Path
    force: bool = False
    window: tuple[int, int] | None = None
    sortie: int = 1

    def __post_init__(self) -> None:
        if self.out.suffix.lower() not in (".html", ".htm", ".csv"):
            raise CoveyError(f"{self.out} must end in .html for a page, or in .csv for its figures.")
        inputs = (table for folder in self.folders for table in folder.rglob("figures.csv"))
        check_writable(self.out, self.force, inputs)
        for folder in self.folders:
            check_folder(folder)
        flights = [folder for folder in self.folders if is_flight(folder)]
        if flights and len(self.folders) > 1:
            raise CoveyError(f"{flights[0]} is a flight, and a page shows one flight alone. Leave the others out.")
        if not flights and (self.window or self.sortie > 1):
            raise CoveyError(f"--window and --sortie are for a flight, and {self.folders[0]} is none. Leave them out.")

    @property
    def is_of_flight(self) -> bool:
        return is_flight(self.folders[0])

    @property
    def wants_csv(self) -> bool:
        return self.out.suffix.lower() == ".csv"


@dataclass(frozen=True)
class FlightPage:
    size_bytes: int
    agents: int
    window: list[int] | None
    """The first and the last tick whose decisions are in the page."""
    missing_agents: list[int]
    missing_policies: list[str]
    omissions: list[str]
    """Sentences that say what the flight's folder lacks."""


def write_flight(request: ViewRequest, progress: Progress | None = None) -> FlightPage:
    timeline = Timeline(FlightFolder(request.folders[0]), request.sortie)
    view = FlightView(timeline, request.window)
    view.read(progress)
    data = view.data()
    ticks = data["overview"]["ticks"]
    if not ticks:
        raise CoveyError(f"{timeline.flight.path} holds no tick: the flight ended before its first.")
    if request.window and not view.decisions:
        first, last = request.window
        end = ticks[-1] + data["overview"]["width"] - 1
        raise CoveyError(f"The flight has no tick from {first} to {last}. It runs from {ticks[0]} to {end}.")
    data["window"] = None
    if view.window and view.decisions:
        data["window"] = [view.window.start, max(decision.tick for decision in view.decisions)]
    content = flight_csv(data) if request.wants_csv else render("flight", data)
    write_atomically(request.out, content)
    return FlightPage(
        size_bytes=len(content),
        agents=len(data["nodes"]),
        window=data["window"],
        missing_agents=view.missing_agents(),
        missing_policies=view.missing_policies(),
        omissions=data["omissions"],
    )


def write_runs(request: ViewRequest, variants: list[dict[str, Any]]) -> int:
    """`variants` are the learning curves, as `covey.train.curves.compare` gives them. Returns the file's size."""
    data = {"variants": variants}
    content = runs_csv(data) if request.wants_csv else render("runs", data)
    write_atomically(request.out, content)
    return len(content)
