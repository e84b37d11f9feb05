"""A finished sweep's table and curves."""

import csv
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ...onboard.errors import CoveyError
from ...worlds.summary import Estimate, estimate
from ..curves import curves
from ..figures import CSV, read_figures
from .trials import Trial

COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
"""Okabe and Ito's, which colour-blind readers can tell apart."""
LINE_STYLES = ("-", "--", ":", "-.")
CURVE_POINTS = 20


class Row(NamedTuple):
    variant: str
    seeds: int
    episodes: int
    """How many episodes a run trained on, as the mean over the seeds."""
    scores: dict[str, Estimate]


def tabulate(trials: Sequence[Trial]) -> list[Row]:
    """Intervals are over the seeds; with one seed, over its test episodes."""
    rows = []
    for variant, runs in _by_variant(trials).items():
        tests = [run.scores() for run in runs]
        if len(tests) == 1:
            scores = {name: estimate(values) for name, values in tests[0].items()}
        else:
            scores = {name: estimate([np.mean(test[name]) for test in tests]) for name in tests[0]}
        episodes = round(np.mean([_episodes_trained(run.folder) for run in runs]))
        rows.append(Row(variant, len(runs), episodes, scores))
    return rows


def write_table(rows: Sequence[Row], path: Path) -> None:
    header = ["variant", "seeds", "episodes"]
    for name in rows[0].scores:
        header += [name, f"{name}_ci95"]
    with path.open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(header)
        for row in rows:
            cells = [row.variant, row.seeds, row.episodes]
            for score in row.scores.values():
                cells += [f"{score.mean:.4f}", "" if score.margin is None else f"{score.margin:.4f}"]
            writer.writerow(cells)


def draw_curves(trials: Sequence[Trial], score: str, path: Path) -> None:
    """The score in training, as a mean over seeds and over each twentieth of the budget."""
    from matplotlib.figure import Figure

    unit = "minutes" if trials[0].settings.budget.minutes else "episodes"
    figure = Figure(figsize=(9, 4.8), layout="constrained")
    axes = figure.add_subplot()
    for index, (variant, runs) in enumerate(_by_variant(trials).items()):
        curve = curves([run.folder for run in runs], CURVE_POINTS)[score][unit]
        style = LINE_STYLES[index // len(COLOURS) % len(LINE_STYLES)]
        axes.plot(getattr(curve, unit), curve.mean, style, color=COLOURS[index % len(COLOURS)], label=variant)
    axes.set(xlabel=f"{unit} of training", ylabel=f"{score} while training")
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.25)
    figure.legend(loc="outside right center", frameon=False)
    figure.savefig(path, dpi=110)


def _episodes_trained(run: Path) -> float:
    rows = read_figures(run)
    if not rows:
        raise CoveyError(f"{run} has lost its {CSV}. Copy it again, or remove that run to train it anew.")
    return rows[-1]["episodes"]


def _by_variant(trials: Sequence[Trial]) -> dict[str, list[Trial]]:
    variants: dict[str, list[Trial]] = {}
    for trial in trials:
        variants.setdefault(trial.variant, []).append(trial)
    return variants
