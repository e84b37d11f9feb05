"""Where the agents of a user's PettingZoo environment are, and who hears whom."""

from typing import Any

import numpy as np

from ...onboard.errors import CoveyError
from ..contract import Array, Flags
from .adapter import bad_position
from .environment import Environment, of_agent

MOST_AXES = 3


class Links:
    """Reads the environment's `positions()`, and its `neighbours()` or else its range."""

    def __init__(self, environment: Environment, r_com: float | None = None) -> None:
        """`r_com` replaces the environment's own range."""
        self._environment = environment
        self._names = environment.team.names
        self._numbers = environment.team.numbers
        self._positions = environment.attribute("positions")
        self._neighbours = environment.attribute("neighbours")
        self.r_com: float | None
        """None if the environment names the neighbours itself."""
        if callable(self._neighbours):
            self.r_com = None
        elif not callable(self._positions):
            raise CoveyError(
                "Covey must know who hears whom. Give the environment a function positions() and a range r_com, "
                "or a function neighbours()."
            )
        elif r_com is None:
            self.r_com = environment.number("r_com", "the radio's range in the unit of positions()")
        else:
            self.r_com = r_com

    def count_axes(self) -> int:
        """2 or 3, by the positions at an episode's start; 0 if the environment gives none."""
        if not callable(self._positions):
            return 0
        self._environment.reset(0)
        by_name = self._positions()
        lengths = [np.size(of_agent(by_name, name, "positions()")) for name in self._environment.env.agents]
        return min(max([2, *lengths]), MOST_AXES)

    def read_positions(self, active: list[int], positions: Array) -> None:
        """Fill in the active agents' positions [agents, axes]. An axis that an agent leaves out is 0."""
        if not callable(self._positions):
            return
        by_name = self._positions()
        for agent in active:
            place = np.asarray(of_agent(by_name, self._names[agent], "positions()"), float).ravel()
            if not 1 <= len(place) <= positions.shape[1]:
                raise bad_position(self._names[agent], place)
            positions[agent, : len(place)] = place

    def read_neighbours(self, active: list[int], named: Flags) -> None:
        """Fill in whom each active agent names [agents, agents], if the environment names neighbours."""
        if self.r_com is not None:
            return
        by_name = self._neighbours()
        named[:] = False
        for agent in active:
            hears = named[agent]
            for other in of_agent(by_name, self._names[agent], "neighbours()"):
                if other not in self._numbers:
                    raise CoveyError(f"neighbours() names {other!r}, who is not among possible_agents.")
                hears[self._numbers[other]] = True


def check_both_ways(neighbours: Flags, names: list[Any]) -> None:
    """neighbours [copies, agents, agents]."""
    one_way = neighbours & ~neighbours.transpose(0, 2, 1)
    if one_way.any():
        _, receiver, sender = np.argwhere(one_way)[0]
        raise CoveyError(
            f"In neighbours(), {names[receiver]} hears {names[sender]} but not the reverse. A link goes both ways."
        )
