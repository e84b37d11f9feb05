"""The first code that a vehicle runs. It makes the installer's other modules importable from memory."""

from __future__ import annotations

import importlib
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType


class MemoryImporter:
    """A finder and loader for `sys.meta_path`. The packages above the given modules are empty."""

    def __init__(self, sources: dict[str, str]) -> None:
        self._sources = sources

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if name.partition(".")[0] != "covey":
            return None
        return ModuleSpec(name, self, is_package=name not in self._sources)  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        """Python makes the module in its usual way."""

    def exec_module(self, module: ModuleType) -> None:
        source = self._sources.get(module.__name__, "")
        exec(compile(source, module.__name__, "exec"), module.__dict__)


def load_and_serve(sources: dict[str, str]) -> None:
    sys.meta_path.insert(0, MemoryImporter(sources))
    importlib.import_module("covey.deploy.installer.server").serve()
