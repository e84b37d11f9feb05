"""The tick: sense, find the neighbours, exchange messages, decide, record and act. Begin at `Node._run_tick`."""

import math
import time
from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from ..errors import NotFinite
from ..policy.message import Message
from ..policy.pilot import Decision, Pilot
from ..radio.clock import SwarmClock
from ..radio.node_radio import NodeRadio
from ..record.schema import TickRecord
from .vehicle import MAX_COORDINATE, Health, Sensing, Vehicle

if TYPE_CHECKING:
    from ..record.recorder import Recorder

# By these shares of a tick, a node stops waiting. The exchanges divide the time between the last two equally.
SENSING_DEADLINE = 0.2
BEACON_DEADLINE = 0.25
LAST_EXCHANGE_DEADLINE = 0.7

ANSWER_PERIOD_S = 0.005
"""How often a lockstep node looks at its radio between two ticks."""

OBSERVATION_TYPE = np.dtype("<f4")


class TickSchedule(Struct, frozen=True, gc=False):
    """When a tick runs, on the monotonic clock. In lockstep a tick has no period, and so no deadlines."""

    tick: int
    start_s: float
    period_s: float | None = None
    window_s: float | None = None
    """If this is given, the radio's deadlines are shares of it, and not of the period."""

    def beacon_deadline_s(self) -> float | None:
        if self.period_s is None:
            return None
        return self.start_s + BEACON_DEADLINE * (self.window_s or self.period_s)

    def exchange_deadline_s(self, exchange: int, exchanges: int) -> float | None:
        if self.period_s is None:
            return None
        share_of_each = (LAST_EXCHANGE_DEADLINE - BEACON_DEADLINE) / exchanges
        return self.start_s + (BEACON_DEADLINE + (exchange + 1) * share_of_each) * (self.window_s or self.period_s)


class Node:
    """Flies one UAV. The vehicle senses and acts, the radio talks to the peers, and the pilot runs the policy."""

    def __init__(
        self, pilot: Pilot, radio: NodeRadio, vehicle: Vehicle, health: Health, recorder: "Recorder | None"
    ) -> None:
        self._pilot = pilot
        self._radio = radio
        self._vehicle = vehicle
        self._health = health
        self._recorder = recorder
        self._episode = -1
        self.after_tick: Callable[[], None] = lambda: None

    def fly(self) -> None:
        """Run ticks until the vehicle or a signal raises FlightOver."""
        if self._radio.clock:
            self._fly_in_real_time(self._radio.clock)
        else:
            self._fly_in_lockstep()

    def _fly_in_lockstep(self) -> None:
        """Each sensing from the sim bridge begins a tick."""
        while True:
            sensing = self._wait_for_sensing()
            if not _has_position(sensing):  # the UAV must hold, but its neighbours still wait for its messages
                sensing = replace(sensing, position=(0, 0), observation=None)
            self._run_tick(TickSchedule(sensing.tick, time.monotonic()), sensing)

    def _wait_for_sensing(self) -> Sensing:
        """Meanwhile a neighbour may still be in the last tick, and ask again for this node's message."""
        timeout_s = ANSWER_PERIOD_S if self._radio.exchange.may_be_asked_again else None
        while not (sensing := self._vehicle.sense(timeout_s)):
            self._radio.channel.read_backlog()
        return sensing

    def _fly_in_real_time(self, clock: SwarmClock) -> None:
        """The clock begins each tick. It starts with the first sensing, and gives way to any member's that is ahead."""
        sensing = self._vehicle.sense(None)
        clock.restart(time.monotonic())
        tick = 0
        while True:
            schedule = TickSchedule(tick, clock.time_s(tick), clock.period_s, self._vehicle.window_s)
            self._run_tick(schedule, sensing if sensing and _has_position(sensing) else None)
            self._listen_until(tick + 1, clock)

            now_s = time.monotonic()
            # These are the ticks that passed while this node stood still, not those that it skipped to a peer's count.
            ticks_passed = int((now_s - schedule.start_s) / clock.period_s)
            self._health.missed_deadlines += max(0, ticks_passed - 1)
            tick = int(clock.ticks(now_s))
            sensing = self._vehicle.sense(clock.time_s(tick + SENSING_DEADLINE) - now_s)

    def _listen_until(self, tick: int, clock: SwarmClock) -> None:
        """Answer the peers until a tick begins. One of their beacons may bring that moment forward."""

        def has_begun() -> bool:
            return clock.ticks(time.monotonic()) >= tick

        while not has_begun():
            self._radio.channel.listen(has_begun, clock.time_s(tick))

    def _run_tick(self, schedule: TickSchedule, sensing: Sensing | None) -> None:
        """One tick, from the vehicle's sensing to its next command. With no sensing or no decision, the UAV holds."""
        if sensing and sensing.episode != self._episode:
            self._episode = sensing.episode
            self._pilot.reset()
        state_before = self._pilot.save().memory if self._recorder else b""

        decision = None
        heard: list[list[Message]] = []
        if sensing:
            self._radio.find_neighbours(schedule.tick, sensing, schedule.beacon_deadline_s())
            sensing = self._vehicle.observe(sensing)  # an observation may show the peers, so it follows their beacons
            decision, heard = self._exchange_and_decide(schedule, sensing)

        busy_s = time.monotonic() - schedule.start_s
        time_left_s = (schedule.period_s or math.inf) - busy_s
        self._count_tick(time_left_s)
        if self._recorder:
            new_boots = self._radio.peers.take_new_boots()
            record = TickRecord.of(
                schedule.tick, self._episode, sensing, heard, decision, busy_s, self._health, new_boots
            )
            self._recorder.add(record, state_before)
            self._health.unrecorded = self._recorder.unrecorded

        # On a flight controller, autopilot.py turns the action into a safe velocity setpoint.
        if decision:
            self._vehicle.act(decision.plain_action, time_left_s, self._health)
        else:
            self._vehicle.hold(time_left_s, self._health)
        self.after_tick()

    def _exchange_and_decide(
        self, schedule: TickSchedule, sensing: Sensing
    ) -> tuple[Decision | None, list[list[Message]]]:
        """Run the policy. Returns the decision, or None if the UAV must hold, and each exchange's messages."""
        pilot = self._pilot
        heard: list[list[Message]] = []
        if sensing.observation is None or len(sensing.observation) != pilot.inputs * OBSERVATION_TYPE.itemsize:
            self._radio.exchange.send_empty_messages(first_exchange=0)
            return None, heard
        try:
            own_message = pilot.observe(np.frombuffer(sensing.observation, OBSERVATION_TYPE), tick=schedule.tick)
            neighbours_messages: list[Message] = []
            for exchange in range(pilot.exchanges):
                if exchange > 0:
                    own_message = pilot.relay(neighbours_messages)
                deadline_s = schedule.exchange_deadline_s(exchange, pilot.exchanges)
                neighbours_messages = self._radio.exchange.send_and_collect(own_message, deadline_s)
                heard.append(neighbours_messages)
            return pilot.decide(neighbours_messages, mask=sensing.allowed), heard
        except NotFinite:
            self._radio.exchange.send_empty_messages(first_exchange=len(heard))
            return None, heard

    def _count_tick(self, time_left_s: float) -> None:
        health = self._health
        health.ticks += 1
        if time_left_s < 0:
            health.missed_deadlines += 1
        for reason in self._vehicle.interventions():
            health.interventions[reason] = health.interventions.get(reason, 0) + 1


def _has_position(sensing: Sensing) -> bool:
    x, y = sensing.position
    return abs(x) <= MAX_COORDINATE and abs(y) <= MAX_COORDINATE  # false for NaN too
