"""Runs the state machine of `states.py`: it turns orders and telemetry into events, and states into setpoints."""

import logging
import math
from collections.abc import Callable, Collection
from concurrent.futures import Future
from dataclasses import dataclass, field

from ..controllers.contract import SETPOINT_TIMEOUT_S, FlightController, Mode, Telemetry
from .airspace import Airspace
from .envelope import Envelope, Intervention
from .orders import Order, OrderResult
from .preflight import equipment_faults, situation_faults
from .separation import OtherUav, Separation
from .states import IN_CONTROL, REQUESTED_MODE, SENDING_SETPOINTS, Event, State, next_state
from .tracking import Tracking

log = logging.getLogger(__name__)

WARM_UP_S = 1.2
"""PX4 wants setpoints for over a second before it will follow them."""
MODE_CHANGE_S = 3.0
"""How long the autopilot gets to show the mode that was asked for."""
CONFIRMATION_S = 15.0
"""How long the operator gets to confirm a start."""
SETTLE_S = 3.0
"""How long UAVs get to stop before a landing. They get a tick more to say where."""
LONGEST_GAP_S = 0.9 * SETPOINT_TIMEOUT_S
"""If the autopilot may not have heard a setpoint for this long, the next might reach it after its failsafe began."""
STALLED_TICKS = 1.5
"""The velocity that the policy wants lapses after this long."""

LocateOthers = Callable[[float | None], list[OtherUav]]
"""The altitude of this UAV's place of take-off -> the other UAVs."""


@dataclass
class _PendingOrder:
    result: "Future[OrderResult]" = field(default_factory=Future)
    assumed_clear: Collection[int] = ()


