"""Finds a user's factory, and guards every call into the user's code."""

import contextlib
import inspect
import pkgutil
import re
import sys
import traceback
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import msgspec

from ..onboard.errors import CoveyError


@contextlib.contextmanager
def users_code(world: str) -> Iterator[None]:
    """Keep what the user's code prints out of a command's result, and turn what it raises into one message."""
    try:
        with contextlib.redirect_stdout(sys.stderr):
            yield
    except CoveyError as error:
        raise CoveyError(f"{world}: {error}") from None
    except Exception as error:
        place = _place_of(error, module=world.partition(":")[0])
        raise CoveyError(
            f"{world} raised {type(error).__name__}: {error} (in {place.name}, {place.filename}:{place.lineno})."
        ) from error


def _place_of(error: Exception, module: str) -> traceback.FrameSummary:
    """The innermost frame in the user's module, or else the innermost in any file."""
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if not frame.filename.startswith("<")]
    users_frames = [frame for frame in frames if Path(frame.filename).stem == module.rpartition(".")[2]]
    return (users_frames or frames)[-1]


def import_factory(name: str, kind: str = "world") -> Callable[..., Any]:
    """Import MODULE:FACTORY from Python's path or the current folder. `kind` says what the factory makes."""
    module, _, function = name.partition(":")
    if not re.fullmatch(r"[\w.]+:[\w.]+", name) or module.endswith(".py"):
        raise CoveyError(f"Name the {kind} as MODULE:FACTORY, such as my_{kind}:make for my_{kind}.py in this folder.")
    here = str(Path.cwd())
    if here not in sys.path:
        sys.path.append(here)
    try:
        factory: object = pkgutil.resolve_name(f"{module}:")
    except ModuleNotFoundError as error:
        if not f"{module}.".startswith(f"{error.name}."):
            raise  # the module exists, and one of its own imports failed
        raise CoveyError(f"There is no module {module} in {here} or on Python's path.") from None
    for attribute in function.split("."):
        factory = getattr(factory, attribute, None)
    if not callable(factory):
        raise CoveyError(f"The module {module} has no function {function}.")
    return factory


def named_arguments(factory: Callable[..., Any], settings: Mapping[str, Any]) -> dict[str, Any]:
    """Those of the settings that the factory takes."""
    parameters = inspect.signature(factory).parameters
    takes_any = any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values())
    return {name: value for name, value in settings.items() if takes_any or name in parameters}


def check_arguments(factory: Callable[..., Any], settings: Mapping[str, Any]) -> None:
    """Refuse settings that the factory does not take, and the lack of one that it needs."""
    try:
        inspect.signature(factory).bind(**settings)
    except TypeError as error:
        raise CoveyError(
            f"The world's settings are the factory's arguments, and {dict(settings)} do not fit: {error}."
        ) from None


def check_storable(settings: Mapping[str, Any]) -> None:
    for name, value in settings.items():
        try:
            msgspec.to_builtins(value)
        except TypeError:
            raise CoveyError(
                f"The setting {name} is a {type(value).__name__}, which a run or a policy cannot store. Give plain "
                "numbers, text or lists, or bind it to the factory with functools.partial."
            ) from None
