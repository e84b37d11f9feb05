"""Learning curves of runs and sweeps. Runs whose settings differ only in the seed are one variant, with a band."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import numpy as np

from ..onboard.errors import CoveyError
from ..onboard.policy.world_spec import Array
from . import folder
from .figures import COUNTS, read_figures

AXES = ("episodes", "minutes", "steps")

Table = list[dict[str, float]]
"""One run's figures, with a row for each round."""


class Curve(NamedTuple):
    episodes: list[float]
    minutes: list[float]
    steps: list[float]
    mean: list[float]
    lowest: list[float]
    highest: list[float]


def curves(runs: Sequence[Path], points: int) -> dict[str, dict[str, Curve]]:
    """Each figure's curve on each of AXES."""
    tables = [read_figures(run) for run in runs]
    names = dict.fromkeys(name for table in tables for row in table for name in row if name not in COUNTS)
    found = {}
    for name in names:
        smoothed = [_smoothed(table, name, points) for table in tables if any(name in row for row in table)]
        found[name] = {axis: _aligned(smoothed, column, points) for column, axis in enumerate(AXES)}
    return found


def _smoothed(table: Table, name: str, points: int) -> Array:
    """One run's rounds, averaged in so many equal parts at most: rows of AXES and then the figure."""
    rows = [
        (row["episodes"], row["seconds"] / 60, row.get("total_steps", 0), row[name]) for row in table if name in row
    ]
    return np.array([part.mean(0) for part in np.array_split(np.array(rows), min(points, len(rows)))])


def _aligned(runs: Sequence[Array], column: int, points: int) -> Curve:
    """The runs are compared at the same values of one axis.

    A run that has ended keeps its last value, so that on every axis the curve ends at the mean of the runs' own ends.
    """
    all_have_begun = max(run[0, column] for run in runs)
    grid = np.unique(np.concatenate([run[:, column] for run in runs]))
    grid = grid[grid >= all_have_begun]
    if len(grid) > points:
        grid = np.linspace(grid[0], grid[-1], points)
    sampled = np.array([[np.interp(grid, run[:, column], values) for values in run.T] for run in runs])
    means = sampled.mean(0)
    means[column] = grid
    columns = (*means, sampled[:, -1].min(0), sampled[:, -1].max(0))
    return Curve(*([float(f"{value:.6g}") for value in column] for column in columns))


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
