"""Two flashed sshd vehicles, each with a simulated autopilot, in real time: from a flash to a landing."""

import contextlib
import subprocess
import sys

import numpy as np
import pytest
from deploying import after_request, changed, cut_link, press_ctrl_c, problems, working_in_lab
from msgspec.structs import replace
from shell import covey, covey_json, refusal, wait_for
from stored_policies import altered

from covey.deploy.fleet import read_fleet
from covey.onboard.safety.airspace import Airspace
from covey.sim_bridge.airfield import Airfield
from covey.sim_bridge.airframes import Airframes, Conditions
from covey.sim_bridge.simulated_autopilot import SimulatedAutopilot

pytestmark = [pytest.mark.real_time, pytest.mark.slow]
MAP = '[map]\norigin = [47.4, 8.5]\nheading_deg = 20\ntick_s = 0.5\ncell_m = 0.5\nsite = "users.csv"\n\n'
FLASH = "flash", "--target", "linux"

START_AND_DIE = """
import os, signal, sys
from covey.cli.deploy import main
from covey.deploy.fleet_connection import FleetConnection

def die_at_step(connection, step, work, try_on_each=FleetConnection.try_on_each):
    if step == sys.argv[1]:
        os.kill(os.getpid(), signal.SIGKILL)
    return try_on_each(connection, step, work)

FleetConnection.try_on_each = die_at_step
main(["start"])
"""


@pytest.fixture(scope="module")
def lab():
    with working_in_lab("a", "b") as lab:
        space = Airspace((47.4, 8.5), heading_deg=20, cell_m=0.5)
        autopilots = [SimulatedAutopilot(kind, 7, space.frame, lab.host) for kind in ("px4", "ardupilot")]
        frames = Airframes(space, np.array([[-20.0, 0, 0], [20, 0, 0]]), Conditions(), np.random.default_rng(0))
        lab.field = lab.enter_context(contextlib.closing(Airfield(autopilots, frames, 1)))
        tables = [
            f'{vehicle.table}autopilot = "{autopilot.address}"\nsystem_id = 7\n'
            for vehicle, autopilot in zip(lab.vehicles, autopilots, strict=True)
        ]
        lab.fleet.write_text(MAP + "".join(tables))
        (lab.folder / "users.csv").write_text("x,y\n0,0\n1,1\n")
        assert read_fleet(lab.fleet).rate_hz == 2
        covey_json("deploy", *FLASH)
        yield lab


@pytest.fixture
def hovering(lab, deploy):
    """Both UAVs hover, fit to start. Afterwards they are on the ground again."""
    place(lab, [(-20, 0, 3), (20, 0, 3)], armed=True)
    wait_for(lambda: all(map(is_fit_to_start, deploy("status")["vehicles"])))
    yield lab.field.autopilots
    place(lab, [(-20, 0, 0), (20, 0, 0)], armed=False)
    wait_for(lambda: all(vehicle["armed"] is False for vehicle in deploy("status")["vehicles"]))


def place(lab, places, armed):
    with lab.field.lock:
        lab.field.frames.place[:] = places
        lab.field.frames.velocity[:] = 0
        for autopilot in lab.field.autopilots:
            autopilot.armed = armed
            autopilot.chosen = "hold"


def is_fit_to_start(vehicle):
    return vehicle["go"] and not vehicle["autopilot"]["start"] and vehicle["autopilot"]["airborne_peers"]


def all_hold(autopilots):
    return all(autopilot.chosen == "hold" for autopilot in autopilots)


def test_the_table_shows_the_fix_and_the_failsafe_and_either_stops_a_start(lab, deploy):
    px4, copter = lab.field.autopilots
    assert "PX4 HOLD, not started" in covey("deploy", "status").stdout
    px4.fix = False
    copter.parameters["GUID_TIMEOUT"] = 3.0
    expected = ["The UAV has no 3D fix.", "The autopilot's GUID_TIMEOUT is 3. Set it to 1."]
    wait_for(lambda: problems(deploy("status")) == expected)
    assert "no 3D fix" in deploy("start")

    px4.fix = True
    copter.parameters["GUID_TIMEOUT"] = 1.0
    wait_for(lambda: deploy("status")["go"])
    assert "not in the air" in refusal("deploy", "start")
    assert not px4.armed


