"""One SSH connection to a vehicle, with the installer at its far end. No user's text ever reaches a shell.

`pickle` and `json` encode the calls. These RPC libraries were tried in place of this file, and none can serve:
- execnet 2.1 fails if a login script prints anything, and interrupts the far side about 5 s after the connection ends.
- Mitogen 0.3 ends the far side within a second of that. But this is just when a vehicle must undo an uncommitted
  switch, which restarts its node and can take minutes.
- `xmlrpc` sends 35% more bytes over the radio and takes 20 times the CPU time for a 50 MB payload. It cannot carry a
  disk's size, which needs over 32 bits, or a log that has colour codes.
"""

import contextlib
import json
import pickle
import subprocess
import tempfile
import threading
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any, cast

from ..onboard.errors import CoveyError
from ..onboard.node import control_client
from . import installer
from .destinations import Destination
from .installer.server import REPLY_MARK
from .installer.session import Session
from .installer.system import last_line

HEARTBEAT_S = 5
LOGIN_TIMEOUT_S = 40
PICKLE_PROTOCOL = 4
"""Every Python that the installer runs on reads this one."""

SSH_OPTIONS = [
    "BatchMode=yes",
    "ConnectTimeout=10",
    "ServerAliveInterval=5",
    "ServerAliveCountMax=3",
    # These overrule the user's config. Through a shared connection, ssh ignores the time-outs, and an order could hang.
    "ControlPath=none",
    "RemoteCommand=none",
    "ForwardAgent=no",
    "ForwardX11=no",
    "ClearAllForwardings=yes",
]
SSH_FAILED = 255
"""The exit code of ssh's own failures. Any other is that of the far side."""
SSH_CURES = {
    "IDENTIFICATION HAS CHANGED": (
        "The vehicle's host key has changed. If you know why, remove the old one with `ssh-keygen -R`."
    ),
    "Host key verification failed": "The vehicle's host key is not known. Connect once with `ssh`, and check the key.",
    "Permission denied (": "The vehicle refused the login. Copy your key to it with `ssh-copy-id`.",
}

READY_MARK = "covey-ready"
BOOTSTRAP = (
    "python3 -I -c 'import json, sys; "
    f'print("{READY_MARK}", flush=True); '
    'program = next(line for line in sys.stdin.buffer if line.startswith(b"{")); '
    'exec(json.loads(program)["source"])\''
)
"""The command that the vehicle's shell runs. Only once Python says that it is ready does the installer follow."""
ANSWERS_TO_PROMPTS = b"no\n" * 5
"""A login script that asks questions reads these lines. The bootstrap skips those that are left."""


class ConnectionLost(CoveyError):
    """The vehicle may or may not have carried out the last request."""


