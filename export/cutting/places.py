"""Finds the layer and the line of the user's code that are running, so that a refusal can name them."""

import inspect
import sys
import traceback
from collections.abc import Iterable, Sequence
from pathlib import Path
from types import CodeType, FrameType
from typing import Any

from torch import nn

from .refusal import CodePlace

_LIBRARIES = ("torch.", "torch_geometric.", f"{__package__}.", "contextlib")


class Places:
    def __init__(self, module: nn.Module, layers: Sequence[Any]) -> None:
        """`layers` are the modules, methods or functions that the user named as reading neighbours."""
        self._names = {id(member): name for name, member in module.named_modules()}
        named = [layer for layer in layers if isinstance(layer, nn.Module)]
        self._graph_layers = {id(member) for layer in named for member in layer.modules()}
        self._graph_layers |= {id(member) for member in module.modules() if _is_message_passing(member)}
        self._graph_functions = {getattr(inspect.unwrap(layer), "__code__", None) for layer in layers}
        self.user_code: set[CodeType] = set()
        """The user's own functions that have been seen running."""

    def current(self) -> CodePlace:
        frames = [frame for frame, _ in traceback.walk_stack(sys._getframe())]
        return self._place((frame, frame.f_lineno) for frame in reversed(frames))

    def of_error(self, error: BaseException) -> CodePlace:
        return self._place(traceback.walk_tb(error.__traceback__))

    def _place(self, frames: Iterable[tuple[FrameType, int]]) -> CodePlace:
        """`frames` run from the outermost inwards. A graph layer is named rather than the modules inside it."""
        layer = ""
        line = ""
        in_graph_layer = False
        for frame, line_number in frames:
            code = frame.f_code
            owner = frame.f_locals.get("self") if code.co_varnames[:1] == ("self",) else None
            if id(owner) in self._names and not in_graph_layer:
                name = self._names[id(owner)]
                kind = type(owner).__name__
                layer = f"the layer `{name}` ({kind})" if name else f"the network ({kind})"
            if not layer:
                continue
            in_graph_layer = in_graph_layer or id(owner) in self._graph_layers or code in self._graph_functions
            if not frame.f_globals.get("__name__", "").startswith(_LIBRARIES) and not _is_generated(frame):
                line = f"{Path(code.co_filename).name}:{line_number}"
                self.user_code.add(code)
        return CodePlace(layer or "the network", line, in_graph_layer)


def _is_message_passing(module: nn.Module) -> bool:
    """PyG is optional, and has been imported already if the network uses it."""
    pyg = sys.modules.get("torch_geometric.nn")
    return pyg is not None and isinstance(module, pyg.MessagePassing)


def _is_generated(frame: FrameType) -> bool:
    """PyG writes each layer's `propagate` to a temporary file, whose lines would tell the user nothing."""
    return str(frame.f_globals.get("__name__")).endswith(("_propagate", "_edge_updater"))
