import shutil
import subprocess
import sys

import pandas as pd
import pytest
from msgspec.structs import replace
from recorded_flights import RecordedFleet
from shell import ROOT

from covey.onboard import CoveyError, load_policy
from covey.onboard.node.vehicle import Fix, Health, Sensing
from covey.onboard.record.reader import read_node, read_world
from covey.onboard.record.recorder import Recorder
from covey.onboard.record.schema import TickRecord
from covey.viewer import load_flight

SAMPLE = ROOT / "tests/samples/1/flight"
METRES_AND_DEGREES = ["x_m", "y_m", "height_m", "latitude", "longitude"]


def test_the_ticks_are_the_worlds_truth(flight):
    tables = load_flight(str(flight))
    truth = [
        (step.episode, step.tick, agent, *step.positions[agent], step.actions[agent], step.rewards[agent])
        for _, step in read_world(flight / "world")
        for agent in range(8)
    ]
    columns = ["episode", "tick", "agent", "x", "y", "action", "reward"]
    assert list(tables.ticks[columns].itertuples(index=False, name=None)) == truth
    assert tables.ticks[[*METRES_AND_DEGREES, "vehicle"]].isna().all(axis=None)
    assert not tables.ticks["held"].any() and tables.omissions == []


def test_the_messages_are_those_that_each_agent_used(flight):
    messages = load_flight(flight).messages
    used = [
        (record.episode, record.tick, exchange, message.sender, record.tick - message.tick, len(message.payload))
        for _, _, record in read_node(flight / "agent-005")
        for exchange, heard in enumerate(record.heard)
        for message in heard
    ]
    columns = ["episode", "tick", "exchange", "sender", "age_ticks", "size_bytes"]
    assert list(messages.loc[messages["agent"] == 5, columns].itertuples(index=False, name=None)) == used
    assert set(messages["age_ticks"]) == {0, 1, 2}


def test_a_record_of_the_first_release_loads_whole():
    ticks = load_flight(SAMPLE).ticks
    assert ticks["tick"].tolist() == [3, 3, 4, 4, 5, 5, 6, 6]
    assert ticks[["x", "y", "action"]].notna().all(axis=None) and ticks[METRES_AND_DEGREES].isna().all(axis=None)


def test_fetched_logs_have_every_power_up_with_its_vehicles_and_policies(shipped, tmp_path):
    older = load_policy(SAMPLE / "policy.covey")
    fleet = RecordedFleet(tmp_path).fly(older, range(12), keep_policy=False).fly(shipped, range(10))
    tables = load_flight(tmp_path)
    ticks = tables.ticks
    assert ticks["sortie"].tolist() == [2] * 36 + [1] * 30
    assert ticks["policy"].tolist() == [older.id] * 36 + [shipped.id] * 30
    assert ticks["vehicle"].tolist() == ["uav0", "uav1", "uav2"] * 22
    assert ticks["action"].tolist() == [decision.action for decisions in fleet.decisions for decision in decisions]
    assert ticks["reward"].isna().all() and older.id in tables.omissions[0]
    assert len(tables.messages.merge(ticks, on=["sortie", "tick", "agent"])) == len(tables.messages) > 0


def test_a_flight_controllers_position_is_recorded_and_what_is_not_known_is_missing(tmp_path):
    header, _, flown = next(read_node(SAMPLE / "agent-000"))
    shutil.copy(SAMPLE / "policy.covey", tmp_path)
    fix = Fix(12.5, -3.0, 24.0, True, True, latitude=47.3977, longitude=8.5456)
    sensings = [
        None,
        Sensing(0, 0, (40.0, 41.0), None, fix=fix),
        Sensing(0, 0, (-1e6, -1e6), None, fix=replace(fix, age_s=2.0)),
        Sensing(0, 0, (0.0, 0.0), None),
    ]
    recorder = Recorder(tmp_path / "agent-000", header, 1 << 30)
    for tick, sensing in enumerate(sensings):
        recorder.add(TickRecord.of(tick, 0 if sensing else -1, sensing, [], None, 0.001, Health(tick + 1), []))
    older = replace(flown, tick=4, position=(-1e6, -1e6), observation=None, scores=None, action=-1, heard=[])
    recorder.add(replace(older, health=Health(9, interventions={"fence": 3})))
    recorder.add(replace(older, tick=5, health=Health(10, interventions={"fence": 4})))
    recorder.close()

    tables = load_flight(tmp_path)
    positions = tables.ticks[["x", "y", *METRES_AND_DEGREES]]
    assert positions.loc[1].tolist() == [40, 41, 12.5, -3, 24, 47.3977, 8.5456]
    assert positions.drop(index=1).isna().all(axis=None)
    assert tables.ticks["held"].all() and tables.ticks["action"].isna().all()
    assert tables.ticks["episode"].tolist() == [pd.NA, 0, 0, 0, 0, 0]
    assert tables.ticks["interventions"].tolist() == ["", "", "", "", pd.NA, "fence"]
    assert tables.messages.empty and "age_ticks" in tables.messages


def test_a_restarted_nodes_ticks_are_missing_until_it_has_the_swarms_count(shipped, tmp_path):
    RecordedFleet(tmp_path).fly(shipped, range(10)).fly(shipped, [0, 1, *range(20, 28)])
    ticks = load_flight(tmp_path / "uav1").ticks
    assert ticks["tick"].tolist() == [*range(10), *range(20, 28), pd.NA, pd.NA]


def test_a_missing_record_is_named_and_records_with_no_tick_give_empty_tables(tmp_path):
    partial = shutil.copytree(SAMPLE, tmp_path / "flight")
    shutil.rmtree(partial / "agent-001")
    assert load_flight(partial).omissions == ["The record of agent 1 is missing."]
    (partial / "agent-000/000000.mcap").write_bytes(b"")
    tables = load_flight(partial)
    assert tables.ticks.empty and tables.ticks.dtypes.equals(load_flight(SAMPLE).ticks.dtypes)


@pytest.mark.parametrize(
    ("folder", "words"),
    [
        ("nowhere", "There is no folder nowhere"),
        (SAMPLE / "policy.covey", "is a file"),
        (SAMPLE / "agent-000", "only one record of a flight"),
        (SAMPLE.parent / "run", "holds no node's record"),
    ],
)
def test_a_wrong_folder_is_refused(folder, words):
    with pytest.raises(CoveyError, match=words):
        load_flight(folder)


def test_no_command_waits_for_pandas():
    code = "import sys, covey.cli.main, covey.viewer.view, covey.viewer.explain; sys.exit('pandas' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
