"""All that runs on a UAV. This package needs neither torch nor numba. Begin at `node/loop.py`."""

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
        for module_name in (".policy.message", ".policy.pilot", ".policy.loading"):
            module = import_module(module_name, __name__)
            if hasattr(module, name):
                return getattr(module, name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
