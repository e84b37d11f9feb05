"""Flags that mean the same in several commands."""

import argparse
import ast
import contextlib
import json
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..onboard.command_line import Parser, number, whole
from ..onboard.errors import CoveyError, unknown
from ..onboard.files.settings import read_toml
from ..train.settings import Settings
from ..worlds import NAMES, is_own
from ..worlds.tasks import TASKS

if TYPE_CHECKING:
    from ..onboard.radio.model import Radio

WORLDS = f"{', '.join([*NAMES, *TASKS])}, or your own MODULE:FACTORY"

BASELINES = "random", "scripted"
probability = number(float, 0, 1, "a probability (write 0.3 for 30%)")


def add_json(parser: Parser) -> None:
    parser.add_argument("--json", action="store_true", help="print one JSON object instead of a table")


def add_world_settings(parser: Parser) -> None:
    add, words = parser.add_argument, "one of the world's settings, such as r_com=25 or site=users.csv; may repeat"
    add("--agents", type=whole(1, 1000), metavar="N", help="the team's size; the map keeps its density")
    add("--set", type=_setting, action="append", default=[], metavar="NAME=VALUE", help=words)


def _setting(text: str) -> tuple[str, Any]:
    name, equals, value = text.partition("=")
    if not equals:
        raise argparse.ArgumentTypeError(f"{text!r} is not of the form NAME=VALUE")
    name = name.strip().replace("-", "_")
    for read in ast.literal_eval, json.loads:  # Python's False, .5 and 47.4,8.5, and TOML's false
        with contextlib.suppress(ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
            if isinstance(parsed := read(value.strip()), int | float | str | list | tuple):
                return name, parsed
    return name, value


def read_config(options: argparse.Namespace) -> dict[str, Any]:
    """The settings file. A site's path is relative to the file that names it."""
    file = read_toml(options.config) if options.config else {}
    if misplaced := [key for key in file if key not in Settings.__struct_fields__]:
        error = unknown("setting", misplaced[0], Settings.__struct_fields__)
        raise CoveyError(f"{options.config}: {error} The world's own go under [world].")
    table = file.get("world", {})
    if not isinstance(table, dict):
        raise CoveyError(f"{options.config} has world = {table!r}. [world] is a table of the world's settings.")
    if isinstance(site := table.get("site"), str) and site:
        table["site"] = str(options.config.parent / site)
    return file


def add_episodes(parser: Parser, episodes: int) -> None:
    """What `eval` and `hil` both take, so that they can play the same episodes."""
    add = parser.add_argument
    add("--episodes", type=whole(1, 10**7), default=episodes, metavar="N", help=f"how many (default: {episodes})")
    add("--seed", type=whole(0, 2**32 - 1), default=0, metavar="S", help="seeds the episodes, actions and radio")
    add("--world", help=f"{WORLDS} (default: the policy's)")
    add("--config", type=Path, metavar="FILE", help="a settings file, of which the [world] table is used")
    add_world_settings(parser)
    add_json(parser)
    add = parser.add_argument_group("the radio model").add_argument
    add("--loss", type=probability, default=0.0, metavar="P", help="the chance that a message is lost")
    add("--burst", type=whole(1, 1 << 20), default=1, metavar="TICKS", help="with --loss, lose this long at a time")
    add("--delay", type=probability, default=0.0, metavar="P", help="the chance of each further tick's delay")
    add("--partition", type=probability, default=0.0, metavar="P", help="the share of time that the swarm is split")


def policy_name(options: argparse.Namespace) -> str:
    if options.policy is None and options.world not in (None, *NAMES):
        if not is_own(options.world) and options.world not in TASKS:
            raise unknown("world", options.world, [*NAMES, *TASKS])
        raise CoveyError(f"Covey ships no policy for {options.world}. Name the file that `covey export` made.")
    return str(options.policy or options.world or "uav-mbs")


def radio(options: argparse.Namespace) -> "Radio":
    from ..onboard.radio.model import Radio

    if options.burst > 1 and not options.loss:
        raise CoveyError(f"--burst {options.burst} only says how losses bunch. Add --loss for their rate.")
    return Radio(options.loss, options.burst, options.delay, options.partition, options.seed)


def add_assume_disarmed(parser: Parser) -> None:
    words = "go on although this vehicle's node cannot say whether it is armed; may repeat"
    parser.add_argument("--assume-disarmed", action="append", default=[], metavar="NAME", help=words)


def add_sortie(parser: Parser) -> None:
    words = "in fetched logs, which power-up, counting back (default: 1, the latest)"
    parser.add_argument("--sortie", type=whole(1, 10**6), default=1, metavar="N", help=words)
