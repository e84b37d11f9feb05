"""`covey eval`."""

import argparse
from functools import partial
from typing import Any

from ..onboard.command_line import Commands, add_command
from . import options as shared
from . import output


def add(commands: Commands) -> None:
    summary = "Score a policy over many episodes, batched."
    parser = add_command(commands, "eval", summary, "covey eval policy.covey --episodes 1000 --loss 0.3", _evaluate)
    what = "a file, a shipped policy, random or scripted (default: the world's shipped policy)"
    parser.add_argument("policy", metavar="POLICY", nargs="?", help=what)
    shared.add_episodes(parser, 200)


def _evaluate(options: argparse.Namespace) -> None:
    from ..onboard.policy.loading import Policy, load_policy
    from ..onboard.policy.policy_file import locate
    from ..sim_bridge.episodes import world_for
    from ..sim_bridge.evaluate import Baseline, evaluate
    from ..worlds import make_world

    name: Any = shared.policy_name(options)
    settings, fixed = shared.read_config(options).get("world"), dict(options.set)
    player: Policy | Baseline
    radio = shared.radio(options)
    if name in shared.BASELINES:
        player, identity = name, name
        new_world = partial(make_world, options.world or "uav-mbs", settings, options.agents, fixed)
    else:
        player = load_policy(locate(name, shared.BASELINES))
        new_world, identity = (
            partial(world_for, player.manifest, options.world, options.agents, settings, fixed),
            player.id,
        )
    spec = new_world().spec
    with output.progress("Playing", options.episodes) as bar:
        scores = evaluate(player, new_world, options.episodes, radio, bar.advance)
    result, rows = output.scores(scores)
    facts = {"policy": identity, "world": spec.name, "agents": spec.agents, "episodes": options.episodes}
    title = f"{name}: {output.count(spec.agents, 'agent')}, {output.count(options.episodes, 'episode')}"
    title += ", 95% intervals" * (options.episodes > 1)
    output.show(options.json, result | facts | {"seed": options.seed}, title, rows)
