"""Where the agents of a user's environment are, and who hears whom."""

import numpy as np

from ...onboard.errors import CoveyError
from ...onboard.node.vehicle import MAX_COORDINATE
from ..contract import Array
from .environment import Environment, of_agent


class Links:
    """Reads the environment's `neighbours()`, or else links the agents whose `positions()` are within range."""

    def __init__(self, environment: Environment, r_com: float | None = None) -> None:
        """`r_com` replaces the environment's own range."""
        self._names = environment.names
        self._numbers = environment.numbers
        self._positions = environment.attribute("positions")
        self._neighbours = environment.attribute("neighbours")
        self.has_positions = callable(self._positions)
        self.r_com: float | None
        """None if the environment names the neighbours itself."""
        if callable(self._neighbours):
            self.r_com = None
        elif not self.has_positions:
            raise CoveyError(
                "Covey must know who hears whom. Give the environment a function positions() and a range r_com, "
                "or a function neighbours()."
            )
        elif r_com is None:
            self.r_com = environment.number("r_com", "the radio's range in the unit of positions()")
        else:
            self.r_com = r_com

    def update(self, active: list[int], positions: Array, neighbours: Array) -> None:
        """Fill in the active agents' positions [agents, 2], and who hears whom [agents, agents]."""
        if self.has_positions:
            self._read_positions(active, positions)
        neighbours[:] = False
        if self.r_com is None:
            self._read_neighbours(active, neighbours)
        else:
            offsets = positions[active, None] - positions[active]
            neighbours[np.ix_(active, active)] = np.hypot(offsets[..., 0], offsets[..., 1]) <= self.r_com
        np.fill_diagonal(neighbours, True)

    def _read_positions(self, active: list[int], positions: Array) -> None:
        by_name = self._positions()
        most_axes = 3 if self.r_com is None else 2
        for agent in active:
            place = np.ravel(of_agent(by_name, self._names[agent], "positions()")).astype(float)
            if not (np.abs(place) <= MAX_COORDINATE).all() or not 1 <= len(place) <= most_axes:
                raise CoveyError(
                    f"positions() gives {place.tolist()} for {self._names[agent]}. A position must be a finite (x, y); "
                    "for three dimensions, give neighbours() too."
                )
            positions[agent, : len(place)] = place[:2]

    def _read_neighbours(self, active: list[int], neighbours: Array) -> None:
        by_name = self._neighbours()
        is_active = set(active)
        for agent in active:
            for other in of_agent(by_name, self._names[agent], "neighbours()"):
                if other not in self._numbers:
                    raise CoveyError(f"neighbours() names {other!r}, who is not among possible_agents.")
                if self._numbers[other] in is_active:
                    neighbours[agent, self._numbers[other]] = True
        one_way = np.argwhere(neighbours & ~neighbours.T)
        if len(one_way):
            receiver, sender = one_way[0]
            raise CoveyError(
                f"In neighbours(), {self._names[receiver]} hears {self._names[sender]} but not the reverse. "
                "A link goes both ways."
            )
