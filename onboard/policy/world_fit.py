"""Checks that a policy can run in a world: the same groups, observation layout and actions as it was made for."""

from collections.abc import Iterator

from ..errors import CoveyError
from .world_spec import Group, WorldSpec

MODULE_WORLD = "module"
"""The world's name in a policy that was exported from a user's torch module, and so has no world of its own."""


def check_fit(trained: WorldSpec, given: WorldSpec) -> None:
    """Refuse a world in which the policy would misread its observation, or in which its actions mean something else."""
    for difference in _differences(trained, given):
        if trained.name == MODULE_WORLD:
            cure = "Name a world of the network's sizes."
        elif trained.name == given.name and (changes := _changed_settings(trained, given)):
            cure = f"The policy was trained with {'; '.join(changes)}. Train one for this world."
        else:
            cure = "Train one for this world."
        raise CoveyError(f"This policy cannot run in this world: {difference}. {cure}")


def brought_range(trained: WorldSpec | None) -> float | None:
    """A policy with no world of its own brings the radio range that it will fly with."""
    if trained and trained.name == MODULE_WORLD and trained.metric != "given":
        return trained.r_com
    return None


def _differences(trained: WorldSpec, given: WorldSpec) -> Iterator[str]:
    if len(trained.groups) != len(given.groups):
        yield f"it has {len(trained.groups)} groups, and the world {len(given.groups)}"
    given_names = [group.name for group in given.groups]
    for ours, theirs in zip(trained.groups, given.groups, strict=False):
        both_record_spaces = bool(ours.observation_spaces and theirs.observation_spaces)
        neither_records_spaces = not ours.observation_spaces and not theirs.observation_spaces
        if both_record_spaces:
            yield from _key_differences(ours, theirs)
        if ours.inputs != theirs.inputs:
            yield f"its {ours.name} observes {ours.inputs} numbers, and the world's {theirs.inputs}"
        if both_record_spaces or (neither_records_spaces and trained.name == given.name):
            yield from _part_differences(ours, theirs)
        if ours.name != theirs.name and ours.name in given_names:
            yield f"it has the group {ours.name} where the world has {theirs.name}, so order them as it does"
        if describe_actions(ours) != describe_actions(theirs):
            yield f"its {ours.name} has {describe_actions(ours)}, and the world's {describe_actions(theirs)}"
        if (both_record_spaces or ours.action_starts) and _starts(ours) != _starts(theirs):
            yield f"its {ours.name}'s actions start at {_starts(ours)}, and the world's at {_starts(theirs)}"


def _key_differences(ours: Group, theirs: Group) -> Iterator[str]:
    our_keys = [key for key, _ in ours.observation]
    their_keys = [key for key, _ in theirs.observation]
    for key in our_keys:
        if key not in their_keys:
            yield f"its {ours.name} observes {key!r}, which is not among the world's keys {their_keys}"
    for key in their_keys:
        if key not in our_keys:
            yield f"the world's {theirs.name} observes {key!r}, which is not among the policy's keys {our_keys}"


def _part_differences(ours: Group, theirs: Group) -> Iterator[str]:
    for our_part, their_part in zip(describe_parts(ours), describe_parts(theirs), strict=False):
        if our_part != their_part:
            yield f"its {ours.name} observes {our_part} where the world's has {their_part}"


def describe_parts(group: Group) -> list[str]:
    """Each part of the group's observation in words, such as `'target' as Box(3)`."""
    spaces = group.observation_spaces or [f"{length} numbers" for _, length in group.observation]
    return [f"{key!r} as {space}" for (key, _), space in zip(group.observation, spaces, strict=True)]


def describe_actions(group: Group) -> str:
    if group.continuous:
        is_unit = all(bounds == (-1, 1) for bounds in group.action_bounds)
        return f"{group.actions} continuous actions within {'±1' if is_unit else list(group.action_bounds)}"
    if group.action_counts:
        return f"{' × '.join(map(str, group.action_counts))} actions"
    return f"{group.actions} actions"


def _starts(group: Group) -> str:
    return ", ".join(map(str, group.action_starts)) if any(group.action_starts) else "0"


def _changed_settings(trained: WorldSpec, given: WorldSpec) -> list[str]:
    # A built-in world lists every setting. A user's lists only those that were given, and the rest have defaults.
    has_unlisted_defaults = bool(given.groups[0].observation_spaces)
    return [
        f"{key} = {trained.settings.get(key, 'the default')}, not {value}"
        for key, value in given.settings.items()
        if isinstance(value, int | float | str) and trained.settings.get(key) != value
        if key in trained.settings or has_unlisted_defaults
    ]
