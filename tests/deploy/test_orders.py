"""Two flashed vehicles, each with a stand-in autopilot, in real time."""

import contextlib
import json

import numpy as np
import pytest
from lab import Lab
from shell import covey, covey_json, refusal, wait_for
from stored_policies import altered

from covey.deploy import orders
from covey.deploy.fleet import read_fleet
from covey.deploy.status import Row
from covey.onboard import CoveyError
from covey.onboard.safety.airspace import Airspace
from covey.sim_bridge.airfield import Airfield
from covey.sim_bridge.airframes import Airframes, Conditions
from covey.sim_bridge.simulated_autopilot import SimulatedAutopilot

pytestmark = pytest.mark.real_time
MAP = '[map]\norigin = [47.4, 8.5]\nheading_deg = 20\ntick_s = 0.5\ncell_m = 0.5\nsite = "users.csv"\n\n'
FLASH = "deploy", "flash", "--target", "linux"


@pytest.fixture(scope="module")
def lab():
    with Lab() as it, pytest.MonkeyPatch.context() as patch:
        patch.setenv("PATH", it.path)
        patch.chdir(it.folder)
        it.add("a")
        it.add("b")
        space = Airspace((47.4, 8.5), heading_deg=20, cell_m=0.5)
        autopilots = [SimulatedAutopilot(kind, 1, space.frame, it.host) for kind in ("px4", "ardupilot")]
        frames = Airframes(space, np.array([[-20.0, 0, 0], [20, 0, 0]]), Conditions(), np.random.default_rng(0))
        it.field = it.enter_context(contextlib.closing(Airfield(autopilots, frames, 1)))
        tables = zip(it.fleet.read_text().split("\n\n"), autopilots, strict=True)
        it.fleet.write_text(MAP + "".join(f'{table}\nautopilot = "{each.address}"\n' for table, each in tables))
        (it.folder / "users.csv").write_text("x,y\n0,0\n1,1\n")
        assert read_fleet(it.fleet).rate_hz == 2
        covey_json(*FLASH)
        yield it


def answer(*words):
    return json.loads(covey("deploy", *words, "--json").stdout)


def test_the_table_shows_the_fix_and_the_failsafe_and_either_stops_a_start(lab):
    px4, copter = lab.field.autopilots
    assert "PX4 HOLD, not started" in covey("deploy", "status").stdout
    px4.fix, copter.parameters["GUID_TIMEOUT"] = False, 3.0
    expected = [["It has no 3D fix."], ["Its GUID_TIMEOUT is 3. Set it to 1."]]
    wait_for(lambda: [row["problems"] for row in answer("status")["vehicles"]] == expected)
    assert "no 3D fix" in covey("deploy", "start").stderr
    px4.fix, copter.parameters["GUID_TIMEOUT"] = True, 1.0
    wait_for(lambda: answer("status")["go"])
    assert "not in the air" in refusal("deploy", "start") and not px4.armed


def test_a_fleet_does_not_start_until_each_has_heard_the_others_in_the_air(lab, monkeypatch):
    seen = {"a": [1], "b": []}
    rows = [Row(name, autopilot={"start": [], "airborne_peers": peers}) for name, peers in seen.items()]
    monkeypatch.setattr(orders, "survey", lambda crew, fleet: rows)
    with pytest.raises(CoveyError, match="b: It has not lately heard a in the air"):
        orders.start(None, read_fleet(lab.fleet))


def test_a_mixed_fleet_does_not_start(lab, shipped, tmp_path):
    (tmp_path / "new.covey").write_bytes(altered(shipped.file, origin={}).content)
    covey_json(*FLASH, tmp_path / "new.covey", "--skip", "b")
    assert "mixed policies" in covey("deploy", "start").stderr
    covey_json("deploy", "rollback", "--skip", "b")


def test_a_flight_from_take_off_to_landing(lab, monkeypatch):
    px4, copter = autopilots = lab.field.autopilots
    with lab.field.lock:
        px4.armed = copter.armed = True
        lab.field.frames.place[:, 2] = 3
    wait_for(lambda: not any(row["autopilot"]["start"] for row in answer("status")["vehicles"]))
    for words in FLASH, ("deploy", "rollback"), ("hil", "--fleet", lab.fleet):
        assert "a: It is armed" in covey(*words).stderr
    assert not any(each.following for each in autopilots)

    with monkeypatch.context() as patch:  # it turns GUIDED down at the last moment, so the other is called back
        patch.setattr(copter, "_obey", lambda command, now_s: 4)
        recalled = wait_for(lambda: covey("deploy", "start").stdout)
    assert "told to hold, since another did not start" in recalled and px4.chosen == "hold"
    wait_for(lambda: covey("deploy", "start").returncode == 0)
    assert all(each.following for each in autopilots)
    wait_for(lambda: lab.field.frames.place[:, 2].min() > 5 and lab.field.frames.flown_m.min() > 3)
    copter.chosen = "manual"
    wait_for(lambda: "LOITER" in answer("status")["vehicles"][1]["autopilot"]["state"])
    held = answer("hold")["vehicles"]
    assert held["a"] == {"done": True, "words": "It is in HOLD."} and "left alone" in held["b"]["words"]

    copter.chosen = "hold"
    with lab.field.lock:
        lab.field.frames.place[:] = (-20, 0, 2), (20, 0, 2)
    wait_for(lambda: answer("land")["done"])
    wait_for(lambda: not px4.armed and not copter.armed)
    lab.vehicles[1].node().kill()
    assert answer("hold")["vehicles"]["b"] == {"done": False, "words": "Its node does not answer."}
