"""Puts the nodes' records of one flight, or of one power-up of a fleet, on one axis of ticks."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from ..onboard.errors import CoveyError
from ..onboard.node.vehicle import Health
from ..onboard.record.power_ups import find_power_ups
from ..onboard.record.reader import RecordReader
from ..onboard.record.schema import NodeHeader, TickSummary
from .flight_folder import FlightFolder, vehicle_name


class TickAxis:
    """Turns one node's count into the flight's: the simulated world's ticks if there is one, or else the swarm's."""

    def __init__(self, first_ticks: dict[int, int] | None) -> None:
        """`first_ticks` is that of `NodePowerUp`, or None in a flight that has a world."""
        self._first_ticks = first_ticks
        self._world_offsets: dict[int, int] = {}
        """For each boot id, the world's tick less the node's."""

    def flight_tick(self, boot: int, own_tick: int, sensed_tick: int | None) -> int | None:
        """None while a node that has just started has not learnt the flight's count. Call it in the record's order."""
        if self._first_ticks is not None:
            return own_tick if own_tick >= self._first_ticks[boot] else None
        if sensed_tick:
            self._world_offsets[boot] = sensed_tick - own_tick
        offset = self._world_offsets.get(boot)
        return None if offset is None else own_tick + offset


class TimedTick(NamedTuple):
    """One tick of a node's record, decoded only as far as the overview needs it."""

    flight_tick: int | None
    header: NodeHeader
    snapshot: bytes | None
    summary: TickSummary
    encoded_record: bytes


class NodeTimeline:
    def __init__(self, folder: Path, first_ticks: dict[int, int] | None) -> None:
        self.folder = folder
        self.agent = int(folder.name.removeprefix("agent-"))
        self.vehicle = vehicle_name(folder)
        self._axis = TickAxis(first_ticks)
        self._reader = RecordReader(
            folder, NodeHeader, TickSummary, wanted=lambda header: first_ticks is None or header.boot in first_ticks
        )

    def new_ticks(self) -> Iterator[TimedTick]:
        """Yield the ticks that have been recorded since the last call."""
        for header, snapshot, summary, encoded_record in self._reader.read():
            flight_tick = self._axis.flight_tick(header.boot, summary.tick, summary.sensed)
            yield TimedTick(flight_tick, header, snapshot, summary, encoded_record)


class Timeline:
    def __init__(self, flight: FlightFolder, sortie: int = 1) -> None:
        """In records from vehicles, `sortie` counts back through the fleet's power-ups. The latest is 1."""
        self.flight = flight
        self.nodes: dict[int, NodeTimeline] = {}
        """By agent."""
        self.first_decision: int | None = None
        self.spec = flight.world
        """The world of the map. Without a simulated one, it is that of the policy that flew last, if that is known."""
        power_ups = [] if flight.world else find_power_ups(flight.node_folders())
        self.sorties = max(1, len(power_ups))
        if sortie > self.sorties:
            raise CoveyError(f"{flight.path} has no sortie {sortie}. The earliest power-up in it is {self.sorties}.")
        if not power_ups:
            self.find_new_nodes()
            return
        power_up = power_ups[sortie - 1]
        for folder, part in power_up.items():
            self._add(NodeTimeline(folder, part.first_ticks))
        first_decisions = [part.first_decision for part in power_up.values() if part.first_decision is not None]
        self.first_decision = min(first_decisions, default=None)
        flown_first = sorted(power_up.values(), key=lambda part: part.first_decision is None)
        self.spec = next(filter(None, (flight.spec_for(part.policy) for part in flown_first)), None)

    def find_new_nodes(self) -> None:
        """Nodes of a simulated flight may begin their records late, while the flight is being watched."""
        if not self.flight.world:
            return
        known = {node.folder for node in self.nodes.values()}
        for folder in self.flight.node_folders():
            if folder not in known:
                self._add(NodeTimeline(folder, first_ticks=None))

    def _add(self, node: NodeTimeline) -> None:
        if other := self.nodes.get(node.agent):
            raise CoveyError(f"{other.folder} and {node.folder} are both agent {node.agent}. Move the older one away.")
        self.nodes[node.agent] = node


def interventions_at(now: Health, before: Health | None) -> list[str] | None:
    """Why the safety envelope stepped in at one tick, from the running totals. None if the tick before is not recorded.

    `before` is from the previous recorded tick of the same boot, if there is one.
    """
    ticks_before = before.ticks if before else 0
    if now.ticks != ticks_before + 1:
        return None
    counts_before = before.interventions if before else {}
    if now.interventions == counts_before:
        return []
    return [reason for reason, count in now.interventions.items() if count > counts_before.get(reason, 0)]
