"""A run's figures: one row for each round, as CSV and for TensorBoard."""

import csv
import io
from pathlib import Path

from ..onboard.errors import CoveyError
from ..onboard.files.writing import write_atomically
from .progress import Progress

CSV = "figures.csv"
COUNTS = ("rounds", "episodes", "updates", "seconds", "total_steps")
"""The first columns, which say how far the run had come."""


def read_figures(run: Path) -> list[dict[str, float]]:
    """Each round's row. One that a crash cut short is left out."""
    try:
        text = (run / CSV).read_text(encoding="utf-8-sig") if (run / CSV).exists() else ""
        cells = csv.DictReader(io.StringIO(text[: text.rfind("\n") + 1]))
        rows = [{name: float(value) for name, value in row.items() if name and value} for row in cells]
        if not all({"episodes", "seconds"} <= row.keys() for row in rows if row):
            raise ValueError("a row has no episodes or seconds")
    except (ValueError, csv.Error) as error:
        cure = "Save it as CSV in UTF-8, with commas between plain numbers."
        raise CoveyError(f"{run / CSV} is not as Covey wrote it ({error}). {cure}") from None
    return [row for row in rows if row]


class Figures:
    def __init__(self, run: Path, rounds: int, episodes: int) -> None:
        """Carry on after so many rounds and episodes, dropping any figures that came later."""
        from tensorboardX import SummaryWriter

        self._path = run / CSV
        self._write_all([row for row in read_figures(run) if row.get("rounds", 0) <= rounds])
        self._board = SummaryWriter(str(run / "tensorboard"), purge_step=episodes + 1, flush_secs=30)

    def add(self, progress: Progress, figures: dict[str, float]) -> None:
        """A figure that a round does not have is left empty. A new one gets a column."""
        counts = (progress.rounds, progress.episodes, progress.updates, progress.seconds, progress.steps)
        row = dict(zip(COUNTS, counts, strict=True)) | figures
        if row.keys() <= set(self._columns):
            with self._path.open("ab") as file:
                file.write(self._lines([row]))
        else:
            self._write_all([*read_figures(self._path.parent), row])
        for name, value in row.items():
            self._board.add_scalar(name, value, progress.episodes)

    def _write_all(self, rows: list[dict[str, float]]) -> None:
        self._columns = list(dict.fromkeys(name for row in rows for name in row))
        write_atomically(self._path, self._lines(rows, header=bool(rows)))

    def _lines(self, rows: list[dict[str, float]], header: bool = False) -> bytes:
        text = io.StringIO()
        writer = csv.DictWriter(text, self._columns)
        if header:
            writer.writeheader()
        writer.writerows({name: f"{value:.9g}" for name, value in row.items()} for row in rows)
        return text.getvalue().encode()

    def close(self) -> None:
        self._board.close()
