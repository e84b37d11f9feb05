"""Flashes that meet a fault. Each must leave every vehicle whole, and say truly what state the fleet is in."""

from pathlib import Path

import pytest
from deploying import after_request, changed, cut_link, file_times, policies, press_ctrl_c, problems
from lab import IS_ROOT, PYTHON, keygen
from shell import covey, start, wait_for

from covey.deploy import connection, flash
from covey.deploy.connection import VehicleConnection
from covey.deploy.fleet import read_fleet
from covey.deploy.fleet_connection import FleetConnection, connect
from covey.deploy.probe import lock_if_disarmed
from covey.onboard.policy import policy_file

pytestmark = pytest.mark.slow


def status_when(deploy, condition):
    """The first status in which every vehicle meets the condition."""

    def status_if_met():
        status = deploy("status")
        return status if all(map(condition, status["vehicles"])) else None

    return wait_for(status_if_met)


def releases(status):
    return [(vehicle["release"], vehicle["previous"]) for vehicle in status["vehicles"]]


@pytest.mark.parametrize("fault", ["link cut", "installer killed"])
@pytest.mark.parametrize("step", ["lock", "receive", "stage", "switch", "commit_switch"])
def test_after_a_fault_at_any_step_each_vehicle_is_whole_and_flashing_again_works(
    lab, deploy, new_policy, monkeypatch, fault, step
):
    victim = lab.vehicles[1]
    before = policies(deploy("status"))
    release_before = victim.release_folder()

    def is_under_way():
        return list(victim.home.glob("covey/releases/*.part")) or victim.release_folder() != release_before

    def interfere(connection):
        if step in ("stage", "switch"):
            wait_for(is_under_way)
        if fault == "link cut":
            cut_link(connection)
        else:
            for process in victim.installers():
                process.kill()

    after_request(monkeypatch, victim, step, interfere)
    outcome = deploy(*new_policy.flash)
    wait_for(lambda: not victim.installers())
    status = status_when(deploy, lambda vehicle: vehicle["backend"])
    if step == "commit_switch":
        assert policies(status)[::2] == [new_policy.id] * 2
        assert len(set(policies(status))) == 1 or not status["go"]
    else:
        assert victim.name in outcome
        assert policies(status) == before
    for vehicle, policy_id in zip(lab.vehicles, policies(status), strict=True):
        swarm_file = Path(vehicle.node().cwd(), vehicle.node().cmdline()[4])
        assert policy_file.read(swarm_file.with_name("policy.covey")).id == policy_id

    again = deploy(*new_policy.flash)
    assert again["go"]
    assert policies(again) == [new_policy.id] * 3
    assert not list(victim.home.glob("covey/*/*.part"))


@pytest.mark.parametrize(
    ("step", "words", "has_switched"),
    [
        ("receive", "Interrupted. No vehicle was switched.", False),
        ("switch", "Interrupted during the switch. The fleet has gone back", False),
        ("commit_switch", "Interrupted during the switch. The fleet has gone back", False),
        ("node_status", "Interrupted. Every vehicle has switched.", True),
    ],
)
def test_ctrl_c_says_what_state_the_fleet_is_in(lab, deploy, new_policy, monkeypatch, step, words, has_switched):
    before = policies(deploy("status"))
    after_request(monkeypatch, lab.vehicles[1], step, press_ctrl_c)
    assert words in deploy(*new_policy.flash)
    assert policies(deploy("status")) == ([new_policy.id] * 3 if has_switched else before)
    wait_for(lambda: deploy("status")["go"])


def test_a_vehicle_whose_switch_is_never_committed_goes_back_by_itself(lab, deploy, new_policy):
    deploy(*new_policy.flash)
    active = lab.vehicles[0].home / "covey/active"
    before = active.read_text()
    with connect(read_fleet(lab.fleet).vehicles[:1]) as connection:
        (vehicle,) = connection.vehicles
        vehicle.installer.switch(lock_if_disarmed(vehicle, [])[1].name, assume_disarmed=False)
        assert active.read_text() != before
    assert active.read_text() == before
    wait_for(lambda: deploy("status")["go"])


def test_if_one_node_does_not_start_all_go_back_and_its_long_last_line_is_cut_short(lab, deploy, new_policy):
    before = releases(deploy("status"))
    line = "ValueError: these users are wrong: " + "(1.0, 2.0), " * 5000
    pieces_in_journal = [line[: 48 << 10], line[48 << 10 :]]
    (lab.vehicles[2].home / "fail-once").write_text("\n".join(pieces_in_journal) + "\n")
    message = deploy(*new_policy.flash)
    assert "The fleet has gone back" in message
    assert f"{lab.names[2]}: The node did not start: ValueError: these users are wrong" in message
    assert len(message) < 1000
    assert releases(deploy("status")) == before


