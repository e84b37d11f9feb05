"""Turns the settings that a user gave into all of a run's settings, and refuses those that cannot work together."""

import re
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from ..onboard.errors import CoveyError, unknown
from ..worlds import is_own, is_vmas
from ..worlds.single_agent import is_continuous_task
from . import presets
from .algorithms import ALGORITHMS, FOR_VECTOR_ACTIONS
from .settings import BUDGETS, Settings

if TYPE_CHECKING:
    from ..onboard.policy.world_spec import WorldSpec

MOST_ATTENTION_WEIGHTS = 1 << 22
"""In each of a layer's four matrices. That is 16 times the paper's."""
MOST_AGENT_STEPS = 2_000_000


def resolve(given: Mapping[str, Any], world: "WorldSpec | None" = None) -> Settings:
    """The preset for this world (by default UAV-MBS), then the algorithm's own settings, then what the user gave."""
    chosen = Settings.from_flat(given).run
    if chosen.algo not in ALGORITHMS:
        raise unknown("learner", chosen.algo, ALGORITHMS)
    if chosen.preset not in presets.PRESETS:
        raise unknown("preset", chosen.preset, presets.PRESETS)
    defaults = _preset(chosen.preset, world)
    algo = chosen.algo if "algo" in given else defaults.get("algo", chosen.algo)
    defaults |= ALGORITHMS[algo].settings
    settings = Settings.from_flat(override(defaults, given))
    _check(settings)
    if world:
        _check_for_world(settings, world)
    return settings


def override(values: Mapping[str, Any], given: Mapping[str, Any]) -> dict[str, Any]:
    """`values` with `given` on top. A budget in any unit replaces the whole budget."""
    cleared = dict.fromkeys(BUDGETS, 0) if given.keys() & BUDGETS else {}
    return {**values, **cleared, **given}


def _preset(name: str, world: "WorldSpec | None") -> dict[str, Any]:
    values = dict(presets.PRESETS[name])
    if world is None:
        return values
    is_users = is_own(world.name) or is_vmas(world.name)
    if is_continuous_task(world):
        values |= presets.CONTINUOUS_TASKS[name]
    elif is_users and world.has_vector_actions:
        values |= presets.USERS_WORLDS[name] | presets.VECTOR_ACTIONS[name] | presets.USERS_VECTOR_ACTIONS[name]
    elif is_users:
        values |= presets.USERS_WORLDS[name]
    elif world.has_vector_actions:
        values |= presets.VECTOR_ACTIONS[name]
    if is_users:
        values |= presets.UNKNOWN_UNITS
    elif world.name in presets.BUILT_IN_WORLDS:
        values |= presets.BUILT_IN_WORLDS[world.name][name]
    return values


def _check(settings: Settings) -> None:
    network = settings.network
    replay = settings.replay.replay
    if not any(getattr(settings.budget, name) for name in BUDGETS):
        raise CoveyError("The run has no budget: give minutes, episodes or total_steps above 0.")
    if not re.fullmatch(r"cpu|cuda(:\d+)?", settings.run.device, re.ASCII):
        raise CoveyError(f"Unknown device {settings.run.device!r}. Use cpu, cuda or cuda:N.")
    if replay and network.aids:
        raise CoveyError(f"replay = {replay} does not work with the world's training hints. Add --no-aids.")
    attention_weights = network.width * network.heads * network.head_width
    if attention_weights > MOST_ATTENTION_WEIGHTS:
        raise CoveyError(
            f"width × heads × head_width is {attention_weights:,}, and may be {MOST_ATTENTION_WEIGHTS:,} at most."
        )
    if network.aids and network.symmetry:
        for name in ("width", "head_width", "note"):
            size = getattr(network, name)
            if size % 8:
                raise CoveyError(
                    f"{name} = {size} must be a multiple of 8 for symmetry. Change it, or add --no-symmetry."
                )


def _check_for_world(settings: Settings, world: "WorldSpec") -> None:
    algo = settings.run.algo
    replay = settings.replay.replay
    if is_continuous_task(world):
        if algo not in ("mrf", "sac") or not replay:
            raise CoveyError(
                f"A task's continuous actions need mrf or sac with replay, not {algo} with replay = {replay}."
            )
    elif algo not in FOR_VECTOR_ACTIONS and world.has_vector_actions:
        group = next(group for group in world.groups if group.has_vector_action)
        space = "Box" if group.continuous else "MultiDiscrete"
        raise CoveyError(
            f"{algo} learns only Discrete actions, and those of the group {group.name} are a {space}. "
            "Use --algo ppo or sac-hgrn."
        )
    elif replay and settings.objective in ("mrf", "ppo"):
        raise CoveyError(f"In a swarm {algo} needs fresh episodes, not replay = {replay}. Use --replay 0.")
    if world.agents * world.steps > MOST_AGENT_STEPS:
        raise CoveyError(
            f"An episode has {world.agents:,} agents × {world.steps:,} steps, and training holds {MOST_AGENT_STEPS:,} "
            "at most. Train on shorter episodes: a policy flies for any number of steps."
        )
