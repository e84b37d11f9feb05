"""A node's vehicle when it flies for real: a task and a flight controller, with the safety code between them.

The tick only says which velocity it wants. A thread sends the setpoints, so that they go on whatever the tick does.
"""

import logging
import os
import threading
import time
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any, Protocol

from msgspec.structs import replace

from ..controllers.contract import SETPOINT_PERIOD_S, FlightController, Motion, Telemetry
from ..controllers.mavlink import MavlinkController
from ..errors import CoveyError
from ..policy.world_spec import WorldSpec
from ..safety.airspace import Airspace
from ..safety.control import SETTLE_S, Control
from ..safety.envelope import Intervention
from ..safety.orders import Order, OrderResult
from ..safety.separation import OtherUav, Separation, locate_others
from ..safety.states import IN_CONTROL, State
from ..tasks.contract import Position, Task
from ..tasks.uav_mbs_task import UavMbsTask
from .swarm_file import Swarm, sensor_socket
from .vehicle import NOWHERE, Fix, Health, Sensing, Sighting, Vehicle

log = logging.getLogger(__name__)

RADIO_WINDOW_S = 0.5
"""If a tick is longer than this, the radio's deadlines are shares of this: the UAV flies on while its node waits."""
SEEN_TICKS = 3
"""Another UAV stays in the observation for this long after its last beacon."""
ABOUT_TO_LAND = (State.STOPPING_TO_LAND, State.SETTLING)


class KnownPeers(Protocol):
    """What the radio has heard of other UAVs. Times are on the monotonic clock."""

    @property
    def sightings(self) -> Mapping[int, Sighting]: ...

    @property
    def foreign_sightings(self) -> Mapping[int, Sighting]:
        """Those of nodes of another swarm, rate or map. They are only avoided."""

    def position(self, agent: int, /) -> Position: ...


def open_autopilot_vehicle(
    swarm: Swarm, agent: int, world: WorldSpec, peers: KnownPeers, control_socket: Path | None
) -> "AutopilotVehicle":
    """This is where a node's flight controller and task are chosen."""
    member = swarm.members[agent]
    assert member.autopilot and swarm.map and swarm.rate_hz
    if not swarm.map.simulated:  # `covey hil` makes its map from the world that it plays
        swarm.map.check_policy(world)
    if control_socket is None:
        raise CoveyError("A node with an autopilot takes its orders on a socket. Name one with --control.")
    task = UavMbsTask(swarm.map, agent, world.settings["r_obs"], sensor_socket(control_socket))
    controller = MavlinkController(member.autopilot, swarm.map, member.system_id)
    return AutopilotVehicle(controller, task, swarm.map, agent, peers, swarm.rate_hz)


