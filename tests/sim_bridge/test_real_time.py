"""Real-time flights, at rates that leave room for a busy machine. benchmarks/real_time.py has the figures."""

import itertools
import math
import os
import signal
import time

import numpy as np
import pytest
from shell import alive, covey_json, nodes_of
from stored_policies import altered
from tapped_swarm import TappedSwarm
from toy_worlds import Placed, huddle

from covey.onboard.policy.loading import Policy
from covey.onboard.policy.world_spec import HOLD
from covey.onboard.radio import wire
from covey.onboard.radio.model import Radio
from covey.onboard.record.reader import read_node, read_world
from covey.onboard.record.replay import replay
from covey.onboard.record.schema import node_folder
from covey.sim_bridge.bridge_flight import fly_on_bridge, play_world
from covey.sim_bridge.episodes import PAUSE_TICKS
from covey.sim_bridge.flight_loop import FlightEvent

pytestmark = [pytest.mark.real_time, pytest.mark.slow]
RATE_HZ = 10


def fresh_from(record):
    return {message.sender for message in record.heard[-1] if message.tick == record.tick} if record.heard else set()


def fly_until(rig, world, done, then=0):
    """`done` is given each tick's actions."""
    for _ in range(1200):
        if done(rig.tick(world)):
            return [rig.tick(world) for _ in range(then)]
    raise AssertionError("it never happened")


@pytest.fixture
def world():
    world = huddle(4, 100)
    world.reset(0, [0])
    return world


def test_nodes_find_their_neighbours_by_beacons_and_ignore_the_wall_clock(random_policy, tmp_path):
    (tmp_path / "sitecustomize.py").write_text(
        "import random, time\ntime.time = lambda: random.uniform(0, 2e9)\n"
        "time.time_ns = lambda: int(time.time() * 1e9)\n"
    )
    places = [(0.5, 0.5), (0.56, 0.5), (0.5, 0.58), (0.6, 0.6), (0.05, 0.05)]
    python_path = os.pathsep.join([str(tmp_path), os.environ.get("PYTHONPATH", "")])
    with TappedSwarm(random_policy[1], 5, RATE_HZ) as rig:
        for agent in range(5):
            rig.start(agent, {"PYTHONPATH": python_path})
        flight = play_world(rig.bridge, rig.swarm, Placed(places, 30), 2)
        rig.land()
        records = [{step.record.tick: step.record for step in rig.records(agent)} for agent in range(5)]
        assert replay(rig.folder, random_policy[1]).first is None
    assert flight.lost == []
    assert flight.holds < 15

    exchanged = {
        (packet.tick, sender, receiver)
        for sender, receiver, packet in rig.carried
        if isinstance(packet, wire.MessagePacket) and packet.tick >= PAUSE_TICKS
    }
    in_range = {
        (tick, a, b)
        for a, b in itertools.permutations(range(5), 2)
        for tick in records[a].keys() & records[b].keys()
        if records[a][tick].position and records[b][tick].position and tick >= PAUSE_TICKS
        if math.dist(records[a][tick].position, records[b][tick].position) <= 18
    }
    assert len(in_range) > 50
    assert len(exchanged ^ in_range) <= 0.05 * len(in_range)
    assert flight.health.messages_fresh > 0.9 * flight.health.messages_used
    far_beacons = sum(receiver == 4 for _, receiver, _ in rig.carried)
    assert 0 < far_beacons < 0.2 * 4 * 66


def test_killed_and_frozen_nodes_are_held_and_reported_and_the_rest_fly_on(shipped, tmp_path):
    world = huddle(4, 20)
    nodes = {}
    steps = itertools.count()

    def sabotage(event):
        if event is FlightEvent.TICK and next(steps) == 14:
            nodes.update(nodes_of())
            nodes[1].kill()
            nodes[3].send_signal(signal.SIGSTOP)

    flight = fly_on_bridge(shipped, world, 2, Radio(), RATE_HZ, tmp_path, sabotage)
    assert (flight.lost, flight.ticks) == ([1, 3], 40)
    assert len(nodes) == 4
    assert not any(map(alive, nodes.values()))
    held = np.array(world.told) == HOLD
    assert held[:, [1, 3]].all()
    assert held[:, [0, 2]].mean() < 0.2
    survivor = list(read_node(node_folder(tmp_path, 0)))
    assert len({step.header.boot for step in survivor}) == 1
    assert {message.sender for step in survivor[-10:] for heard in step.record.heard for message in heard} == {2}
    last_commanded = max(record.tick for _, record in read_world(tmp_path / "world") if record.actions[1] != HOLD)
    assert list(read_node(node_folder(tmp_path, 1)))[-1].record.tick >= last_commanded - RATE_HZ
    assert replay(tmp_path, shipped).first is None