class Control:
    """One thread calls `step` once for each setpoint period. The caller keeps other calls apart from it."""

    def __init__(self, controller: FlightController, space: Airspace, agent: int, locate_others: LocateOthers) -> None:
        self._controller = controller
        self._space = space
        self._agent = agent
        self._locate_others = locate_others
        self._separation = Separation(space, agent)

        self.telemetry = Telemetry(link_fault="The node has not read its autopilot yet.")
        self.state = State.IDLE
        self.status = "not started"
        """For the operator: what the node is doing, or why it gave up the UAV."""
        self.starts = 0
        self.envelope = Envelope(space, agent)
        self.interventions: set[Intervention] = set()
        """Those that nobody has collected yet."""

        self._now_s = -math.inf
        self._entered_s = -math.inf
        self._order: _PendingOrder | None = None
        self._tracking = Tracking(space.lag_s, self._now_s)
        self._wanted = 0j
        self._wanted_s = -math.inf

        self._mode_requested_s: float | None = None
        self._modes_awaited: set[Mode] = set()
        self._expected_mode_name: str | None = None
        """A mode that is neither this nor awaited is somebody else's choice."""
        self._landing_is_ours = False

    def want(self, velocity: complex, now_s: float) -> None:
        """The velocity that the policy asks for. It lapses unless it is renewed."""
        self._wanted = velocity
        self._wanted_s = now_s

    def step(self, now_s: float) -> None:
        elapsed_s = now_s - self._now_s
        self._now_s = now_s
        self.telemetry = self._controller.poll(now_s)
        if self.telemetry.mode is not Mode.LAND or not self.telemetry.armed:
            self._landing_is_ours = False
        if self.state is not State.IDLE:
            self._advance(elapsed_s)
        self._send(elapsed_s)

    def give(self, order: Order, assumed_clear: Collection[int] = ()) -> "Future[OrderResult]":
        """The result comes once the autopilot has shown its new mode.

        `assumed_clear` has the silent agents that the operator knows are not beneath a UAV that is to land.
        """
        pending = _PendingOrder(assumed_clear=assumed_clear)
        if order is Order.RECALL and self.state in SENDING_SETPOINTS:
            order = Order.HOLD

        if refusal := self._refusal(order):
            pending.result.set_result(OrderResult(False, refusal))
        elif words := self._already_done(order):
            pending.result.set_result(OrderResult(True, words))
        else:
            self._conclude(OrderResult(False, f"An order to {order.value} took its place."))
            self._order = pending
            self._begin(order)
        return pending.result

    def start_faults(self) -> list[str]:
        """Why a start would be refused now, besides a fault of the link, the fix or the parameters."""
        if self.state in IN_CONTROL:
            return []
        return situation_faults(self._space, self._agent, self.telemetry, self._others())

    def close(self) -> None:
        """A node that ends in flight leaves its UAV holding."""
        if self.state in IN_CONTROL:
            self._controller.request_mode(Mode.HOLD)
        self._controller.close()

    # Orders

    def _refusal(self, order: Order) -> str | None:
        telemetry = self.telemetry
        if telemetry.mode is None:
            return telemetry.link_fault
        if order is Order.START and self.state not in IN_CONTROL:
            if self.state is not State.IDLE:
                return "The UAV is carrying out another order."
            return " ".join(equipment_faults(telemetry) + self.start_faults()) or None
        if order is Order.CONFIRM and self.state not in IN_CONTROL:
            return f"The UAV has no start to confirm ({self.status})."
        if order in (Order.HOLD, Order.LAND) and not self._on_the_ground():
            is_ours = telemetry.mode in (Mode.OFFBOARD, Mode.HOLD, *self._modes_awaited) or self._landing_is_ours
            is_landing_anyway = order is Order.LAND and telemetry.mode is Mode.LAND
            if not is_ours and not is_landing_anyway and self.state not in SENDING_SETPOINTS:
                return f"A safety pilot or a failsafe has put the UAV in {telemetry.mode_name}, so it is left alone."
        return None

    def _already_done(self, order: Order) -> str | None:
        if order is Order.RECALL:
            return "The node was not flying the UAV."
        if order in (Order.START, Order.CONFIRM):
            return "The UAV is flying already." if self.state is State.FLYING else None
        if self._on_the_ground():
            return "The UAV is on the ground."
        goal = Mode.HOLD if order is Order.HOLD else Mode.LAND
        if self.telemetry.mode is goal and self.state is State.IDLE:
            return f"The UAV is in {self.telemetry.mode_name}."
        return None

    def _begin(self, order: Order) -> None:
        if self.state is State.IDLE:
            self._expected_mode_name = self.telemetry.mode_name
        if order is Order.START:
            self._fire(Event.START_ORDERED)
        elif order is Order.CONFIRM:
            self._fire(Event.CONFIRMED)
        elif order is Order.HOLD:
            self._fire(Event.HOLD_ORDERED, "ordered to hold")
        else:
            self._fire(Event.LAND_ORDERED, "ordered to land")

    def _conclude(self, result: OrderResult) -> None:
        """Answer the pending order, if there is one."""
        if self._order:
            self._order.result.set_result(result)
        self._order = None

    # Events

    def _advance(self, elapsed_s: float) -> None:
        """Fire the one event, if any, that the telemetry or the time calls for."""
        waited_s = self._now_s - self._entered_s
        if cause := self._cause_of_lost_control(elapsed_s):
            self._conclude(OrderResult(False, f"The order was given up: {cause}."))
            self._fire(Event.CONTROL_LOST, cause)
        elif self.state in IN_CONTROL and (fault := self._failed_check()):
            self._fire(Event.CHECK_FAILED, fault)
        elif self.state in REQUESTED_MODE:
            self._follow_mode_request()
        elif self.state is State.WARMING_UP and waited_s >= WARM_UP_S:
            self._fire(Event.TIME_UP)
        elif self.state is State.AWAITING_CONFIRMATION and waited_s >= CONFIRMATION_S:
            self._fire(Event.TIME_UP, "the start was not confirmed")
        elif self.state is State.SETTLING and waited_s >= SETTLE_S + self._space.tick_s:
            self._land_if_clear()

    def _cause_of_lost_control(self, elapsed_s: float) -> str | None:
        telemetry = self.telemetry
        if telemetry.mode is None:
            return "the autopilot fell silent"
        if telemetry.mode_name != self._expected_mode_name and telemetry.mode not in self._modes_awaited:
            return f"switched to {telemetry.mode_name}"
        if self.state in SENDING_SETPOINTS:
            if self._on_the_ground():
                return "landed"
            if elapsed_s > LONGEST_GAP_S:
                return "the node stood still"
            if self._now_s - telemetry.reached_s > LONGEST_GAP_S:
                return "the link to the autopilot was cut"
        return None

    def _failed_check(self) -> str | None:
        if fault := self.telemetry.link_fault or self.telemetry.parameter_fault:
            return f"a check failed: {fault.removesuffix('.')}"
        if self.state is State.FLYING and self._tracking.has_failed(self._now_s):
            return "the UAV did not follow its setpoints"
        return None

    def _follow_mode_request(self) -> None:
        telemetry = self.telemetry
        mode = REQUESTED_MODE[self.state]
        if self._mode_requested_s is None:
            return
        if telemetry.mode is mode and telemetry.heartbeat_s > self._mode_requested_s:
            self._expected_mode_name = telemetry.mode_name
            self._modes_awaited.clear()
            self._landing_is_ours = mode is Mode.LAND
            self._fire(Event.MODE_ENTERED)
            words = f"The UAV is in {telemetry.mode_name}."
            if mode is Mode.LAND and telemetry.motion is None:
                words += " With no position, it could not check that nobody is beneath it."
            result = OrderResult(True, words)
        elif telemetry.mode_refused or self._now_s - self._mode_requested_s > MODE_CHANGE_S:
            self._fire(Event.MODE_REFUSED)
            result = OrderResult(False, f"The autopilot would not leave {telemetry.mode_name} for {mode.name.lower()}.")
        else:
            return
        if self.state is State.IDLE:
            self._conclude(result)

    def _land_if_clear(self) -> None:
        assert self._order
        own = self.telemetry.motion
        beneath = []
        if own:
            beneath = self._separation.beneath(own, self._others(), self._now_s, SETTLE_S + self._space.tick_s)
        silent = [other.agent for other in beneath if self._separation.is_silent(other, self._now_s)]
        cleared = [agent for agent in silent if agent in self._order.assumed_clear]
        blocking = [other for other in beneath if other.agent not in cleared]
        if not blocking:
            self._fire(Event.TIME_UP)
            return
        words = f"The UAV stays up, because {blocking[0].name} may be beneath it."
        overrulable = tuple(agent for agent in silent if agent is not None and agent not in cleared)
        if len(overrulable) < len(blocking):
            words += " Land it by hand."
        self._conclude(OrderResult(False, words, overrulable))
        self._fire(Event.LANDING_BLOCKED)

    def _fire(self, event: Event, cause: str | None = None) -> None:
        """Every change of state goes through here. `cause` says why the node gives up the UAV, if it does."""
        before = self.state
        self.state = next_state(before, event)
        self._entered_s = self._now_s
        self._mode_requested_s = None

        if before in IN_CONTROL and self.state not in IN_CONTROL:
            log.warning("The node gave up the UAV: %s.", cause)
            if event not in (Event.HOLD_ORDERED, Event.LAND_ORDERED):
                self.interventions.add(Intervention.RELEASED)
        if cause:
            self.status = cause

        if self.state is State.IDLE:
            self._modes_awaited.clear()
        elif self.state is State.WARMING_UP:
            self._modes_awaited = {Mode.OFFBOARD}  # PX4 goes there by itself if only its failsafe had stopped it
        elif self.state is State.AWAITING_CONFIRMATION:
            self.status = "waiting for the start to be confirmed"
            self._conclude(OrderResult(True, f"The UAV is in {self.telemetry.mode_name}, and keeps still."))
        elif self.state is State.FLYING:
            self._begin_flight()

    def _begin_flight(self) -> None:
        log.info("The policy has the UAV.")
        self.status = "flying"
        self.starts += 1
        self.envelope = Envelope(self._space, self._agent, self.telemetry.lag_s)
        self._tracking = Tracking(max(self._space.lag_s, self.telemetry.lag_s), self._now_s)
        self.want(0j, self._now_s)
        self._conclude(OrderResult(True, f"The UAV is in {self.telemetry.mode_name}."))

    # Outputs

    def _send(self, elapsed_s: float) -> None:
        if self.state in REQUESTED_MODE and self._mode_requested_s is None:
            self._mode_requested_s = self._now_s
            self._modes_awaited.add(REQUESTED_MODE[self.state])
            self._controller.request_mode(REQUESTED_MODE[self.state])
        if self.state is State.FLYING:
            self._fly(elapsed_s)
        elif self.state in SENDING_SETPOINTS:
            self._controller.send_velocity(0j, 0.0)

    def _fly(self, elapsed_s: float) -> None:
        own = self.telemetry.motion
        wanted = self._wanted
        if self._now_s - self._wanted_s > STALLED_TICKS * self._space.tick_s:
            self.interventions.add(Intervention.STALLED_POLICY)
            wanted = 0j

        if own and self.telemetry.accuracy_fault:
            setpoint = self.envelope.brake(elapsed_s, Intervention.POOR_ACCURACY)
        else:
            setpoint = self.envelope.step(wanted, own, self._others(), self._now_s, elapsed_s)
        self.interventions |= setpoint.interventions
        self._tracking.add(setpoint, own, self._now_s)
        self._controller.send_velocity(setpoint.velocity, setpoint.climb_mps)

    def _others(self) -> list[OtherUav]:
        own = self.telemetry.motion
        return self._locate_others(own.ground_m if own else None)

    def _on_the_ground(self) -> bool:
        return not self.telemetry.armed or bool(self.telemetry.landed)
