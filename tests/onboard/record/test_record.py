import contextlib
import itertools
import json
import os
import resource
import shutil
import subprocess
import sys
import threading

import msgspec
import numpy as np
import pytest
from mcap.reader import make_reader
from shell import covey, covey_json, refusal, wait_for
from stored_policies import altered
from toy_worlds import Placed

from covey.onboard import CoveyError, load_policy
from covey.onboard.policy.loading import Policy
from covey.onboard.radio.model import Radio
from covey.onboard.record import recorder as recording
from covey.onboard.record import segment_writer
from covey.onboard.record.reader import read_node, read_world
from covey.onboard.record.recorder import Recorder
from covey.onboard.record.replay import replay
from covey.onboard.record.schema import node_folder, segments
from covey.sim_bridge.bridge_flight import fly_on_bridge


@pytest.fixture
def other_policy(random_policy, tmp_path):
    (tmp_path / "other.covey").write_bytes(random_policy[1].file.content)
    return tmp_path / "other.covey"


@pytest.fixture(scope="module")
def flown(shipped, tmp_path_factory):
    out = tmp_path_factory.mktemp("flight")
    world = Placed([(0.5, 0.5), (0.53, 0.5), (0.5, 0.55)], steps=30)
    return out, fly_on_bridge(shipped, world, 2, Radio(loss=0.3, seed=5), out=out)


@pytest.fixture
def flight(flown, tmp_path):
    return shutil.copytree(flown[0], tmp_path / "flight")


def rerecord(flight, agent, shipped, limit_bytes=1 << 30, change=lambda record: record):
    """Pass a node's record through a new recorder, with the state before each tick."""
    folder = node_folder(flight, agent)
    steps = list(read_node(folder))
    pilot = shipped.pilot(agent)
    shutil.rmtree(folder)
    recorder = Recorder(folder, steps[0].header, limit_bytes)
    for number, (_, _, record) in enumerate(steps):
        if number % 30 == 0:
            pilot.reset()
        recorder.add(change(record), pilot.save().memory)
        pilot.run_tick(np.frombuffer(record.observation, "<f4"), record.heard)
        wait_for(lambda: not recorder._queue)
    recorder.close()
    return folder


@pytest.fixture(autouse=True)
def quick_flushes(monkeypatch):
    monkeypatch.setattr(recording, "FLUSH_INTERVAL_S", 0.001)


def test_a_flight_stands_alone_and_replays_bit_for_bit(flown, flight):
    result = covey_json("replay", flight)
    assert (result["decisions"], result["changed"], result["largest_gap"]) == (180, 0, 0)
    truth = [record for _, record in read_world(flight / "world")]
    assert truth[-1].scores["cfe"] == flown[1].scores["cfe"][1]
    steps = [step.record for step in read_node(node_folder(flight, 2))]
    assert [(r.tick, r.position, r.action) for r in steps] == [(r.tick, r.positions[2], r.actions[2]) for r in truth]
    with segments(node_folder(flight, 2))[0].open("rb") as file:
        assert make_reader(file).get_summary().statistics.message_count == 61


@pytest.mark.slow
@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda record: {"action": (record.action + 1) % 17}, "it took action"),
        (lambda record: {"observation": bytes(len(record.observation))}, "its scores differ"),
    ],
)
def test_replay_names_the_first_agent_and_tick_that_differ(flight, shipped, change, words):
    for agent, tick in (0, 20), (1, 11):
        rerecord(
            flight,
            agent,
            shipped,
            change=lambda r, at=tick: msgspec.structs.replace(r, **change(r)) if r.tick == at else r,
        )
    done = covey("replay", flight)
    assert done.returncode == 1 and f"agent 1 at tick 11 (episode 0): {words}" in done.stdout


def test_another_policy_is_replayed_over_the_recorded_links(flight, shipped, other_policy):
    twin = replay(flight, Policy(altered(shipped.file, origin={})))  # the same weights under another id
    assert twin.first is None and sum(twin.decisions.values()) == 180
    done = covey("replay", flight, "--policy", other_policy, "--json")
    assert done.returncode == 1 and json.loads(done.stdout)["changed"] > 90


@pytest.mark.slow
def test_what_follows_from_a_gap_is_not_blamed_on_another_policy(flight, shipped):
    (path,) = segments(rerecord(flight, 0, shipped))
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 20])  # as if it had been killed
    twin = replay(flight, Policy(altered(shipped.file, origin={})))
    assert twin.first is None and twin.changed_after_gap > 0
    shutil.copytree(node_folder(flight, 1), flight / "agent-001 copy")
    own = covey_json("replay", flight)
    assert own["unrecorded"] == {"0": 180 - own["decisions"]} and "not in the record" in covey("replay", flight).stdout
    assert sum(twin.decisions.values()) + twin.after_gap == 120 + len(list(read_node(path.parent)))


def test_fetched_power_ups_of_unequal_lengths_are_each_replayed_together(flight, shipped, tmp_path):
    for agent in range(3):
        steps = list(read_node(node_folder(flight, agent)))
        home = tmp_path / "logs" / f"uav{agent}"
        for boot, part in (agent, steps[: 20 + agent]), (10 + agent, steps[:30]):
            recorder = Recorder(node_folder(home, agent), msgspec.structs.replace(steps[0].header, boot=boot), 1 << 30)
            for step in part:
                recorder.add(step.record, bytes(256))
            recorder.close()
        (home / "node.log").touch()
        shutil.copy(flight / "policy.covey", home)
    twin = replay(tmp_path / "logs", Policy(altered(shipped.file, origin={})))
    assert twin.first is None and sum(twin.decisions.values()) >= 150
    assert covey_json("replay", tmp_path / "logs")["decisions"] == 153


