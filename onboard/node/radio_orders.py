"""Carries out the requests that reach a node over the operator's link: each once, however often it is repeated."""

import json
import logging
import math
import os
import shutil
import threading
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ..radio.operator_wire import COMMIT_WITHIN_S, Answer, Request
from ..safety.orders import Order, OrderResult
from .service import Service

log = logging.getLogger(__name__)

KEPT_RESULTS = 256
"""More than the ground station can ask for in the life of one session."""
RELEASE_FILE = "release.json"
"""`deploy flash` puts this description beside the swarm file, and the report of its self-test too."""
RELEASE_KEYS = ("id", "fleet_digest")
SELF_TEST_FILE = "bench.json"


class RadioOrders:
    """`answer` never waits. An order runs in a thread of its own, and a later repeat of it collects the result."""

    def __init__(self, service: Service, key_ids: Sequence[bytes], folder: Path, records: Path | None) -> None:
        """`key_ids` has each member's, and `folder` holds the swarm file."""
        self._service = service
        self._key_ids = key_ids
        self._release = _read_release(folder / RELEASE_FILE)
        self._self_test = _read_paced_timings(folder / SELF_TEST_FILE)
        self._records = records
        self._results: dict[int, dict[str, Any] | None] = {}
        self._last_order_s = -math.inf
        """When the session of the newest order began."""
        self._uncommitted: threading.Timer | None = None
        self._lock = threading.Lock()

    def answer(self, request: Request, request_id: int, session_began_s: float) -> Answer:
        if request_id not in self._results:
            if len(self._results) >= KEPT_RESULTS:
                del self._results[next(iter(self._results))]
            self._results[request_id] = None
            self._begin(request, request_id, session_began_s)
        return Answer(self._results.get(request_id))

    def _begin(self, request: Request, request_id: int, session_began_s: float) -> None:
        if request.word == "status":
            self._results[request_id] = self._status()
            return
        if session_began_s < self._last_order_s and request.word != "hold":
            self._results[request_id] = self._plain(OrderResult(False, "A later order has overtaken this one."))
            return
        self._last_order_s = max(self._last_order_s, session_began_s)

        def carry_out() -> None:
            self._results[request_id] = self._plain(self._carry_out(request))

        threading.Thread(target=carry_out, daemon=True).start()

    def _carry_out(self, request: Request) -> OrderResult:
        if request.word == "commit":
            if self._stop_timer():
                return OrderResult(True, "The UAV flies on.")
            return OrderResult(False, "The UAV has no confirmed start to commit.")

        order = Order(request.word)
        if order is Order.CONFIRM:
            self._start_timer()
        clear = [agent for agent, key_id in enumerate(self._key_ids) if key_id in request.assumed_clear]
        result = self._service.order(order, clear)
        if result.done != (order is Order.CONFIRM):  # a confirmation has failed, or another order has succeeded it
            self._stop_timer()
        return result

    def _start_timer(self) -> None:
        self._stop_timer()
        with self._lock:
            self._uncommitted = threading.Timer(COMMIT_WITHIN_S, self._recall)
            self._uncommitted.daemon = True
            self._uncommitted.start()

    def _stop_timer(self) -> bool:
        """Returns whether a start was waiting to be committed."""
        with self._lock:
            timer = self._uncommitted
            self._uncommitted = None
        if timer:
            timer.cancel()
        return timer is not None

    def _recall(self) -> None:
        if self._stop_timer():
            log.warning("The ground station did not commit the start.")
            self._service.order(Order.RECALL)

    def _plain(self, result: OrderResult) -> dict[str, Any]:
        blocked_by = [self._key_ids[agent] for agent in result.blocked_by]
        return {"done": result.done, "words": result.words, "blocked_by": blocked_by}

    def _status(self) -> dict[str, Any]:
        """The node's status, and what `deploy` would otherwise find out over SSH."""
        status = self._service.status()
        if not status:
            return {}
        del status["health"]
        return status | {
            "flashed": self._release,
            "self_test": self._self_test,
            "free_record_bytes": _free_bytes(self._records),
        }


def _read_release(path: Path) -> dict[str, Any] | None:
    try:
        description = json.loads(path.read_text())
        return {key: description[key] for key in RELEASE_KEYS}
    except (OSError, ValueError, KeyError):
        return None


def _read_paced_timings(path: Path) -> dict[str, Any] | None:
    """A report of `covey bench`, cut down to what a status shows of it."""
    try:
        results = []
        for result in json.loads(path.read_text())["results"]:
            timings = [
                {"paced": True, "neighbours": timing["neighbours"], "tick": {"p99_us": timing["tick"]["p99_us"]}}
                for timing in result["timings"]
                if timing["paced"]
            ]
            results.append({"backend": result["backend"], "timings": timings})
    except (OSError, ValueError, KeyError):
        return None
    return {"results": results}


def _free_bytes(folder: Path | None) -> int:
    if folder and not folder.exists():  # the first record makes it
        folder = folder.parent
    try:
        return shutil.disk_usage(folder).free if folder and os.access(folder, os.W_OK) else 0
    except OSError:
        return 0
