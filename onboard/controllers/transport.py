"""Bytes to and from an autopilot, over a serial port or UDP. A broken line is opened again, and raises nothing.

pymavlink's `mavutil` cannot serve here. Its serial writes have no time-out: on a port that had stopped draining, one
blocked for good after 19 kB. Its UDP listener sends to everyone that it has ever heard, and hides who sent what.
"""

import contextlib
import re
import socket
from collections.abc import Iterator
from typing import Protocol

from ..errors import CoveyError

_ADDRESS = re.compile(
    r"(?P<kind>udpin|udpout):(?P<host>\d+(\.\d+){3}):(?P<port>\d{1,5})|(?P<path>/.+):(?P<baud>\d{4,7})"
)
MOST_READS = 256
"""In one poll. Each gives a datagram, or up to 4 kB of a serial port, on which PX4 sends 26 kB a second."""

Sender = tuple[str, int] | None
"""A datagram's source. A serial port has none."""


def check_address(address: str) -> re.Match[str]:
    match = _ADDRESS.fullmatch(address)
    if not match or int(match["port"] or 0) > 65535:
        raise CoveyError(
            f'autopilot = {address!r} is no address. Write "/dev/ttyTHS1:921600" for a serial port and its baud rate, '
            '"udpin:IP:PORT" to listen, or "udpout:IP:PORT" to call.'
        )
    return match


class _Port(Protocol):
    def read(self) -> tuple[bytes, Sender]:
        """Raises BlockingIOError if nothing has come."""

    def write(self, content: bytes, peer: Sender) -> None: ...

    def close(self) -> None: ...


class _SerialPort(_Port):
    def __init__(self, path: str, baud: int) -> None:
        import serial

        self._serial = serial.Serial(path, baud, timeout=0, write_timeout=0.05)

    def read(self) -> tuple[bytes, Sender]:
        content = self._serial.read(1 << 16)
        if not content:
            raise BlockingIOError
        return content, None

    def write(self, content: bytes, peer: Sender) -> None:
        self._serial.write(content)

    def close(self) -> None:
        self._serial.close()


class _UdpPort(_Port):
    def __init__(self, host: str, port: int, listens: bool) -> None:
        self._listens = listens
        self._socket = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
        self._socket.setblocking(False)
        try:
            if listens:
                self._socket.bind((host, port))
            else:
                self._socket.connect((host, port))
        except OSError:
            self._socket.close()
            raise

    def read(self) -> tuple[bytes, Sender]:
        return self._socket.recvfrom(1 << 16)

    def write(self, content: bytes, peer: Sender) -> None:
        if not self._listens:
            self._socket.send(content)
        elif peer:
            self._socket.sendto(content, peer)

    def close(self) -> None:
        self._socket.close()


class Transport:
    def __init__(self, address: str) -> None:
        self._address = address
        self._parts = check_address(address)
        self._port: _Port | None = None
        self.is_udp = self._parts["path"] is None
        self.peer: Sender = None
        """Where the autopilot is, once that is known. Other senders are then ignored."""
        self.fault: str | None = None

    def read(self) -> Iterator[tuple[bytes, Sender]]:
        """What has come, and from where."""
        with self._opened() as port:
            if port is None:
                return
            for _ in range(MOST_READS):
                content, sender = port.read()
                if self.peer in (None, sender):
                    yield content, sender

    def write(self, content: bytes) -> None:
        with self._opened() as port:
            if port:
                port.write(content, self.peer)

    def close(self) -> None:
        if self._port:
            self._port.close()
        self._port = None

    @contextlib.contextmanager
    def _opened(self) -> Iterator[_Port | None]:
        """The port, or None if it cannot be opened. A port that fails while it is used is closed."""
        try:
            self._port = self._port or self._open()
            self.fault = None
        except (OSError, ValueError) as error:
            self.fault = f"{self._address} cannot be opened: {error}."
        try:
            yield self._port
        except (BlockingIOError, ConnectionRefusedError):
            pass  # there is nothing more to read, or the autopilot is not up yet
        except OSError as error:
            self.fault = f"{self._address} has failed: {error}."
            self.close()

    def _open(self) -> _Port:
        parts = self._parts
        if self.is_udp:
            return _UdpPort(parts["host"], int(parts["port"]), listens=parts["kind"] == "udpin")
        return _SerialPort(parts["path"], int(parts["baud"]))
