"""A transport for a radio on a serial port, such as a telemetry radio, a LoRa modem or an ESP-NOW bridge.

The radio must pass whatever is written to it on to all the others. Put this file beside the fleet file, and add there:

    [transport]
    factory = "serial_radio:SerialRadio"
    mtu_bytes = 240
    settings = { device = "/dev/ttyUSB0", baud = 115200 }

Covey seals each datagram and refuses any that is damaged, so this file needs neither checksums nor encryption.
"""

import select
import time
from collections import deque

import serial

# A serial port carries bytes and not datagrams, so each datagram is framed by SLIP (RFC 1055).
END = b"\xc0"
ESCAPE = b"\xdb"
ESCAPED_END = b"\xdb\xdc"
ESCAPED_ESCAPE = b"\xdb\xdd"
ADDRESS_BYTES = 2
LONGEST_FRAME_BYTES = 20_000
LONGEST_QUEUE_S = 0.1
"""A datagram that would wait longer than this for the port is dropped, since a late message is worth nothing."""


class SerialRadio:
    def __init__(self, agent: int, device: str, baud: int = 115200) -> None:
        """`agent` is this UAV's number, or 65535 on the ground station."""
        self._address = agent.to_bytes(ADDRESS_BYTES, "big")
        self._port = serial.Serial(device, baud, timeout=0, write_timeout=0)
        self._byte_s = 10 / baud  # with its start bit and its stop bit
        self._busy_until_s = 0.0
        self._unfinished = b""
        self._received: deque[bytes] = deque()

    def send(self, peer: int, datagram: bytes) -> bool:
        now_s = time.monotonic()
        _, writable, _ = select.select([], [self._port], [], 0)
        if not writable or self._busy_until_s > now_s + LONGEST_QUEUE_S:
            return False
        content = peer.to_bytes(ADDRESS_BYTES, "big") + datagram
        frame = END + content.replace(ESCAPE, ESCAPED_ESCAPE).replace(END, ESCAPED_END) + END
        self._busy_until_s = max(self._busy_until_s, now_s) + len(frame) * self._byte_s
        return self._port.write(frame) == len(frame)

    def receive(self, timeout_s: float) -> bytes | None:
        deadline_s = time.monotonic() + timeout_s
        while not self._received:
            readable, _, _ = select.select([self._port], [], [], max(0.0, deadline_s - time.monotonic()))
            if readable:
                self._read_frames()
            if not self._received and time.monotonic() >= deadline_s:
                return None
        return self._received.popleft()

    def close(self) -> None:
        self._port.close()

    def _read_frames(self) -> None:
        *frames, unfinished = (self._unfinished + self._port.read(4096)).split(END)
        self._unfinished = unfinished[-LONGEST_FRAME_BYTES:]
        for frame in frames:
            content = frame.replace(ESCAPED_END, END).replace(ESCAPED_ESCAPE, ESCAPE)
            if content.startswith(self._address):
                self._received.append(content[ADDRESS_BYTES:])
