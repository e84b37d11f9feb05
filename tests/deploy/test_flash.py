"""Flashes and rollbacks that go well, and the other commands that use a flashed fleet."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
from deploying import file_times, policies
from handmade_policy import handmade
from lab import PYTHON, run
from pages import blocks
from shell import covey_json, refusal, start, wait_for
from stored_policies import altered

from covey.deploy.fleet import read_fleet
from covey.deploy.keys import Keys
from covey.onboard.node.swarm_file import read_swarm
from covey.onboard.policy import policy_file
from covey.onboard.record.reader import read_node

pytestmark = pytest.mark.slow


def node_pids(lab):
    return [vehicle.node().pid for vehicle in lab.vehicles]


def test_a_first_flash_gives_a_go_with_every_peer_heard_and_names_stay_text(lab, shipped):
    assert lab.first_flash["go"]
    assert policies(lab.first_flash) == [shipped.id] * 3
    for vehicle in lab.first_flash["vehicles"]:
        assert vehicle["hears"] == [name for name in lab.names if name != vehicle["name"]]
        assert vehicle["backend"] == "compiled"
        assert vehicle["p99_us"] > 0
    assert lab.first_flash["sent_bytes"] == lab.dry_run["to_send_bytes"]
    assert not lab.touched_by_dry_run
    assert all(vehicle.node().uids().real != 0 for vehicle in lab.vehicles)
    table = subprocess.run([Path(sys.executable).with_name("deploy"), "status"], capture_output=True, text=True).stdout
    assert all(name in table for name in lab.names)
    assert not list(lab.folder.rglob("hacked"))


def test_keys_are_private_and_each_reaches_only_its_own_vehicle(lab):
    fleet = read_fleet(lab.fleet)
    keys = Keys(fleet)
    assert keys.folder.stat().st_mode & 0o777 == 0o700
    assert len(list(keys.folder.glob("*.key"))) == 3
    for vehicle in lab.vehicles:
        files = [path for path in (vehicle.home / "covey/releases").rglob("*") if path.is_file()]
        found = {
            (owner.name, path.name)
            for owner in fleet.vehicles
            for path in files
            if keys.secret_key(owner).encode() in path.read_bytes()
        }
        assert found == {(vehicle.name, "node.key")}
        assert (vehicle.home / "covey").stat().st_mode & 0o777 == 0o700


def test_the_unit_passes_systemds_own_check(lab):
    unit = lab.vehicles[0].home / ".config/systemd/user/covey.service"
    verified = subprocess.run(["systemd-analyze", "verify", unit], capture_output=True, text=True)
    assert (verified.returncode, verified.stdout + verified.stderr) == (0, "")
    assert "WatchdogSec" in unit.read_text()


def test_an_update_sends_only_the_policy_and_rollback_undoes_it(lab, deploy, new_policy):
    before = policies(deploy("status"))
    flashed = deploy(*new_policy.flash)
    assert policies(flashed) == [new_policy.id] * 3
    assert set(flashed["sent_bytes"].values()) == {new_policy.path.stat().st_size}

    pids = node_pids(lab)
    assert not any(deploy(*new_policy.flash)["sent_bytes"].values())
    assert node_pids(lab) == pids

    assert policies(deploy("rollback")) == before
    assert len(list((lab.vehicles[0].home / "covey/releases").iterdir())) == 2


def test_a_clock_in_1970_changes_nothing(lab, deploy, new_policy):
    vehicle = lab.vehicles[0]
    (library,) = Path("/usr/lib").glob("*/faketime/libfaketimeMT.so.1")
    clock = f"env LD_PRELOAD={library} 'FAKETIME=@1970-01-02 00:00:00' DONT_FAKE_MONOTONIC=1"
    # Without -I the installer, too, gets the lab's mended time.sleep.
    vehicle.set_python(f"""{clock} sh -c '[ "$1" = -I ] && shift; exec {PYTHON} "$@"' sh""")
    try:
        assert run(vehicle.folder / "bin/python3", "-c", "import time; print(time.gmtime().tm_year)") == "1970\n"
        flashed = deploy(*new_policy.flash)
        assert flashed["go"]
        assert policies(flashed) == [new_policy.id] * 3
    finally:
        vehicle.set_python(PYTHON)


def test_hil_flies_the_boards_with_local_nodes_and_leaves_them_as_they_were(lab, deploy, new_policy, tmp_path):
    hil = "hil", new_policy.path, "--fleet", lab.fleet
    assert "Flash it, or name its policy" in refusal(*hil)
    deploy(*new_policy.flash)
    files = file_times(lab)
    pids = node_pids(lab)

    flown = covey_json(*hil, "--agents", 5, "--out", tmp_path / "flight")
    assert flown["cfe"] == pytest.approx(covey_json("eval", new_policy.path, "--agents", 5, "--episodes", 1)["cfe"])
    assert covey_json("replay", tmp_path / "flight")["decisions"] == 500
    assert file_times(lab) == files
    assert node_pids(lab) == pids
    wait_for(lambda: not any(vehicle.sshd.children() for vehicle in lab.vehicles))
    assert "Raise --agents" in refusal(*hil, "--agents", 2)


def test_the_pages_commands_run(lab, new_policy):
    shutil.copy(new_policy.path, "first.covey")
    assert "will not write over it" in refusal("deploy", "init")
    for line in blocks("docs/deploy.md", "sh")[0].splitlines()[1:]:
        words = line.removeprefix("covey ").replace("jetson", "linux").split()
        if "hil" in words:
            words += ["--agents", 3]
        assert covey_json(*words)


def test_a_killed_bridge_leaves_no_flight_node_on_a_board(lab, deploy):
    def flight_nodes():
        processes = psutil.process_iter(["cmdline", "cwd"])
        on_boards = (each.info for each in processes if (each.info["cwd"] or "").startswith(f"{lab.folder}/"))
        return sum("--launched" in (process["cmdline"] or []) for process in on_boards)

    deploy("flash", "--target", "linux")
    environment = os.environ | {"TMPDIR": str(lab.folder)}
    hil = start("hil", "--fleet", lab.fleet, "--agents", 3, "--episodes", 10**6, env=environment)
    wait_for(lambda: flight_nodes() == 3)
    hil.kill()
    hil.communicate()
    wait_for(lambda: not flight_nodes() and not any(vehicle.installers() for vehicle in lab.vehicles), 20)
    assert deploy("status")["go"]
    assert not list(lab.folder.glob("covey-flight-*"))


def test_a_policy_of_several_groups_is_flashed_with_each_vehicles_own(lab, deploy):
    groups = zip(lab.vehicles, ["blue_bank", "hunter", "red_bank"], strict=True)
    fleet = lab.fleet.with_name("groups.toml")
    fleet.write_text("".join(f'{vehicle.table}group = "{group}"\n' for vehicle, group in groups))
    fleet.with_suffix(".keys").symlink_to(lab.fleet.with_suffix(".keys"))
    assert "Give uav 1 a group" in deploy("flash", "ctc", "--target", "linux")
    assert deploy("flash", "ctc", "--target", "linux", "--fleet", fleet)["go"]
    assert read_swarm(lab.vehicles[0].release_folder() / "swarm.toml").members[0].group == 2
    assert "the group of uav 1 is not set in the file and blue_bank" in deploy("status")["vehicles"][0]["problems"][0]
    assert deploy("rollback")["go"]


def test_a_single_agents_continuous_policy_is_flashed(deploy, tmp_path):
    covey_json(
        "train", "random-walk", "--total-steps", 200, "--warm-up", 20, "--validation", 1, "--out", tmp_path / "run"
    )
    covey_json("export", tmp_path / "run", "--out", tmp_path / "walk.covey")
    assert deploy("flash", tmp_path / "walk.covey", "--target", "linux")["go"]
    assert deploy("rollback")["go"]


def test_a_network_that_is_not_hgrn_is_flashed(deploy, shipped, tmp_path):
    policy = handmade(shipped.file.manifest.world)
    (tmp_path / "own.covey").write_bytes(policy.file.content)
    flashed = deploy("flash", tmp_path / "own.covey", "--target", "linux")
    assert flashed["go"]
    assert policies(flashed) == [policy.id] * 3
    assert all(vehicle["p99_us"] > 0 for vehicle in flashed["vehicles"])


def test_logs_fetches_journals_and_records_with_no_secret_in_them(lab, deploy, tmp_path):
    assert all(deploy("logs", "--out", tmp_path)["vehicles"].values())
    assert len(list(tmp_path.iterdir())) == 3
    assert "Started" in (tmp_path / "uav 1/node.log").read_text()
    assert next(read_node(tmp_path / "uav 1/agent-000")).header.agent == 0
    assert covey_json("view", tmp_path, "--out", lab.folder / "fleet.html")["agents"] == 3

    secrets = [path.read_bytes().strip() for path in lab.folder.glob("fleet.keys/*.key")]
    fetched = [path.read_bytes() for path in [*tmp_path.glob("*/*.*"), lab.folder / "fleet.html"]]
    fetched += [repr(step).encode() for node in tmp_path.glob("*/agent-*") for step in read_node(node)]
    assert len(secrets) == 3
    assert not any(secret in content for secret in secrets for content in fetched)
    assert "will not write over it" in deploy("logs", "--out", tmp_path)


def test_logs_fetches_every_policy_that_has_flown_even_from_a_damaged_release(lab, deploy, shipped, tmp_path):
    flown = [altered(shipped.file, origin={"flown": number}) for number in range(3)]
    for policy in flown:
        (tmp_path / "next.covey").write_bytes(policy.content)
        assert deploy("flash", tmp_path / "next.covey", "--target", "linux")["go"]
    (lab.vehicles[0].release_folder() / "policy.covey").unlink()

    assert all(deploy("logs", "--out", tmp_path / "logs")["vehicles"].values())
    fetched = {policy_file.read(path).id for path in (tmp_path / "logs/uav 1").rglob("*.covey")}
    assert fetched >= {policy.id for policy in flown}
    assert policy_file.read(tmp_path / "logs/uav 1/previous.covey").id == flown[1].id
    assert deploy("flash", tmp_path / "next.covey", "--target", "linux")["go"]


def test_bench_times_each_board(lab, deploy, tmp_path):
    (tmp_path / "fast.toml").write_text("rate_hz = 200\n" + lab.fleet.read_text())
    reports = deploy("bench", "--fleet", tmp_path / "fast.toml")["vehicles"]
    assert [report["fastest"] for report in reports.values()] == ["compiled"] * 3
