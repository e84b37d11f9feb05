"""What a world's numbers mean: the names of its actions, the parts of its observations, and its map."""

import itertools
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from msgspec import Struct

from ..onboard.policy.world_spec import Action, Group, WorldSpec
from ..onboard.tasks.uav_mbs import visible_offsets
from ..worlds import NAMES, world_settings
from ..worlds.contract import Array
from ..worlds.layout import square
from ..worlds.navigation.settings import ARRIVAL_M, COLLISION_M

_COMPASS = ["E", "SE", "S", "SW", "W", "NW", "N", "NE"]
_MOVES = ["W", "E", "S", "N"]
_BINARY_PARTS = ("x", "y", "index")
_HUNTER_VIEW = ("hunters", "red banks", "blue banks", "red points", "blue points", "red treasure", "blue treasure")
_BANK_VIEW = ("hunters", "banks", "points", "treasure", "carried treasure")
_VIEWS_BY_CHANNELS = {len(_HUNTER_VIEW): _HUNTER_VIEW, len(_BANK_VIEW): _BANK_VIEW}


class ThingsInView(NamedTuple):
    cells: list[int]
    """Indices into the legend's `offsets`."""
    amounts: list[float]
    """One for each cell. It is empty if all are 1."""


class ObservationParts(NamedTuple):
    values: dict[str, Any]
    view: dict[str, ThingsInView]
    """For each kind of thing, such as food."""


class ActionNames(Struct, frozen=True, rename="camel"):
    """One group's actions. Both lists are empty if the actions are continuous, or not known."""

    names: list[str] = []
    """One for each of the policy's probabilities. North is +y."""
    part_offsets: list[int] = []
    """For a multi-discrete action, the index in `names` at which each part begins."""

    def indices(self, action: Action) -> list[int]:
        """Where this action, or each of its parts, stands in `names`."""
        if not self.names:
            return []
        if isinstance(action, int):
            return [action]
        return [offset + int(part) for offset, part in zip(self.part_offsets, action, strict=True)]

    def describe(self, action: Action) -> str:
        if self.names:
            return ", ".join(self.names[index] for index in self.indices(action))
        if isinstance(action, int):
            return str(action)
        return ", ".join(f"{value:.3f}" for value in action)


@dataclass(frozen=True)
class Legend:
    """The defaults are for a world of which nothing is known."""

    groups: tuple[Group, ...] = ()
    actions: list[ActionNames] = field(default_factory=list)
    """For each group."""
    offsets: Array = field(default_factory=lambda: np.zeros((0, 2)))
    """Where each cell in view lies from the agent [cells, 2]."""
    bounds: tuple[float, float] | None = None
    """The map's first and last coordinate on both axes."""
    ranges: dict[str, float] = field(default_factory=dict)
    body: float = 1.0
    """An agent's width, in the map's unit."""
    cell: float = 1.0
    """The side of the map's cells. It is 0 in a world in metres, which has none."""

    def action_names(self, group: int) -> ActionNames:
        return self.actions[group] if self.groups else ActionNames()

    def split_observation(self, group: int, observation: Array) -> ObservationParts:
        parts = ObservationParts(values={}, view={})
        cells = len(self.offsets)
        start = 0
        for name, length in self.groups[group].observation:
            part = observation[start : start + length]
            start += length
            if cells and name in _BINARY_PARTS:
                parts.values[name] = int(part @ (1 << np.arange(length)))
            elif cells and length % cells == 0:
                kinds = _VIEWS_BY_CHANNELS.get(length // cells, (name,))
                for kind, channel in zip(kinds, part.reshape(cells, -1).T, strict=True):
                    parts.view[kind] = _things_in(channel)
            else:
                parts.values[name] = [float(f"{value:.4g}") if np.isfinite(value) else None for value in part]
        return parts


def make_legend(spec: WorldSpec | None) -> Legend:
    if spec is None:
        return Legend()
    if spec.name not in NAMES:
        return Legend(spec.groups, [_numbered_actions(group) for group in spec.groups])
    settings = world_settings(spec.name, spec.settings)
    ranges = {"radio": spec.r_com}
    if spec.name == "navigation":
        ranges["arrival"] = ARRIVAL_M
        return Legend(spec.groups, [ActionNames()], bounds=(0, settings.size), ranges=ranges, body=COLLISION_M, cell=0)
    bounds = (settings.r_obs, settings.r_obs + settings.size - 1)
    if spec.name == "uav-mbs":
        names = [*_COMPASS, *(f"half {direction}" for direction in _COMPASS), "coast"]
        ranges["coverage"] = settings.r_cov
        return Legend(spec.groups, [ActionNames(names)], visible_offsets(settings.r_obs), bounds, ranges)
    if spec.name == "pursuit":
        predators, prey = settings.sides()
        side = prey if settings.side == "prey" else predators
        names = [_pursuit_action(x, y) for x, y in side.actions]
        _, offsets = side.view()
        return Legend(spec.groups, [ActionNames(names)], offsets, (0, settings.size - 1), ranges, side.width)
    names = [*_MOVES, "eat"] if spec.name == "surviving" else [*_MOVES, "stay", "pick", "deposit"]
    actions = [ActionNames(names[: group.actions]) for group in spec.groups]
    return Legend(spec.groups, actions, square(settings.r_obs), bounds, ranges)


def _things_in(channel: Array) -> ThingsInView:
    cells = channel.nonzero()[0]
    amounts = channel[cells]
    return ThingsInView(cells.tolist(), [] if (amounts == 1).all() else amounts.tolist())


def _numbered_actions(group: Group) -> ActionNames:
    """Name each action by the number that the user's environment gives it."""
    if group.continuous:
        return ActionNames()
    if not group.action_counts:
        return ActionNames([str(group.with_start(action)) for action in range(group.actions)])
    starts = group.with_start([0] * len(group.action_counts))
    names = [
        f"[{part}]={start + choice}"
        for part, (start, count) in enumerate(zip(starts, group.action_counts, strict=True))
        for choice in range(count)
    ]
    return ActionNames(names, part_offsets=[0, *itertools.accumulate(group.action_counts[:-1])])


def _pursuit_action(x: float, y: float) -> str:
    if x == y == 0:
        return "stay"
    is_step = max(abs(x), abs(y)) <= 1
    return _compass_point(x, y) if is_step else f"strike {_compass_point(x, y)}"


def _compass_point(x: float, y: float) -> str:
    """The nearest of the sixteen points of the compass."""
    point: int = round(-np.arctan2(y, x) / np.pi * 8) % 16
    before = _COMPASS[point // 2]
    after = _COMPASS[(point + 1) // 2 % 8]
    if before == after:
        return before
    return "".join(sorted([before, after], key=len))  # between E and SE lies ESE
