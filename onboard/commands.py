"""The commands that work on a vehicle, where only this package is installed."""

import argparse
from collections.abc import Sequence
from pathlib import Path

from .command_line import Commands, Handler, Parser, add_command, rate, run, whole
from .policy.backends import NAMES


def main(arguments: Sequence[str] | None = None) -> int:
    parser = Parser(prog="python -m covey.onboard", description="The part of Covey that runs on a UAV.")
    commands = parser.add_subparsers(metavar="COMMAND")
    add_node(commands)
    add_bench(commands)
    add_keygen(commands)
    return run(parser, arguments)


def add_node(commands: Commands) -> None:
    parser = add_command(commands, "node", "Fly one UAV of a swarm.", "covey node swarm.toml --agent 7", _node)
    parser.add_argument("swarm", metavar="SWARM", type=Path, help="the swarm file")
    parser.add_argument("--agent", type=whole(0, 2**32 - 1), required=True, help="this UAV's index in the swarm file")
    parser.add_argument("--key", type=Path, metavar="FILE", help="this UAV's secret key, if the swarm has keys")
    parser.add_argument("--control", type=Path, metavar="SOCKET", help="report status and take orders on this socket")
    parser.add_argument("--launched", action="store_true", help=argparse.SUPPRESS)


def _node(options: argparse.Namespace) -> None:
    import logging

    from .node.process import run_node

    # The nodes that `covey hil` launches share its terminal, so they speak only of trouble.
    logging.basicConfig(level=logging.WARNING if options.launched else logging.INFO, format="%(message)s")
    run_node(options.swarm, options.agent, options.key, options.launched, options.control)


def add_keygen(commands: Commands) -> None:
    summary = "Write a secret key for a swarm's links, and print its public key."
    parser = add_command(commands, "keygen", summary, "covey keygen uav7.key", _keygen)
    parser.add_argument("file", metavar="FILE", type=Path, help="where to write the secret key")


def _keygen(options: argparse.Namespace) -> None:
    from .radio.keys import make_key

    print(make_key(options.file))


def _bench_as_json(options: argparse.Namespace) -> None:
    import msgspec

    from .policy.bench import bench

    report = bench(options.policy, options.backend, options.rate, options.ticks, lambda done: None)
    print(msgspec.json.encode(report).decode())


def add_bench(commands: Commands, handler: Handler = _bench_as_json) -> None:
    """A vehicle has nothing to draw tables with, so there the result is always JSON."""
    summary = "Time one UAV's tick on this machine."
    parser = add_command(commands, "bench", summary, "covey bench policy.covey --rate 10", handler)
    add = parser.add_argument
    add("policy", metavar="POLICY", nargs="?", default="uav-mbs", help="a file or a shipped policy (default: uav-mbs)")
    add("--backend", choices=NAMES, help="time only this back end (default: all that work here)")
    add("--rate", type=rate, default=20.0, metavar="HZ", help="the flight's rate, for the paced runs (default: 20)")
    add("--ticks", type=whole(1, 10**6), default=50, metavar="N", help="the ticks in each paced run (default: 50)")
    add("--json", action="store_true", help="print one JSON object instead of a table")
