"""Means with 95% confidence intervals."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

_STUDENT_T = (12.706, 4.303, 3.182, 2.776, 2.571)
"""The 97.5% quantile of Student's t for 1 to 5 degrees of freedom. scipy has it too, but is not a dependency."""


class Estimate(NamedTuple):
    mean: float
    margin: float | None
    """Half the interval's width. One sample has none."""

    def __str__(self) -> str:
        has_fine_margin = 0 < (self.margin or 0) < 0.1
        places = 4 if abs(self.mean) < 10 or has_fine_margin else 1
        return " ± ".join(f"{part:,.{places}f}" for part in self if part is not None)


def estimate(samples: ArrayLike) -> Estimate:
    values = np.asarray(samples, np.float64)
    if len(values) == 1:
        return Estimate(float(values[0]), None)
    margin = _t_quantile(len(values) - 1) * float(values.std(ddof=1)) / math.sqrt(len(values))
    return Estimate(float(values.mean()), margin)


def summarise(by_episode: Mapping[str, ArrayLike]) -> dict[str, Any]:
    """Each score's mean under its name, and under `ci95` each one's margin, as `--json` prints them."""
    estimates = {name: estimate(values) for name, values in by_episode.items()}
    means = {name: value.mean for name, value in estimates.items()}
    return means | {"ci95": {name: value.margin for name, value in estimates.items()}}


def estimates_in(summary: Mapping[str, Any]) -> dict[str, Estimate]:
    """The scores in a result that `summarise` made, for a table."""
    return {name: Estimate(summary[name], margin) for name, margin in summary["ci95"].items()}


def _t_quantile(degrees_of_freedom: int) -> float:
    if degrees_of_freedom <= len(_STUDENT_T):
        return _STUDENT_T[degrees_of_freedom - 1]
    n = degrees_of_freedom  # past the table, this series in 1/n is within 0.2%
    return 1.95996 + 2.37227 / n + 2.8225 / n**2 + 2.5558 / n**3
