"""The simulators, their scores and their scripted baselines, and adapters for users' environments.

To add a built-in world, give it a package with `settings.py` and `world.py`, and a line in `_BUILT_IN`.
`contract.py` says what the world's class must do. Its settings' class has the same name followed by `Settings`, and
the methods `spec` and `resized`.
"""

import functools
import os
from collections.abc import Callable, Mapping
from importlib import import_module
from typing import TYPE_CHECKING, Any

from ..onboard.errors import CoveyError, require, unknown
from .single_agent import TASKS, make_task
from .vmas import make_vmas_world

if TYPE_CHECKING:
    from ..onboard.policy.world_spec import WorldSpec
    from .contract import World

_BUILT_IN = {
    "uav-mbs": ("uav_mbs", "UavMbs"),
    "surviving": ("surviving", "Surviving"),
    "pursuit": ("pursuit", "Pursuit"),
    "ctc": ("ctc", "Ctc"),
    "navigation": ("navigation", "Navigation"),
}
"""Each world's package and class. They are imported on use, because importing numba takes 0.3 s."""
NAMES = tuple(_BUILT_IN)

WorldSource = str | Callable[..., Any]
"""A built-in world's name, vmas/SCENARIO, MODULE:FACTORY, or a factory of environments or VMAS scenarios."""
SettingValues = Mapping[str, Any] | None


def is_own(name: str) -> bool:
    """Whether this is a user's MODULE:FACTORY, which must never be imported unless the user has just named it."""
    return ":" in name


def is_vmas(name: str) -> bool:
    """Whether this is vmas/SCENARIO, one of the scenarios that come with VMAS."""
    return name.startswith("vmas/") and not is_own(name)


def world_name(world: WorldSource) -> str:
    """The name that runs and policies store for this world. A factory's is MODULE:FACTORY."""
    if isinstance(world, str):
        return world
    if isinstance(world, functools.partial):
        return world_name(world.func)
    if not callable(world):
        raise CoveyError(
            f"The world cannot be a {type(world).__name__}. Give a world's name, or a function or class that makes a "
            "new environment each time it is called."
        )
    named = world if hasattr(world, "__qualname__") else type(world)
    return f"{named.__module__}:{named.__qualname__}"


def make_world(
    world: WorldSource,
    settings: SettingValues = None,
    agents: int | None = None,
    fixed: SettingValues = None,
    trained: "WorldSpec | None" = None,
) -> "World":
    """Make a world with these settings.

    With `agents`, the world is resized to that team at the same density. The `fixed` settings go on top of the others,
    and are not resized. `trained` describes the world that a network was trained in: the new world then lays its
    observation out in the same way, or is refused.
    """
    from ..onboard.policy.world_fit import check_fit

    name = world_name(world)
    if is_own(name):
        require("pettingzoo")
        from .own import make_own_world

        return make_own_world(world, _factory_arguments(settings, agents, fixed), trained)
    if is_vmas(name):
        return make_vmas_world(name, _factory_arguments(settings, agents, fixed), trained)
    if name in TASKS:
        made = make_task(name, _factory_arguments(settings, agents, fixed))
    else:
        made = _make_built_in(name, world_settings(name, settings, agents, fixed))
    if trained:
        check_fit(trained, made.spec)
    return made


def world_settings(
    name: str, settings: SettingValues = None, agents: int | None = None, fixed: SettingValues = None
) -> Any:
    """A built-in world's checked settings, from the same arguments as `make_world`. Their `spec()` describes it."""
    from ..onboard.files.settings import parse_settings

    if name not in NAMES:
        raise unknown("world", name, [*NAMES, *TASKS, "vmas/SCENARIO", "your own MODULE:FACTORY"])
    package, class_name = _BUILT_IN[name]
    module = import_module(f".{package}.settings", __name__)
    settings_class = getattr(module, f"{class_name}Settings")
    fixed = fixed or {}
    values = merge_settings(settings, fixed)
    if name == "uav-mbs":
        values = module.with_site(values)
    if agents is not None:
        resized = parse_settings(settings_class, values).resized(agents)
        values |= {key: value for key, value in resized.items() if key not in fixed}
    return parse_settings(settings_class, values)


def _make_built_in(name: str, settings: Any) -> "World":
    if name == "pursuit":
        require("pursuit")
    package, class_name = _BUILT_IN[name]
    world: World = getattr(import_module(f".{package}.world", __name__), class_name)(settings)
    return world


def _factory_arguments(settings: SettingValues, agents: int | None, fixed: SettingValues) -> dict[str, Any]:
    return merge_settings(settings, {"agents": agents} if agents else None, fixed)


def merge_settings(*layers: SettingValues) -> dict[str, Any]:
    """Later layers go on top. A path becomes text, which a run or a policy can store."""
    values = {key: value for layer in layers if layer for key, value in layer.items()}
    return {key: os.fspath(value) if isinstance(value, os.PathLike) else value for key, value in values.items()}
