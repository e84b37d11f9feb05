"""The simulators, their scores and their scripted baselines."""

from collections.abc import Mapping
from importlib import import_module
from typing import TYPE_CHECKING, Any

from ..onboard.errors import require, unknown
from .tasks import TASKS, make_task

if TYPE_CHECKING:
    from .contract import World

_BUILT_IN = {
    "uav-mbs": ("uav_mbs", "UavMbs"),
    "surviving": ("surviving", "Surviving"),
    "pursuit": ("pursuit", "Pursuit"),
    "ctc": ("ctc", "Ctc"),
}
"""Each one's package and class, imported on use: numba takes 0.3 s."""
NAMES = tuple(_BUILT_IN)

Given = Mapping[str, Any] | None


def is_own(name: str) -> bool:
    """Whether this is a user's MODULE:FACTORY, which must never be imported unless the user has just named it."""
    return ":" in name


def make_world(name: str, settings: Given = None, agents: int | None = None, fixed: Given = None) -> "World":
    """The named world. With `agents`, it is resized to that team at the same density, but for the `fixed` settings."""
    if is_own(name) or name in TASKS:
        given = {**(settings or {}), **({"agents": agents} if agents else {}), **(fixed or {})}
        if name in TASKS:
            return make_task(name, given)
        require("pettingzoo")
        from .own import make_own

        return make_own(name, given)
    parsed = world_settings(name, settings, agents, fixed)
    if name == "pursuit":
        require("pursuit")
    package, kind = _BUILT_IN[name]
    world: World = getattr(import_module(f".{package}.world", __name__), kind)(parsed)
    return world


def world_settings(name: str, settings: Given = None, agents: int | None = None, fixed: Given = None) -> Any:
    """A built-in world's checked settings. Their `spec()` describes it."""
    from ..onboard.files.settings import parse_settings

    if name not in NAMES:
        raise unknown("world", name, [*NAMES, *TASKS, "your own MODULE:FACTORY"])
    package, kind = _BUILT_IN[name]
    module = import_module(f".{package}.settings", __name__)
    values = {**(settings or {}), **(fixed or {})}
    if name == "uav-mbs":
        values = module.with_site(values)
    parsed = parse_settings(getattr(module, f"{kind}Settings"), values)
    scaled = {} if agents is None else {k: v for k, v in parsed.resized(agents).items() if k not in (fixed or {})}
    return parse_settings(type(parsed), values | scaled)
