"""What `covey` and `python -m covey.onboard` share: the parser, checked values, and how a command ends."""

import argparse
import math
import os
import re
import signal
import sys
from collections.abc import Callable, Sequence
from typing import Any, NoReturn, TypeAlias

from .errors import CoveyError, unknown

Commands: TypeAlias = "argparse._SubParsersAction[Parser]"
Handler = Callable[[argparse.Namespace], int | None]
"""Runs a command. It returns the exit code, or None for 0."""

USAGE_EXIT_CODE = 2


class Parser(argparse.ArgumentParser):
    def __init__(self, **options: Any) -> None:
        super().__init__(formatter_class=argparse.RawDescriptionHelpFormatter, allow_abbrev=False, **options)

    def error(self, message: str) -> NoReturn:
        self.exit(USAGE_EXIT_CODE, f"{self.prog}: {message}. See `{self.prog} --help`.\n")


def add_command(commands: Commands, name: str, summary: str, example: str, handler: Handler) -> Parser:
    parser = commands.add_parser(name, help=summary, description=summary, epilog=f"example:\n  {example}")
    parser.set_defaults(handler=handler, parser=parser)
    return parser


def number(kind: type[int] | type[float], low: float, high: float, meaning: str) -> Callable[[str], Any]:
    """An argparse type for a number from `low` to `high`. `meaning` names it in the message, as in "a rate in Hz"."""

    def parse(text: str) -> float:
        try:
            value = kind(text)
        except ValueError:
            value = math.nan
        if not low <= value <= high:
            raise argparse.ArgumentTypeError(f"{text!r} is not {meaning} from {low} to {high}")
        return value

    return parse


def whole(low: int, high: int) -> Callable[[str], Any]:
    """An argparse type for a whole number from `low` to `high`."""
    return number(int, low, high, "a whole number")


rate = number(float, 0.01, 1000, "a rate in Hz")


def run(parser: Parser, arguments: Sequence[str] | None) -> int:
    """Run the command that the arguments name, and return its exit code. A user's mistake gets no traceback."""
    options, unparsed = parser.parse_known_args(arguments)
    if "handler" not in options:
        if unparsed:
            parser.error(f"unexpected argument {unparsed[0]!r}")
        parser.print_help()
        return USAGE_EXIT_CODE

    def fail(message: str, code: int = 1) -> int:
        print(f"{options.parser.prog}: {message}", file=sys.stderr)
        return code

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        if unparsed:
            _refuse_argument(options.parser, unparsed[0])
        code = options.handler(options) or 0
        sys.stdout.flush()
        return code
    except BrokenPipeError:  # as after `| head`. Python would complain again as it flushes at exit
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 128 + signal.SIGPIPE
    except MemoryError as error:
        return fail(f"This machine has too little memory ({error}). Use fewer agents or steps.")
    except CoveyError as error:
        return fail(str(error))
    except OSError as error:
        return fail(f"{error.filename}: {error.strerror}." if error.filename else f"{error}.")
    except KeyboardInterrupt as interruption:  # a command may say in it what state it has left things in
        return fail(str(interruption) or "Interrupted.", 128 + signal.SIGINT)


def _refuse_argument(parser: Parser, argument: str) -> NoReturn:
    if argument.startswith("--"):
        flag, _, _ = argument.partition("=")
        raise unknown("option", flag, re.findall(r"--[\w-]+", parser.format_help()))
    parser.error(f"unexpected argument {argument!r}")
