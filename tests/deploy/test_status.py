"""GO means that every vehicle of the fleet file runs, whole, what that file says now."""

import contextlib
import shutil

import pytest
from deploying import changed, file_times, policies, problems
from lab import IS_ROOT
from shell import covey, refusal

from covey.deploy import addresses

pytestmark = pytest.mark.slow
needs_namespaces = pytest.mark.skipif(not IS_ROOT, reason="needs namespaces of its own")


@contextlib.contextmanager
def second_address(lab, vehicle):
    """Give a vehicle another IP address as well for a while."""
    host = f"{lab.subnet}.200"
    lab.trust(host, vehicle.port, (vehicle.folder / "host.pub").read_text())
    vehicle.run_as_root("ip", "address", "add", f"{host}/24", "dev", "radio")
    try:
        yield host
    finally:
        vehicle.run_as_root("ip", "address", "delete", f"{host}/24", "dev", "radio")


def test_a_change_to_the_fleet_file_is_a_no_go_that_says_what_differs(lab, deploy):
    first, second, third = (vehicle.table for vehicle in lab.vehicles)
    for text, words in [
        ("rate_hz = 5\n" + first + second + third, "rate_hz is 5 in the file and 10 in the release"),
        (second + first + third, "the vehicles are in another order"),
        (first + second, f"the file no longer lists {lab.names[2]}"),
        (first + f'radio = "{lab.vehicles[0].host}:9"\n' + second + third, "the radio address of uav 1 is"),
    ]:
        with changed(lab.fleet, text):
            assert all(words in found for found in problems(deploy("status")))
    with changed(lab.fleet, "# A comment changes nothing.\nrate_hz = 10.0\n" + first + second + third):
        assert deploy("status")["go"]


@pytest.mark.parametrize("file", ["policy.covey", "swarm.toml", "node.key", "covey", "serve", "bench.json"])
def test_a_truncated_file_of_the_release_is_a_no_go(lab, deploy, file):
    path = lab.vehicles[1].release_folder() / file
    with changed(path, path.read_bytes()[:-9]):
        assert problems(deploy("status")) == ["", f"The release on the vehicle is damaged: {file}. Flash it again.", ""]


def test_a_damaged_library_or_unit_is_a_no_go_until_a_flash_mends_it(lab, deploy):
    vehicle = lab.vehicles[1]
    next(vehicle.home.glob("covey/parts/*/serial/tools/miniterm.py")).unlink()
    (vehicle.home / ".config/systemd/user/covey.service").write_text("")
    (vehicle.release_folder() / "policy.covey").write_bytes(b"")
    assert "damaged: policy.covey, serial/tools/miniterm.py, covey.service." in problems(deploy("status"))[1]
    assert deploy("flash", "--target", "linux")["go"]
    assert deploy("status")["go"]


def test_rollback_refuses_a_damaged_release_before_it_stops_any_node(lab, deploy, new_policy):
    deploy(*new_policy.flash)
    with changed(lab.vehicles[1].release_folder(1) / "policy.covey", b"PK"):
        message = deploy("rollback")
    assert "No vehicle was switched" in message
    assert "previous release is damaged: policy.covey" in message


@needs_namespaces
@pytest.mark.parametrize("options", ["size=1m", "size=1g,nr_inodes=1", "size=1g,ro"])
def test_a_disk_that_can_take_no_record_is_a_no_go(lab, deploy, options):
    vehicle = lab.vehicles[2]
    records = vehicle.home / "covey/records"
    vehicle.run_as_root("mount", "-t", "tmpfs", "-o", options, "none", records)
    try:
        assert "disk is full" in problems(deploy("status"))[2]
    finally:
        vehicle.run_as_root("umount", "--lazy", records)
    assert deploy("status")["go"]


