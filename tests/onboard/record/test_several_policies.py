"""Records from vehicles that have flown more than one policy."""

import re

import pytest
from msgspec.structs import replace
from recorded_flights import RecordedFleet
from shell import ROOT, covey, covey_json
from stored_policies import altered

from covey.onboard import CoveyError, load_policy
from covey.onboard.policy.loading import Policy
from covey.onboard.record.reader import read_node, read_world
from covey.onboard.record.recorder import Recorder
from covey.onboard.record.replay import replay
from covey.onboard.record.schema import segments

SAMPLE = ROOT / "tests/samples/1/flight"


@pytest.fixture(scope="module")
def older():
    """Another policy for UAV-MBS, with a recurrent state of another size than the shipped one's."""
    return load_policy(SAMPLE / "policy.covey")


@pytest.fixture(scope="module")
def other_world():
    return load_policy("surviving")


def test_each_tick_is_replayed_on_the_policy_that_flew_it(older, other_world, shipped, tmp_path):
    RecordedFleet(tmp_path).fly(other_world, range(12)).fly(older, range(20)).fly(shipped, range(30, 40))
    result = covey_json("replay", tmp_path)
    assert result["policies"] == {other_world.id: 36, older.id: 60, shipped.id: 30}
    assert (result["decisions"], result["changed"], result["largest_gap"]) == (126, 0, 0)
    assert result["policy"] == shipped.id and result["left_out"] == {}
    assert replay(str(tmp_path / "uav1")).decisions == {1: 42}


def test_a_changed_decision_of_an_earlier_policy_is_found(older, shipped, tmp_path):
    fleet = RecordedFleet(tmp_path).fly(older, range(12))
    folder = tmp_path / "uav2/agent-002"
    steps = list(read_node(folder))
    segments(folder)[0].unlink()
    recorder = Recorder(folder, steps[0].header, 1 << 30)
    for _, _, record in steps:
        recorder.add(
            replace(record, action=(record.action + 1) % 17) if record.tick == 5 else record, steps[0].snapshot
        )
    recorder.close()
    fleet.fly(shipped, range(10))
    result = replay(tmp_path)
    assert (result.first.agent, result.first.tick, result.changed.total()) == (2, 5, 1)


def test_ticks_whose_policy_was_not_kept_are_left_out_and_named(older, shipped, tmp_path):
    RecordedFleet(tmp_path).fly(older, range(12), keep_policy=False).fly(shipped, range(10), keep_policy=False)
    done = covey("replay", tmp_path)
    assert done.returncode == 0 and "as far as it could be replayed" in done.stdout
    words = " ".join(done.stdout.split())
    assert re.search(f"left out 36 decisions of policy {older.id}.*copy it into that folder", words)
    result = replay(tmp_path)
    assert result.policies == {shipped.id: 30} and result.left_out == {older.id: 36}

    (tmp_path / "found again.covey").write_bytes(older.file.content)
    assert replay(tmp_path).policies == {older.id: 36, shipped.id: 30}


def test_a_policy_that_was_flashed_later_is_never_taken_for_the_one_that_flew(older, shipped, tmp_path):
    RecordedFleet(tmp_path).fly(older, range(5), keep_policy=False)
    for path in tmp_path.glob("*/policy.covey"):
        path.write_bytes(shipped.file.content)
    with pytest.raises(CoveyError, match=f"No decision can be replayed. The file of policy {older.id} is not in"):
        replay(tmp_path)


def test_any_vehicles_whole_copy_of_a_policy_serves_and_a_damaged_one_is_named(older, tmp_path):
    RecordedFleet(tmp_path).fly(older, range(5))
    *damaged, last = sorted(tmp_path.rglob("*.covey"))
    for path in damaged:
        path.write_bytes(older.file.content[:-100])
    assert replay(tmp_path).decisions.total() == 15
    last.unlink()
    with pytest.raises(CoveyError, match=r"policy\.covey is cut off or damaged"):
        replay(tmp_path)


def test_a_named_policy_checks_its_own_ticks_flies_the_others_and_leaves_out_another_worlds(
    other_world, shipped, tmp_path
):
    twin = Policy(altered(shipped.file, origin={}))  # the same weights under another id
    RecordedFleet(tmp_path).fly(other_world, range(12)).fly(twin, range(20)).fly(shipped, range(10))
    result = replay(tmp_path, shipped)
    assert result.policies == {shipped.id: 90} and not result.differs and result.largest_gap == 0
    assert result.left_out == {other_world.id: 36}
    assert "has other observations or actions" in result.why_left_out[other_world.id]


def test_a_policy_is_kept_exactly_as_long_as_a_segment_that_it_flew(older, shipped, tmp_path):
    limit_bytes = len(older.file.content) + 200_000
    fleet = RecordedFleet(tmp_path, limit_bytes).fly(older, range(4))
    folder = tmp_path / "uav0/agent-000"
    kept_together = False
    for _ in range(8):
        fleet.fly(shipped, range(8))
        flown = {step.header.policy for step in read_node(folder)}
        assert {path.stem for path in folder.glob("*.covey")} == flown
        kept_together = kept_together or len(flown) == 2
        if flown == {shipped.id}:
            break
        fleet.limit_bytes //= 2
    assert kept_together and flown == {shipped.id}


def test_the_readers_take_a_str():
    assert [step.record.tick for step in read_node(str(SAMPLE / "agent-001"))] == [3, 4, 5, 6]
    assert [record.tick for _, record in read_world(str(SAMPLE / "world"))] == [3, 4, 5, 6]


@pytest.mark.parametrize(
    ("folder", "words"),
    [
        (SAMPLE, "holds a whole flight. Give the folder of one record in it, such as .*agent-000"),
        (SAMPLE / "agent-007", "There is no folder .*agent-007"),
        (SAMPLE / "agent-000/000000.mcap", "is a file. Name its folder"),
        (SAMPLE / "world", "holds the world's record, not a node's"),
        (SAMPLE.parent / "run", "holds no record"),
    ],
)
def test_read_node_names_what_is_wrong_with_a_folder(folder, words):
    with pytest.raises(CoveyError, match=words):
        list(read_node(str(folder)))


def test_one_record_is_not_taken_for_a_flight_nor_a_nodes_for_the_worlds():
    with pytest.raises(CoveyError, match="is only one record of a flight"):
        replay(SAMPLE / "agent-000")
    with pytest.raises(CoveyError, match="holds a node's record, not the world's"):
        list(read_world(SAMPLE / "agent-000"))
