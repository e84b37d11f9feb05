#!/usr/bin/python3
"""A fake systemctl, loginctl and journalctl, for vehicles where no systemd runs. It is linked under each name.

It starts the unit's own command in the unit's own folder, and waits for READY=1 as Type=notify does. If the file
~/fail-once exists, the next start fails instead, and logs that file's text as the node's.
"""

import configparser
import contextlib
import fcntl
import os
import shlex
import signal
import socket
import subprocess
import sys
from pathlib import Path

HOME = Path.home()
PID = HOME / "node.pid"
LOG = HOME / "node.log"
FAIL_ONCE = HOME / "fail-once"
LINGERS = HOME / "lingers"


def stop():
    with PID.open("a+") as pid_file:
        pid_file.seek(0)
        with contextlib.suppress(ValueError, ProcessLookupError):
            os.kill(int(pid_file.read()), signal.SIGTERM)
        fcntl.flock(pid_file, fcntl.LOCK_EX)  # The node holds this lock until it has ended.
        pid_file.truncate(0)


def start():
    unit = configparser.RawConfigParser()
    unit.read(HOME / ".config/systemd/user/covey.service")
    service = unit["Service"]
    if FAIL_ONCE.exists():
        with LOG.open("a") as log:
            log.write(FAIL_ONCE.read_text())
        FAIL_ONCE.unlink()
        sys.exit("Job for covey.service failed.")
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as notices, PID.open("w") as pid_file, LOG.open("a") as log:
        notices.bind("")
        notices.settimeout(0.05)
        fcntl.flock(pid_file, fcntl.LOCK_EX)
        node = subprocess.Popen(
            shlex.split(service["ExecStart"].replace("$$", "$")),
            cwd=service["WorkingDirectory"].replace("%h", str(HOME)),
            env=os.environ | {"NOTIFY_SOCKET": "@" + notices.getsockname()[1:].decode()},
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            pass_fds=[pid_file.fileno()],
            start_new_session=True,
        )
        print(node.pid, file=pid_file, flush=True)
        print("Started Covey node.", file=log, flush=True)
        while node.poll() is None:
            with contextlib.suppress(TimeoutError):
                if notices.recv(100).split() == [b"READY=1", b"WATCHDOG=1"]:
                    return
    sys.exit("Job for covey.service failed.")


def journalctl(arguments):
    print(LOG.read_text() if LOG.exists() else "", end="")


def loginctl(arguments):
    if "enable-linger" in arguments:
        LINGERS.touch(exist_ok=False)
    print("Linger=yes" if LINGERS.exists() else "Linger=no")


def systemctl(arguments):
    scope, verb, *_ = arguments
    assert scope == "--user"
    if verb not in ("restart", "disable"):
        assert verb in ("show-environment", "daemon-reload", "enable", "show")
        return
    with (HOME / "systemd.lock").open("w") as one_job_at_a_time:
        fcntl.flock(one_job_at_a_time, fcntl.LOCK_EX)
        stop()
        if verb == "restart":
            start()


TOOLS = {"journalctl": journalctl, "loginctl": loginctl, "systemctl": systemctl}
TOOLS[Path(sys.argv[0]).name](sys.argv[1:])
