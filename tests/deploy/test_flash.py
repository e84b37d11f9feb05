"""One fleet of three real sshd servers. Every test leaves it whole and on one release."""

import itertools
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
from lab import IS_ROOT, Lab, keygen, run
from pages import blocks
from shell import covey, covey_json, refusal, start, wait_for
from stored_policies import altered

from covey.cli.deploy import main
from covey.deploy import addresses, flash
from covey.deploy.crew import Crew, connect
from covey.deploy.fleet import read_fleet
from covey.deploy.keys import Keys
from covey.deploy.link import Link
from covey.onboard.node.swarm_file import read_swarm
from covey.onboard.policy import policy_file

NAMES = ["uav 1", 'it\'s "two" [bold]', "../$(touch hacked)"]
versions = itertools.count()


@pytest.fixture(scope="module")
def lab():
    with Lab() as it, pytest.MonkeyPatch.context() as patch:
        patch.setenv("PATH", it.path)
        patch.chdir(it.folder)
        for name in NAMES:
            it.add(name)
        it.planned = covey_json("deploy", "flash", "--target", "linux", "--dry-run")
        it.touched_by_dry_run = any((vehicle.home / "covey").exists() for vehicle in it.vehicles)
        it.first = covey_json("deploy", "flash", "--target", "linux")
        yield it


@pytest.fixture
def deploy(lab, capsys):
    """Runs a command in this process, where a test can interfere. Returns its JSON, or else its message."""

    def command(*arguments):
        capsys.readouterr()
        code = main([*map(str, arguments), "--json"])
        out, errors = capsys.readouterr()
        result = json.loads(out) if out else errors
        assert (code == 0) == (isinstance(result, dict) and result.get("go", not result.get("errors")))
        return result

    return command


@pytest.fixture
def new_policy(shipped, tmp_path):
    """The flags that flash a policy which no vehicle has, and its id."""
    file = altered(shipped.file, origin={"version": next(versions)})
    (tmp_path / "new.covey").write_bytes(file.content)
    return ("flash", tmp_path / "new.covey", "--target", "linux"), file.id


def policies(result):
    return [row["policy"] for row in result["vehicles"]]


def disk(lab):
    files = (path for vehicle in lab.vehicles for path in (vehicle.home / "covey").rglob("*") if path.is_file())
    return {path: path.stat().st_mtime_ns for path in files if not {"records", "__pycache__"} & set(path.parts)}


def after_request(monkeypatch, vehicle, request, interfere):
    """Once, just after that request has gone to that vehicle."""
    write, armed = Link._write, [True]

    def watched(link, *pieces):
        write(link, *pieces)
        if link.vehicle.name == vehicle.name and pieces[0].startswith(f'["{request}"'.encode()) and armed:
            armed.clear()
            interfere(link)

    monkeypatch.setattr(Link, "_write", watched)


def test_a_first_flash_gives_a_go_with_every_peer_heard_and_names_stay_text(lab, shipped):
    assert lab.first["go"] and policies(lab.first) == [shipped.id] * 3
    for row in lab.first["vehicles"]:
        assert row["hears"] == [name for name in NAMES if name != row["name"]]
        assert row["backend"] == "onnxruntime" and row["p99_us"] > 0
    assert lab.first["sent_bytes"] == lab.planned["to_send_bytes"] and not lab.touched_by_dry_run
    assert all(vehicle.node().uids().real != 0 for vehicle in lab.vehicles)
    table = subprocess.run([Path(sys.executable).with_name("deploy"), "status"], capture_output=True, text=True).stdout
    assert all(name in table for name in NAMES) and not list(lab.folder.rglob("hacked"))


def test_keys_are_private_and_each_reaches_only_its_own_vehicle(lab):
    keys = Keys(fleet := read_fleet(lab.fleet))
    assert keys.folder.stat().st_mode & 0o777 == 0o700 and len(list(keys.folder.glob("*.key"))) == 3
    for vehicle, listed in zip(lab.vehicles, fleet.vehicles, strict=True):
        files = [path for path in (vehicle.home / "covey/releases").rglob("*") if path.is_file()]
        found = {
            (other, path.name)
            for other in fleet.vehicles
            for path in files
            if keys.secret(other).encode() in path.read_bytes()
        }
        assert found == {(listed, "node.key")} and (vehicle.home / "covey").stat().st_mode & 0o777 == 0o700


