"""A node as an installed service: it feeds systemd's watchdog, and takes questions and orders on a local socket."""

import contextlib
import os
import socket
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import msgspec

from ..files.writing import clear_for_socket
from .vehicle import ORDERS, Vehicle

STALE_S = 3.0
"""A node whose tick is this much overdue says nothing of itself. It still takes orders."""


class Service:
    """Whoever connects to `control` sends an order or nothing, shuts its side, and gets one JSON object."""

    def __init__(self, vehicle: Vehicle, control: Path, period_s: float, facts: Callable[[], dict[str, Any]]) -> None:
        self._vehicle, self._period_s, self._facts = vehicle, period_s, facts
        self._latest: tuple[float, dict[str, Any]] = 0.0, {}
        self._systemd = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
        self._systemd.setblocking(False)
        self._listener = socket.socket(socket.AF_UNIX)
        clear_for_socket(control)
        self._listener.bind(str(control))
        self._listener.listen()
        threading.Thread(target=self._listen, daemon=True).start()

    def beat(self) -> None:
        """After each tick."""
        self._latest = time.monotonic(), self._facts()
        if address := os.environ.get("NOTIFY_SOCKET"):  # sd_notify(3); a leading @ is the abstract namespace
            with contextlib.suppress(OSError):
                self._systemd.sendto(b"READY=1\nWATCHDOG=1", "\0" + address[1:] if address[0] == "@" else address)

    def _listen(self) -> None:
        while True:  # a thread for each, so that an order to hold never waits behind one to start
            with contextlib.suppress(OSError):
                threading.Thread(target=self._answer, args=[self._listener.accept()[0]], daemon=True).start()

    def _answer(self, asker: socket.socket) -> None:
        with contextlib.suppress(OSError), asker:
            asker.settimeout(STALE_S)
            order = asker.recv(16, socket.MSG_WAITALL).decode("latin-1")
            when_s, facts = self._latest
            if order in ORDERS:
                reply = self._vehicle.order(order)._asdict()
            else:
                reply = facts | self._vehicle.report() if time.monotonic() - when_s < self._period_s + STALE_S else {}
            asker.sendall(msgspec.json.encode(reply))


def ask(control: Path, order: str = "") -> dict[str, Any]:
    """The other end. The answer is empty if the node gives none."""
    with contextlib.suppress(OSError, ValueError), socket.socket(socket.AF_UNIX) as link:
        link.settimeout(20)
        link.connect(str(control))
        link.sendall(order.encode())
        link.shutdown(socket.SHUT_WR)
        return msgspec.json.decode(link.makefile("rb").read(), type=dict[str, Any])
    return {}
