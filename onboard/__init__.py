"""All that runs on a UAV. Needs neither torch nor numba."""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

from .errors import CoveyError, NotFinite

if TYPE_CHECKING:
    from .policy.loading import Policy, load_policy
    from .policy.message import Message
    from .policy.pilot import Decision, Pilot, PilotState

# Unless this is set before its import, ONNX Runtime reports its use to Microsoft.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

__all__ = ["CoveyError", "Decision", "Message", "NotFinite", "Pilot", "PilotState", "Policy", "load_policy"]


def __getattr__(name: str) -> Any:
    """Import on first use, so that `covey --help` does not wait for numpy."""
    if name in __all__:
        for module in (".policy.message", ".policy.pilot", ".policy.loading"):
            if hasattr(found := import_module(module, __name__), name):
                return getattr(found, name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
