"""Learning curves of runs and sweeps. Runs whose settings differ only in the seed are one variant, with a band."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import numpy as np

from ..onboard.errors import CoveyError
from . import folder
from .figures import COUNTS, read_figures

Table = list[dict[str, float]]
"""One run's figures, with a row for each round."""


class Curve(NamedTuple):
    episodes: list[float]
    minutes: list[float]
    steps: list[float]
    mean: list[float]
    lowest: list[float]
    highest: list[float]


def curves(runs: Sequence[Path], points: int) -> dict[str, Curve]:
    """Each figure's curve. The band spans the runs, as far as all of them have come."""
    tables = [table for run in runs if (table := read_figures(run))]
    seconds = min((table[-1]["seconds"] for table in tables), default=0)
    episodes = min((table[-1]["episodes"] for table in tables), default=0)
    tables = [[row for row in table if row["seconds"] <= seconds or row["episodes"] <= episodes] for table in tables]
    names = dict.fromkeys(name for table in tables for row in table for name in row if name not in COUNTS)
    return {name: _curve(tables, name, points) for name in names}


def _curve(tables: Sequence[Table], name: str, points: int) -> Curve:
    """Each run's rounds are averaged in so many equal parts."""
    runs = []
    for table in tables:
        rows = [row for row in table if name in row]
        if rows:
            runs.append([(row["episodes"], row["seconds"] / 60, row.get("total_steps", 0), row[name]) for row in rows])
    parts = min(points, *(len(run) for run in runs))
    averaged = np.array([[part.mean(0) for part in np.array_split(np.array(run), parts)] for run in runs])
    values = averaged[..., -1]
    columns = (*averaged.mean(0).T, values.min(0), values.max(0))
    return Curve(*([float(f"{value:.5g}") for value in column] for column in columns))


def compare(paths: Sequence[Path], points: int = 120) -> list[dict[str, Any]]:
    """The variants among these runs and sweeps, each with its name, its number of seeds and its curves."""
    variants = _runs_by_variant(paths)
    names = [_short_name(runs) for runs in variants]
    found = [
        {
            "name": name if names.count(name) == 1 else _path_name(runs),
            "seeds": len(runs),
            "curves": curves(runs, points),
        }
        for name, runs in zip(names, variants, strict=True)
    ]
    if not any(variant["curves"] for variant in found):
        raise CoveyError(f"{paths[0]} has no figures yet. Wait for its first round.")
    return found


def _runs_by_variant(paths: Sequence[Path]) -> list[list[Path]]:
    variants: dict[bytes, list[Path]] = {}
    for path in paths:
        records = [*path.glob(folder.RECORD), *path.glob(f"*/{folder.RECORD}"), *path.glob(f"*/*/{folder.RECORD}")]
        if not records:
            raise CoveyError(f"{path} is not a flight, a run or a sweep. Give a folder that was some command's --out.")
        for run in sorted(record.parent for record in records):
            record, settings = folder.describe(run)
            shared = settings.flat() | dict.fromkeys(("seed", *folder.HARDWARE_SETTINGS))
            runs = variants.setdefault(msgspec.json.encode([record.world, shared]), [])
            if run.resolve() not in runs:
                runs.append(run.resolve())
    return list(variants.values())


def _is_in_sweep(run: Path) -> bool:
    return run.name.startswith("seed-")


def _short_name(runs: list[Path]) -> str:
    if _is_in_sweep(runs[0]):
        return runs[0].parent.name.replace("_", " ")
    names = [run.name for run in runs]
    return ", ".join(names if len(names) <= 3 else [*names[:3], "…"])


def _path_name(runs: list[Path]) -> str:
    return os.path.relpath(runs[0].parent if _is_in_sweep(runs[0]) else runs[0])