class VehicleConnection:
    def __init__(self, destination: Destination) -> None:
        self.destination = destination
        self.name = destination.name
        self.installer = cast(Session, _Proxy(self.call))
        """The `Session` on the vehicle. Its methods raise CoveyError if the vehicle refuses or cannot be reached."""
        self._ssh_errors = tempfile.TemporaryFile()  # noqa: SIM115
        options = [f"-o{option}" for option in SSH_OPTIONS]
        self._ssh = subprocess.Popen(
            ["ssh", "-T", *options, *destination.ssh_arguments, BOOTSTRAP],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._ssh_errors,
            start_new_session=True,  # Ctrl-C must reach only this process, which then undoes what it began.
        )
        assert self._ssh.stdin and self._ssh.stdout
        self._requests = self._ssh.stdin
        self._replies = self._ssh.stdout
        self._write_lock = threading.Lock()
        self._hung_up = threading.Event()
        self._installer_started = False
        self._login_timed_out = False
        self._write(ANSWERS_TO_PROMPTS)

    def call(self, method: str, *arguments: Any, **keywords: Any) -> Any:
        if not self._installer_started:
            self._start_installer()
        self._send_request(method, arguments, keywords)
        reply = json.loads(self._read_after(REPLY_MARK))
        if "error" in reply:
            raise CoveyError(reply["error"])
        return reply["result"]

    def hang_up(self) -> None:
        """The installer takes this as its cue to undo whatever is not committed."""
        self._hung_up.set()
        if self._write_lock.acquire(timeout=1):
            with contextlib.suppress(OSError):
                self._requests.close()
            self._write_lock.release()

    def close(self, timeout_s: float) -> None:
        """Wait for the installer to end, and then end ssh."""
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._ssh.wait(timeout_s)
        self._ssh.kill()
        self._ssh.wait()

    def _start_installer(self) -> None:
        timer = threading.Timer(LOGIN_TIMEOUT_S, self._give_up_login)
        timer.start()
        try:
            self._read_after(READY_MARK)
        finally:
            timer.cancel()
        self._installer_started = True
        self._write(_installer_program())
        threading.Thread(target=self._send_heartbeats, daemon=True).start()

    def _give_up_login(self) -> None:
        self._login_timed_out = True
        self._ssh.kill()

    def _send_request(self, method: str, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> None:
        self._write(pickle.dumps((method, arguments, keywords), PICKLE_PROTOCOL))

    def _send_heartbeats(self) -> None:
        while not self._hung_up.wait(HEARTBEAT_S):
            self._write(pickle.dumps(None, PICKLE_PROTOCOL))

    def _write(self, content: bytes) -> None:
        """A lost connection raises nothing here. It shows when the reply does not come."""
        with self._write_lock, contextlib.suppress(OSError, ValueError):
            self._requests.write(content)
            self._requests.flush()

    def _read_after(self, mark: str) -> bytes:
        """The rest of the next whole line that has this mark."""
        for line in self._replies:
            _, found, rest = line.partition(mark.encode())
            if found and line.endswith(b"\n"):
                return rest
        raise ConnectionLost(self._why_ended())

    def _why_ended(self) -> str:
        exit_code = self._ssh.wait()
        self._ssh_errors.seek(0)
        errors = self._ssh_errors.read().decode(errors="replace")
        cause = last_line(errors).rstrip(".") or f"ssh ended with exit code {exit_code}"
        if self._installer_started:
            return f"The link to the vehicle was lost: {cause}."
        if self._login_timed_out:
            return (
                f"The login did not reach python3 in {LOGIN_TIMEOUT_S} s. A login script on the vehicle, such as "
                "~/.bashrc, may be reading its input. Make it do so only in an interactive shell."
            )
        if exit_code >= 0 and exit_code != SSH_FAILED:
            return (
                f"The login ended before it reached python3 ({cause}). The vehicle needs python3, and a login script "
                "such as ~/.bashrc must not start another shell or exit unless the shell is interactive."
            )
        for symptom, cure in SSH_CURES.items():
            if symptom in errors:
                return cure
        return (
            f"The vehicle is unreachable: {cause}. If it is on, its IP address may have changed from the one in "
            f"ssh = {self.destination.ssh!r}."
        )


class _Proxy:
    """Turns `proxy.method(...)` into `call("method", ...)`."""

    def __init__(self, call: Callable[..., Any]) -> None:
        self._call = call

    def __getattr__(self, method: str) -> Callable[..., Any]:
        return partial(self._call, method)


@cache
def _installer_program() -> bytes:
    """One line for the bootstrap: the loader, and a call of it with the sources of every other module."""
    folder = Path(installer.__file__).parent
    files = {f"{installer.__name__}.{path.stem}": path for path in folder.glob("[a-z]*.py")}
    files[control_client.__name__] = Path(control_client.__file__)
    sources = {name: path.read_text(encoding="utf-8") for name, path in files.items()}
    loader = sources.pop(f"{installer.__name__}.loader")
    return json.dumps({"source": f"{loader}\nload_and_serve({sources!r})"}).encode() + b"\n"
