"""How the installer runs a command, writes a file, and refuses a request."""

from __future__ import annotations

import os
import subprocess
from pathlib import Path

MAX_QUOTED_CHARACTERS = 300


class Refusal(Exception):
    """A request that the vehicle cannot carry out. Its message is for the operator."""


def run(*command: str, stdin: str = "", timeout_s: float = 900) -> subprocess.CompletedProcess[str]:
    """A command that is missing or hangs fails like any other."""
    try:
        return subprocess.run(command, input=stdin, capture_output=True, text=True, errors="replace", timeout=timeout_s)
    except (OSError, subprocess.TimeoutExpired) as error:
        return subprocess.CompletedProcess(command, 127, "", str(error))


def last_line(output: str) -> str:
    """The last line of another program's output, short and plain enough to quote in a message."""
    lines = output.strip().splitlines() or [""]
    line = "".join(filter(str.isprintable, lines[-1]))
    if len(line) > MAX_QUOTED_CHARACTERS:
        return line[:MAX_QUOTED_CHARACTERS] + " [...]"
    return line


def failure_cause(process: subprocess.CompletedProcess[str]) -> str:
    return last_line(process.stderr) or f"exit code {process.returncode}"


def write_file(path: Path, text: str, mode: int = 0o600) -> None:
    staged = path.with_name(f"{path.name}.part")
    with os.fdopen(os.open(staged, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, mode), "w") as file:
        file.write(text)
        file.flush()
        os.fsync(file.fileno())
    staged.replace(path)


def read_text(path: str | Path) -> str:
    """A file that cannot be read counts as empty."""
    try:
        return Path(path).read_text(errors="replace")
    except OSError:
        return ""


def sync_disk() -> None:
    run("sync", "--file-system", ".")