def test_a_vehicle_that_is_left_out_is_a_no_go_and_keeps_its_last_address(lab, deploy, new_policy, monkeypatch):
    left_out = lab.names[2]
    look_up = addresses._look_up
    monkeypatch.setattr(addresses, "_look_up", lambda vehicle: None if vehicle.name == left_out else look_up(vehicle))

    skipped = deploy(*new_policy.flash, "--skip", left_out)
    assert not skipped["go"]
    assert skipped["left_out"] == [left_out]
    assert problems(skipped) == ["", ""]
    table = covey("deploy", "status", "--skip", left_out).stdout
    assert table.startswith("NO-GO")
    assert "The vehicle was left out" in table
    assert all("mixed releases" in found for found in problems(deploy("status")))

    flashed = deploy(*new_policy.flash)
    assert flashed["go"]
    assert flashed["vehicles"][2]["release"] == skipped["vehicles"][0]["release"]


def test_a_renamed_fleet_file_gets_no_new_keys(lab, deploy, new_policy, tmp_path):
    renamed = lab.fleet.with_name("field.toml")
    shutil.copy(lab.fleet, renamed)
    for flags in (), ("--dry-run",):
        message = deploy(*new_policy.flash, "--fleet", renamed, *flags)
        assert f"That key is in {lab.folder / 'fleet.keys'}" in message
    assert not renamed.with_suffix(".keys").exists()

    moved = shutil.copy(lab.fleet, tmp_path)
    assert "Copy the keys folder of that flash" in deploy(*new_policy.flash, "--fleet", moved)
    assert not (tmp_path / "fleet.keys").exists()

    shutil.copytree(lab.folder / "fleet.keys", renamed.with_suffix(".keys"))
    assert deploy(*new_policy.flash, "--fleet", renamed)["go"]


@needs_namespaces
def test_one_board_under_two_addresses_is_refused(lab, deploy, new_policy):
    first, second, _ = lab.vehicles
    before = file_times(lab)
    with second_address(lab, first) as host:
        twice = lab.fleet.read_text().replace(f"{second.host}:{second.port}", f"{host}:{first.port}")
        with changed(lab.fleet, twice):
            for words in (*new_policy.flash, "--dry-run"), new_policy.flash, ("rollback",):
                assert f"uav 1 and {second.name} are the same board" in deploy(*words)
            assert "are the same board" in refusal("hil", "--fleet", lab.fleet)
            assert "this board was flashed as uav 1" in problems(deploy("status"))[1]
    assert file_times(lab) == before


@needs_namespaces
def test_a_loopback_radio_is_refused_among_real_hosts(lab, deploy, new_policy):
    first, second, third = (vehicle.table for vehicle in lab.vehicles)
    loopback = 'radio = "127.0.0.1"\n'
    for text in first + loopback + second + third, first + loopback + second + loopback + third + loopback:
        with changed(lab.fleet, text):
            assert "The radio address of uav 1 is 127.0.0.1. That is localhost" in deploy(*new_policy.flash)


@needs_namespaces
def test_a_changed_ip_address_is_named_by_status_flash_and_rollback(lab, deploy, new_policy):
    vehicle = lab.vehicles[0]
    deploy(*new_policy.flash)
    old_host = vehicle.host
    vehicle.host = f"{lab.subnet}.100"
    vehicle.run_as_root("ip", "address", "delete", f"{old_host}/24", "dev", "radio")
    vehicle.run_as_root("ip", "address", "add", f"{vehicle.host}/24", "dev", "radio")
    vehicle.node().kill()  # After a reboot the node could not listen at its old address.
    lab.trust(vehicle.host, vehicle.port, (vehicle.folder / "host.pub").read_text())
    lab.write_fleet()

    found = problems(deploy("status"))
    assert f"IP address has changed: its release listens at {old_host}" in found[0]
    assert f"the radio address of uav 1 is {vehicle.host}:7450 in the file and {old_host}:7450" in found[1]
    assert "IP address has changed" in deploy(*new_policy.flash)
    assert deploy(*new_policy.flash, "--assume-disarmed", "uav 1")["go"]

    message = deploy("rollback")
    assert "No vehicle was switched" in message
    assert f"IP address has changed. Its previous release listens at {old_host}" in message
    status = deploy("status")
    assert status["go"]
    assert policies(status) == [new_policy.id] * 3