def test_the_unit_passes_systemds_own_check(lab, tmp_path):
    unit = lab.vehicles[0].home / ".config/systemd/user/covey.service"
    done = subprocess.run(["systemd-analyze", "verify", unit], capture_output=True, text=True)
    assert (done.returncode, done.stdout + done.stderr) == (0, "") and "WatchdogSec" in unit.read_text()


def test_an_update_sends_only_the_policy_and_rollback_undoes_it(lab, deploy, new_policy):
    before, (command, policy) = policies(deploy("status")), new_policy
    flashed = deploy(*command)
    assert policies(flashed) == [policy] * 3 and set(flashed["sent_bytes"].values()) == {command[1].stat().st_size}
    pids = [vehicle.node().pid for vehicle in lab.vehicles]
    assert not any(deploy(*command)["sent_bytes"].values()) and pids == [vehicle.node().pid for vehicle in lab.vehicles]
    assert policies(deploy("rollback")) == before
    assert len(list((lab.vehicles[0].home / "covey/releases").iterdir())) == 2


@pytest.mark.parametrize("fault", ["link cut", "installer killed"])
@pytest.mark.parametrize("step", ["lock", "receive", "stage", "switch", "commit"])
def test_after_a_fault_at_any_step_each_vehicle_is_whole_and_flashing_again_works(
    lab, deploy, new_policy, monkeypatch, fault, step
):
    victim, before, (command, policy) = lab.vehicles[1], policies(deploy("status")), new_policy
    active = victim.home / "covey" / "active"
    was = active.read_text()

    def interfere(link):
        if step in ("stage", "switch"):  # let it get under way
            wait_for(lambda: list(victim.home.glob("covey/releases/*.part")) or active.read_text() != was)
        for process in [link._ssh] if fault == "link cut" else victim.installers():
            process.kill()

    after_request(monkeypatch, victim, step, interfere)
    outcome = deploy(*command)
    wait_for(lambda: not victim.installers())
    status = wait_for(lambda: (now := deploy("status")) and all(row["backend"] for row in now["vehicles"]) and now)
    if step == "commit":
        assert policies(status)[::2] == [policy] * 2 and (len(set(policies(status))) == 1 or not status["go"])
    else:
        assert victim.name in outcome and policies(status) == before
    for vehicle, row in zip(lab.vehicles, status["vehicles"], strict=True):
        assert (
            policy_file.read(Path(vehicle.node().cwd(), vehicle.node().cmdline()[4]).with_name("policy.covey")).id
            == row["policy"]
        )
    again = deploy(*command)
    assert again["go"] and policies(again) == [policy] * 3 and not list(victim.home.glob("covey/*/*.part"))


def test_a_vehicle_whose_switch_is_never_confirmed_goes_back_by_itself(lab, deploy, new_policy):
    deploy(*new_policy[0])
    active = lab.vehicles[0].home / "covey/active"
    before = active.read_text()
    with connect(read_fleet(lab.fleet).vehicles[:1]) as crew:
        crew.links[0].call("switch", name=flash.take(crew.links[0], set())[1]["name"], assume=False)
        assert active.read_text() != before
    assert active.read_text() == before and wait_for(lambda: deploy("status")["go"])


def test_if_one_node_does_not_start_all_go_back(lab, deploy, new_policy):
    before = deploy("status")["vehicles"]
    (lab.vehicles[2].home / "fail-once").touch()
    assert "the fleet has gone back" in (message := deploy(*new_policy[0])) and NAMES[2] in message
    after = deploy("status")["vehicles"]
    assert [(row["release"], row["previous"]) for row in after] == [(row["release"], row["previous"]) for row in before]


def test_a_policy_that_fails_its_self_test_switches_nothing(lab, deploy, shipped, tmp_path):
    file, before = shipped.file, policies(deploy("status"))
    wrong = policy_file.Vector(file.vectors[0][0].observation, file.vectors[0][0].heard, bytes(68))
    (tmp_path / "a.covey").write_bytes(policy_file.pack(file.manifest, file.stages, [[wrong]]).content)
    assert deploy("flash", tmp_path / "a.covey", "--target", "linux").count("fails its self-test") == 3
    assert policies(deploy("status")) == before


