"""The tick, in lockstep and in real time."""

import math
import time
from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from msgspec.structs import replace

from ..errors import NotFinite
from ..policy.message import Message
from ..policy.pilot import Decision, Pilot
from ..radio.clock import SwarmClock
from ..radio.mesh import Mesh
from ..record.schema import TickRecord
from .vehicle import MAX_COORDINATE, Health, Sensing, Vehicle

if TYPE_CHECKING:
    from ..record.recorder import Recorder

SENSING_DEADLINE, BEACON_DEADLINE, LAST_EXCHANGE_DEADLINE = 0.2, 0.25, 0.7
"""As shares of the tick. The exchanges divide the time between the last two equally."""


class Slot(NamedTuple):
    """When a tick runs. In lockstep it has no period, and so no deadlines."""

    tick: int
    start_s: float
    period_s: float | None
    window_s: float | None = None

    def at(self, share: float) -> float | None:
        return None if self.period_s is None else self.start_s + share * (self.window_s or self.period_s)


class Node:
    def __init__(self, pilot: Pilot, mesh: Mesh, vehicle: Vehicle, health: Health, recorder: "Recorder | None") -> None:
        self._pilot, self._mesh, self._vehicle, self._health, self._recorder = pilot, mesh, vehicle, health, recorder
        self._episode = -1
        self.after_tick: Callable[[], None] = lambda: None

    def fly_lockstep(self) -> None:
        while sensing := self._vehicle.sense(None):
            self._tick(Slot(sensing.tick, time.monotonic(), None), sensing)

    def fly_real_time(self, rate_hz: float) -> None:
        """The count starts at 0 with the first sensing, and gives way to any peer's that is higher."""
        sensing = self._vehicle.sense(None)
        clock = self._mesh.clock = SwarmClock(rate_hz, time.monotonic())
        slot = Slot(0, clock.time_s(0), clock.period_s, self._vehicle.window_s)
        while True:
            self._tick(slot, sensing)
            following, ends_s = slot.tick + 1, slot.start_s + clock.period_s
            while clock.ticks(time.monotonic()) < following:
                self._mesh.listen(lambda: clock.ticks(time.monotonic()) >= following, clock.time_s(following))  # noqa: B023
            now_s = time.monotonic()
            tick = int(clock.ticks(now_s))
            # Ticks that passed while this node stood still, not those that it skipped to a peer's count.
            self._health.missed_deadlines += max(0, int((now_s - ends_s) * rate_hz))
            slot = slot._replace(tick=tick, start_s=clock.time_s(tick))
            sensing = self._vehicle.sense(clock.time_s(tick + SENSING_DEADLINE) - now_s)

    def _tick(self, slot: Slot, sensing: Sensing | None) -> None:
        health, pilot = self._health, self._pilot
        # With no usable position the UAV holds. In lockstep its neighbours must still be told so.
        if sensing and not all(abs(coordinate) <= MAX_COORDINATE for coordinate in sensing.position):
            sensing = replace(sensing, position=(0, 0), observation=None) if slot.period_s is None else None
        if sensing and sensing.episode != self._episode:
            self._episode = sensing.episode
            pilot.reset()
        state = pilot.save().memory if self._recorder else b""
        heard: list[list[Message]] = []
        if sensing:
            self._mesh.begin(slot.tick, sensing, slot.at(BEACON_DEADLINE))
            sensing = self._vehicle.observe(sensing)
        decision = self._think(slot, sensing, heard) if sensing else None

        busy_s = time.monotonic() - slot.start_s
        time_left_s = (slot.period_s or math.inf) - busy_s
        health.ticks += 1
        health.missed_deadlines += time_left_s < 0
        for reason in self._vehicle.interventions():
            health.interventions[reason] = health.interventions.get(reason, 0) + 1
        if self._recorder:
            record = TickRecord.of(slot.tick, self._episode, sensing, heard, decision, busy_s, health, self._mesh.met())
            self._recorder.add(record, state)
            health.unrecorded = self._recorder.unrecorded
        if decision:
            self._vehicle.act(decision.plain_action, time_left_s, health)
        else:
            self._vehicle.hold(time_left_s, health)
        self.after_tick()

    def _think(self, slot: Slot, sensing: Sensing, heard: list[list[Message]]) -> Decision | None:
        """None if the UAV must hold."""
        pilot, mesh = self._pilot, self._mesh
        share = (LAST_EXCHANGE_DEADLINE - BEACON_DEADLINE) / max(1, pilot.exchanges)
        try:
            if sensing.observation is None or len(sensing.observation) != 4 * pilot.inputs:
                raise NotFinite
            message = pilot.observe(np.frombuffer(sensing.observation, "<f4"), tick=slot.tick)
            for exchange in range(pilot.exchanges):
                if exchange:
                    message = pilot.relay(heard[-1])
                heard.append(mesh.swap(message, slot.at(BEACON_DEADLINE + (exchange + 1) * share)))
            return pilot.decide(heard[-1] if heard else [], mask=sensing.allowed)
        except NotFinite:
            mesh.excuse(len(heard))
            return None