def test_a_mixed_fleet_is_never_said_to_have_gone_back(lab, deploy, new_policy, monkeypatch):
    armed = lab.vehicles[0].home / "armed"
    try_on_each = FleetConnection.try_on_each

    def arm_after_switch(connection, step, work):
        if step == "Going back":
            armed.touch()
        return try_on_each(connection, step, work)

    (lab.vehicles[2].home / "fail-once").touch()
    with monkeypatch.context() as patch:
        patch.setattr(FleetConnection, "try_on_each", arm_after_switch)
        message = deploy(*new_policy.flash)
    armed.unlink()
    assert "may now be on mixed releases" in message
    assert "uav 1: The UAV is armed" in message
    assert "gone back" not in message

    (lab.vehicles[2].home / "fail-once").touch()
    message = deploy(*new_policy.flash)
    assert "still on mixed releases" in message
    assert "gone back" not in message
    assert deploy(*new_policy.flash)["go"]


def test_a_policy_that_fails_its_self_test_switches_nothing(deploy, shipped, tmp_path):
    before = policies(deploy("status"))
    file = shipped.file
    wrong = policy_file.TestVector(file.vectors[0][0].observation, file.vectors[0][0].heard, bytes(68))
    (tmp_path / "a.covey").write_bytes(policy_file.pack(file.manifest, file.stages, [[wrong]]).content)
    assert deploy("flash", tmp_path / "a.covey", "--target", "linux").count("fails its self-test") == 3
    assert policies(deploy("status")) == before


def test_an_armed_vehicle_is_never_touched_unless_left_out(lab, deploy, new_policy):
    armed = lab.vehicles[0].home / "armed"
    armed.touch()
    try:
        wait_for(lambda: deploy("status")["vehicles"][0]["armed"])
        before = file_times(lab)
        for words in new_policy.flash, (*new_policy.flash, "--assume-disarmed", "uav 1"), ("rollback",):
            assert "uav 1: The UAV is armed" in deploy(*words)
        assert "uav 1: The UAV is armed" in covey("hil", "--fleet", lab.fleet).stderr
        assert file_times(lab) == before
        assert policies(deploy(*new_policy.flash, "--skip", "uav 1")) == [new_policy.id] * 2
        assert "mixed releases" in deploy("status")["vehicles"][0]["problems"][-1]
    finally:
        armed.unlink()
    status_when(deploy, lambda vehicle: not vehicle["armed"])
    assert "would go back to different releases" in deploy("rollback")
    assert deploy(*new_policy.flash)["go"]


def test_a_vehicle_that_arms_during_a_flash_stops_the_switch(lab, deploy, new_policy, monkeypatch):
    before = policies(deploy("status"))
    armed = lab.vehicles[2].home / "armed"
    after_request(monkeypatch, lab.vehicles[2], "stage", lambda connection: armed.touch())
    message = deploy(*new_policy.flash)
    armed.unlink()
    assert "No vehicle was switched" in message
    assert "The UAV is armed" in message
    assert policies(status_when(deploy, lambda vehicle: not vehicle["armed"])) == before


def test_a_node_that_falls_silent_just_before_the_switch_is_not_restarted(lab, deploy, new_policy, monkeypatch):
    node = lab.vehicles[1].node()
    try_on_each = FleetConnection.try_on_each

    def freeze_first(connection, step, work):
        if step == "Switching":
            node.suspend()
        return try_on_each(connection, step, work)

    monkeypatch.setattr(FleetConnection, "try_on_each", freeze_first)
    message = deploy(*new_policy.flash)
    node.resume()
    assert "cannot say whether it is armed" in message
    assert lab.vehicles[1].node() == node
    wait_for(lambda: deploy("status")["go"])


def test_a_node_that_cannot_say_is_refused_unless_overridden_by_name(lab, deploy, new_policy):
    lab.vehicles[1].node().kill()
    assert deploy("status")["vehicles"][1]["problems"] == ["The node does not answer."]
    for words in new_policy.flash, ("rollback",), (*new_policy.flash, "--assume-disarmed", lab.names[0]):
        assert "cannot say whether it is armed" in deploy(*words)
    assert deploy(*new_policy.flash, "--assume-disarmed", lab.names[1])["go"]


def test_chatter_on_standard_output_and_a_damaged_release_do_not_lock_a_vehicle_out(lab, deploy, new_policy):
    vehicle = lab.vehicles[0]
    (vehicle.release_folder() / "release.json").write_text("{")
    assert "damaged" in problems(deploy("status"))[0]
    vehicle.set_python(f"""sh -c 'echo "[TRT] [E] chatter"; exec {PYTHON} "$@"' sh""")
    try:
        assert deploy(*new_policy.flash)["go"]
    finally:
        vehicle.set_python(PYTHON)


