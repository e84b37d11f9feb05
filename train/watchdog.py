"""Kills `covey train` if it cannot obey Ctrl-C, because its environment hangs where Python handles no signal.

That happens in native code. The watchdog is a process of its own, since such code may hold the interpreter's lock.
It runs this file as a script, so the file imports only the standard library.
"""

import os
import signal
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

GRACE_S = 10
SHOW_CURSOR = "\x1b[?25h"


@contextmanager
def killed_if_stuck() -> Iterator[None]:
    """Kill this process if it is still inside this block GRACE_S after a SIGINT or a SIGTERM."""
    command = [sys.executable, "-I", "-S", __file__, str(os.getpid())]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, start_new_session=True
    ) as watchdog:
        assert watchdog.stdin
        os.set_blocking(watchdog.stdin.fileno(), False)
        # Python's C handler writes each signal's number there, whatever the interpreter is doing.
        previous = signal.set_wakeup_fd(watchdog.stdin.fileno(), warn_on_full_buffer=False)
        os.register_at_fork(after_in_child=lambda: signal.set_wakeup_fd(-1))  # a child's signals are not ours
        try:
            yield
        finally:
            signal.set_wakeup_fd(previous)
            watchdog.kill()


def _watch(parent: int) -> None:
    while received := os.read(sys.stdin.fileno(), 1):
        if received[0] in (signal.SIGINT, signal.SIGTERM):
            time.sleep(GRACE_S)
            if os.getppid() == parent:
                cursor = SHOW_CURSOR if sys.stderr.isatty() else ""  # the progress bar has hidden it
                print(
                    f"{cursor}\ncovey train: The training did not stop within {GRACE_S} s, so it was killed. "
                    "Its checkpoints are whole. Add --resume to go on from the last one.",
                    file=sys.stderr,
                )
                os.kill(parent, signal.SIGKILL)
            return


if __name__ == "__main__":
    _watch(int(sys.argv[1]))
