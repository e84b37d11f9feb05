"""Plays a world for onboard processes, starts local swarms, and evaluates policy files."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .evaluation import evaluate
    from .hil import fly

__all__ = ["evaluate", "fly"]

_MODULES = {"evaluate": ".evaluation", "fly": ".hil"}


def __getattr__(name: str) -> Any:
    """Import on first use, so that neither `covey --help` nor a node waits for the worlds."""
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_MODULES[name], __name__), name)
