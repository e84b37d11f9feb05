"""Status and orders over the radio, and a fleet on a radio of the user's own."""

import contextlib
import shutil

import pytest
from deploying import changed, problems
from serial_air import serial_radios
from shell import ROOT, covey, wait_for

from covey.deploy import connection, ground_station

pytestmark = pytest.mark.slow
NO_AUTOPILOT = {"done": False, "words": "The node has no autopilot."}


@contextlib.contextmanager
def without_ssh(lab):
    with changed(lab.folder / "known_hosts", ""):
        yield


@pytest.fixture
def no_ssh_is_started(monkeypatch):
    monkeypatch.setattr(connection.VehicleConnection, "__init__", lambda *_: pytest.fail("SSH was used"))


@pytest.mark.parametrize("link", ["ssh", "radio"])
def test_status_shows_each_links_loss_and_delay(lab, deploy, link):
    status = deploy("status", "--link", link)
    assert status["go"]
    for vehicle, flashed in zip(status["vehicles"], lab.first_flash["vehicles"], strict=True):
        assert vehicle["reached_by"] == link
        for key in "name", "release", "policy", "backend", "p99_us", "hears", "armed":
            assert vehicle[key] == flashed[key]
        assert [each["peer"] for each in vehicle["links"]] == vehicle["hears"]
        assert all(0 <= each["loss"] < 0.5 and 0 < each["delay_ms"] < 1000 for each in vehicle["links"])
    assert "Each link's loss and delay" in covey("deploy", "status", "--link", link).stdout


def test_status_and_orders_need_no_ssh(lab, deploy):
    with without_ssh(lab):
        status = deploy("status")
        assert status["go"]
        assert all("files were not checked" in vehicle["notes"][0] for vehicle in status["vehicles"])
        assert not deploy("status", "--link", "ssh")["go"]
        for order in "hold", "land":
            assert list(deploy(order)["vehicles"].values()) == [NO_AUTOPILOT] * 3


def test_a_changed_fleet_file_is_a_no_go_over_the_radio_and_stops_no_hold(lab, deploy, no_ssh_is_started):
    with changed(lab.fleet, "rate_hz = 5\n" + lab.fleet.read_text()):
        assert all("The release differs" in found for found in problems(deploy("status", "--link", "radio")))
    with changed(lab.fleet, "rate_hz = [\n" + lab.fleet.read_text()):
        held = deploy("hold", "--link", "radio", "--skip", lab.names[1])["vehicles"]
    assert held == {lab.names[0]: NO_AUTOPILOT, lab.names[2]: NO_AUTOPILOT}


def test_the_radio_orders_no_vehicle_whose_name_may_now_be_anothers(lab, deploy, no_ssh_is_started):
    first, second, third = lab.vehicles
    swapped = lab.fleet.read_text().replace(first.name, "x").replace(f"{third.host}:{third.port}", f"{first.host}:1")
    with changed(lab.fleet, swapped):
        held = deploy("hold", "--link", "radio")["vehicles"]
    assert held[second.name] == NO_AUTOPILOT
    assert all("the radio cannot reach it" in held[name]["words"] for name in ("x", third.name))


@pytest.mark.parametrize("file", ["roster.json", "ground-station.secret"])
def test_an_order_goes_over_ssh_when_the_ground_stations_files_are_damaged(lab, deploy, file):
    with changed(lab.folder / "fleet.keys" / file, "{"):
        assert list(deploy("hold")["vehicles"].values()) == [NO_AUTOPILOT] * 3
        assert file in deploy("hold", "--link", "radio")


def test_an_order_goes_over_ssh_to_vehicles_that_the_radio_does_not_reach(lab, deploy, monkeypatch):
    monkeypatch.setattr(ground_station.Call.run, "__defaults__", (0.6,))
    keys = lab.folder / "fleet.keys"
    with changed(keys / "ground-station.secret", (keys / "uav 1.key").read_text()):
        assert list(deploy("hold")["vehicles"].values()) == [NO_AUTOPILOT] * 3
        held = deploy("hold", "--link", "radio")["vehicles"]
    assert {outcome["words"] for outcome in held.values()} == {"The node does not answer over the radio."}


def test_a_users_own_radio_is_flashed_and_carries_the_fleet_and_its_orders(lab, deploy):
    module = lab.folder / "serial_radio.py"
    shutil.copy(ROOT / "examples/serial_radio.py", module)
    table = '[transport]\nfactory = "serial_radio:SerialRadio"\nmtu_bytes = 240\nsettings = { device = "tty" }\n'
    devices = [lab.folder / "tty", *(vehicle.home / "covey/tty" for vehicle in lab.vehicles)]
    with serial_radios(devices) as on_air:
        try:
            with changed(lab.fleet, table + lab.fleet.read_text()):
                assert "another [transport]" in problems(deploy("status", "--link", "ssh"))[0]
                assert deploy("flash", "--target", "linux")["go"]
                assert len(on_air) > 1000
                with without_ssh(lab):
                    wait_for(lambda: deploy("status")["go"], 30)
                    assert list(deploy("hold")["vehicles"].values()) == [NO_AUTOPILOT] * 3
                with changed(module, module.read_text() + "# edited\n"):
                    assert "serial_radio.py has changed since the flash" in problems(deploy("status"))[0]
                with changed(module, "def ("):
                    assert "serial_radio.py is not valid Python" in deploy("flash", "--target", "linux")
        finally:
            assert deploy("rollback")["go"]
    wait_for(lambda: deploy("status", "--link", "radio")["go"], 30)  # the ground station has gone back to UDP too
