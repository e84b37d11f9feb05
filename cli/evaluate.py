"""`covey eval`."""

import argparse

from ..onboard.command_line import Commands, add_command
from . import output
from .options import add_episodes, scenario_keywords


def add(commands: Commands) -> None:
    summary = "Score a policy over many episodes, batched."
    parser = add_command(commands, "eval", summary, "covey eval policy.covey --episodes 1000 --loss 0.3", _evaluate)
    parser.add_argument(
        "policy",
        metavar="POLICY",
        nargs="?",
        help="a file, a shipped policy, random or scripted (default: the world's shipped policy)",
    )
    add_episodes(parser, default=200)


def _evaluate(options: argparse.Namespace) -> None:
    from ..sim_bridge.evaluation import evaluate
    from ..worlds.summary import estimates_in

    with output.progress("Playing", options.episodes) as bar:
        result = evaluate(**scenario_keywords(options), progress=lambda done, total: bar.update(completed=done))
    name = options.policy or result["world"]
    title = f"{name}: {output.count(result['agents'], 'agent')}, {output.count(options.episodes, 'episode')}"
    if options.episodes > 1:
        title += ", 95% intervals"
    rows = [(output.score_name(score), value) for score, value in estimates_in(result).items()]
    output.show(options.json, result, title, rows)
