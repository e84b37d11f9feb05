"""What `eval` and `hil` share, so that they play the same episodes: the world and the ticks."""

from typing import Any

from ..onboard.errors import CoveyError
from ..onboard.policy.manifest import Manifest
from ..onboard.policy.world_fit import MODULE_WORLD
from ..onboard.policy.world_spec import WorldSpec
from ..onboard.radio.model import MAX_AGE_TICKS
from ..worlds import NAMES, SettingValues, WorldSource, is_own, is_vmas, make_world, merge_settings, world_name
from ..worlds.contract import World
from ..worlds.single_agent import TASKS
from ..worlds.uav_mbs.settings import inherited_settings

PAUSE_TICKS = MAX_AGE_TICKS + 1
"""The pause before each episode, in which old messages expire and real-time nodes find their neighbours."""


def first_tick(episode: Any, steps: int) -> Any:
    """The swarm's tick at an episode's first step. `episode` is a number, or an array of them."""
    return episode * (steps + PAUSE_TICKS) + PAUSE_TICKS


def world_for(
    manifest: Manifest,
    world: WorldSource | None = None,
    agents: int | None = None,
    settings: SettingValues = None,
    fixed: SettingValues = None,
) -> World:
    """The world that a policy was made for, with `make_world`'s changes on top.

    A user's own world is imported only if it is the `world` given here.
    """
    trained = manifest.world
    if world is None:
        world = _built_in_name(trained)
    changes = merge_settings(settings, fixed)
    inherited = _inherited(trained, world_name(world), changes)
    made = make_world(world, merge_settings(inherited, settings), agents, fixed, trained)
    if made.stretches_actions and any(network.choice == "direct" for network in manifest.networks):
        raise CoveyError(
            f'This policy\'s output is the action itself (choice "direct"), but Covey stretches the actions of '
            f"{made.spec.name} from ±1 to their bounds. Use a task whose actions are bounded by ±1."
        )
    return made


def _built_in_name(trained: WorldSpec) -> str:
    if trained.name == MODULE_WORLD:
        raise CoveyError(
            "This policy was exported from a torch module, and has no world of its own. "
            "Name one with --world MODULE:FACTORY."
        )
    if trained.name not in (*NAMES, *TASKS) and not is_vmas(trained.name):
        raise CoveyError(
            f"This policy was made for the world {trained.name!r}, which is not Covey's, and a stored file never "
            "causes an import. Name your world with --world MODULE:FACTORY."
        )
    return trained.name


def _inherited(trained: WorldSpec, name: str, changes: dict[str, Any]) -> dict[str, Any]:
    """The settings that the world of this name takes over from the policy."""
    if trained.name == MODULE_WORLD:
        has_range = trained.metric != "given"
        return {"r_com": trained.r_com} if has_range and name in NAMES else {}
    if is_own(name):
        return trained.settings if is_own(trained.name) else {}
    if name != trained.name:
        raise CoveyError(f"This policy was made for the world {trained.name!r}, not {name!r}. Leave out --world.")
    return inherited_settings(trained.settings, changes) if name == "uav-mbs" else trained.settings
