"""Flags that mean the same in several commands."""

import argparse
import ast
import contextlib
import json
import logging
import sys
from pathlib import Path
from typing import Any

from ..onboard.command_line import Parser, number, whole
from ..sim_bridge.scenario import LIMITS
from ..worlds import NAMES
from ..worlds.single_agent import TASKS

WORLDS = f"{', '.join([*NAMES, *TASKS])}, vmas/SCENARIO, or your own MODULE:FACTORY"

probability = number(float, 0, 1, "a probability (write 0.3 for 30%)")


def add_json(parser: Parser) -> None:
    parser.add_argument("--json", action="store_true", help="print one JSON object instead of a table")


def add_world_settings(parser: Parser) -> None:
    parser.add_argument(
        "--agents", type=whole(*LIMITS["agents"]), metavar="N", help="the team's size; the map keeps its density"
    )
    parser.add_argument(
        "--set",
        type=_setting,
        action="append",
        default=[],
        metavar="NAME=VALUE",
        help="one of the world's settings, such as r_com=25 or site=users.csv; may repeat",
    )


def _setting(text: str) -> tuple[str, Any]:
    name, equals, value = text.partition("=")
    if not equals:
        raise argparse.ArgumentTypeError(f"{text!r} is not of the form NAME=VALUE")
    name = name.strip().replace("-", "_")
    for read in ast.literal_eval, json.loads:  # Python's False, .5 and 47.4,8.5, and TOML's false
        with contextlib.suppress(ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
            parsed = read(value.strip())
            if isinstance(parsed, int | float | str | list | tuple):
                return name, parsed
    return name, value


def add_episodes(parser: Parser, default: int) -> None:
    """Add the flags that `eval` and `hil` both take, so that they can play the same episodes."""
    add = parser.add_argument
    add(
        "--episodes",
        type=whole(*LIMITS["episodes"]),
        default=default,
        metavar="N",
        help=f"how many (default: {default})",
    )
    add("--seed", type=whole(*LIMITS["seed"]), default=0, metavar="S", help="seeds the episodes, actions and radio")
    add("--world", help=f"{WORLDS} (default: the policy's)")
    add("--config", type=Path, metavar="FILE", help="a settings file, of which the [world] table is used")
    add_world_settings(parser)
    add_json(parser)
    _add_radio_model(parser)


def _add_radio_model(parser: Parser) -> None:
    add = parser.add_argument_group("the radio model").add_argument
    ticks = whole(*LIMITS["burst"])
    add("--loss", type=probability, default=0.0, metavar="P", help="the chance that a message is lost")
    add("--burst", type=ticks, default=1, metavar="TICKS", help="with --loss, lose this long at a time")
    add("--delay", type=probability, default=0.0, metavar="P", help="the chance of each further tick's delay")
    add("--partition", type=probability, default=0.0, metavar="P", help="the share of time that the swarm is split")


def scenario_keywords(options: argparse.Namespace) -> dict[str, Any]:
    """The policy and the flags of `add_episodes`, as keyword arguments for `evaluate` or `fly`."""
    names = "policy", "episodes", "seed", "world", "config", "agents", "loss", "burst", "delay", "partition"
    return {name: getattr(options, name) for name in names} | {"set": dict(options.set)}


def add_assume_disarmed(parser: Parser) -> None:
    parser.add_argument(
        "--assume-disarmed",
        action="append",
        default=[],
        metavar="NAME",
        help="go on although this vehicle's node cannot say whether it is armed; may repeat",
    )


def announce_sites() -> None:
    """From now on, say on standard error what was found in each site file that is read."""
    logger = logging.getLogger("covey.onboard.tasks.site")
    logger.setLevel(logging.INFO)
    logger.handlers = [_PrintOnce()]
    logger.propagate = False


class _PrintOnce(logging.Handler):
    """Prints each distinct message once. A command may read the same site for each of its threads."""

    def __init__(self) -> None:
        super().__init__()
        self._printed: set[str] = set()

    def emit(self, record: logging.LogRecord) -> None:
        message = record.getMessage()
        if message not in self._printed:
            self._printed.add(message)
            print(message, file=sys.stderr)  # looked up now, because a progress bar replaces sys.stderr
