"""Scenarios of VMAS, the vectorised multi-agent simulator (Bettini et al., 2022), as worlds.

Importing this package imports neither VMAS nor torch.
"""

import sys
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

from ...onboard.errors import require

if TYPE_CHECKING:
    from ...onboard.policy.world_spec import WorldSpec
    from ..contract import World


def is_scenario(thing: object) -> bool:
    """Whether a user's factory has made a scenario. If so, the user's code has imported VMAS."""
    module = sys.modules.get("vmas.simulator.scenario")
    return module is not None and isinstance(thing, module.BaseScenario)


def make_vmas_world(
    name: str,
    settings: Mapping[str, Any],
    trained: "WorldSpec | None",
    make_scenario: Callable[[], Any] | None = None,
    factory_arguments: Mapping[str, Any] | None = None,
) -> "World":
    """The world vmas/SCENARIO, or a user's scenario whose factory has taken `factory_arguments` from the settings."""
    require("vmas")
    from .simulator import Recipe, stock_scenario
    from .world import VmasWorld

    recipe = Recipe(make_scenario or stock_scenario(name.removeprefix("vmas/")), settings, factory_arguments or {})
    return VmasWorld(name, recipe, trained)