def test_an_armed_vehicle_is_never_touched_unless_left_out(lab, deploy, new_policy, shipped):
    command, policy = new_policy
    (lab.vehicles[0].home / "armed").touch()
    try:
        wait_for(lambda: deploy("status")["vehicles"][0]["armed"])
        before = disk(lab)
        for words in command, (*command, "--assume-disarmed", NAMES[0]), ("rollback",):
            assert "uav 1: It is armed" in deploy(*words)
        assert "uav 1: It is armed" in covey("hil", "--fleet", lab.fleet).stderr and disk(lab) == before
        assert policies(deploy(*command, "--skip", NAMES[0])) == [policy] * 2
        assert "mixed releases" in deploy("status")["vehicles"][0]["problems"][-1]
    finally:
        (lab.vehicles[0].home / "armed").unlink()
    wait_for(lambda: not deploy("status")["vehicles"][0]["armed"])
    assert "would go back to different releases" in deploy("rollback")
    assert deploy(*command)["go"]


def test_a_node_that_falls_silent_just_before_the_switch_is_not_restarted(lab, deploy, new_policy, monkeypatch):
    node, switch = lab.vehicles[1].node(), Crew.attempt

    def freeze_first(crew, step, work):
        if step == "Switching":
            node.suspend()
        return switch(crew, step, work)

    monkeypatch.setattr(Crew, "attempt", freeze_first)
    message = deploy(*new_policy[0])
    node.resume()
    assert "cannot say whether it is armed" in message and lab.vehicles[1].node() == node
    assert wait_for(lambda: deploy("status")["go"])


def test_chatter_on_standard_output_and_a_damaged_release_do_not_lock_a_vehicle_out(lab, deploy, new_policy):
    vehicle = lab.vehicles[0]
    current = (vehicle.home / "covey/active").read_text().split()[0]
    (vehicle.home / "covey/releases" / current / "release.json").write_text("{")
    assert "damaged" in deploy("status")["vehicles"][0]["problems"][0]
    vehicle.python("""sh -c 'echo "[TRT] [E] chatter"; exec /usr/bin/python3 "$@"' sh""")
    try:
        assert deploy(*new_policy[0])["go"]
    finally:
        vehicle.python("/usr/bin/python3")


def test_a_skipped_vehicle_whose_name_is_gone_keeps_its_last_address(lab, deploy, new_policy, monkeypatch):
    look_up = addresses._look_up
    monkeypatch.setattr(addresses, "_look_up", lambda vehicle: None if vehicle.name == NAMES[2] else look_up(vehicle))
    skipped = deploy(*new_policy[0], "--skip", NAMES[2])
    assert skipped["go"] and deploy(*new_policy[0])["vehicles"][2]["release"] == skipped["vehicles"][0]["release"]


def test_a_vehicle_that_arms_during_a_flash_stops_the_switch(lab, deploy, new_policy, monkeypatch):
    before, armed = policies(deploy("status")), lab.vehicles[2].home / "armed"
    after_request(monkeypatch, lab.vehicles[2], "stage", lambda link: armed.touch())
    message = deploy(*new_policy[0])
    armed.unlink()
    assert "No vehicle was switched" in message and "It is armed" in message
    assert policies(wait_for(lambda: (now := deploy("status")) and not now["vehicles"][2]["armed"] and now)) == before


def test_a_node_that_cannot_say_is_refused_unless_overridden_by_name(lab, deploy, new_policy):
    lab.vehicles[1].node().kill()
    assert deploy("status")["vehicles"][1]["problems"] == ["Its node does not answer."]
    for words in new_policy[0], ("rollback",), (*new_policy[0], "--assume-disarmed", NAMES[0]):
        assert "cannot say whether it is armed" in deploy(*words)
    assert deploy(*new_policy[0], "--assume-disarmed", NAMES[1])["go"]


def test_a_second_flash_at_once_is_refused(lab, deploy, new_policy):
    with connect(read_fleet(lab.fleet).vehicles[1:2]) as first:
        flash.take(first.links[0], set())
        assert "Another flash" in deploy(*new_policy[0]) and deploy("status")["go"]
    racers = [start("deploy", *words) for words in (new_policy[0], ("flash", "--target", "linux"))]
    for racer in racers:
        errors = racer.communicate()[1]
        assert racer.returncode == 0 or "Another flash" in errors
    assert len(set(policies(deploy("status")))) == 1 and deploy(*new_policy[0])["go"]


