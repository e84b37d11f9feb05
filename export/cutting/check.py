"""Flies separate pilots beside the user's module, and refuses the export if they ever differ from it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import zip_longest
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ...onboard.errors import CoveyError, NotFinite
from ...onboard.policy.in_process import fly_tick
from ...onboard.policy.loading import Policy
from ...onboard.policy.pilot import Pilot
from ..verify import LIMIT, TrialFlight, TrialTick
from .cut import RECORDED_SIZES, Cut
from .nodes import NeighbourSoftmax
from .recording import Recording, record
from .refusal import CodePlace, NotExportable
from .swarms import FlightPlan, LinkPattern, Swarms

NOISES = 0.3, 1.0, 0.0, 10.0, 1.0
"""Taken in turn, as multiples of the example's spread. Large values open gates that ordinary ones leave shut."""
ROUNDING_MARGIN = 20
"""A larger difference than LIMIT passes only within this multiple of what rounding does to the module itself."""
LARGEST_TENSOR = 3e7
"""The most numbers that one tensor of the module may hold in a trial."""
VECTOR_FLIGHT = FlightPlan(6, [LinkPattern.MUTUAL, LinkPattern.ALL, LinkPattern.NONE, LinkPattern.ONE_WAY] * 2)


@dataclass(frozen=True)
class Checked:
    gap: float
    """The largest difference in an output or a state, as a share of the largest such value in that tick."""
    agent_ticks: int
    largest_swarm: int


class _Tick(NamedTuple):
    observations: Tensor
    hears: Tensor
    state: Tensor

    def swarm(self) -> str:
        return f"a swarm of {len(self.hears)} with {int(self.hears.sum())} links"


class _Result(NamedTuple):
    """One row for each agent."""

    output: Tensor
    state: Tensor


