"""A simulated radio for `[transport]`, which loses a third of the datagrams. Its medium is a folder of sockets."""

import contextlib
import random
import select
import socket


class LossyRadio:
    def __init__(self, agent, folder):
        self._folder = folder
        self._random = random.Random(agent)
        self._socket = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
        self._socket.bind(f"{folder}/radio{agent}")
        self._socket.setblocking(False)

    def send(self, peer, datagram):
        if self._random.random() > 1 / 3:
            with contextlib.suppress(OSError):
                self._socket.sendto(datagram, f"{self._folder}/radio{peer}")

    def receive(self, timeout_s):
        return self._socket.recv(1 << 16) if select.select([self._socket], [], [], timeout_s)[0] else None