def test_a_changed_host_key_and_an_unreachable_vehicle_are_named_with_the_cause(lab, deploy, new_policy, tmp_path):
    known, vehicle = lab.folder / "known_hosts", lab.vehicles[0]
    true, before = known.read_text(), disk(lab)
    known.write_text(f"[{vehicle.host}]:{vehicle.port} {keygen(tmp_path / 'other')}" + true.split("\n", 1)[1])
    try:
        assert "uav 1: Its host key has changed" in deploy(*new_policy[0]) and disk(lab) == before
    finally:
        known.write_text(true)
    (tmp_path / "fleet.toml").write_text(lab.fleet.read_text().replace(f":{vehicle.port}", ":1"))
    rows = deploy("status", "--fleet", tmp_path / "fleet.toml")["vehicles"]
    assert (
        "unreachable" in rows[0]["problems"][0]
        and "Connection refused" in rows[0]["problems"][0]
        and rows[1]["release"]
    )


def test_altered_bytes_and_another_fleets_signature_are_refused_and_a_damaged_part_is_sent_again(
    lab, deploy, new_policy, monkeypatch, tmp_path
):
    call = Link.call
    with monkeypatch.context() as patch:
        patch.setattr(
            Link,
            "call",
            lambda link, request, content=None, **rest: call(link, request, content and content[:-1] + b"x", **rest),
        )
        assert "altered on its way" in deploy(*new_policy[0])
    shutil.copy(lab.fleet, tmp_path / "fleet.toml")
    assert "not signed with the key" in deploy(*new_policy[0], "--fleet", tmp_path / "fleet.toml")
    next(lab.vehicles[0].home.glob("covey/parts/*/covey/onboard/pilot.py")).write_text("")
    sent = (flashed := deploy(*new_policy[0]))["sent_bytes"]
    assert flashed["go"] and sent[NAMES[0]] > sent[NAMES[1]] == 0


def test_a_clock_in_1970_changes_nothing(lab, deploy, new_policy):
    vehicle = lab.vehicles[0]
    (library,) = Path("/usr/lib").glob("*/faketime/libfaketimeMT.so.1")
    clock = f"env LD_PRELOAD={library} 'FAKETIME=@1970-01-02 00:00:00' DONT_FAKE_MONOTONIC=1"
    # Without -I the installer, too, gets the lab's mended time.sleep.
    vehicle.python(f"""{clock} sh -c '[ "$1" = -I ] && shift; exec /usr/bin/python3 "$@"' sh""")
    try:
        assert run(vehicle.folder / "bin/python3", "-c", "import time; print(time.gmtime().tm_year)") == "1970\n"
        assert policies(flashed := deploy(*new_policy[0])) == [new_policy[1]] * 3 and flashed["go"]
    finally:
        vehicle.python("/usr/bin/python3")


@pytest.mark.skipif(not IS_ROOT, reason="mounts a small disk")
def test_a_full_disk_is_named_before_or_while_sending_and_the_release_lives_on(lab, deploy, new_policy, monkeypatch):
    vehicle, before = lab.vehicles[2], policies(deploy("status"))
    inside = "nsenter", "--mount", "--target", vehicle.sshd.pid
    places = [vehicle.home / "covey" / name for name in ("parts", "releases")]

    def fill(link):
        lower = f"{vehicle.folder}/small"
        script = f"mkdir {lower} && mount -t tmpfs -o size=64k none {lower} && mkdir -m 777 {lower}/up {lower}/work"
        script += (
            f" && mount -t overlay none -o lowerdir={places[0]},upperdir={lower}/up,workdir={lower}/work {places[0]}"
        )
        run(*inside, "sh", "-c", script)

    after_request(monkeypatch, vehicle, "lacks", fill)
    try:
        assert "No space left on device" in deploy(*new_policy[0]) and policies(deploy("status")) == before
    finally:
        run(*inside, "umount", "--lazy", places[0])
    with monkeypatch.context() as patch:
        patch.setattr(flash, "SPARE_BYTES", 1 << 50)
        assert "MB of disk free, and needs" in deploy(*new_policy[0])
    assert deploy(*new_policy[0])["go"]


def test_hil_flies_the_boards_with_local_nodes_and_leaves_them_as_they_were(lab, deploy, new_policy, tmp_path):
    command = new_policy[0]
    assert "Flash it, or name its policy" in refusal("hil", command[1], "--fleet", lab.fleet)
    deploy(*command)
    before, pids = disk(lab), [vehicle.node().pid for vehicle in lab.vehicles]
    flown = covey_json("hil", command[1], "--fleet", lab.fleet, "--agents", 5, "--out", tmp_path / "flight")
    assert flown["cfe"] == pytest.approx(covey_json("eval", command[1], "--agents", 5, "--episodes", 1)["cfe"])
    assert covey_json("replay", tmp_path / "flight")["decisions"] == 500
    assert disk(lab) == before and pids == [vehicle.node().pid for vehicle in lab.vehicles]
    assert not any(
        vehicle.sshd.children() for vehicle in lab.vehicles if wait_for(lambda v=vehicle: not v.sshd.children())
    )
    assert "Raise --agents" in refusal("hil", command[1], "--fleet", lab.fleet, "--agents", 2)


