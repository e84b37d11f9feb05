"""One vehicle with the real systemd and journald. Only logind is a fake."""

import contextlib
import json

import psutil
import pytest
from deploying import working_in_lab
from lab import IS_ROOT
from shell import covey, covey_json, wait_for


def node_of(vehicle):
    for process in vehicle.sshd.children(recursive=True):
        with contextlib.suppress(psutil.Error):
            if "--control" in process.cmdline():
                return process
    return None


def is_go():
    return json.loads(covey("deploy", "status", "--json").stdout)["go"]


@pytest.mark.real_time
@pytest.mark.slow
@pytest.mark.skipif(not IS_ROOT, reason="needs namespaces of its own")
def test_systemd_starts_the_node_restarts_a_killed_or_frozen_one_and_keeps_its_log():
    with working_in_lab() as lab:
        vehicle = lab.add("real", real_systemd=True)
        assert covey_json("deploy", "flash", "--target", "linux")["go"]
        for fault in psutil.Process.kill, psutil.Process.suspend:
            before = node_of(vehicle)
            fault(before)
            wait_for(lambda before=before: node_of(vehicle) not in (None, before) and is_go())
        covey_json("deploy", "logs")
        assert "Watchdog timeout" in (lab.folder / "logs/real/node.log").read_text()
