"""A fleet and a payload that the first released Covey made, taken over by this one."""

import json
import os
import subprocess

import pytest
from deploying import policies, working_in_lab
from lab import PYTHON, run
from shell import ROOT, covey

RELEASED = "7e0a10e"
pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def released_covey(tmp_path_factory):
    """Runs a command of the released Covey, and returns its JSON."""
    archive = subprocess.run(["git", "archive", "--prefix=covey/", RELEASED], cwd=ROOT, capture_output=True)
    if archive.returncode:
        pytest.skip("needs the repository's history")
    folder = tmp_path_factory.mktemp("released")
    subprocess.run(["tar", "--extract", "--directory", folder], input=archive.stdout, check=True)

    def command(*arguments):
        process = covey(*arguments, "--json", env=os.environ | {"PYTHONPATH": str(folder)})
        assert process.returncode == 0, process.stderr
        return json.loads(process.stdout)

    return command


@pytest.fixture(scope="module")
def lab(released_covey):
    with working_in_lab("a", "b") as lab:
        for vehicle in lab.vehicles:  # The lab's hook names a module that the released node does not have.
            next(vehicle.home.glob(".local/lib/*/site-packages/usercustomize.py")).unlink()
        lab.first_flash = released_covey("deploy", "flash", "--target", "linux")
        assert json.loads((lab.vehicles[0].release_folder() / "release.json").read_text())["format"] == 1
        yield lab


def test_an_old_fleet_takes_status_orders_logs_a_flash_and_a_rollback(lab, deploy, new_policy, tmp_path):
    old = deploy("status")
    assert old["go"]
    assert old["vehicles"][0]["release"] == lab.first_flash["vehicles"][0]["release"]
    for order in ["hold"], ["land"], ["land", "--assume-clear", "b"]:
        assert all("no autopilot" in outcome["words"] for outcome in deploy(*order)["vehicles"].values())
    assert "An older Covey flashed this board" in covey("hil", "--fleet", lab.fleet).stderr
    assert not deploy("logs", "--out", tmp_path / "logs")["errors"]

    flashed = deploy(*new_policy.flash)
    assert flashed["go"]
    assert policies(flashed) == [new_policy.id] * 2
    rolled_back = deploy("rollback")
    assert rolled_back["go"]
    assert policies(rolled_back) == policies(old)


def test_an_old_payload_is_flashed(released_covey, deploy, tmp_path):
    machine, python = run(PYTHON, "-c", "import platform as p; print(p.machine(), p.python_version())").split()
    platform = "--machine", machine, "--python", python.rpartition(".")[0]
    packed = released_covey("deploy", "pack", "--target", "linux", *platform, "--out", tmp_path / "old.tar")
    flashed = deploy("flash", "--target", "linux", "--payload", tmp_path / "old.tar")
    assert flashed["go"]
    assert policies(flashed) == [packed["policy"]] * 2