def test_the_pages_commands_run(lab, new_policy):
    shutil.copy(new_policy[0][1], "first.covey")
    assert "will not write over it" in refusal("deploy", "init")
    for line in blocks("docs/deploy.md", "sh")[0].splitlines()[1:]:
        words = line.removeprefix("covey ").replace("jetson", "linux").split()
        assert covey_json(*words, *["--agents", 3] * ("hil" in words))


def test_a_killed_bridge_leaves_no_flight_node_on_a_board(lab, deploy, tmp_path):
    def flying():
        commands = (process.info["cmdline"] or [] for process in psutil.process_iter(["cmdline"]))
        return sum("--launched" in words and "--key" in words for words in commands)

    deploy("flash", "--target", "linux")
    hil = start(
        "hil", "--fleet", lab.fleet, "--agents", 3, "--episodes", 10**6, env=os.environ | {"TMPDIR": str(lab.folder)}
    )
    wait_for(lambda: flying() == 3)
    hil.kill()
    hil.communicate()
    wait_for(lambda: not flying() and not any(vehicle.installers() for vehicle in lab.vehicles), 20)
    assert deploy("status")["go"] and not list(lab.folder.glob("covey-flight-*"))


def test_a_policy_of_several_groups_is_flashed_with_each_vehicles_own(lab, deploy, tmp_path):
    tables = zip(lab.fleet.read_text().split("\n\n"), ["blue_bank", "hunter", "red_bank"], strict=True)
    (fleet := lab.fleet.with_name("groups.toml")).write_text("".join(f'{t}\ngroup = "{name}"\n' for t, name in tables))
    fleet.with_suffix(".keys").symlink_to(lab.fleet.with_suffix(".keys"))
    assert "Give uav 1 a group" in deploy("flash", "ctc", "--target", "linux")
    assert deploy("flash", "ctc", "--target", "linux", "--fleet", fleet)["go"]
    current = (lab.vehicles[0].home / "covey/active").read_text().split()[0]
    assert read_swarm(lab.vehicles[0].home / "covey/releases" / current / "swarm.toml").members[0].group == 2
    assert deploy("rollback")["go"]


def test_a_single_agents_continuous_policy_is_flashed(lab, deploy, tmp_path):
    covey_json("train", "random-walk", "--total-steps", 10, "--out", tmp_path / "run")
    covey_json("export", tmp_path / "run", "--out", tmp_path / "walk.covey")
    assert deploy("flash", tmp_path / "walk.covey", "--target", "linux")["go"] and deploy("rollback")["go"]


def test_logs_fetches_journals_and_records_and_bench_times_each_board(lab, deploy, tmp_path):
    from covey.onboard.record.reader import read_node

    assert all(deploy("logs", "--out", tmp_path)["vehicles"].values())
    assert len(list(tmp_path.iterdir())) == 3 and "Started" in (tmp_path / "uav 1/node.log").read_text()
    assert next(read_node(tmp_path / "uav 1/agent-000")).header.agent == 0
    assert covey_json("view", tmp_path, "--out", lab.folder / "fleet.html")["agents"] == 3
    secrets = [path.read_bytes().strip() for path in lab.folder.glob("fleet.keys/*.key")]
    fetched = [path.read_bytes() for path in tmp_path.glob("*/*.*")] + [(lab.folder / "fleet.html").read_bytes()]
    fetched += [repr(step).encode() for node in tmp_path.glob("*/agent-*") for step in read_node(node)]
    assert len(secrets) == 3 and not any(secret in content for secret in secrets for content in fetched)
    assert "will not write over it" in deploy("logs", "--out", tmp_path)
    (fast := tmp_path / "fast.toml").write_text("rate_hz = 200\n" + lab.fleet.read_text())
    assert [report["fastest"] for report in deploy("bench", "--fleet", fast)["vehicles"].values()] == [
        "onnxruntime"
    ] * 3
