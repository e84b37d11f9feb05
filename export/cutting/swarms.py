"""Makes up the swarms in which a network is recorded and checked: their sizes, links and observations."""

from collections.abc import Iterator
from enum import Enum, auto
from typing import NamedTuple

import torch
from torch import Tensor

from ...onboard.policy.world_spec import MAX_AGENTS
from .interface import Interface

LONG_FLIGHTS = {2: 12, 3: 12, 6: 48, 17: 24}
"""The number of ticks, by the number of agents."""
EVERY_SIZE_UP_TO = 24
MOST_AGENTS_ALL_LINKED = 40
NEIGHBOURS_IN_A_CROWD = 6
MOST_SUSPECT_AGENTS = 1000
"""The swarms whose sizes are taken from numbers in the user's code may have this many agents in all."""


class LinkPattern(Enum):
    MUTUAL = auto()
    ONE_WAY = auto()
    ISOLATED = auto()
    """As ONE_WAY, but the first agent and the last have no link at all."""
    ALL = auto()
    NONE = auto()
    CHAIN = auto()


class FlightPlan(NamedTuple):
    agents: int
    links: list[LinkPattern]
    """For each tick."""


class Swarms:
    def __init__(self, interface: Interface) -> None:
        self._interface = interface
        self._generator = torch.Generator().manual_seed(0)  # torch's global generator is the user's

    def flights(self, most_agents: int) -> Iterator[FlightPlan]:
        """Small swarms fly long, which tries the state. The others show whether the swarm's size matters."""
        kinds = list(LinkPattern)
        for agents, ticks in LONG_FLIGHTS.items():
            yield FlightPlan(agents, [kinds[tick % len(kinds)] for tick in range(ticks)])
        for agents in range(1, EVERY_SIZE_UP_TO + 1):
            yield FlightPlan(agents, [LinkPattern.MUTUAL, LinkPattern.ISOLATED])
        yield FlightPlan(MOST_AGENTS_ALL_LINKED, [LinkPattern.ALL])
        largest = min(most_agents, MAX_AGENTS)
        for agents in sorted({*self._suspect_sizes(largest), largest}):
            yield FlightPlan(agents, [LinkPattern.ONE_WAY])

    def _suspect_sizes(self, largest: int) -> Iterator[int]:
        """A branch such as `if len(x) == 37` shows only in a swarm of that size, which the code itself gives away."""
        numbers = {len(self._interface.example_rows)}
        for code in self._interface.places.user_code:
            numbers.update(_whole_numbers(code.co_consts))
        for member in self._interface.module.modules():
            if not type(member).__module__.startswith(("torch.", "torch_geometric.")):
                numbers.update(_whole_numbers(tuple(vars(member).values())))
        total = 0
        for agents in sorted({size for number in numbers for size in (number, number + 1)}):
            if EVERY_SIZE_UP_TO < agents <= largest and total + agents <= MOST_SUSPECT_AGENTS:
                total += agents
                yield agents

    def links(self, agents: int, kind: LinkPattern) -> Tensor:
        """`hears[i, j]` is true if agent i hears agent j."""
        chance = min(0.5, NEIGHBOURS_IN_A_CROWD / agents)
        hears = torch.rand(agents, agents, generator=self._generator) < chance
        if kind is LinkPattern.MUTUAL:
            hears = hears.triu() | hears.triu().T
        elif kind is LinkPattern.ISOLATED:
            hears[[0, -1], :] = False
            hears[:, [0, -1]] = False
        elif kind is LinkPattern.CHAIN:
            hears = torch.ones(agents - 1, dtype=torch.bool).diag(1)
        elif kind in (LinkPattern.ALL, LinkPattern.NONE):
            hears.fill_(kind is LinkPattern.ALL)
        return hears.fill_diagonal_(False)

    def connected_links(self, agents: int) -> Tensor:
        """Links one way and both ways, in which every agent both hears and is heard."""
        ring = torch.eye(agents, dtype=torch.bool).roll(1, 1)
        return self.links(agents, LinkPattern.ONE_WAY) | ring

    def observations(self, agents: int, noise: float) -> Tensor:
        """Each input takes values from the example's, plus `noise` times their spread. Without noise it stays valid."""
        example = self._interface.example_rows
        picked = torch.randint(len(example), (agents, example.shape[1]), generator=self._generator)
        spread = self._interface.example_spread
        return example.gather(0, picked) + noise * spread * torch.randn(picked.shape, generator=self._generator)

    def states(self, agents: int) -> Tensor:
        return torch.rand(agents, self._interface.state_size, generator=self._generator)

    def jitter(self, values: Tensor) -> Tensor:
        """The same values, but for errors the size of float32's rounding."""
        errors = torch.randn(values.shape, generator=self._generator)
        return values * (1 + 2 * torch.finfo(torch.float32).eps * errors)


def _whole_numbers(values: tuple[object, ...]) -> Iterator[int]:
    for value in values:
        if type(value) is int:
            yield value
        elif isinstance(value, tuple | frozenset):
            yield from _whole_numbers(tuple(value))
