"""An autopilot as a node's vehicle. A thread streams its setpoints, so that they go on whatever the tick does."""

import os
import threading
import time
import traceback
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from msgspec.structs import replace

from ..controllers.link import Link
from ..errors import CoveyError
from ..policy.world_spec import WorldSpec
from ..safety.airspace import Airspace
from ..safety.control import Control
from ..safety.envelope import SETPOINT_PERIOD_S, Motion
from ..tasks.ground_users import Sensor
from ..tasks.uav_mbs import TOP_SPEED_CELLS, ObservationBuilder, accelerate
from .swarm_file import Swarm, sensor_socket
from .vehicle import Answer, Fix, Health, Sensing, Sighting, Vehicle

if TYPE_CHECKING:
    from ..radio.mesh import Mesh

NOWHERE = (-1e6, -1e6)
"""The position of a UAV that has no fix. It still answers its peers, and is nobody's neighbour."""
RADIO_WINDOW_S = 0.5
"""A tick's deadlines are shares of this, if the tick is longer: the UAV flies on while it waits."""
SEEN_TICKS = 3
"""Another UAV stays in the observation for so long after its last beacon."""


class Autopilot(Vehicle):
    def __init__(
        self, address: str, space: Airspace, agent: int, r_obs: int, mesh: "Mesh", rate_hz: float, sensor: Path
    ) -> None:
        self._space, self._mesh, self._eye = space, mesh, ObservationBuilder(agent, space.size, r_obs)
        self._scale = rate_hz * space.tick_s  # 1, except in a simulation
        self.window_s = min(space.tick_s, RADIO_WINDOW_S) / self._scale
        self._link = Link(address, space)
        self._control = Control(self._link, space, agent, self._peers)
        self._site, self._sensor = np.array(space.users), None if space.users else Sensor(sensor, space)
        self._velocity = (0.0, 0.0)
        self._last: Motion | None = None
        space.frame.to_map(0, 0)  # its import would hold up the first setpoints
        self._lock, self._closing = threading.Lock(), threading.Event()
        self._thread = threading.Thread(target=self._stream, daemon=True)
        self._thread.start()

    def _now_s(self) -> float:
        return time.monotonic() * self._scale

    def _peers(self) -> dict[int, Sighting]:
        return {
            peer: Sighting(fix, then_s * self._scale) for peer, (fix, then_s) in self._mesh.sightings.copy().items()
        }

    def _airborne(self) -> list[int]:
        since_s = self._now_s() - SEEN_TICKS * self._space.tick_s
        return [peer for peer, (fix, then_s) in self._peers().items() if fix.airborne and then_s > since_s]

    def _stream(self) -> None:
        period_s, due_s = SETPOINT_PERIOD_S / self._scale, time.monotonic()
        try:
            while not self._closing.wait(max(0.0, due_s - time.monotonic())):
                due_s = max(due_s + period_s, time.monotonic() + period_s / 2)
                with self._lock:
                    self._control.step(self._now_s())
                    if self._sensor:
                        self._sensor.poll(self._now_s())
        except Exception:  # a node that ticked on without this thread would report a vehicle that it no longer hears
            traceback.print_exc()
            os._exit(1)

    def sense(self, timeout_s: float | None) -> Sensing | None:
        """Each start is a new episode, so the pilot begins it afresh."""
        with self._lock:
            own, control, link = self._link.motion(), self._control, self._link
            episode, flying, airborne = control.starts, control.flying, link.armed is not False and not link.landed
        space, last, self._last = self._space, self._last, own or self._last
        if own is None:  # its failsafe or its pilot may take it anywhere from there, and its peers must know
            age_s = last and (self._now_s() - last.time_s) / self._scale
            lost = last and Fix(last.place.real, last.place.imag, last.height_m, airborne, False, age_s or 0)
            return Sensing(episode, 0, NOWHERE, None, fix=lost)
        fix = Fix(own.place.real, own.place.imag, own.height_m, airborne, flying)
        place = (own.place + own.velocity * (self._now_s() - own.time_s)) / space.cell_m + (1 + 1j) * space.size / 2
        velocity = own.velocity * space.tick_s / space.cell_m
        self._velocity = velocity.real, velocity.imag
        return Sensing(episode, 0, self._eye.cell(place.real, place.imag), None, fix=fix)

    def observe(self, sensing: Sensing) -> Sensing:
        now_s = self._now_s()
        if not (sensing.fix and sensing.fix.enveloped):
            return sensing
        with self._lock:
            if self._sensor and self._sensor.fault(now_s):
                self._control.reasons.add("stale_sensor")
                return sensing
        users, stamp = self._sensor.users() if self._sensor else (self._site, 0)
        others = [self._mesh.position(peer) for peer in self._airborne()]
        observation = self._eye.observe([sensing.position, *others], self._velocity, users)
        return replace(sensing, tick=stamp, observation=observation.tobytes())

    def act(self, action: Any, time_left_s: float, health: Health) -> None:
        """The thrust adds to the planned velocity. Added to the measured one, it would sum up wind and noise."""
        top_mps = TOP_SPEED_CELLS * self._space.cell_m / self._space.tick_s
        with self._lock:
            control = self._control
            if time_left_s < 0:
                control.reasons.add("overrun")
            planned = control.envelope.planned
            wanted = complex(*accelerate(planned.real, planned.imag, action, top_mps)) if time_left_s >= 0 else 0j
            control.want(wanted, self._now_s())

    def hold(self, time_left_s: float, health: Health) -> None:
        with self._lock:
            self._control.want(0j, self._now_s())

    def interventions(self) -> list[str]:
        with self._lock:
            reasons, self._control.reasons = self._control.reasons, set()
        return sorted(reasons)

    def report(self) -> dict[str, Any]:
        with self._lock:
            link, control = self._link, self._control
            sensor_fault = self._sensor and self._sensor.fault(self._now_s())
            autopilot = {
                "firmware": link.firmware and link.firmware.name,
                "mode": link.firmware and link.mode is not None and link.firmware.mode_name(link.mode),
                "state": control.state,
                "link": link.link_fault(),
                "fix": link.fix_fault() or link.accuracy_fault(),
                "failsafe": link.failsafe_fault(),
                "sensor": sensor_fault,
                "start": [] if control.flying else control.start_faults(),
                "airborne_peers": self._airborne(),
            }
            return {"armed": link.armed, "autopilot": autopilot}

    def order(self, kind: str) -> Answer:
        with self._lock:
            if kind == "start" and self._sensor and (fault := self._sensor.fault(self._now_s())):
                return Answer(False, fault)
            answer = self._control.give(kind, self._now_s())
        return answer.result()

    def close(self) -> None:
        """A node that ends in flight leaves its vehicle holding."""
        self._closing.set()
        self._thread.join()
        if self._control.flying and self._link.firmware:
            self._link.send_mode(self._link.firmware.mode("hold"))
        self._link.close()
        if self._sensor:
            self._sensor.close()


def open_autopilot_vehicle(swarm: Swarm, agent: int, world: WorldSpec, peers: Any, control: Path | None) -> Autopilot:
    address = swarm.members[agent].autopilot
    assert address and swarm.map and swarm.rate_hz
    swarm.map.check_policy(world)
    if control is None:
        raise CoveyError("A node with an autopilot takes its orders on a socket. Name one with --control.")
    return Autopilot(address, swarm.map, agent, world.settings["r_obs"], peers, swarm.rate_hz, sensor_socket(control))