def test_a_mixed_fleet_does_not_start(deploy, new_policy):
    assert not deploy(*new_policy.flash, "--skip", "b")["go"]
    assert "mixed policies" in deploy("start")
    assert problems(deploy("rollback", "--skip", "b")) == [""]
    wait_for(lambda: deploy("status")["go"])


@pytest.mark.parametrize(
    ("trained", "words"),
    [
        ({"size": 300}, "write size = 300 in [map]"),
        ({"origin": [47.5, 8.5]}, "with origin = [47.5, 8.5], and the [map] has [47.4, 8.5]"),
        ({"heading_deg": 0}, "with heading_deg = 0, and the [map] has 20"),
        ({"cell_m": 2}, "with cell_m = 2, and the [map] has 0.5"),
    ],
)
def test_a_policy_of_another_map_is_not_flashed(deploy, shipped, tmp_path, trained, words):
    world = shipped.file.manifest.world
    site = {"users": [[100, 100]], "origin": [47.4, 8.5], "heading_deg": 20, "cell_m": 0.5}
    policy = altered(shipped.file, world=replace(world, settings=world.settings | site | trained))
    (tmp_path / "other.covey").write_bytes(policy.content)
    assert words in deploy(*FLASH, tmp_path / "other.covey")


def test_what_the_operator_changes_after_a_flash_stops_a_start(lab, deploy, hovering):
    text = lab.fleet.read_text()
    for file, content, words in [
        (lab.fleet, text.replace("[map]", "[map]\nspeed_mps = 1"), "speed_mps is 1 in the file and 5 in the release"),
        (lab.fleet, text.replace("[map]", "[map]\nfence = [[-90, -90], [90, -90], [0, 90]]"), "fence is not the same"),
        (lab.fleet, text.replace("[map]", "[map]\naltitude_m = 6"), "altitude_m is 6 in the file and 10"),
        (lab.fleet, text.replace("8.5]", "8.5001]"), "origin is [47.4, 8.5001] in the file and [47.4, 8.5]"),
        (lab.fleet, text.replace("system_id = 7", "system_id = 8", 1), "the system_id of a is 8 in the file and 7"),
        (lab.fleet, text.replace('site = "users.csv"', "sensor = true"), "sensor is true in the file and false"),
        (lab.folder / "users.csv", "x,y\n0,0\n1,1\n2,2\n", "the site file has 3 ground users, and the release has 2"),
        (lab.folder / "users.csv", "x,y\n0,0\n1,9\n", "the site file's ground users lie elsewhere"),
    ]:
        with changed(file, content):
            assert all(words in found for found in problems(deploy("status")))
            assert words in deploy("start")
    assert all_hold(hovering)


def test_a_uav_that_refuses_at_the_last_moment_has_the_other_recalled(deploy, hovering, monkeypatch):
    px4, copter = hovering
    monkeypatch.setattr(copter, "_obey", lambda command, now_s: 4)
    outcomes = deploy("start")["vehicles"]
    assert [outcome["done"] for outcome in outcomes.values()] == [False, False]
    assert "told to hold, since another did not start" in outcomes["a"]["words"]
    assert px4.chosen == "hold"


@pytest.mark.parametrize("request_name", ["start", "order", "commit_start"])
def test_ctrl_c_at_any_step_of_a_start_ends_in_a_hold(lab, deploy, hovering, monkeypatch, request_name):
    after_request(monkeypatch, lab.vehicles[0], request_name, press_ctrl_c)
    assert "Interrupted. The start was recalled, and no UAV is flying its policy." in deploy("start")
    wait_for(lambda: all_hold(hovering), 5)


@pytest.mark.parametrize("step", ["Confirming", "Committing"])
def test_a_killed_start_ends_in_a_hold(hovering, step):
    assert subprocess.run([sys.executable, "-c", START_AND_DIE, step], capture_output=True).returncode == -9
    wait_for(lambda: all_hold(hovering), 10)


def test_a_link_that_drops_during_a_start_is_made_again_to_recall_the_uav(lab, deploy, hovering, monkeypatch):
    after_request(monkeypatch, lab.vehicles[1], "order", cut_link)
    outcomes = deploy("start")["vehicles"]
    assert [outcome["done"] for outcome in outcomes.values()] == [False, False]
    assert "link to the vehicle was lost" in outcomes["b"]["words"]
    wait_for(lambda: all_hold(hovering), 5)


