"""One agent's decision at one tick, with the effect of leaving out each neighbour."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..onboard.errors import CoveyError, unknown
from ..onboard.policy.world_spec import Action
from .decisions import DecisionDetails, DecisionReplayer, Legends, ReplayedChoice
from .flight_folder import FlightFolder
from .legend import ActionNames, Legend
from .timeline import NodeTimeline, Timeline


@dataclass(frozen=True)
class Explanation:
    details: DecisionDetails
    legend: Legend
    why_not_replayed: str | None

    @property
    def actions(self) -> ActionNames:
        return self.legend.action_names(self.details.group)

    def things_in_view(self) -> dict[str, list[list[float]]]:
        """For each kind of thing that the agent observed, the dx, dy and amount of each."""
        if self.details.seen is None:
            return {}
        things = {}
        for kind, (cells, amounts) in self.details.seen.view.items():
            offsets = self.legend.offsets[cells].tolist()
            all_amounts = amounts or [1] * len(cells)
            things[kind] = [[dx, dy, amount] for (dx, dy), amount in zip(offsets, all_amounts, strict=True)]
        return things

    def as_json(self) -> dict[str, Any]:
        """Actions are numbered as the world numbers them."""
        details = self.details
        return {
            "tick": details.tick,
            "agent": details.agent,
            "policy": details.policy,
            "position": details.position,
            "seen": details.seen.values | self.things_in_view() if details.seen else None,
            "flown": None if details.flown is None else self._with_start(details.flown),
            "choice": self._choice_as_json(details.choice),
            "alone": self._choice_as_json(details.alone),
            "without": {sender: self._choice_as_json(choice) for sender, choice in details.without.items()},
            "heard": [[message._asdict() for message in messages] for messages in details.heard],
            "interventions": details.interventions,
            "actions": self.actions.names,
        }

    def _choice_as_json(self, choice: ReplayedChoice | None) -> dict[str, Any] | None:
        if choice is None:
            return None
        return {"action": self._with_start(choice.action), "probabilities": choice.probabilities}

    def _with_start(self, action: Action) -> Any:
        groups = self.legend.groups
        return groups[self.details.group].with_start(action) if groups else action


def explain(folder: str | Path, agent: str, tick: int, sortie: int = 1) -> Explanation:
    """`agent` is an agent's number or a vehicle's name."""
    flight = FlightFolder(folder)
    node = _find_node(Timeline(flight, sortie), agent)
    legends = Legends(flight)
    replayer = DecisionReplayer(flight, legends)
    nearest = None
    for step in node.new_ticks():
        if step.flight_tick == tick:
            details = replayer.explain(step, without_each_neighbour=True)
            lacks_policy = details.flown is not None and details.choice is None
            why_not_replayed = flight.policies.describe_missing(details.policy) if lacks_policy else None
            return Explanation(details, legends.of(details.policy), why_not_replayed)
        replayer.skip(step)
        if step.flight_tick is not None and (nearest is None or abs(step.flight_tick - tick) < abs(nearest - tick)):
            nearest = step.flight_tick
    message = f"Agent {agent} has no record of tick {tick}."
    if nearest is not None:
        message += f" The nearest is {nearest}."
    raise CoveyError(message)


def _find_node(timeline: Timeline, agent: str) -> NodeTimeline:
    nodes = timeline.nodes
    by_vehicle = {node.vehicle: node for node in nodes.values() if node.vehicle}
    if not nodes:
        raise CoveyError(f"{timeline.flight.path} holds no tick: the flight ended before its first.")
    if agent in by_vehicle:
        return by_vehicle[agent]
    if not agent.isdecimal():
        raise unknown("agent", agent, [*map(str, nodes), *by_vehicle])
    if int(agent) not in nodes:
        raise CoveyError(f"There is no record of agent {agent}. The records run from {min(nodes)} to {max(nodes)}.")
    return nodes[int(agent)]
