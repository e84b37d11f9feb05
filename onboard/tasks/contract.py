"""What a node on a flight controller asks of its task. A new task implements `Task`.

`open_autopilot_vehicle` in ../node/autopilot.py chooses it, and `check_flyable` in ../safety/airspace.py lists the
worlds that have one. `poll` is called from another thread than `observe`.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

from ..controllers.contract import Motion
from ..policy.world_spec import Array

Position = tuple[float, float]
"""In the policy's own world, and so in the unit of its R_com."""


class Observation(NamedTuple):
    values: Array
    """Little-endian float32."""
    stamp: int
    """Any number that ties it to what was sensed. It goes into the flight record."""


class Task(Protocol):
    """Turns the vehicle's state into the policy's observation, and the policy's action into a velocity."""

    def poll(self, now_s: float) -> None:
        """Read the task's own sensors, without blocking."""

    def fault(self, now_s: float) -> str | None:
        """Why the task cannot observe now. The UAV holds meanwhile."""

    def position(self, motion: Motion) -> Position: ...

    def observe(self, motion: Motion, others: Sequence[Position]) -> Observation:
        """`others` has the positions of the swarm's other UAVs that are in the air."""

    def command(self, action: Any, planned: complex) -> complex:
        """The wanted velocity in m/s. `planned` is the velocity that the UAV is being flown at."""

    def close(self) -> None: ...
