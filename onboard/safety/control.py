"""Who has the vehicle. A node takes it only on an order, gives it up at any sign of another, and never takes it back.

While it has not got the vehicle it sends no setpoint: PX4 leaves a failsafe by itself if they come again.
"""

import math
import sys
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from dataclasses import dataclass

from ..controllers.link import Link
from ..node.vehicle import Answer, Sighting
from .airspace import Airspace
from .envelope import TIMEOUT_S, Envelope

WARM_UP_S = 1.2
"""PX4 wants setpoints before it will enter OFFBOARD."""
CONFIRM_S = 3.0
"""For a heartbeat to show the mode that was asked for. It is asked for once: a repeat could undo a person's switch."""
STALLED_TICKS = 1.5
SETTLE_S = 3.0
"""Before landing, with a tick more: for everyone to stop, and to say where."""
LOWEST_START_M = 2.0


@dataclass
class _Order:
    kind: str
    answer: "Future[Answer]"
    send_at_s: float
    from_modes: set[int | None]
    then_land: bool = False
    sent: bool = False


class Control:
    """One thread calls `step` at the setpoints' rate. The caller keeps other calls apart from it."""

    def __init__(self, link: Link, space: Airspace, agent: int, peers: Callable[[], Mapping[int, Sighting]]) -> None:
        self._link, self._space, self._peers = link, space, peers
        self.envelope = Envelope(space, agent)
        self.flying, self.starts, self.state = False, 0, "not started"
        self.reasons: set[str] = set()
        """The interventions that nobody has collected yet."""
        self._order: _Order | None = None
        self._ordered_mode: int | None = None
        self._wanted, self._wanted_s, self._stepped_s = 0j, -math.inf, -math.inf

    def want(self, velocity: complex, now_s: float) -> None:
        self._wanted, self._wanted_s = velocity, now_s

    def step(self, now_s: float) -> None:
        link, elapsed_s = self._link, now_s - self._stepped_s
        link.poll(now_s)
        self._stepped_s = now_s
        if link.mode != self._ordered_mode or not link.armed:
            self._ordered_mode = None
        if self._order:
            self._follow_up(self._order, now_s, elapsed_s)
        if self.flying and (why := self._lost(elapsed_s)):
            self.reasons.add("released")
            self._release(why)
        if self.flying:
            stalled = now_s - self._wanted_s > STALLED_TICKS * self._space.tick_s
            wanted = 0j if stalled or self._order else self._wanted
            setpoint = self.envelope.step(wanted, link.motion(), self._peers(), now_s, elapsed_s)
            self.reasons |= setpoint.reasons | ({"stalled_policy"} if stalled else set())
            link.send_velocity(setpoint.velocity, setpoint.climb_mps)
        elif self._order and self._order.kind == "start":
            link.send_velocity(0j, 0.0)

    def _lost(self, elapsed_s: float) -> str | None:
        link = self._link
        if link.firmware is None or link.mode is None:
            return "its autopilot fell silent"
        if link.mode != link.firmware.mode("start"):
            return f"switched to {link.firmware.mode_name(link.mode)}"
        if not link.armed or link.landed:
            return "landed"
        return "its node stood still" if elapsed_s > 0.8 * TIMEOUT_S else None

    def _release(self, why: str) -> None:
        self.flying, self.state = False, why
        print(f"Gave up control: {why}.", file=sys.stderr, flush=True)

    def start_faults(self) -> list[str]:
        """Why it would refuse to start now, besides a fault of the link, the fix or the failsafe."""
        link, space, own = self._link, self._space, self._link.motion()
        if not (link.firmware and link.armed and link.cruising) or (own and own.height_m < LOWEST_START_M):
            return ["It is not in the air. Arm it and take off first: Covey does neither."]
        if link.mode in (link.firmware.mode("land"), link.firmware.mode("return")):
            return [f"It is in {link.firmware.mode_name(link.mode or 0)}, perhaps by a failsafe. Make it hover first."]
        if own is None:
            return []
        if (beyond_m := max(abs(own.place.real), abs(own.place.imag)) - space.half_width_m) > 0:
            return [f"It is {beyond_m:,.0f} m outside the fence. Check the map's origin."]
        if own.height_m > space.ceiling_m:
            return [f"It is {own.height_m:.0f} m up, above the ceiling."]
        near = self.envelope.in_the_way(own, self.envelope.layer_m, self._peers())
        return [f"Agent {agent} is too near for it to reach its layer. Move them apart." for agent in near[:1]]

    def give(self, kind: str, now_s: float) -> "Future[Answer]":
        """Take one of ORDERS. The answer comes once the autopilot has shown its new mode. To land, it first holds."""
        link, answer, pending = self._link, Future[Answer](), self._order
        if kind == "recall":
            active = pending.kind == "start" if pending else self.flying
            kind = "hold" if active else kind
        unseen = {link.firmware.mode(pending.kind)} if link.firmware and pending and pending.sent else set()
        if reply := self._at_once(kind, settled=not pending):
            answer.set_result(reply if isinstance(reply, Answer) else Answer(False, reply))
            return answer
        if pending:
            self._conclude(pending, False, f"An order to {kind} took its place.")
        send_at_s, first = now_s + WARM_UP_S * (kind == "start"), "hold" if kind == "land" else kind
        self._order = _Order(first, answer, send_at_s, {link.mode, *unseen}, then_land=kind == "land")
        return answer

    def _at_once(self, kind: str, settled: bool) -> Answer | str | None:
        """The answer, if the order needs no change of mode or is refused."""
        link, firmware = self._link, self._link.firmware
        if firmware is None or link.mode is None:
            return link.link_fault()
        if kind == "recall":
            return Answer(True, "Its node was not flying it.")
        if kind == "start":
            if not settled:
                return "It is carrying out another order."
            faults = [link.link_fault(), link.fix_fault(), link.accuracy_fault(), link.failsafe_fault()]
            return (
                Answer(True, "It is flying already.")
                if self.flying
                else " ".join(filter(None, faults + self.start_faults()))
            )
        if not link.armed or link.landed:
            return Answer(True, "It is on the ground.")
        if link.mode == firmware.mode(kind) and settled:
            return Answer(True, f"It is in {firmware.mode_name(link.mode)}.")
        if link.mode not in (firmware.mode("start"), firmware.mode("hold"), self._ordered_mode):
            return f"A person or a failsafe has put it in {firmware.mode_name(link.mode)}, so it is left alone."
        return None

    def _beneath(self, now_s: float) -> list[int]:
        """The autopilot lands straight down, through the other layers."""
        own, space, found = self._link.motion(), self._space, []
        for agent, (fix, then_s) in self._peers().items():
            if own and fix.height_m < own.height_m - 1:
                moving = fix.airborne and (fix.enveloped or now_s - then_s > STALLED_TICKS * space.tick_s)
                doubt_m = moving * space.top_speed_mps * (now_s - then_s + space.tick_s + SETTLE_S)
                found += self.envelope.in_the_way(own, 0, {agent: Sighting(fix, then_s)}, doubt_m)
        return found

    def _follow_up(self, order: _Order, now_s: float, elapsed_s: float) -> None:
        link, firmware = self._link, self._link.firmware
        if firmware is None or link.mode is None:
            return self._conclude(order, False, "Its autopilot fell silent.")
        mode, name = firmware.mode(order.kind), firmware.mode_name(link.mode)
        if order.kind == "start" and elapsed_s > 0.8 * TIMEOUT_S:
            self._conclude(order, False, "Its node stood still.")
        elif order.sent and link.mode == mode and link.heard_s > order.send_at_s:
            self._obeyed(order, name, now_s)
        elif link.mode not in (*order.from_modes, mode):
            self._conclude(order, False, f"It was switched to {name} meanwhile.")
        elif order.sent and (link.refused or now_s > order.send_at_s + CONFIRM_S):
            if self.flying:  # so that the autopilot's failsafe stops it
                self._release(f"ordered to {order.kind}")
            if order.then_land:  # with no fix it cannot hold, but it can land
                self._order = _Order("land", order.answer, now_s, order.from_modes | {firmware.mode("hold")})
            else:
                self._conclude(order, False, f"Its autopilot would not go from {name} to {firmware.mode_name(mode)}.")
        elif not order.sent and now_s >= order.send_at_s:
            if order.kind == "land" and (beneath := self._beneath(now_s)):
                return self._conclude(
                    order, False, f"It holds, because agent {beneath[0]} may be beneath it. Land it by hand."
                )
            order.sent, order.send_at_s = True, now_s
            link.send_mode(mode)

    def _obeyed(self, order: _Order, mode: str, now_s: float) -> None:
        self._ordered_mode = self._link.mode
        if order.kind == "start":
            self._engage(now_s)
        else:
            self._release(f"ordered to {order.kind}")
        if order.then_land:
            self._order = _Order("land", order.answer, now_s + SETTLE_S + self._space.tick_s, {self._link.mode})
        else:
            blind = order.kind == "land" and self._link.motion() is None
            self._conclude(
                order, True, f"It is in {mode}." + " With no position, it could not look beneath it." * blind
            )

    def _engage(self, now_s: float) -> None:
        self.flying, self.state, self.starts = True, "flying", self.starts + 1
        self.envelope.engage()
        self.want(0j, now_s)

    def _conclude(self, order: _Order, done: bool, words: str) -> None:
        self._order = None
        order.answer.set_result(Answer(done, words))