class AutopilotVehicle(Vehicle):
    def __init__(
        self, controller: FlightController, task: Task, space: Airspace, agent: int, peers: KnownPeers, rate_hz: float
    ) -> None:
        self._task = task
        self._space = space
        self._peers = peers
        self._separation = Separation(space, agent)
        self._time_scale = rate_hz * space.tick_s  # 1, except in a simulation
        self.window_s = min(space.tick_s, RADIO_WINDOW_S) / self._time_scale
        self._control = Control(controller, space, agent, self._locate_others)
        self._sensed: Motion | None = None
        """This tick's motion, if the policy is to fly on it."""
        self._last_known: Motion | None = None
        space.frame.to_map(0, 0)  # this imports a library, which would hold up the first setpoints

        self._lock = threading.Lock()
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._send_setpoints, daemon=True)
        self._thread.start()

    def sense(self, timeout_s: float | None) -> Sensing | None:
        with self._lock:
            telemetry = self._control.telemetry
            state = self._control.state
            episode = self._control.starts  # each start is a new episode, which the pilot begins afresh

        own = telemetry.motion
        self._sensed = None
        if own is None:
            return Sensing(episode, 0, NOWHERE, None, fix=self._last_known_fix(telemetry), far_peers=frozenset())
        self._last_known = own
        now = own._replace(position=own.position + own.velocity * (self._now_s() - own.time_s))
        if state is State.FLYING:
            self._sensed = now
        keeps_to_limits = state in IN_CONTROL and not telemetry.accuracy_fault
        fix = self._fix(own, telemetry, keeps_to_limits)
        # Before a landing, the UAV must know of every other that could come beneath it.
        look_ahead_s = SETTLE_S + self._space.tick_s if state in ABOUT_TO_LAND else 0.0
        far_peers = frozenset(self._far_agents(now, self._now_s(), look_ahead_s))
        return Sensing(episode, 0, self._task.position(now), None, fix=fix, far_peers=far_peers)

    def observe(self, sensing: Sensing) -> Sensing:
        if self._sensed is None:
            return sensing
        with self._lock:
            if self._task.fault(self._now_s()):
                self._control.interventions.add(Intervention.STALE_SENSOR)
                return sensing
        others = [self._peers.position(agent) for agent in self._lately_airborne()]
        observation = self._task.observe(self._sensed, others)
        return replace(sensing, tick=observation.stamp, observation=observation.values.tobytes())

    def act(self, action: Any, time_left_s: float, health: Health) -> None:
        """`Control._fly` passes the wanted velocity through the envelope, and sends what that allows."""
        with self._lock:
            if time_left_s < 0:
                self._control.interventions.add(Intervention.OVERRUN)
                wanted = 0j
            else:
                wanted = self._task.command(action, self._control.envelope.planned)
            self._control.want(wanted, self._now_s())

    def hold(self, time_left_s: float, health: Health) -> None:
        with self._lock:
            self._control.want(0j, self._now_s())

    def interventions(self) -> list[str]:
        with self._lock:
            reasons = sorted(intervention.value for intervention in self._control.interventions)
            self._control.interventions.clear()
        return reasons

    def report(self) -> dict[str, Any]:
        with self._lock:
            telemetry = self._control.telemetry
            autopilot = {
                "firmware": telemetry.firmware,
                "mode": telemetry.mode_name,
                "state": self._control.status,
                "link": telemetry.link_fault,
                "fix": telemetry.position_fault or telemetry.accuracy_fault,
                "failsafe": telemetry.parameter_fault,
                "sensor": self._task.fault(self._now_s()),
                "start": self._control.start_faults(),
                "airborne_peers": self._known_to_be_airborne(telemetry.motion),
            }
        return {"armed": telemetry.armed, "autopilot": autopilot}

    def order(self, order: Order, assumed_clear: Collection[int] = ()) -> OrderResult:
        with self._lock:
            if order is Order.START and (fault := self._task.fault(self._now_s())):
                return OrderResult(False, fault)
            result = self._control.give(order, assumed_clear)
        return result.result()

    def close(self) -> None:
        self._closing.set()
        self._thread.join()
        self._control.close()
        self._task.close()

    def _send_setpoints(self) -> None:
        period_s = SETPOINT_PERIOD_S / self._time_scale
        due_s = time.monotonic()
        try:
            while not self._closing.wait(max(0.0, due_s - time.monotonic())):
                due_s = max(due_s + period_s, time.monotonic() + period_s / 2)
                with self._lock:
                    self._control.step(self._now_s())
                    self._task.poll(self._now_s())
        except Exception:
            # A node that ticked on without this thread would report a vehicle that it no longer hears.
            log.exception("The node ends, because it can no longer send setpoints.")
            os._exit(1)

    def _now_s(self) -> float:
        return time.monotonic() * self._time_scale

    def _fix(self, motion: Motion, telemetry: Telemetry, node_in_control: bool, age_s: float = 0.0) -> Fix:
        latitude, longitude = self._space.frame.to_earth(motion.position.real, motion.position.imag)
        return Fix(
            x_m=motion.position.real,
            y_m=motion.position.imag,
            height_m=motion.height_m,
            airborne=telemetry.armed is not False and not telemetry.landed,
            node_in_control=node_in_control,
            age_s=age_s,
            latitude=float(latitude),
            longitude=float(longitude),
            ground_m=motion.ground_m,
            speed_mps=abs(motion.velocity),
            error_m=telemetry.error_m,
        )

    def _last_known_fix(self, telemetry: Telemetry) -> Fix | None:
        """A UAV with no position may sink and drift anywhere from where it last was, and its peers must know."""
        if self._last_known is None:
            return None
        age_s = (self._now_s() - self._last_known.time_s) / self._time_scale
        return self._fix(self._last_known, telemetry, node_in_control=False, age_s=age_s)

    def _on_our_clock(self, sightings: Mapping[int, Sighting]) -> dict[int, Sighting]:
        """The tick's thread writes to `sightings` meanwhile, so they are copied in one step first."""
        return {key: Sighting(fix, time_s * self._time_scale) for key, (fix, time_s) in dict(sightings).items()}

    def _locate_others(self, own_ground_m: float | None) -> list[OtherUav]:
        foreign = self._on_our_clock(self._peers.foreign_sightings).values()
        return locate_others(self._space, own_ground_m, self._on_our_clock(self._peers.sightings), foreign)

    def _lately_airborne(self) -> list[int]:
        since_s = self._now_s() - SEEN_TICKS * self._space.tick_s
        sightings = self._on_our_clock(self._peers.sightings)
        return [agent for agent, (fix, time_s) in sightings.items() if fix.airborne and time_s > since_s]

    def _known_to_be_airborne(self, own: Motion | None) -> list[int]:
        """A far UAV is heard rarely, so it counts until its next beacon is overdue."""
        far = self._far_agents(own, self._now_s() - SEEN_TICKS * self._space.tick_s) if own else set()
        sightings = dict(self._peers.sightings)
        return sorted({*self._lately_airborne(), *(agent for agent in far if sightings[agent].fix.airborne)})

    def _far_agents(self, own: Motion, now_s: float, look_ahead_s: float = 0.0) -> set[int]:
        """The members from which this UAV needs no beacon yet."""
        members = locate_others(self._space, own.ground_m, self._on_our_clock(self._peers.sightings))
        needs_beacon = self._separation.needs_beacon
        return {
            other.agent
            for other in members
            if other.agent is not None and not needs_beacon(own, other, now_s, look_ahead_s)
        }
