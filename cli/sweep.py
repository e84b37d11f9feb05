"""`covey sweep`."""

import argparse
from pathlib import Path

from ..onboard.command_line import Commands, add_command, whole
from ..train.request import Request
from . import output
from .options import announce_sites
from .train import add_settings, given_settings


def add(commands: Commands) -> None:
    summary = "Train seeds × settings on Ray, and compare them. Run it again to go on."
    example = "covey sweep uav-mbs --out sweeps/width --seeds 3 --vary width=64,96 --minutes 5"
    parser = add_command(commands, "sweep", summary, example, _sweep)
    parser.usage = "%(prog)s WORLD --out FOLDER [options]"
    add = parser.add_argument
    add("--out", type=Path, required=True, metavar="FOLDER", help="for the runs, results.csv and curves.png")
    add("--seeds", type=whole(1, 1000), default=1, metavar="N", help="runs of each variant, from --seed up")
    add("--vary", type=_values, action="append", default=[], metavar="SETTING=A,B", help="values to try; may repeat")
    add("--compare", action="store_true", help="try every learner and ablation; with mrf, its two baselines")
    add("--test-episodes", type=whole(1, 10**6), default=1000, metavar="N", help="to score each run (default: 1000)")
    add("--address", metavar="HOST:PORT", help="a Ray cluster's head (default: start Ray on this machine)")
    add_settings(parser)


def _values(text: str) -> tuple[str, list[str]]:
    name, _, values = text.partition("=")
    if not values:
        raise argparse.ArgumentTypeError(f"{text!r} is not of the form SETTING=A,B")
    return name.strip().replace("-", "_"), [value.strip() for value in values.split(",")]


def _sweep(options: argparse.Namespace) -> None:
    from ..train.sweep import run_sweep

    announce_sites()
    vary: dict[str, list[str]] = {}
    for name, values in options.vary:
        vary.setdefault(name, []).extend(values)
    with output.progress("Training", 1) as bar:
        rows = run_sweep(
            Request(options.world_name, options.config, options.agents, dict(options.set), given_settings(options)),
            options.out,
            seeds=options.seeds,
            vary=vary,
            compare=options.compare,
            test_episodes=options.test_episodes,
            address=options.address,
            progress=lambda done, runs: bar.update(completed=done / runs, note=output.count(runs, "run")),
        )
    variants = [
        {"variant": row.variant, "seeds": row.seeds, "episodes": row.episodes}
        | {name: score.mean for name, score in row.scores.items()}
        | {"ci95": {name: score.margin for name, score in row.scores.items()}}
        for row in rows
    ]
    title = f"{options.out}: means and 95% intervals over {'seeds' if options.seeds > 1 else 'test episodes'}"
    table = [(row.variant, f"{row.episodes:,}", *row.scores.values()) for row in rows]
    output.show(options.json, {"variants": variants}, title, table, ("variant", "episodes", *rows[0].scores))
