"""Serves a flight while it is recorded. The server is a process of its own, which gives way to the flight."""

import contextlib
import logging
import math
import os
import secrets
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec

from ..onboard.errors import CoveyError
from .pages import render

if TYPE_CHECKING:
    from .flight_view import FlightView

LAST_REQUEST_WAIT_S = 3.0
"""How long an open page gets to fetch the flight's end."""
PAGE_IS_OPEN_S = 30.0
"""A page that asked for data this recently is taken to be open."""
NICENESS = 8
"""On a busy machine the server then gets a sixth of what the flight gets. At 19 the page would stay blank."""

logger = logging.getLogger(__name__)


@contextlib.contextmanager
def watch(flight: str | Path) -> Iterator[str]:
    """Gives the page's address. Its path is a secret, so other users of this machine and web pages cannot read it."""
    command = [sys.executable, "-m", __name__, str(flight)]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, start_new_session=True
    ) as server:
        assert server.stdout
        address = server.stdout.readline().strip()
        if not address:
            raise CoveyError("The live view could not start. Fly with --out, and use `covey view`.")
        yield address


class _LiveFlight:
    """Reads the flight's records, but only when a page asks."""

    def __init__(self, folder: Path) -> None:
        self.is_over = False
        self.last_request_s = -math.inf
        self._folder = folder
        self._lock = threading.Lock()
        self._view: FlightView | None = None

    def data_as_json(self, first_tick: int) -> bytes:
        with self._lock:
            is_over = self.is_over  # taken first, so that the last answer has all the records
            self.last_request_s = time.monotonic()
            try:
                self._read()
            except (CoveyError, OSError) as error:  # the records may not have begun, or a segment was just deleted
                logger.debug("The records cannot be read at the moment: %s", error)
            data = self._view.data(first_tick - 1, is_over) if self._view else {}
            return msgspec.json.encode(data | {"over": is_over})

    def _read(self) -> None:
        # These imports are slow, and the flight waits for the server's address.
        from .flight_folder import FlightFolder
        from .flight_view import FlightView
        from .timeline import Timeline

        if self._view is None:
            flight = FlightFolder(self._folder)
            if flight.world is None:
                return
            self._view = FlightView(Timeline(flight), live=True)
        self._view.read()


class _Server(ThreadingHTTPServer):
    def __init__(self, flight: _LiveFlight) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.flight = flight
        self.secret_path = f"/{secrets.token_urlsafe(12)}/"
        self.end_was_sent = threading.Event()

    def handle_error(self, request: Any, client_address: Any) -> None:
        if not isinstance(sys.exc_info()[1], ConnectionError):
            logger.exception("The live view could not answer a request.")


class _Handler(BaseHTTPRequestHandler):
    """SECRET/ is the page, and SECRET/N is its data from tick N on."""

    server: _Server

    def do_GET(self) -> None:
        secret_path = self.server.secret_path
        if not secrets.compare_digest(self.path[: len(secret_path)].encode(), secret_path.encode()):
            self.send_error(HTTPStatus.NOT_FOUND)
            return
        first_tick = self.path.removeprefix(secret_path)
        if not first_tick.isdecimal():
            self._send(render("flight", data=None), "text/html; charset=utf-8")
            return
        was_over = self.server.flight.is_over
        self._send(self.server.flight.data_as_json(int(first_tick)), "application/json")
        if was_over:
            self.server.end_was_sent.set()

    def _send(self, content: bytes, content_type: str) -> None:
        self.send_response(HTTPStatus.OK)
        self.send_header("Content-Type", content_type)
        self.send_header("Cache-Control", "no-store")
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, format: str, *args: Any) -> None:
        """On standard error, requests would scroll the flight's progress away."""
        logger.debug(format, *args)


def _serve(folder: Path) -> None:
    """Print the address, and serve until standard input ends."""
    flight = _LiveFlight(folder)
    server = _Server(flight)
    print(f"http://127.0.0.1:{server.server_port}{server.secret_path}", flush=True)
    os.nice(NICENESS)
    with contextlib.suppress(OSError):  # Linux shares the cores between sessions first
        Path("/proc/self/autogroup").write_text(str(NICENESS))
    threading.Thread(target=server.serve_forever, daemon=True).start()
    sys.stdin.read()
    flight.is_over = True
    if time.monotonic() - flight.last_request_s < PAGE_IS_OPEN_S:
        server.end_was_sent.wait(LAST_REQUEST_WAIT_S)


if __name__ == "__main__":
    _serve(Path(sys.argv[1]))
