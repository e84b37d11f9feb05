"""Calls the user's function that `covey export MODULE:FACTORY` names, for the arguments of `export_module`."""

import inspect
import operator
from collections.abc import Mapping, Sequence
from typing import Any

from ..onboard.errors import CoveyError, unknown
from ..worlds.factory import import_factory, users_code
from .api import export_module

_NOT_FROM_A_FACTORY = "out", "force", "progress"


def module_arguments(name: str, layer_names: Sequence[str] = ()) -> dict[str, Any]:
    """The factory returns `(network, example)`, or a dict of `export_module`'s arguments.

    `layer_names` are attributes of the network, such as "attend" or "blocks.0", and are added to its `layers`.
    """
    with users_code(name):
        made = import_factory(name, kind="model")()
    if isinstance(made, tuple) and len(made) == 2:
        made = {"network": made[0], "example": made[1]}
    if not isinstance(made, Mapping) or not made.keys() >= {"network", "example"}:
        raise CoveyError(
            f"{name} returned a {type(made).__name__}. It must return (network, example), or a dict of export_module's "
            'arguments, such as {"network": network, "example": (observation, graph), "r_com": 3.0}.'
        )
    known = [key for key in inspect.signature(export_module).parameters if key not in _NOT_FROM_A_FACTORY]
    for key in made:
        if key not in known:
            raise CoveyError(f"{name}: {unknown('key', str(key), known)}")
    arguments = dict(made)
    if layer_names:
        arguments["layers"] = [*made.get("layers", ()), *(_layer(made["network"], each) for each in layer_names)]
    return arguments


def _layer(network: Any, name: str) -> Any:
    try:
        return operator.attrgetter(name)(network)
    except AttributeError:
        members = network.named_modules() if hasattr(network, "named_modules") else ()
        raise unknown("layer", name, [path for path, _ in members if path]) from None
