"""One node's radio, on real sockets, with the test as its peers."""

import contextlib
import itertools
import math
import tempfile
import time

import msgpack
import numpy as np
import pytest
import zmq
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from covey.onboard.node.swarm_file import Member, Swarm
from covey.onboard.node.vehicle import Health, Sensing
from covey.onboard.policy.message import Message
from covey.onboard.radio import wire
from covey.onboard.radio.clock import SwarmClock
from covey.onboard.radio.mesh import Mesh
from covey.onboard.radio.peers import Peers
from covey.onboard.radio.sockets import Sockets

NOW, HERE = 50, (100.0, 100.0)


class Bench:
    """Agent 0 of three, whose ticks last 100 s, at tick NOW."""

    def __init__(self, policy, folder):
        swarm = Swarm(1, "", Member(f"ipc://{folder}/b"), tuple(Member(f"ipc://{folder}/{n}") for n in range(3)), 0.01)
        self.sockets, self.health = Sockets(swarm, swarm.members[0]), Health()
        self.mesh = Mesh(self.sockets, swarm, policy, 0, 1, self.health)
        self.mesh.clock = SwarmClock(0.01, time.monotonic(), NOW)
        self.mesh.begin(NOW, Sensing(0, NOW, HERE, None), time.monotonic())
        self.push = self.sockets.connect(zmq.PUSH, swarm.members[0])
        self.own = policy.pilot(0).observe(np.zeros(1613), tick=NOW)

    def letter(self, boot=7, position=HERE, **changes):
        return wire.encode(wire.Letter(boot, position, replace(self.own, **{"sender": 1} | changes)))

    def deliver(self, *frames):
        """Returns the drops by cause."""
        for frame in [*frames, self.letter(sender=99)]:
            self.push.send(frame)
        self.mesh.listen(lambda: "stranger" in self.health.dropped, time.monotonic() + 60)
        dropped, self.health.dropped = self.health.dropped, {}
        assert dropped.pop("stranger") == 1
        return dropped

    def heard(self):
        return [(message.sender, message.tick) for message in self.mesh.swap(self.own, time.monotonic())]


@contextlib.contextmanager
def new_bench(policy):
    with tempfile.TemporaryDirectory() as folder, contextlib.closing((bench := Bench(policy, folder)).sockets):
        yield bench


@pytest.fixture
def bench(shipped):
    with new_bench(shipped) as it:
        yield it


def beacon(sender, tick, position=HERE, elapsed=0.0):
    return wire.encode(wire.Beacon(sender, 7, tick, position, elapsed, False))