def test_a_uav_out_of_reach_is_reported_as_unknown_and_holds_by_itself(lab, deploy, hovering, monkeypatch):
    copter = hovering[1]
    with contextlib.ExitStack() as out_of_reach:

        def lose_vehicle(connection):
            wait_for(lambda: copter.following)
            out_of_reach.enter_context(changed(lab.folder / "known_hosts", ""))
            for process in lab.vehicles[1].installers():  # So the node is on its own.
                process.kill()

        after_request(monkeypatch, lab.vehicles[1], "start", lose_vehicle)
        outcomes = deploy("start", "--link", "ssh")["vehicles"]
    assert outcomes["a"]["done"] is False
    assert outcomes["b"]["done"] is None
    assert "MAY BE FLYING" in outcomes["b"]["words"]
    wait_for(lambda: all_hold(hovering), 25)
    assert lab.field.frames.place[1, 2] < 5  # The UAV never left for its layer.


def test_a_fleet_that_ssh_does_not_reach_starts_holds_and_lands_by_radio(lab, deploy, hovering):
    with changed(lab.folder / "known_hosts", ""):
        assert deploy("start")["done"]
        assert all(autopilot.following for autopilot in hovering)
        assert all(vehicle["autopilot"]["state"] == "flying" for vehicle in deploy("status")["vehicles"])
        assert deploy("hold")["done"]
        assert all_hold(hovering)
        assert deploy("land")["done"]
    assert all(autopilot.chosen == "land" or not autopilot.armed for autopilot in hovering)


def test_a_start_by_radio_that_one_uav_refuses_is_recalled(deploy, hovering, monkeypatch):
    px4, copter = hovering
    monkeypatch.setattr(copter, "_obey", lambda command, now_s: 4)
    outcomes = deploy("start", "--link", "radio")["vehicles"]
    assert [outcome["done"] for outcome in outcomes.values()] == [False, False]
    assert px4.chosen == "hold"


def test_a_flight_from_take_off_to_landing(lab, deploy, hovering):
    px4, copter = hovering
    for words in ("deploy", *FLASH), ("deploy", "rollback"), ("hil", "--fleet", lab.fleet):
        assert "a: The UAV is armed" in covey(*words).stderr
    assert not any(autopilot.following for autopilot in hovering)

    frames = lab.field.frames
    flown_before_m = frames.flown_m.copy()
    assert covey_json("deploy", "start")["done"]
    assert all(autopilot.following for autopilot in hovering)
    wait_for(lambda: frames.place[:, 2].min() > 5 and (frames.flown_m - flown_before_m).min() > 3)

    copter.chosen = "manual"
    wait_for(lambda: "LOITER" in deploy("status")["vehicles"][1]["autopilot"]["state"])
    with changed(lab.fleet, lab.fleet.read_text().replace("[map]", "[map]\nspeed = [")):
        held = deploy("hold")["vehicles"]
        assert held["a"] == {"done": True, "words": "The UAV is in HOLD."}
        assert "left alone" in held["b"]["words"]

        place(lab, [(-20, 0, 2), (20, 0, 2)], armed=True)
        wait_for(lambda: deploy("land")["done"])
    wait_for(lambda: not px4.armed and not copter.armed)


def test_the_operator_can_overrule_a_silent_uav_that_blocks_a_landing(lab, deploy):
    px4 = lab.field.autopilots[0]
    place(lab, [(0, 0, 8), (10, 0, 3)], armed=True)
    wait_for(lambda: all(vehicle["autopilot"]["airborne_peers"] for vehicle in deploy("status")["vehicles"]))
    lab.vehicles[1].node().kill()
    assert deploy("hold")["vehicles"]["b"] == {"done": False, "words": "The node does not answer."}

    map_and_a, _, b = lab.fleet.read_text().rpartition("[[vehicle]]")
    with changed(lab.fleet, f"[[vehicle]]{b}{map_and_a}"):  # Now b is first in the file, but not in the release.
        refused = deploy("land", "--assume-clear", "a")["vehicles"]["a"]
        assert not refused["done"]
        assert "--assume-clear b" in refused["words"]
        assert px4.chosen == "hold"
        assert deploy("land", "--assume-clear", "b")["vehicles"]["a"]["done"]
    assert px4.chosen == "land"
