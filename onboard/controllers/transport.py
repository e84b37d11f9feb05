"""Bytes to and from an autopilot, over a serial port or UDP. A broken line is opened again, and raises nothing."""

import contextlib
import re
import socket
from collections.abc import Iterator
from typing import Any

from ..errors import CoveyError

_ADDRESS = re.compile(
    r"(?P<kind>udpin|udpout):(?P<host>\d+(\.\d+){3}):(?P<port>\d{1,5})|(?P<path>/.+):(?P<baud>\d{4,7})"
)
BURST = 256
"""The most reads at once. Each gives a datagram, or up to 4 kB of a serial port, on which PX4 sends 26 kB a second."""


def check_address(address: str) -> re.Match[str]:
    if not (match := _ADDRESS.fullmatch(address)) or int(match["port"] or 0) > 65535:
        raise CoveyError(
            f'autopilot = {address!r} is no address. Write "/dev/ttyTHS1:921600" for a serial port and its baud rate, '
            '"udpin:IP:PORT" to listen, or "udpout:IP:PORT" to call.'
        )
    return match


class Transport:
    def __init__(self, address: str) -> None:
        self._address, self._parts = address, check_address(address)
        self._line: Any = None
        self.caller: tuple[str, int] | None = None
        """Where the autopilot is, once the link knows. Other senders are then ignored."""
        self.datagrams = self._parts["path"] is None
        self.fault: str | None = None

    def read(self) -> Iterator[tuple[bytes, Any]]:
        """What has come, and from where."""
        with self._using() as line, contextlib.suppress(BlockingIOError, ConnectionRefusedError):
            for _ in range(BURST if line else 0):
                piece, sender = line.recvfrom(1 << 16) if self.datagrams else (line.read(1 << 16), None)
                if not piece and not self.datagrams:
                    break
                if self.caller in (None, sender):
                    yield piece, sender

    def write(self, content: bytes) -> None:
        with self._using() as line, contextlib.suppress(BlockingIOError, ConnectionRefusedError):
            if line and not self.datagrams:
                line.write(content)
            elif line and self._parts["kind"] == "udpout":
                line.send(content)
            elif line and self.caller:
                line.sendto(content, self.caller)

    def close(self) -> None:
        line, self._line = self._line, None
        if line:
            line.close()

    @contextlib.contextmanager
    def _using(self) -> Any:
        try:
            self._line, self.fault = self._line or self._open(), None
        except (OSError, ValueError) as error:
            self.fault = f"{self._address} cannot be opened: {error}."
        try:
            yield self._line
        except OSError as error:
            self.fault = f"{self._address} has failed: {error}."
            self.close()

    def _open(self) -> Any:
        if not self.datagrams:
            import serial

            return serial.Serial(self._parts["path"], int(self._parts["baud"]), timeout=0, write_timeout=0.05)
        with contextlib.ExitStack() as stack:
            line = stack.enter_context(socket.socket(socket.AF_INET, socket.SOCK_DGRAM))
            line.setblocking(False)
            (line.bind if self._parts["kind"] == "udpin" else line.connect)(
                (self._parts["host"], int(self._parts["port"]))
            )
            stack.pop_all()
        return line
