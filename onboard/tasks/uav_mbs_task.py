"""UAV-MBS as the task of a real vehicle: metres and seconds here, cells and ticks for the policy."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ..controllers.contract import Motion
from ..safety.airspace import Airspace
from .contract import Observation, Position, Task
from .ground_users import GroundUserSensor
from .uav_mbs import TOP_SPEED_CELLS, ObservationBuilder, accelerate


class UavMbsTask(Task):
    def __init__(self, space: Airspace, agent: int, r_obs: int, sensor_socket: Path) -> None:
        self._space = space
        self._builder = ObservationBuilder(agent, space.size, r_obs)
        self._site_users = np.array(space.users)
        self._sensor = None if space.users else GroundUserSensor(sensor_socket, space)

    def poll(self, now_s: float) -> None:
        if self._sensor:
            self._sensor.poll(now_s)

    def fault(self, now_s: float) -> str | None:
        return self._sensor.fault(now_s) if self._sensor else None

    def position(self, motion: Motion) -> Position:
        from_centre = motion.position / self._space.cell_m
        return self._builder.cell(from_centre.real + self._space.size / 2, from_centre.imag + self._space.size / 2)

    def observe(self, motion: Motion, others: Sequence[Position]) -> Observation:
        users, stamp = self._sensor.users() if self._sensor else (self._site_users, 0)
        cells_a_tick = motion.velocity * self._space.tick_s / self._space.cell_m
        cells = [self.position(motion), *others]
        return Observation(self._builder.observe(cells, (cells_a_tick.real, cells_a_tick.imag), users), stamp)

    def command(self, action: Any, planned: complex) -> complex:
        """The thrust adds to the planned velocity. Added to the measured one, it would sum up wind and noise."""
        top_mps = TOP_SPEED_CELLS * self._space.cell_m / self._space.tick_s
        return complex(*accelerate(planned.real, planned.imag, action, top_mps))

    def close(self) -> None:
        if self._sensor:
            self._sensor.close()
