"""Ground users from the lab's own sensor process, as JSON datagrams on a Unix socket. See docs/first-flight.md."""

import math
import socket
from pathlib import Path
from typing import Annotated

import msgspec
import numpy as np
from msgspec import Meta, Struct

from ..files.writing import clear_for_socket
from ..policy.world_spec import Array
from ..safety.airspace import Airspace
from .site import Origin

MAX_USERS = 2000
STALE_TICKS = 2
MOST_REPORTS = 64
"""In one poll, so that a flood cannot hold up the setpoints."""


class GroundUserReport(Struct, frozen=True):
    users: Annotated[list[Origin], Meta(max_length=MAX_USERS)]
    stamp: Annotated[int, Meta(ge=0, le=1 << 62)] = 0
    """Any number of the sender's. It goes into the flight record."""


class GroundUserSensor:
    def __init__(self, path: Path, space: Airspace) -> None:
        self._space = space
        self._socket = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
        clear_for_socket(path)
        self._socket.bind(str(path))
        self._socket.setblocking(False)
        self._report = GroundUserReport([])
        self._reported_s = -math.inf
        self._last_error: Exception | None = None

    def poll(self, now_s: float) -> None:
        for _ in range(MOST_REPORTS):
            try:
                self._report = msgspec.json.decode(self._socket.recv(1 << 17), type=GroundUserReport)
            except BlockingIOError:
                return
            except (ValueError, RecursionError) as error:
                self._last_error = error
            else:
                self._reported_s = now_s
                self._last_error = None

    def fault(self, now_s: float) -> str | None:
        if now_s - self._reported_s <= max(1.0, STALE_TICKS * self._space.tick_s):
            return None
        fault = "No report of ground users comes from the UAV's sensor process."
        if self._last_error:
            fault += f" The last was refused: {self._last_error}."
        return fault

    def users(self) -> tuple[Array, int]:
        """Those on the map [n, 2], in cells from its corner, and the report's stamp."""
        space = self._space
        report = self._report
        metres = np.column_stack(space.frame.to_map(*np.reshape(report.users, (-1, 2)).T))
        inside = np.abs(metres).max(1) <= space.half_width_m + space.cell_m
        return metres[inside] / space.cell_m + space.size / 2, report.stamp

    def close(self) -> None:
        self._socket.close()