def test_bad_messages_are_dropped_counted_by_cause_and_never_used(bench):
    poison = np.full(len(bench.own.payload) // 4, np.nan, np.float32).tobytes()
    cases = {
        "malformed": [b"", b"\xc1", bench.letter()[:-3], bench.letter(payload=b"1234"), bench.letter(exchange=2)],
        "oversized": [bytes(5000)],
        "future": [bench.letter(tick=NOW + 2), beacon(1, 2**47)],
        "old": [bench.letter(tick=NOW - 3)],
        "other_policy": [bench.letter(policy="0" * 16)],
        "not_finite": [bench.letter(payload=poison)],
    }
    cases["malformed"] += [bench.letter(group=1), beacon(1, NOW, (math.nan, 0))]
    bench.deliver(beacon(1, NOW))
    for cause, frames in cases.items():
        assert bench.deliver(*frames) == {cause: len(frames)}
    assert bench.heard() == []
    assert bench.deliver(bench.letter(sender=2), bench.letter(sender=2)) == {"repeated": 1}
    assert bench.deliver(bench.letter(sender=2, boot=8)) == {}
    assert bench.heard() == [(2, NOW)]


def test_a_frame_past_the_hard_limit_does_not_cut_its_sender_off_for_good(bench):
    bench.push.send(bytes(2 << 20))
    deadline = time.monotonic() + 60
    while not bench.heard() and time.monotonic() < deadline:
        bench.push.send(bench.letter())
        bench.mesh.listen(lambda: False, time.monotonic() + 0.1)
    assert bench.heard() == [(1, NOW)]


def test_the_newest_young_message_of_each_neighbour_is_used(bench):
    bench.deliver(
        bench.letter(tick=NOW - 2), bench.letter(tick=NOW + 1), bench.letter(sender=2, position=(119.0, 100.0))
    )
    assert bench.heard() == [(1, NOW - 2)]
    bench.deliver(bench.letter(tick=NOW - 1))
    assert bench.heard() == [(1, NOW - 1)]
    bench.mesh.begin(NOW + 4, Sensing(0, 0, HERE, None), time.monotonic())
    bench.own = replace(bench.own, tick=NOW + 4)
    bench.deliver(beacon(1, NOW + 4))
    assert bench.heard() == []


def test_a_member_with_another_policy_is_still_located_and_sets_the_clock(bench):
    assert bench.deliver(beacon(1, NOW + 7, elapsed=0.5), bench.letter(policy="1" * 16)) == {"other_policy": 1}
    assert bench.mesh._peers.neighbours() == [1]
    assert NOW + 7.5 <= bench.mesh.clock.ticks(time.monotonic()) < NOW + 7.9  # to run ahead would run away


def test_a_peer_that_takes_nothing_never_blocks_the_sender(bench):
    bench.deliver(beacon(1, NOW))
    for _ in range(200):
        bench.heard()
    assert bench.health.dropped["unsent"] > 100


def test_no_frame_crashes_a_node_or_makes_it_use_a_bad_message(shipped):
    leaves = (
        st.none() | st.booleans() | st.integers(-(2**63), 2**64 - 1) | st.floats() | st.text(max_size=3) | st.binary()
    )
    with new_bench(shipped) as bench:
        samples = [msgpack.unpackb(bench.letter()), msgpack.unpackb(beacon(2, NOW))]

        @given(st.sampled_from(samples), st.integers(0, 6), st.integers(0, 5), leaves | st.lists(leaves), st.binary())
        def check(sample, field, inner, value, noise):
            packet, field = [list(part) if isinstance(part, list) else part for part in sample], field % len(sample)
            if isinstance(packet[field], list):
                packet[field][inner % len(packet[field])] = value
            else:
                packet[field] = value
            for frame in msgpack.packb(packet), noise, bench.letter()[: len(noise)] + noise:
                bench.mesh._sort(frame)
            for message in bench.mesh.swap(bench.own, time.monotonic()):
                assert isinstance(message, Message) and len(message.payload) == len(bench.own.payload)

        check()
        assert bench.health.dropped["malformed"] > 150


def test_a_clock_follows_only_those_ahead():
    clock = SwarmClock(10, now_s=5.0)
    clock.follow(3.0, now_s=6.0)
    assert clock.ticks(6.0) == pytest.approx(10)
    clock.follow(700.5, now_s=6.0)
    assert (clock.ticks(6.1), clock.time_s(702)) == pytest.approx((701.5, 6.15))


@pytest.mark.parametrize("seed", range(5))
def test_no_neighbour_is_found_late_and_far_peers_are_asked_rarely(shipped, seed):
    spec, random, agents = shipped.manifest.world, np.random.default_rng(seed), range(12)
    places, headings = random.uniform(0, 200, (12, 2)), random.uniform(0, 2 * np.pi, 12)
    nodes = [Peers(spec, [peer for peer in agents if peer != agent], 10) for agent in agents]
    far_pairs = far_asks = met = 0
    for tick in range(200):
        places = (places + 4 * np.stack([np.cos(headings), np.sin(headings)], 1)).clip(0, 200)
        headings += random.normal(0, 0.2, 12) + np.pi * ((places == 0) | (places == 200)).any(1)
        cells = [tuple(cell) for cell in places.astype(int).tolist()]
        asked = [node.begin(tick, cell) for node, cell in zip(nodes, cells, strict=True)]
        awaited = [set(node.awaited) for node in nodes]
        for agent, peer in itertools.permutations(agents, 2):
            distance = math.dist(cells[agent], cells[peer])
            assert distance > spec.r_com or peer in awaited[agent]
            far_pairs, far_asks = far_pairs + (distance > 80), far_asks + (distance > 80 and peer in asked[agent])
            if peer in asked[agent]:
                nodes[peer].heard(agent, tick, cells[agent])
                nodes[agent].heard(peer, tick, cells[peer])
        for agent in agents:
            truth = {peer for peer in agents if peer != agent and math.dist(cells[agent], cells[peer]) <= spec.r_com}
            assert set(nodes[agent].neighbours()) == truth and not nodes[agent].awaited
            met += len(truth)
    assert met > 100 and far_asks < 0.06 * far_pairs
