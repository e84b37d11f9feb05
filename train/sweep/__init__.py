"""Many runs on Ray: seeds × variants of the settings, and a table that compares them."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from ...onboard.errors import require
from ..request import Request
from . import cluster, report
from .trials import Variants, comparison, grid, plan


def run_sweep(
    request: Request,
    out: Path,
    *,
    seeds: int,
    vary: Mapping[str, Sequence[Any]],
    compare: bool,
    test_episodes: int,
    address: str | None,
    progress: Callable[[float, int], object],
) -> list[report.Row]:
    """Finish every run of a sweep, and write its `results.csv` and `curves.png`.

    The keywords are the flags of `covey sweep`. `progress` is told how many runs' worth is done, and of how many.
    """
    require("train", "ray")
    world = request.world
    variants: Variants = {"": {}}
    if compare:
        variants = comparison(world.spec, request.given)
    if address:
        cluster.check_reachable(address)
    trials = plan(out, world.spec, request.given, grid(variants, vary), seeds)
    cluster.run_all(trials, test_episodes, address, lambda done: progress(done, len(trials)))
    rows = report.tabulate(trials)
    report.write_table(rows, out / "results.csv")
    report.draw_curves(trials, world.headline, out / "curves.png")
    return rows