def test_one_nodes_record_alone_never_matches_a_different_policy(flight, other_policy):
    for name in "agent-001", "agent-002":
        shutil.rmtree(flight / name)
    (world,) = segments(flight / "world")
    world.write_bytes(world.read_bytes()[:1500] + bytes(9) + world.read_bytes()[1509:])
    done = covey("replay", flight, "--policy", other_policy)
    assert done.returncode == 1 and "differs from" in done.stdout and "is damaged" in done.stdout


def test_a_policy_for_another_world_and_a_folder_that_is_no_flight_are_refused(flight, tmp_path):
    with pytest.raises(CoveyError, match="made for surviving, has other observations"):
        replay(flight, load_policy("surviving"))
    assert "holds no node's record" in refusal("replay", tmp_path)
    assert "will not write over it" in refusal("hil", "--out", flight)


@pytest.mark.slow
def test_disk_use_is_bounded_and_what_is_left_replays(flight, shipped):
    folder = rerecord(flight, 0, shipped, limit_bytes=32_000)
    assert sum(path.stat().st_size for path in segments(folder)) < 36_000 and segments(folder)[0].stem != "000000"
    found = replay(flight, shipped)
    assert found.first is None and 5 < found.decisions[0] < 60 and found.decisions[0] != 30


@pytest.mark.slow
def test_a_segment_cut_anywhere_reads_as_far_as_it_is_whole_and_a_changed_one_is_named(flight, shipped):
    folder = rerecord(flight, 0, shipped)
    (path,) = segments(folder)
    whole = list(read_node(folder))
    counts = []
    content = path.read_bytes()
    for size in [*range(0, 400, 7), *range(400, len(content), 1999)]:
        path.write_bytes(content[:size])
        steps = list(read_node(folder))
        assert steps == whole[: len(steps)]
        counts.append(len(steps))
    assert counts == sorted(counts) and counts[-1] >= 58
    path.write_bytes(content[:20_000] + bytes(300) + content[20_300:])
    with pytest.raises(CoveyError, match=r"000000\.mcap is damaged"):
        list(read_node(folder))


def test_a_stalled_disk_never_blocks_a_tick_and_the_gap_begins_a_segment(flight, monkeypatch):
    header, _, record = next(read_node(node_folder(flight, 0)))
    stalled = threading.Event()
    freed = threading.Event()
    monkeypatch.setattr(segment_writer, "SYNC_INTERVAL_S", -1)
    monkeypatch.setattr(recording, "QUEUE_RECORDS", 5)
    monkeypatch.setattr(os, "fsync", lambda handle: (stalled.set(), freed.wait()))
    recorder = Recorder(flight / "new", header, 1 << 30)
    recorder.add(record, b"first")
    stalled.wait()
    for _ in range(20):
        recorder.add(record, b"queued")
    freed.set()
    wait_for(lambda: not recorder._queue)
    recorder.add(record, b"after the gap")
    recorder.close()
    assert recorder.unrecorded == 15
    assert [step.snapshot for step in read_node(flight / "new")] == [b"first", *[None] * 5, b"after the gap"]


FULL_DISK = """
import resource, sys, pathlib
from shell import nodes_of
from toy_worlds import huddle
from covey.onboard import load_policy
from covey.onboard.radio.model import Radio
from covey.sim_bridge.bridge_flight import fly_on_bridge

def fill(what):
    if what != "node":
        return
    for node in nodes_of().values():
        node.rlimit(resource.RLIMIT_FSIZE, (100, 100))

flight = fly_on_bridge(load_policy(), huddle(2, 30), 1, Radio(), 20, pathlib.Path(sys.argv[1]), fill)
print(flight.health.unrecorded, len(flight.lost), flight.health.messages_used)
"""


@pytest.mark.slow
@pytest.mark.real_time
@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="needs Linux")
def test_a_disk_that_takes_no_more_does_not_stop_the_flight(tmp_path):
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    output = subprocess.check_output([sys.executable, "-c", FULL_DISK, tmp_path], env=environment)
    unrecorded, lost, used = map(int, output.split())
    assert unrecorded > 20 and lost == 0 and used > 60
    assert not list(tmp_path.glob("agent-*/*"))


@pytest.mark.slow
def test_no_flipped_bit_in_a_finished_segments_framing_loses_a_tick_silently(flight, shipped):
    folder = rerecord(flight, 0, shipped)
    (path,) = segments(folder)
    whole = list(read_node(folder))
    content = path.read_bytes()
    with path.open("rb") as file:
        chunk = make_reader(file).get_summary().chunk_indexes[3].chunk_start_offset
    for place, bit in itertools.product(range(chunk, chunk + 9), (1, 16, 128)):
        path.write_bytes(content[:place] + bytes([content[place] ^ bit]) + content[place + 1 :])
        with contextlib.suppress(CoveyError):
            assert list(read_node(folder)) == whole


def test_a_wrong_length_that_lands_on_any_later_part_loses_no_tick_silently(flight):
    folder = node_folder(flight, 0)
    (path,) = segments(folder)
    whole = list(read_node(folder))
    content = path.read_bytes()
    starts = [8]  # each part is an opcode, an 8-byte length, and that many bytes
    while starts[-1] < len(content) - 8:
        starts.append(starts[-1] + 9 + int.from_bytes(content[starts[-1] + 1 : starts[-1] + 9], "little"))
    for start, target in itertools.combinations(starts, 2):
        path.write_bytes(content[: start + 1] + (target - start - 9).to_bytes(8, "little") + content[start + 9 :])
        with contextlib.suppress(CoveyError):
            assert list(read_node(folder)) == whole