def test_a_login_script_that_asks_a_question_is_told_no_and_one_that_never_ends_is_named(lab, deploy, monkeypatch):
    login_script = lab.vehicles[0].home / ".bashrc"
    with changed(login_script, 'read -p "Update now? " answer; echo "$answer" > ~/answer\n'):
        assert deploy("status")["go"]
    assert (lab.vehicles[0].home / "answer").read_text() == "no\n"

    with changed(login_script, "exit\n"):
        assert "must not start another shell or exit" in problems(deploy("status", "--link", "ssh"))[0]
        by_radio = deploy("status")["vehicles"][0]
        assert by_radio["reached_by"] == "radio" and "must not start another shell" in " ".join(by_radio["notes"])
    monkeypatch.setattr(connection, "LOGIN_TIMEOUT_S", 2)
    with changed(login_script, "cat > /dev/null\n"):
        assert "~/.bashrc, may be reading its input" in problems(deploy("status", "--link", "ssh"))[0]


def test_a_second_flash_at_once_is_refused(lab, deploy, new_policy):
    with connect(read_fleet(lab.fleet).vehicles[1:2]) as first:
        lock_if_disarmed(first.vehicles[0], [])
        assert "Another flash" in deploy(*new_policy.flash)
        assert deploy("status")["go"]
    racers = [start("deploy", *words) for words in (new_policy.flash, ("flash", "--target", "linux"))]
    for racer in racers:
        errors = racer.communicate()[1]
        assert racer.returncode == 0 or "Another flash" in errors
    assert len(set(policies(deploy("status")))) == 1
    assert deploy(*new_policy.flash)["go"]


def test_a_changed_host_key_and_an_unreachable_vehicle_are_named_with_the_cause(lab, deploy, new_policy, tmp_path):
    vehicle = lab.vehicles[0]
    before = file_times(lab)
    known_hosts = lab.folder / "known_hosts"
    other_hosts = known_hosts.read_text().split("\n", 1)[1]
    with changed(known_hosts, f"[{vehicle.host}]:{vehicle.port} {keygen(tmp_path / 'other')}{other_hosts}"):
        assert "uav 1: The vehicle's host key has changed" in deploy(*new_policy.flash)
    assert file_times(lab) == before

    (tmp_path / "fleet.toml").write_text(lab.fleet.read_text().replace(f":{vehicle.port}", ":1"))
    status = deploy("status", "--fleet", tmp_path / "fleet.toml")
    assert "unreachable" in problems(status)[0]
    assert "Connection refused" in problems(status)[0]
    assert status["vehicles"][1]["release"]


def test_altered_bytes_are_refused_and_a_damaged_part_is_sent_again(lab, deploy, new_policy, monkeypatch):
    send = VehicleConnection._send_request

    def alter(connection, method, arguments, keywords):
        if method == "receive":
            keywords["content"] = keywords["content"][:-1] + b"x"
        send(connection, method, arguments, keywords)

    with monkeypatch.context() as patch:
        patch.setattr(VehicleConnection, "_send_request", alter)
        assert "altered on its way" in deploy(*new_policy.flash)

    next(lab.vehicles[0].home.glob("covey/parts/*/covey/onboard/errors.py")).write_text("")
    flashed = deploy(*new_policy.flash)
    assert flashed["go"]
    assert flashed["sent_bytes"][lab.names[0]] > flashed["sent_bytes"][lab.names[1]] == new_policy.path.stat().st_size


def test_a_vehicle_itself_refuses_another_fleets_signature(lab, deploy, new_policy, monkeypatch, tmp_path):
    (tmp_path / "fleet.toml").write_text(lab.fleet.read_text())
    monkeypatch.setattr(flash, "check_keys", lambda fleet, signers: None)
    message = deploy(*new_policy.flash, "--fleet", tmp_path / "fleet.toml")
    assert message.count("The release is not signed with the key") == 3


@pytest.mark.skipif(not IS_ROOT, reason="mounts a small disk")
def test_a_full_disk_is_named_before_or_while_sending_and_the_release_lives_on(lab, deploy, new_policy, monkeypatch):
    vehicle = lab.vehicles[2]
    before = policies(deploy("status"))
    parts = vehicle.home / "covey/parts"
    small = vehicle.folder / "small"

    def fill_disk(connection):
        script = [
            f"mkdir {small}",
            f"mount -t tmpfs -o size=64k none {small}",
            f"mkdir -m 777 {small}/up {small}/work",
            f"mount -t overlay none -o lowerdir={parts},upperdir={small}/up,workdir={small}/work {parts}",
        ]
        vehicle.run_as_root("sh", "-c", " && ".join(script))

    after_request(monkeypatch, vehicle, "missing_parts", fill_disk)
    try:
        assert "No space left on device" in deploy(*new_policy.flash)
        assert policies(deploy("status")) == before
    finally:
        vehicle.run_as_root("umount", "--lazy", parts)
    with monkeypatch.context() as patch:
        patch.setattr(flash, "SPARE_BYTES", 1 << 50)
        assert "MB of disk free, and needs" in deploy(*new_policy.flash)
    assert deploy(*new_policy.flash)["go"]
