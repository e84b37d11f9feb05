"""What a world's numbers mean: the names of its actions, the parts of its observations, and its map."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from ..onboard.policy.world_spec import Group, WorldSpec
from ..onboard.tasks.uav_mbs import visible_offsets
from ..worlds import NAMES, world_settings
from ..worlds.contract import Array
from ..worlds.layout import square

_COMPASS = "E", "SE", "S", "SW", "W", "NW", "N", "NE"
_MOVES = ["W", "E", "S", "N"]
_BINARY = "x", "y", "index"
_HUNTER_VIEW = "hunters", "red banks", "blue banks", "red points", "blue points", "red treasure", "blue treasure"
_BANK_VIEW = "hunters", "banks", "points", "treasure", "carried treasure"


class Seen(NamedTuple):
    values: dict[str, Any]
    view: dict[str, tuple[list[int], list[float]]]
    """For each kind of thing: its places among the legend's offsets, and the amounts, unless all are 1."""


@dataclass(frozen=True)
class Legend:
    groups: tuple[Group, ...]
    actions: list[list[str]]
    """For each group. North is +y."""
    offsets: Array = field(default_factory=lambda: np.zeros((0, 2)))
    """Of the cells in view."""
    bounds: tuple[float, float] | None = None
    """The map's first and last coordinate on both axes."""
    ranges: dict[str, float] = field(default_factory=dict)
    body: float = 1.0

    def read(self, group: int, observation: Array) -> Seen:
        seen, at, cells = Seen({}, {}), 0, len(self.offsets)
        for name, length in self.groups[group].observation:
            part, at = observation[at : at + length], at + length
            if cells and name in _BINARY:
                seen.values[name] = int(part @ (1 << np.arange(length)))
            elif cells and length % cells == 0:
                kinds = {1: (name,), len(_HUNTER_VIEW): _HUNTER_VIEW, len(_BANK_VIEW): _BANK_VIEW}[length // cells]
                for kind, column in zip(kinds, part.reshape(cells, -1).T, strict=True):
                    amounts = column[places := column.nonzero()[0]]
                    seen.view[kind] = places.tolist(), [] if (amounts == 1).all() else amounts.tolist()
            else:
                seen.values[name] = [float(f"{value:.4g}") if np.isfinite(value) else None for value in part]
        return seen


def legend(spec: WorldSpec) -> Legend:
    if spec.name not in NAMES:
        return Legend(spec.groups, [[str(action) for action in range(group.actions)] for group in spec.groups])
    settings = world_settings(spec.name, spec.settings)
    r_obs, ranges = settings.r_obs, {"radio": spec.r_com}
    bounds = r_obs, r_obs + settings.size - 1
    if spec.name == "uav-mbs":
        actions = [*_COMPASS, *(f"half {way}" for way in _COMPASS), "coast"]
        return Legend(spec.groups, [actions], visible_offsets(r_obs), bounds, ranges | {"coverage": settings.r_cov})
    if spec.name == "pursuit":
        side = settings.sides()[settings.side == "prey"]
        actions = [_way(x, y) if max(abs(x), abs(y)) <= 1 else f"strike {_way(x, y)}" for x, y in side.actions]
        return Legend(spec.groups, [actions], side.view()[1], (0, settings.size - 1), ranges, side.width)
    others = ["eat"] if spec.name == "surviving" else ["stay", "pick", "deposit"]
    named = [(_MOVES + others)[: group.actions] for group in spec.groups]
    return Legend(spec.groups, named, square(r_obs), bounds, ranges)


def _way(x: float, y: float) -> str:
    """The nearest of sixteen points of the compass."""
    point = round(-np.arctan2(y, x) / np.pi * 8) % 16
    between = sorted((_COMPASS[point // 2], _COMPASS[(point + 1) // 2 % 8]), key=len)
    return "stay" if x == y == 0 else "".join(dict.fromkeys(between))
