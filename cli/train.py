"""`covey train`."""

import argparse
import shlex
import signal
from datetime import timedelta
from pathlib import Path
from typing import Any, get_args

from ..onboard.command_line import Commands, Parser, add_command
from ..train import Interrupted, RoundReport, TrainedRun, train
from ..train.settings import GROUPS, SETTING_NAMES
from . import output
from .options import WORLDS, add_json, add_world_settings, announce_sites

COMMON_SETTINGS = ("minutes", "episodes", "algo", "preset", "seed")
"""These lead the help, with --out, --resume, --agents, --set and --config."""


def add(commands: Commands) -> None:
    example = "covey train uav-mbs --out runs/first --minutes 3"
    parser = add_command(commands, "train", "Train a policy.", example, _train)
    parser.usage = "%(prog)s WORLD --out RUN [options]"
    parser.add_argument("--out", type=Path, required=True, metavar="RUN", help="the run's new folder")
    parser.add_argument("--resume", action="store_true", help="go on with that run, to its own budget or a new one")
    add_settings(parser)


def add_settings(parser: Parser) -> None:
    """Add a flag for each setting. Their values stay text until `resolve` checks them."""
    parser.add_argument("world_name", metavar="WORLD", help=WORLDS)
    flags = {}
    for group in GROUPS.values():
        defaults = group()
        for name, annotation in group.__annotations__.items():
            flags[name] = _flag_options(annotation, getattr(defaults, name))

    for name in COMMON_SETTINGS:
        parser.add_argument(_flag(name), **flags.pop(name))
    add_world_settings(parser)
    parser.add_argument("--config", type=Path, metavar="FILE", help="settings as TOML; flags go on top")
    add_json(parser)
    for title, group in GROUPS.items():
        section = parser.add_argument_group(f"{title} settings", group.__doc__)
        for name in group.__struct_fields__:
            if name in flags:
                section.add_argument(_flag(name), **flags[name])
    parser.epilog = f"Values in brackets are those of the fast preset for uav-mbs.\n\n{parser.epilog}"


def given_settings(options: argparse.Namespace) -> dict[str, Any]:
    return {name: value for name, value in vars(options).items() if name in SETTING_NAMES}


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def _flag_options(annotation: Any, default: object) -> dict[str, Any]:
    kind, meta = get_args(annotation)
    options = {"default": argparse.SUPPRESS, "help": f"{meta.description} ({default})".replace("%", "%%")}
    if kind is bool:
        return options | {"action": argparse.BooleanOptionalAction}
    return options | {"metavar": {int: "N", float: "X"}.get(kind, "NAME")}


def _train(options: argparse.Namespace) -> int:
    from ..train.watchdog import killed_if_stuck

    announce_sites()
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a script's background job starts with it ignored
    with killed_if_stuck(), output.progress("Training", 1) as bar:

        def show_round(report: RoundReport) -> None:
            note = f"{report.episodes:,} episodes, {output.score_name(report.score_name)} {report.score:.3f}"
            bar.update(note=note)

        try:
            run = train(
                options.world_name,
                out=options.out,
                agents=options.agents,
                set=dict(options.set),
                config=options.config,
                resume=options.resume,
                progress=lambda done, total: bar.update(completed=done),
                on_round=show_round,
                **given_settings(options),
            )
        except Interrupted as interruption:
            run = interruption.run
    _show(run, options)
    return 0 if run.finished else 130


def _show(run: TrainedRun, options: argparse.Namespace) -> None:
    out = str(run.folder)
    duration = timedelta(seconds=round(run.minutes * 60))
    rows = [
        ("trained", f"{output.count(run.episodes, 'episode')} and {output.count(run.updates, 'update')} in {duration}")
    ]
    if run.best is not None:
        episodes = output.count(run.settings.learner.validation, "validation episode")
        rows.append((f"best {output.score_name(run.score_name)}", f"{run.best:.4f} over {episodes}"))

    resume = shlex.join(["covey", "train", options.world_name, "--out", out, "--resume"])
    if not run.finished:
        title = f"Interrupted, and saved {out}"
        rows.append(("next", resume))
    elif not run.updates:
        title = f"The budget of {out} ended before the first update, so its weights are untrained"
        rows.append(("next", f"{resume}, with a larger budget"))
    else:
        title = f"Finished {out}"
        rows.append(("next", shlex.join(["covey", "export", out, "--out", f"{run.folder.name}.covey"])))
    result = {
        "out": out,
        "finished": run.finished,
        "episodes": run.episodes,
        "updates": run.updates,
        "minutes": run.minutes,
        "best": run.best,
    }
    output.show(options.json, result, title, rows)
