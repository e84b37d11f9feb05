"""Played episodes, and the windows of them that an update learns from."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from ..network.routing import Ages


@dataclass(frozen=True)
class Experience:
    """Consecutive steps of one or more teams, side by side along the agents' axis. A team is one episode's agents."""

    columns: dict[str, Tensor]
    """Each is [steps, agents, ...]. `play` lists them."""
    ages: list[Ages]
    """Each team's ages of messages [steps, exchange, receiver, sender]."""
    group: Tensor
    """Each agent's group [agents]."""

    def __getitem__(self, name: str) -> Tensor:
        return self.columns[name]

    def zero_if_terminated(self, value: Tensor) -> Tensor:
        """The value of each state [steps, agents, ...], with 0 where its agent has terminated."""
        if "terminated" not in self.columns:
            return value
        return value.where(~broadcastable(self["terminated"], value), 0)

    def live_steps(self) -> int:
        """How many steps some agent acted in."""
        if "active" not in self.columns:
            return len(self["action"]) - 1
        return int(self["active"][:-1].any(1).sum())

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
    ages = [team_ages for part in parts for team_ages in part.ages]
    return Experience(columns, ages, torch.cat([part.group for part in parts]))


def broadcastable(flags: Tensor, values: Tensor) -> Tensor:
    """flags [steps, agents], with an axis of 1 for each further axis of `values`."""
    return flags.view(*flags.shape, *[1] * (values.dim() - 2))
