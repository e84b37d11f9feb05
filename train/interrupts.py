"""Lets Ctrl-C end a training at once, but never in the middle of an update or of a checkpoint."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)


class Interrupts:
    """Holds a KeyboardInterrupt back until the weights are whole.

    They are whole while the world is being played, which is also the only time that a user's code can hang.
    """

    def __init__(self) -> None:
        self._allowed = False
        self._pending = False

    @contextmanager
    def deferred(self) -> Iterator[None]:
        """Take over each signal that would raise KeyboardInterrupt. Only the main thread receives any."""
        signals = []
        if threading.current_thread() is threading.main_thread():
            signals = [number for number in STOP_SIGNALS if signal.getsignal(number) is signal.default_int_handler]
        try:
            for number in signals:
                signal.signal(number, self._receive)
            yield
        finally:
            for number in signals:
                signal.signal(number, signal.default_int_handler)

    @contextmanager
    def allowed(self) -> Iterator[None]:
        """Inside `deferred`, a stretch that an interrupt may cut short."""
        self._allowed = True
        try:
            self.raise_if_pending()
            yield
        finally:
            self._allowed = False

    def raise_if_pending(self) -> None:
        if self._pending:
            raise KeyboardInterrupt

    def _receive(self, number: int, frame: object) -> None:
        self._pending = True  # it stays so, since an environment may swallow the exception
        if self._allowed:
            raise KeyboardInterrupt
