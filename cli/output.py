"""Progress on standard error; a table or one JSON object on standard output."""

import contextlib
import json
import sys
import threading
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

FIRST_LINE_S = 2
LINE_INTERVAL_S = 10
"""Progress that goes to a file or a pipe is printed as lines: the first soon, and then one at this interval."""


class ProgressBar:
    def __init__(self, label: str, total: float | None) -> None:
        from rich.console import Console
        from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

        console = Console(stderr=True)
        self._is_on_terminal = console.is_terminal
        self._progress = Progress(
            TextColumn("{task.description}", markup=False),
            BarColumn(),
            TaskProgressColumn(),
            TimeRemainingColumn(),
            TextColumn("{task.fields[note]}", markup=False),
            console=console,
            transient=True,
            refresh_per_second=4,
            disable=not self._is_on_terminal,
        )
        self._task = self._progress.add_task(label, total=total, note="")

    def advance(self, amount: float = 1) -> None:
        self._progress.advance(self._task, amount)

    def update(self, **changes: Any) -> None:
        """Takes rich's `description`, `completed`, `total` and `advance`, and a `note` to show after the bar."""
        self._progress.update(self._task, **changes)

    def shown(self) -> contextlib.AbstractContextManager[Any]:
        return self._progress if self._is_on_terminal else self._printed_as_lines()

    @contextlib.contextmanager
    def _printed_as_lines(self) -> Iterator[None]:
        ended = threading.Event()

        def print_lines() -> None:
            wait_s = FIRST_LINE_S
            while not ended.wait(wait_s):
                print(self._line(), file=sys.stderr)
                wait_s = LINE_INTERVAL_S

        printer = threading.Thread(target=print_lines, daemon=True)
        printer.start()
        try:
            yield
        finally:
            ended.set()
            printer.join()

    def _line(self) -> str:
        (task,) = self._progress.tasks
        if task.total:
            done = f"{task.percentage:.0f}%"
        elif task.completed:
            done = f"{task.completed:.0f}"
        else:
            done = f"{task.elapsed:.0f} s"
        return f"{task.description}: {done} {task.fields['note']}".rstrip()


@contextlib.contextmanager
def progress(label: str, total: float | None) -> Iterator[ProgressBar]:
    bar = ProgressBar(label, total)
    with bar.shown():
        yield bar


def show(
    as_json: bool, result: Mapping[str, Any], title: str, rows: Sequence[Sequence[object]], header: Sequence[str] = ()
) -> None:
    """Print `result` as JSON, or else the title and a table of the rows."""
    if as_json:
        print(json.dumps(result))
        return
    from rich.console import Console
    from rich.table import Table

    table = Table(*header, box=None, show_header=bool(header), padding=(0, 0, 0, 2))
    for row in rows:
        table.add_row(*map(str, row))
    console = Console(markup=False, highlight=False, emoji=False, width=None if sys.stdout.isatty() else 200)
    console.print(title, style="bold", soft_wrap=True)
    console.print(table)


def score_name(name: str) -> str:
    return "CFE" if name == "cfe" else name


def count(number: int, noun: str) -> str:
    return f"1 {noun}" if number == 1 else f"{number:,} {noun}s"
