"""The client of a node's control socket. `service.py` is the other end.

`deploy` sends this file to a vehicle along with its installer, so it uses only the standard library of Python 3.8.
"""

from __future__ import annotations

import json
import os
import socket
from typing import Any


def ask(path: str | os.PathLike[str], order: str = "", timeout_s: float = 20) -> dict[str, Any]:
    """Give a node an order, or with none ask for its status. The answer is empty if the node gives none."""
    try:
        with socket.socket(socket.AF_UNIX) as connection:
            connection.settimeout(timeout_s)
            connection.connect(os.fspath(path))
            connection.sendall(order.encode())
            connection.shutdown(socket.SHUT_WR)
            with connection.makefile("rb") as reply:
                answer: dict[str, Any] = json.load(reply)
    except (OSError, ValueError):
        return {}
    return answer
