"""Played episodes, and the windows of them that an update learns from."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from ..network.routing import Ages


@dataclass(frozen=True)
class Experience:
    """Consecutive steps of one or more teams, side by side along the agents' axis."""

    columns: dict[str, Tensor]
    """Each [steps, agents, ...]."""
    ages: list[Ages]
    """Each team's [steps, exchange, receiver, sender]."""
    group: Tensor
    """[agents]."""

    def __getitem__(self, name: str) -> Tensor:
        return self.columns[name]

    def worth(self, value: Tensor) -> Tensor:
        """The value of each state, which is 0 once its agent has terminated."""
        if "terminated" not in self.columns:
            return value
        return value.where(~self["terminated"].view(*value.shape[:2], *[1] * (value.dim() - 2)), 0)

    def live_steps(self) -> int:
        """How many steps some agent acted in."""
        return int(self["active"][:-1].any(1).sum()) if "active" in self.columns else len(self["action"]) - 1

    def steps(self, start: int, stop: int | None) -> "Experience":
        columns = {name: column[start:stop] for name, column in self.columns.items()}
        return Experience(columns, [ages[start:stop] for ages in self.ages], self.group)

    def teams(self) -> list["Experience"]:
        sizes = [ages.shape[-1] for ages in self.ages]
        columns = {name: column.split(sizes, 1) for name, column in self.columns.items()}
        return [
            Experience({name: parts[team] for name, parts in columns.items()}, [self.ages[team]], group)
            for team, group in enumerate(self.group.split(sizes))
        ]


def side_by_side(parts: Sequence[Experience]) -> Experience:
    columns = {name: torch.cat([part[name] for part in parts], 1) for name in parts[0].columns}
    return Experience(columns, [ages for part in parts for ages in part.ages], torch.cat([p.group for p in parts]))