def test_a_node_that_joins_late_restarts_or_thaws_takes_the_swarms_count_and_is_heard(shipped, world):
    with TappedSwarm(shipped, 4, RATE_HZ) as rig:
        for agent in range(3):
            rig.start(agent)
        fly_until(rig, world, lambda actions: HOLD not in actions[:3], then=12)
        rig.start(3)
        fly_until(rig, world, lambda actions: HOLD not in actions, then=10)
        rig.processes[2].send_signal(signal.SIGSTOP)
        assert [rig.tick(world)[2] for _ in range(12)][1:] == [HOLD] * 11
        time.sleep(0.5 / RATE_HZ)  # so that it wakes in the middle of a tick
        rig.processes[2].send_signal(signal.SIGCONT)
        assert (np.array([rig.tick(world) for _ in range(15)]) == HOLD).sum() < 10
        rig.processes[1].kill()
        rig.processes[1].wait()
        fly_until(rig, world, lambda actions: actions[1] == HOLD)
        rig.start(1)
        fly_until(rig, world, lambda actions: HOLD not in actions, then=10)
        rig.land()
        records = [rig.records(agent) for agent in range(4)]
        assert replay(rig.folder, shipped).first is None
        twin = replay(rig.folder, Policy(altered(shipped.file, origin={})))
        assert twin.first is None
    decisions = sum(bool(step.record.scores) for steps in records for step in steps)
    assert sum(twin.decisions.values()) + twin.after_gap == decisions
    first_heard = {step.record.tick: fresh_from(step.record) for step in records[0]}
    restarted = [step for step in records[1] if step.header.boot != records[1][0].header.boot]
    for agent, life in (3, records[3]), (1, restarted):
        assert not any(life[0].snapshot)
        assert life[0].record.tick == 0
        adopted = next(step.record.tick for step in life[:6] if step.record.tick > 10)
        assert any(agent in first_heard.get(tick, ()) for tick in range(adopted, adopted + 5))
    ticks = [step.record.tick for step in records[2]]
    assert np.diff(ticks[5:]).max() >= 10
    assert records[2][-1].record.health.missed_deadlines >= 10
    assert {1, 2, 3} in list(first_heard.values())[-6:]
    assert records[0][-1].record.health.missed_deadlines < 5


def test_two_parts_with_different_counts_fly_apart_and_then_merge(shipped, world):
    with TappedSwarm(shipped, 4, RATE_HZ) as rig:
        rig.cut = lambda sender, receiver: sender // 2 != receiver // 2
        for part in (0, 1), (2, 3):
            for agent in part:
                rig.start(agent)
            fly_until(rig, world, lambda actions, part=part: all(actions[agent] != HOLD for agent in part), then=20)
        rig.cut = lambda sender, receiver: False
        for _ in range(20):
            rig.tick(world)
        rig.land()
        older, younger = ([step.record for step in rig.records(agent)] for agent in (0, 2))
    assert {3} in map(fresh_from, younger[:20])
    assert not any(fresh_from(record) - {3} for record in younger[:18])
    assert np.diff([record.tick for record in younger]).max() >= 20 > np.diff([record.tick for record in older]).max()
    assert {0, 1, 3} in map(fresh_from, younger[-6:])
    assert {1, 2, 3} in map(fresh_from, older[-6:])


def test_a_grounded_node_on_another_rate_does_not_move_the_swarms_clock(shipped, world):
    with TappedSwarm(shipped, 4, RATE_HZ) as rig:
        rig.start(3, rate_hz=5 * RATE_HZ, bridge=None)
        for agent in range(2):
            rig.start(agent)
        began_s = time.monotonic()
        fly_until(rig, world, lambda actions: HOLD not in actions[:2], then=20)
        rig.land()
        flown_s = time.monotonic() - began_s
        records = [step.record for step in rig.records(0)]
    assert records[-1].health.dropped["foreign"] > 0
    assert records[-1].tick <= flown_s * RATE_HZ
    assert set().union(*map(fresh_from, records)) == {1}


def test_a_node_holds_while_no_observation_comes(shipped, world):
    with TappedSwarm(shipped, 4, RATE_HZ) as rig:
        rig.start(0)
        fly_until(rig, world, lambda actions: actions[0] != HOLD, then=2)
        commands = [rig.bridge._wait_for_any({0}, 600, "")[1] for _ in range(7)]
    assert [command.action for command in commands[4:]] == [HOLD] * 3


def test_the_swarm_recovers_when_the_bridge_falls_out_of_step(shipped):
    world = huddle(3, 30)
    steps = itertools.count()

    def stall(event):
        if event is FlightEvent.TICK and next(steps) == 5:
            time.sleep(1.8 / RATE_HZ)

    fly_on_bridge(shipped, world, 1, Radio(loss=0.6), RATE_HZ, on_event=stall)
    assert (np.array(world.told[10:]) == HOLD).mean() < 0.2


def test_hil_with_a_rate_loss_and_a_record(tmp_path):
    result = covey_json("hil", "--agents", 5, "--rate", 25, "--loss", 0.3, "--out", tmp_path)
    assert result["ticks"] == 100
    assert result["lost"] == []
    assert result["ticks_per_s"] < 26
    assert result["dropped"]["radio"] > 0
    assert 0.4 < result["fresh_messages"] < 0.8
    assert covey_json("replay", tmp_path)["changed"] == 0
