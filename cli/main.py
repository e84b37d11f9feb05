"""The list of commands."""

import argparse
from collections.abc import Sequence

from ..onboard import commands as onboard
from ..onboard.command_line import Parser, run
from . import bench, deploy, evaluate, explain, export, hil, replay, sweep, train, view
from .options import announce_sites


def main(arguments: Sequence[str] | None = None) -> int:
    announce_sites()
    return run(make_parser(), arguments)


def make_parser() -> Parser:
    parser = Parser(
        prog="covey",
        description="Take a swarm policy from training to a fleet of UAVs.",
        epilog="example:\n  covey hil",
    )
    parser.add_argument("--version", action=_PrintVersion, nargs=0, help="show Covey's version and exit")
    commands = parser.add_subparsers(metavar="COMMAND")
    for module in train, sweep, export, evaluate, hil, replay, view, explain, bench, deploy:
        module.add(commands)
    onboard.add_node(commands)
    onboard.add_keygen(commands)
    return parser


class _PrintVersion(argparse.Action):
    """argparse's own version action would have every command import importlib.metadata."""

    def __call__(self, parser: argparse.ArgumentParser, *rest: object, **named: object) -> None:
        from importlib.metadata import version

        print(f"covey {version('covey')}")
        parser.exit()
