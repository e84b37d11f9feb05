"""Calls the methods of a `Session` for the workstation. `deploy.connection` is the other end.

A request is a pickle of a method's name and arguments, and a heartbeat is a pickle of None. The workstation has sent
this very code, so a pickle gives it no more power. A reply is a line of JSON, since a vehicle must not be able to run
code on the workstation.
"""

from __future__ import annotations

import contextlib
import json
import pickle
import signal
import sys
from typing import Any, Callable

from .session import HOME, Session
from .system import Refusal

REPLY_MARK = "covey-reply "
"""Sets a reply apart from whatever the user's login scripts print."""
PIECE_BYTES = 1 << 16


class _TimedInput:
    """Standard input, which raises EOFError when it ends or stays silent. A radio link can die without closing."""

    def __init__(self, session: Session) -> None:
        self._session = session
        signal.signal(signal.SIGALRM, self._give_up)

    def read(self, size: int) -> bytes:
        sizes = [min(PIECE_BYTES, size - start) for start in range(0, size, PIECE_BYTES)]
        return b"".join([self._timed(sys.stdin.buffer.read, each) for each in sizes])

    def readline(self) -> bytes:
        return self._timed(sys.stdin.buffer.readline, -1)

    def _timed(self, read: Callable[[int], bytes], size: int) -> bytes:
        signal.alarm(self._session.silence_limit_s)
        content = read(size)
        signal.alarm(0)
        if not content or len(content) < size:
            raise EOFError
        return content

    def _give_up(self, number: int, frame: object) -> None:
        raise EOFError


def serve() -> None:
    """Answer requests until the connection ends, then undo whatever was not committed."""
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    with contextlib.closing(Session()) as session, contextlib.suppress(EOFError, BrokenPipeError):
        requests = _TimedInput(session)
        while True:
            if request := pickle.load(requests):
                reply = _answer(session, *request)
                print(f"\n{REPLY_MARK}{json.dumps(reply)}", flush=True)


def _answer(session: Session, method: str, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> dict[str, Any]:
    try:
        return {"result": getattr(session, method)(*arguments, **keywords)}
    except Refusal as error:
        return {"error": str(error)}
    except OSError as error:
        return {"error": f"{error.strerror or error} ({error.filename or HOME})."}
