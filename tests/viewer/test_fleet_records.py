"""`view` and `explain` on records from vehicles, and on folders that lack a part."""

import shutil

import pytest
from msgspec.structs import replace
from recorded_flights import RecordedFleet, cells, view, viewed
from shell import ROOT, covey, covey_json

from covey.onboard import load_policy
from covey.onboard.record.reader import read_node
from covey.onboard.record.recorder import Recorder
from covey.viewer import load_flight
from covey.viewer.explain import explain

SAMPLE = ROOT / "tests/samples/1/flight"


@pytest.fixture(scope="module")
def surviving():
    return load_policy("surviving")


def test_each_tick_is_explained_by_its_own_policy_in_its_own_worlds_words(surviving, shipped, tmp_path):
    older = load_policy(SAMPLE / "policy.covey")
    fleet = RecordedFleet(tmp_path).fly(surviving, range(12)).fly(older, range(12)).fly(shipped, range(30, 40))
    for sortie, tick, policy, flown in (2, 9, surviving, 9), (1, 9, older, 21), (1, 39, shipped, 33):
        explained = explain(tmp_path, "uav1", tick, sortie).as_json()
        decision = fleet.decisions[flown][1]
        assert explained["policy"] == policy.id and explained["choice"]["action"] == decision.action
        assert explained["choice"]["probabilities"] == pytest.approx(decision.probabilities, abs=1e-4)
        assert ("eat" in explained["actions"]) == (policy is surviving)
    latest = viewed(tmp_path)
    assert len(latest.decisions) == 66 and all(each.choice.action == each.flown for each in latest.decisions)
    assert [viewed(tmp_path, sortie=sortie).data()["world"]["name"] for sortie in (1, 2)] == ["uav-mbs", "surviving"]


@pytest.mark.parametrize("first_release", [False, True])
def test_vehicles_whose_agent_numbers_changed_are_never_mixed_across_that_flash(first_release, shipped, tmp_path):
    fleet = RecordedFleet(tmp_path).fly(shipped, range(12), keep_policy=not first_release)
    fleet.vehicle_names = ["uav1", "uav2", "uav0"]
    fleet.fly(shipped, range(10), keep_policy=not first_release)
    views = [viewed(tmp_path, sortie=sortie) for sortie in (1, 2)]
    found = [([node.name for node in each.data()["nodes"]], len(each.decisions)) for each in views]
    expected = [(["uav1", "uav2", "uav0"], 30), (["uav0", "uav1", "uav2"], 36)]
    # The first release's records do not say which of the two is the later.
    assert found == expected or (first_release and found == expected[::-1])
    assert not load_flight(tmp_path).ticks.duplicated(["sortie", "tick", "agent"]).any()


@pytest.mark.slow
def test_the_page_follows_a_flash_and_says_which_policy_is_missing(surviving, shipped, visit, tmp_path):
    older = load_policy(SAMPLE / "policy.covey")
    fleet = RecordedFleet(tmp_path / "logs")
    fleet.fly(surviving, range(10)).fly(older, range(20, 30), keep_policy=False).fly(shipped, range(40, 50))
    page = visit(view(fleet.logs, tmp_path / "a.html"))
    page.select_option("#agent", "0")
    assert f"The file of policy {older.id} is not in" in page.inner_text("#omissions")
    assert "eat" in [row[0] for row in cells(page, "actions")]
    page.locator("#time").fill("12")
    assert page.inner_text("#outcome") == f"chose {fleet.decisions[12][0].action}"
    assert f"the file of policy {older.id} is missing" in page.inner_text("#decision")
    assert [row[0] for row in cells(page, "heard")] == ["itself", "uav1", "uav2"]
    page.locator("#time").fill("25")
    assert len(cells(page, "actions")) == 8
    assert older.id in covey("explain", fleet.logs, "--agent", 0, "--tick", 22).stdout.split("not replayed")[1]


@pytest.mark.slow
def test_view_says_which_nodes_records_are_missing(flight, visit, tmp_path):
    partial = shutil.copytree(flight, tmp_path / "flight")
    shutil.rmtree(partial / "agent-007")
    (partial / "agent-002/000000.mcap").write_bytes(b"")
    done = covey("view", partial, "--out", tmp_path / "a.html")
    assert "The records of agents 2, 7 are missing." in done.stdout
    assert visit(tmp_path / "a.html").inner_text("#omissions") == "The records of agents 2, 7 are missing."
    assert covey_json("view", partial, "--out", tmp_path / "a.csv")["missing_agents"] == [2, 7]


def test_a_vehicle_that_gave_no_record_is_missed_and_a_whole_folder_lacks_nothing(shipped, tmp_path):
    RecordedFleet(tmp_path).fly(shipped, range(4))
    assert viewed(tmp_path).data()["omissions"] == viewed(SAMPLE).data()["omissions"] == []
    shutil.rmtree(tmp_path / "uav2/agent-002")
    assert viewed(tmp_path).data()["omissions"] == [
        "The record of agent 2 is missing.",
        "No record was fetched from the vehicle uav2.",
    ]


@pytest.mark.slow
def test_an_older_records_placeholders_are_never_shown_as_positions(visit, tmp_path):
    header, snapshot, record = next(read_node(SAMPLE / "agent-000"))
    shutil.copy(SAMPLE / "policy.covey", tmp_path)
    held = replace(record, observation=None, scores=None, action=-1, heard=[])
    recorder = Recorder(tmp_path / "agent-000", header, 1 << 30)
    recorder.add(replace(record, tick=0), snapshot)
    recorder.add(replace(held, tick=1, position=(-1e6, -1e6)))
    recorder.add(replace(held, tick=2, position=(0, 0)))
    recorder.close()
    assert [frame["positions"] for frame in viewed(tmp_path).data()["frames"]] == [{0: record.position}, {}, {}]
    explained = explain(tmp_path, "0", 1).as_json()
    assert explained["position"] is None and explained["flown"] is None
    page = visit(view(tmp_path, tmp_path / "a.html"))
    page.select_option("#agent", "0")
    page.locator("#time").fill("1")
    assert page.inner_text("#outcome") == "held" and "did not know its position" in page.inner_text("#decision")
