"""Collects one node's record as rows, for the tables of `load_flight`."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from msgspec import Struct, field

from ..onboard.node.vehicle import Health
from ..onboard.policy.message import Message
from ..onboard.policy.world_spec import Action, Group
from ..onboard.record.power_ups import NodePowerUp
from ..onboard.record.reader import RecordReader
from ..onboard.record.schema import NodeHeader, TickSummary, VehiclePosition
from ..worlds import NAMES
from .flight_folder import FlightFolder, vehicle_name
from .timeline import TickAxis, interventions_at

_NO_POSITION = (math.nan, math.nan)
_NO_VEHICLE_POSITION = VehiclePosition(math.nan, math.nan, math.nan, None, None)


class _TabledTick(TickSummary, gc=False):
    """The fields of a `TickRecord` that the tables show."""

    heard: list[list[Message]] = field(default_factory=list)
    vehicle_position: VehiclePosition | None = None


class TickRow(Struct, gc=False):
    episode: int | None
    agent: int
    vehicle: str | None
    group: str | None
    policy: str
    x: float
    y: float
    x_m: float
    y_m: float
    height_m: float
    latitude: float | None
    longitude: float | None
    action: int | tuple[float, ...] | None
    held: bool
    busy_s: float
    total_sent_bytes: int
    total_missed_deadlines: int
    interventions: str | None


class NodeRows:
    """Use `read` first, and then `place_in_world` or `place_in_power_ups` to fill in `sorties` and `flight_ticks`."""

    def __init__(self, flight: FlightFolder, folder: Path) -> None:
        self._flight = flight
        self._folder = folder
        self._vehicle = vehicle_name(folder)
        self._own_counts: list[tuple[int, int, int | None]] = []
        """For each row, the boot id, the node's own tick, and the tick that it sensed."""
        self.rows: list[TickRow] = []
        self.sorties: list[int] = []
        self.flight_ticks: list[int | None] = []
        self.messages: list[int] = []
        """Five numbers for each message: its receiver's row, its exchange, sender, age in ticks, and size in bytes."""

    def read(self) -> Iterator[tuple[NodeHeader, TickSummary]]:
        """Collect the rows. Each tick is passed on too, so that finding the power-ups needs no second reading."""
        boot = None
        group = None
        health_before = None
        for header, _, record, _ in RecordReader(self._folder, NodeHeader, _TabledTick).read():
            if header.boot != boot:
                boot = header.boot
                spec = self._flight.spec_for(header.policy)
                group = spec.groups[header.group] if spec else None
                health_before = None
            self._add_messages(record)
            self._own_counts.append((header.boot, record.tick, record.sensed))
            self.rows.append(self._row(header, group, record, health_before))
            health_before = record.health
            yield header, record

    def place_in_world(self) -> None:
        axis = TickAxis(first_ticks=None)
        self.flight_ticks = [axis.flight_tick(*counts) for counts in self._own_counts]
        self.sorties = [1] * len(self.rows)

    def place_in_power_ups(self, parts_by_sortie: dict[int, NodePowerUp]) -> None:
        sortie_of_boot = {boot: sortie for sortie, part in parts_by_sortie.items() for boot in part.first_ticks}
        axis = TickAxis({boot: tick for part in parts_by_sortie.values() for boot, tick in part.first_ticks.items()})
        self.flight_ticks = [axis.flight_tick(*counts) for counts in self._own_counts]
        self.sorties = [sortie_of_boot[boot] for boot, _, _ in self._own_counts]

    def _add_messages(self, record: _TabledTick) -> None:
        row = len(self.rows)
        for messages in record.heard:
            for message in messages:
                age_ticks = record.tick - message.tick
                self.messages += row, message.exchange, message.sender, age_ticks, len(message.payload)

    def _row(self, header: NodeHeader, group: Group | None, record: _TabledTick, before: Health | None) -> TickRow:
        x, y = self._position(record)
        measured = record.vehicle_position or _NO_VEHICLE_POSITION
        interventions = interventions_at(record.health, before)
        held = record.held
        return TickRow(
            episode=record.episode if record.episode >= 0 else None,  # it is −1 until the node has sensed anything
            agent=header.agent,
            vehicle=self._vehicle,
            group=group.name if group else None,
            policy=header.policy,
            x=x,
            y=y,
            x_m=measured.x_m,
            y_m=measured.y_m,
            height_m=measured.height_m,
            latitude=measured.latitude,
            longitude=measured.longitude,
            action=None if held else _users_action(record.action, group),
            held=held,
            busy_s=record.busy_s,
            total_sent_bytes=record.health.bytes_sent,
            total_missed_deadlines=record.health.missed_deadlines,
            interventions=None if interventions is None else ", ".join(interventions),
        )

    def _position(self, record: _TabledTick) -> tuple[float, float]:
        if record.position is None or not self._flight.has_positions:
            return _NO_POSITION
        world = self._flight.world
        if world and world.name not in NAMES and not record.has_observation:
            return _NO_POSITION  # the agent has left a user's world, which then no longer says where it is
        return record.position


def _users_action(action: Action, group: Group | None) -> Any:
    numbered = group.with_start(action) if group else action
    return tuple(numbered) if isinstance(numbered, list) else numbered
