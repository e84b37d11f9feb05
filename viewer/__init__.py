"""Turns flight records and learning curves into pages and tables."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .tables import FlightTables, load_flight

__all__ = ["FlightTables", "load_flight"]


def __getattr__(name: str) -> Any:
    """Import on first use, so that no command waits for pandas."""
    if name in __all__:
        return getattr(import_module(".tables", __name__), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
