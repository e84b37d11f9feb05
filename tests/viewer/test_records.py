import shutil

import numpy as np
import pytest
from msgspec.structs import replace
from recorded_flights import viewed
from shell import covey_json, refusal

from covey.onboard.node.vehicle import Health
from covey.onboard.record.reader import RecordReader, read_node, read_world
from covey.onboard.record.recorder import Recorder
from covey.onboard.record.schema import NodeHeader, TickRecord
from covey.viewer import flight_view, overview


def test_explain_equals_a_pilot_that_is_handed_less(flight, shipped):
    pilot = shipped.pilot(3)
    records = [step.record for step in read_node(flight / "agent-003")][100:]
    tick = next(record.tick for record in records[10:] if len(record.heard[0]) > 1)
    explained = covey_json("explain", flight, "--agent", 3, "--tick", tick)
    for record in records:
        observation = np.frombuffer(record.observation, "<f4")
        state = pilot.save()
        if record.tick == tick:
            break
        pilot.run_tick(observation, record.heard, record.tick)
    senders = {message.sender for each in record.heard for message in each}
    cases = [(explained["choice"], set()), (explained["alone"], senders)]
    cases += [(explained["without"][str(sender)], {sender}) for sender in senders]
    for choice, left_out in cases:
        pilot.restore(state)
        heard = [[message for message in each if message.sender not in left_out] for each in record.heard]
        decision = pilot.run_tick(observation, heard, tick)
        assert choice["action"] == decision.action
        np.testing.assert_allclose(choice["probabilities"], decision.probabilities, atol=1e-4)
    assert sum(heard["attention"] for heard in explained["heard"][1]) == pytest.approx(1, abs=0.01)
    assert len(explained["seen"]["pois"]) == np.count_nonzero(observation[547:1074])


def test_every_replayed_choice_is_the_flown_one_from_any_window_and_late_is_told_from_lost(flight):
    whole = viewed(flight).decisions
    part = viewed(flight, (150, 160)).decisions
    assert len(whole) == 1600 and all(decision.choice.action == decision.flown for decision in whole)
    assert part == [decision for decision in whole if 150 <= decision.tick <= 160]
    kinds = {(heard.age > 0, heard.lost) for decision in whole for each in decision.heard for heard in each}
    assert kinds == {(False, False), (True, False), (True, True)}


def test_the_served_users_are_those_within_range_of_the_drawn_uavs(flight):
    for _, record in read_world(flight / "world"):
        for kind, served in ("served users", True), ("unserved users", False):
            users = np.frombuffer(record.scene[kind], "<i2").reshape(-1, 1, 3)[..., :2]
            assert ((np.linalg.norm(users - np.array(record.positions), axis=-1).min(1) <= 10) == served).all()


def test_what_is_kept_does_not_grow_with_the_flight(flight, monkeypatch):
    exact = viewed(flight).data()
    monkeypatch.setattr(overview, "MOST_BINS", 10)
    monkeypatch.setattr(flight_view, "DEFAULT_DECISIONS", 40)
    data = viewed(flight).data()
    assert len(data["decisions"]) == 40 and len(data["overview"]["ticks"]) <= 10 and len(data["frames"]) < 70
    assert sum(data["overview"]["dropped"]["radio"]) == sum(exact["overview"]["dropped"]["radio"]) > 0
    assert max(data["overview"]["worst"][2]) == max(filter(None, exact["overview"]["worst"][2]))


def test_a_restart_and_a_gap_are_counted_and_an_earlier_power_up_is_another_sortie(flight, tmp_path):
    header, _, record = next(read_node(flight / "agent-000"))
    shutil.copy(flight / "policy.covey", tmp_path)
    for boot, ticks in enumerate([range(90), [*range(20), *range(30, 40)], [0, 1, *range(50, 70)]]):
        recorder = Recorder(tmp_path / "agent-000", replace(header, boot=boot, rate_hz=10), 1 << 30)
        for count, tick in enumerate(ticks):
            health = Health(ticks=(count if boot == 2 else tick) + 1, interventions={"fence": 1} if tick >= 60 else {})
            recorder.add(replace(record, tick=tick, heard=[[], []], health=health), bytes(256))
        recorder.close()
    latest = viewed(tmp_path)
    earlier = viewed(tmp_path, sortie=2)
    data = latest.data()
    (node,) = data["nodes"]
    assert data["sorties"] == 2
    assert (node.restarts, node.gaps, node.interventions, node.deadline_ms) == (1, 10, {"fence": 1}, 100)
    assert [decision.tick for decision in latest.decisions] == [*range(20), *range(30, 40), *range(50, 70)]
    assert [decision.tick for decision in latest.decisions if decision.interventions] == [60]
    assert len(earlier.decisions) == 90


def test_a_record_that_is_still_being_written_is_read_once_and_whole(flight, tmp_path):
    content = (flight / "agent-000/000000.mcap").read_bytes()
    reader = RecordReader(tmp_path, NodeHeader, TickRecord)
    read = []
    for end in [*range(0, len(content), 997), len(content), len(content)]:
        (tmp_path / "000000.mcap").write_bytes(content[:end])
        read += reader.read()
    assert read == list(RecordReader(flight / "agent-000", NodeHeader, TickRecord).read()) and len(read) == 200


@pytest.mark.slow
def test_mistakes_are_named(flight, tmp_path):
    assert "The records run from 0 to 7" in refusal("explain", flight, "--agent", 8, "--tick", 5)
    assert "The nearest is 3" in refusal("explain", flight, "--agent", 1, "--tick", 0)
    assert "It runs from 3 to 205" in refusal("view", flight, "--window", "900:950", cwd=tmp_path)
    assert "25,000 ticks at most" in refusal("view", flight, "--window", "0:99999", cwd=tmp_path)
    assert "not a flight, a run or a sweep" in refusal("view", ".", cwd=tmp_path)
    assert "There is no folder nowhere" in refusal("view", "nowhere", cwd=tmp_path)
    assert "must end in .html" in refusal("view", flight, "--out", "a.png", cwd=tmp_path)
    (tmp_path / "flight.html").write_text("mine")
    assert "--force" in refusal("view", flight, cwd=tmp_path)


def test_a_vehicle_that_stayed_off_is_not_shown_in_a_later_sortie_and_one_that_held_is(flight, tmp_path):
    header, _, record = next(read_node(flight / "agent-000"))
    shutil.copy(flight / "policy.covey", tmp_path)
    held = replace(record, action=-1, scores=None)
    for agent, boot, met, template in (0, 1, [5], held), (0, 2, [], record), (1, 5, [1], record):
        recorder = Recorder(tmp_path / f"agent-00{agent}", replace(header, agent=agent, boot=boot), 1 << 30)
        for tick in range(20):
            recorder.add(replace(template, tick=tick, heard=[[], []], met=met), bytes(256))
        recorder.close()
    assert [{decision.agent for decision in viewed(tmp_path, sortie=n).decisions} for n in (1, 2)] == [{0}, {0, 1}]


def test_zeros_that_a_power_cut_left_end_a_record(flight, tmp_path):
    content = next((flight / "agent-000").glob("*.mcap")).read_bytes()
    for end in range(len(content) // 2, len(content) - 2000, 4001):
        (tmp_path / "000000.mcap").write_bytes(content[:end])
        whole = len(list(read_node(tmp_path)))
        (tmp_path / "000000.mcap").write_bytes(content[:end] + bytes(len(content)))
        assert len(list(read_node(tmp_path))) == whole
