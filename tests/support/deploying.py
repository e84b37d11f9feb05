"""What the tests of `deploy` look at, and how they interfere with a command that runs in the test's own process."""

import contextlib
import os
import signal
from pathlib import Path
from typing import NamedTuple

import pytest
from lab import Lab

from covey.deploy.connection import VehicleConnection


class NewPolicy(NamedTuple):
    """A policy that no vehicle has."""

    path: Path
    id: str

    @property
    def flash(self):
        return "flash", self.path, "--target", "linux"


@contextlib.contextmanager
def working_in_lab(*names):
    """A lab with these vehicles, whose folder is the current one and whose `ssh` is on the PATH."""
    with Lab() as lab, pytest.MonkeyPatch.context() as patch:
        patch.setenv("PATH", lab.path)
        patch.chdir(lab.folder)
        for name in names:
            lab.add(name)
        yield lab


@contextlib.contextmanager
def changed(path, content):
    """Give a file another text or other bytes for a while."""
    original = path.read_bytes()
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    try:
        yield
    finally:
        path.write_bytes(original)


def policies(status):
    return [vehicle["policy"] for vehicle in status["vehicles"]]


def problems(status):
    """All of each vehicle's, as one text."""
    return [" ".join(vehicle["problems"]) for vehicle in status["vehicles"]]


def file_times(lab):
    """When each file that `deploy` has written on the vehicles was last changed."""
    files = (path for vehicle in lab.vehicles for path in (vehicle.home / "covey").rglob("*") if path.is_file())
    return {path: path.stat().st_mtime_ns for path in files if not {"records", "__pycache__"} & set(path.parts)}


def after_request(monkeypatch, vehicle, method, interfere):
    """Call `interfere` with the connection once, just after that request has gone to that vehicle."""
    send = VehicleConnection._send_request
    has_interfered = False

    def watched(connection, sent_method, *rest):
        nonlocal has_interfered
        send(connection, sent_method, *rest)
        if connection.name == vehicle.name and sent_method == method and not has_interfered:
            has_interfered = True
            interfere(connection)

    monkeypatch.setattr(VehicleConnection, "_send_request", watched)


def cut_link(connection):
    connection._ssh.kill()


def press_ctrl_c(connection=None):
    os.kill(os.getpid(), signal.SIGINT)
