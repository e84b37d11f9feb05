"""What `eval` and `hil` share, so that they play the same episodes: the world and the ticks."""

from typing import Any

from ..onboard.errors import CoveyError
from ..onboard.policy.policy_file import Manifest
from ..onboard.policy.world_spec import WorldSpec
from ..onboard.radio.model import MAX_AGE_TICKS
from ..worlds import NAMES, Given, is_own, make_world
from ..worlds.contract import World
from ..worlds.tasks import TASKS
from ..worlds.uav_mbs.settings import still_standing

PAUSE_TICKS = MAX_AGE_TICKS + 1
"""Before each episode. In it the last episode's messages grow too old, and real-time nodes find their neighbours."""


def first_tick(episode: Any, steps: int) -> Any:
    """The swarm's tick at an episode's first step."""
    return episode * (steps + PAUSE_TICKS) + PAUSE_TICKS


def world_for(
    manifest: Manifest, name: str | None = None, agents: int | None = None, settings: Given = None, fixed: Given = None
) -> World:
    """The world that a policy was made for, with `make_world`'s changes on top.

    A user's own world is imported only if it is the `name` given here.
    """
    made_for = manifest.world
    if name is None and made_for.name not in (*NAMES, *TASKS):
        raise CoveyError(
            f"This policy was made for the world {made_for.name!r}, which is not Covey's, and a stored file never "
            "causes an import. Name your world with --world MODULE:FACTORY."
        )
    name = name or made_for.name
    if name != made_for.name and not is_own(name):
        raise CoveyError(f"This policy was made for the world {made_for.name!r}, not {name!r}. Leave out --world.")
    kept = made_for.settings if is_own(name) == is_own(made_for.name) else {}
    if name == "uav-mbs":
        kept = still_standing(kept, {**(settings or {}), **(fixed or {})})
    world = make_world(name, {**kept, **(settings or {})}, agents, fixed)
    _check_fit(made_for, world.spec)
    return world


def _check_fit(trained: WorldSpec, given: WorldSpec) -> None:
    """Each group's observation and actions must be those that it was trained with."""
    faults = []
    if len(trained.groups) != len(given.groups):
        faults.append(f"it has {len(trained.groups)} groups, and the world {len(given.groups)}")
    for ours, theirs in zip(trained.groups, given.groups, strict=False):
        if ours.inputs != theirs.inputs or (ours.observation != theirs.observation and trained.name == given.name):
            faults.append(f"its {ours.name} observes {ours.inputs} numbers, and the world's {theirs.inputs}")
        if ours.name != theirs.name and ours.name in [group.name for group in given.groups]:
            faults.append(f"it has the group {ours.name} where the world has {theirs.name}, so order them as it does")
        if (ours.actions, ours.continuous) != (theirs.actions, theirs.continuous):
            faults.append(f"its {ours.name} has {ours.actions} actions, and the world's {theirs.actions}")
    if faults:
        changes = [
            f"{key} = {trained.settings.get(key, 'the default')}, not {value}"
            for key, value in given.settings.items()
            if isinstance(value, int | float | str) and trained.settings.get(key) != value
            if key in trained.settings or is_own(given.name)
        ]
        cure = f"It was trained with {'; '.join(changes)}. " if changes and trained.name == given.name else ""
        raise CoveyError(f"This policy cannot run in this world: {faults[0]}. {cure}Train one for this world.")