class Check:
    def __init__(self, cut: Cut) -> None:
        self._cut = cut
        self._interface = cut.interface
        self._swarms = Swarms(cut.interface)
        self._ticks_made = 0

    def fly(self, policy: Policy, progress: Callable[[float], object]) -> Checked:
        """`progress` hears of the share that is done.

        In each tick the module starts from the pilots' state, and the next states are compared like the outputs. So
        a state that is dropped or mixed up shows at once, while rounding errors cannot build up in a chaotic network.
        """
        flights = list(self._swarms.flights(self._most_agents()))
        pilots = [policy.pilot(agent, group=0) for agent in range(max(flight.agents for flight in flights))]
        gap = 0.0
        agent_ticks = 0
        for number, flight in enumerate(flights):
            team = pilots[: flight.agents]
            for pilot in team:
                pilot.reset()
            for links in flight.links:
                if made := self._make_tick(links, _states(team), NOISES[self._ticks_made % len(NOISES)]):
                    gap = max(gap, self._compare(*made, self._fly_tick(team, made[0])))
                    agent_ticks += flight.agents
            progress((number + 1) / len(flights))
        return Checked(gap, agent_ticks, len(pilots))

    def trial(self, groups: int) -> TrialFlight:
        """A short flight in which the module keeps its own state. The file's test vectors come from it."""
        agents = max(VECTOR_FLIGHT.agents, groups)
        return TrialFlight([agent % groups for agent in range(agents)], self._trial_ticks(agents))

    def _trial_ticks(self, agents: int) -> Iterator[TrialTick]:
        state = torch.zeros(agents, self._interface.state_size)
        for links in VECTOR_FLIGHT.links:
            if made := self._make_tick(links, state, NOISES[0]):
                tick, (output, state) = made
                yield TrialTick(tick.observations.numpy(), tick.hears.numpy(), output.numpy())

    def _most_agents(self) -> int:
        """A tensor of pairs grows with the square of the swarm."""
        nodes = [node for node in self._cut.nodes if len(node.layout.axes) == 2]
        pair_size = max([node.layout.row_size for node in nodes], default=1)
        return max(int((LARGEST_TENSOR / pair_size) ** 0.5), RECORDED_SIZES[-1])

    def _make_tick(self, links: LinkPattern, state: Tensor, noise: float) -> tuple[_Tick, _Result] | None:
        """A tick and the module's result in it, or None if the module has no result to compare with."""
        self._ticks_made += 1
        agents = len(state)
        hears = self._swarms.links(agents, links)
        for its_noise in noise, 0.0:  # noise may take an input out of its range, as under a logarithm
            tick = _Tick(self._swarms.observations(agents, its_noise), hears, state)
            try:
                result = self._call_module(tick)
            except Exception as error:  # the user's code can raise anything
                failure: Exception | None = error
                continue
            failure = None
            if all(tensor.isfinite().all() for tensor in result):
                return tick, result
        if failure is None:
            raise self._not_finite(tick)
        if agents == 1 or not hears.any():  # `squeeze()` breaks a swarm of one, and `max()` an empty list of links
            return None
        raise self._interface.failure(failure, tick.swarm()) from failure

    def _call_module(self, tick: _Tick) -> _Result:
        agents = len(tick.hears)
        output, *state = self._interface.call(*self._interface.inputs(*tick))
        rows = [shape.to_rows(tensor, agents) for shape, tensor in zip(self._interface.state, state, strict=True)]
        return _Result(output.reshape(agents, self._cut.output_size).float(), torch.cat([tick.state[:, :0], *rows], 1))

    def _fly_tick(self, pilots: list[Pilot], tick: _Tick) -> _Result:
        neighbours = [np.flatnonzero(row) for row in tick.hears.numpy()]
        try:
            decisions, _ = fly_tick(
                pilots,
                list(tick.observations.numpy()),
                lambda agent, _, sent: [sent[each] for each in neighbours[agent]],
            )
        except NotFinite:
            raise self._differs(tick, int(tick.hears.sum(1).argmin()), "NaN or infinity") from None
        return _Result(torch.from_numpy(np.stack([decision.scores for decision in decisions])), _states(pilots))

    def _compare(self, tick: _Tick, expected: _Result, flown: _Result) -> float:
        gaps = _gaps(flown, expected)
        if gaps.max() > LIMIT:
            rounded = tick._replace(
                observations=self._swarms.jitter(tick.observations), state=self._swarms.jitter(tick.state)
            )
            if not gaps.max() <= ROUNDING_MARGIN * _gaps(self._call_module(rounded), expected).max():
                raise self._differs(tick, int(gaps.argmax()), f"{gaps.max():.2g} of the largest value")
        return float(gaps.max())

    def _differs(self, tick: _Tick, agent: int, amount: str) -> NotExportable:
        """The analysis found nothing wrong, so the cause is one of the few that only a trial can show."""
        neighbours = int(tick.hears[agent].sum())
        found = f"In {tick.swarm()}, the pilot of an agent with {neighbours} neighbours differed by {amount}."
        ordinary = _Tick(
            self._swarms.observations(RECORDED_SIZES[0], 0),
            self._swarms.connected_links(RECORDED_SIZES[0]),
            self._swarms.states(RECORDED_SIZES[0]),
        )
        steps = zip_longest(self._record(tick).steps, self._record(ordinary).steps)
        branches = [
            step or usual
            for step, usual in steps
            if not step or not usual or (step.place, step.name) != (usual.place, usual.name)
        ]
        nodes = self._cut.nodes
        softmaxes = [node for node in nodes if isinstance(node, NeighbourSoftmax)]
        maxima = [node for node in nodes if node.per_agent and node.operation in ("max", "amax", "min", "amin")]
        if softmaxes and not neighbours and not self._interface.graph.self_links:
            return NotExportable(
                softmaxes[0].place,
                f"`{softmaxes[0].operation}` spreads an agent without links over all agents. {found} Link each "
                "agent to itself, or multiply the weights by the graph after the softmax.",
            )
        if branches:
            reason = f"the network branches on the number of agents or links, which a pilot does not know. {found}"
            return NotExportable(branches[0].place, reason)
        if maxima:
            reason = f"`{maxima[0].operation}` depends on whether the swarm has any agent that is not linked. {found}"
            return NotExportable(maxima[0].place, f"{reason} Mask the unlinked agents with an infinity.")
        reason = f"the result depends on more than an agent and its neighbours, such as the swarm's size. {found}"
        return NotExportable(CodePlace(), reason)

    def _not_finite(self, tick: _Tick) -> CoveyError:
        recording = self._record(tick)
        steps = [
            step for step in recording.steps if any(recording.tensors[ref.index].isnan().any() for ref in step.results)
        ]
        subject = f"`{steps[0].name}` gives NaN, and the result" if steps else "the result"
        cure = "Check the weights and the example's observations."
        if not tick.hears.any(1).all():
            cure = (
                "Some agents have no neighbour there, as any UAV may when its radio fails. Link each agent to itself, "
                "or clamp the number of neighbours before dividing by it."
            )
        return NotExportable(
            steps[0].place if steps else CodePlace(), f"{subject} is not finite in {tick.swarm()}. {cure}"
        )

    def _record(self, tick: _Tick) -> Recording:
        return record(self._interface, self._interface.inputs(*tick))


def _states(pilots: list[Pilot]) -> Tensor:
    return torch.from_numpy(np.stack([np.frombuffer(pilot.save().memory, "<f4") for pilot in pilots]))


def _gaps(result: _Result, expected: _Result) -> Tensor:
    """For each agent. The measure is relative, since a greedy choice among tiny scores matters as much as any."""
    gaps = torch.zeros(len(expected.output))
    for ours, theirs in zip(result, expected, strict=True):
        if theirs.numel():
            scale = theirs.abs().max().clamp(min=torch.finfo(torch.float32).tiny)
            gaps = gaps.maximum(((ours - theirs).abs().amax(1) / scale).nan_to_num(torch.inf, torch.inf))
    return gaps
