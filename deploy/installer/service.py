"""The node's systemd service. It is the SSH user's own, so the node does not run as root."""

from __future__ import annotations

import getpass
import time
from pathlib import Path

from .system import Refusal, failure_cause, last_line, read_text, run, write_file

JOURNAL_LINE_BYTES = 48 << 10
"""journald cuts a longer line into pieces of this size."""
NAME = "covey.service"
UNIT = """\
[Unit]
Description=Covey node
StartLimitIntervalSec=0

[Service]
Type=notify
WorkingDirectory=%h/covey
ExecStart=/bin/sh -c 'read current previous < active && exec sh releases/$$current/serve'
WatchdogSec=10
Restart=always
RestartSec=1
TimeoutStartSec=600
NoNewPrivileges=yes
SyslogIdentifier=covey

[Install]
WantedBy=default.target
"""


def allow_at_boot() -> None:
    """A user's services run without a login only if the user lingers. This is all that can need sudo, and only once."""
    user = getpass.getuser()
    if "Linger=yes" in run("loginctl", "show-user", user, "--property=Linger").stdout:
        return
    enable = ["loginctl", "--no-ask-password", "enable-linger", user]
    if run(*enable).returncode and run("sudo", "-n", *enable).returncode:
        raise Refusal(
            f"The node could not start at boot. Run this on the vehicle once: sudo loginctl enable-linger {user}"
        )


def is_installed() -> bool:
    return read_text(_unit_file()) == UNIT


def restart() -> None:
    """Returns once the node has flown its first tick."""
    if not is_installed():
        _unit_file().parent.mkdir(parents=True, exist_ok=True)
        write_file(_unit_file(), UNIT, 0o644)
    for arguments in ["daemon-reload"], ["enable", NAME]:
        process = run("systemctl", "--user", *arguments)
        if process.returncode:
            raise Refusal(f"The node did not start: {failure_cause(process)}")

    began_s = int(time.time())
    process = run("systemctl", "--user", "restart", NAME)
    if process.returncode:
        raise Refusal(f"The node did not start: {_last_log_line(began_s) or _exit_status() or failure_cause(process)}")


def remove() -> None:
    run("systemctl", "--user", "disable", "--now", NAME)


def journal(lines: int) -> str:
    """A user can read their own journal only where it is kept on disk."""
    process = run("journalctl", f"--user-unit={NAME}", f"--lines={lines}", "--no-pager", "--quiet")
    return process.stdout or (
        "The vehicle's journal is empty, or this user may not read it. "
        "To keep one, run `sudo mkdir /var/log/journal` on the vehicle, and reboot it.\n"
    )


def _unit_file() -> Path:
    return Path.home() / ".config/systemd/user" / NAME


def _last_log_line(since_s: int) -> str:
    process = run("journalctl", "--identifier=covey", f"--since=@{since_s}", "--output=cat", "--quiet")
    lines = process.stdout.strip().splitlines()
    while len(lines) > 1 and len(lines[-2].encode()) == JOURNAL_LINE_BYTES:
        lines.pop()  # The cause is in the first piece of a long line.
    return last_line(lines[-1]) if lines else ""


def _exit_status() -> str:
    process = run("systemctl", "--user", "show", NAME, "--property=Result,ExecMainStatus")
    return ", ".join(process.stdout.split())
