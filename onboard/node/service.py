"""A node as an installed service: it feeds systemd's watchdog, and takes questions and orders on a local socket."""

import contextlib
import logging
import math
import os
import socket
import threading
import time
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any

import msgspec

from ..files.writing import clear_for_socket
from ..safety.orders import Order, OrderResult
from .vehicle import Vehicle

log = logging.getLogger(__name__)

STALE_S = 3.0
"""A node whose tick is this much overdue says nothing of itself. It still takes orders."""
MOST_REQUEST_BYTES = 8192
"""Enough for an order with every agent's number."""


class Service:
    """Whoever connects to the control socket sends an order or nothing, shuts its side, and gets one JSON object.

    An order is one word. After `land` may come the numbers of silent agents that are known not to be beneath the UAV.
    """

    def __init__(
        self, vehicle: Vehicle, control: Path | None, period_s: float, facts: Callable[[], dict[str, Any]]
    ) -> None:
        """`facts` describes the node. Any thread may call it."""
        self._vehicle = vehicle
        self._period_s = period_s
        self._facts = facts
        self._last_tick_s = -math.inf

        self._systemd = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
        self._systemd.setblocking(False)
        if control:
            self._listener = socket.socket(socket.AF_UNIX)
            clear_for_socket(control)
            self._listener.bind(str(control))
            self._listener.listen()
            threading.Thread(target=self._listen, daemon=True).start()

    def beat(self) -> None:
        """Call this after each tick."""
        self._last_tick_s = time.monotonic()
        if address := os.environ.get("NOTIFY_SOCKET"):  # see sd_notify(3)
            if address.startswith("@"):  # the abstract namespace
                address = "\0" + address[1:]
            with contextlib.suppress(OSError):
                self._systemd.sendto(b"READY=1\nWATCHDOG=1", address)

    def _listen(self) -> None:
        """Each client gets a thread, so that an order to hold never waits behind one to start."""
        while True:
            with contextlib.suppress(OSError):
                client, _ = self._listener.accept()
                threading.Thread(target=self._answer, args=[client], daemon=True).start()

    def _answer(self, client: socket.socket) -> None:
        with contextlib.suppress(OSError), client, client.makefile("rb") as request:
            client.settimeout(STALE_S)
            words = request.read(MOST_REQUEST_BYTES).decode("latin-1").split()
            reply = self._carry_out(words)._asdict() if words else self.status()
            client.sendall(msgspec.json.encode(reply))

    def _carry_out(self, words: list[str]) -> OrderResult:
        try:
            order = Order(words[0])
            assumed_clear = {int(word) for word in words[1:]}
        except ValueError:
            return OrderResult(False, f"The node does not know the order {' '.join(words)[:40]!r}.")
        return self.order(order, assumed_clear)

    def order(self, order: Order, assumed_clear: Collection[int] = ()) -> OrderResult:
        """Carry out an order, and wait for its result."""
        result = self._vehicle.order(order, assumed_clear)
        log.info("Order to %s: %s", " ".join([order.value, *map(str, sorted(assumed_clear))]), result.words)
        return result

    def status(self) -> dict[str, Any]:
        if time.monotonic() - self._last_tick_s >= self._period_s + STALE_S:
            return {}
        return self._facts() | self._vehicle.report()
