"""One node's radio, on real sockets, with the test as its peers."""

import contextlib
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
from covey.onboard.node.vehicle import Fix, Health, Sensing
from covey.onboard.policy.message import Message
from covey.onboard.radio import foreign_nodes, wire
from covey.onboard.radio.node_radio import NodeRadio
from covey.onboard.radio.peers import FAR_AWAY, MAX_UNANSWERED
from covey.onboard.radio.sockets import Sockets
from covey.onboard.radio.zmq_transport import ZmqTransport
from covey.onboard.safety.airspace import Airspace

NOW = 50
HERE = (100.0, 100.0)
SLOW_HZ = 0.01
AIRBORNE = Fix(1.0, 2.0, 10.0, airborne=True, node_in_control=True)
MAP = Airspace(origin=(47.0, 8.0))


class RadioUnderTest:
    """Agent 0 of three, at tick NOW. By default its ticks last 100 s."""

    def __init__(self, policy, folder, rate_hz=SLOW_HZ, airspace=None):
        members = tuple(Member(f"ipc://{folder}/{agent}") for agent in range(3))
        self.swarm = Swarm(1, "", None, members, rate_hz, map=airspace)
        self.fingerprint = wire.swarm_fingerprint(self.swarm)
        self.sockets = Sockets(self.swarm, members[0])
        self.health = Health()
        self.radio = NodeRadio(ZmqTransport(self.sockets, self.swarm, 0), self.swarm, policy, 0, 1, self.health)
        self.peers = self.radio.peers
        self.begin_tick(0)
        self.radio.clock.follow(NOW, time.monotonic())
        self.begin_tick(NOW)
        self.push = self.sockets.connect(zmq.PUSH, members[0])
        self.own_message = policy.pilot(0).observe(np.zeros(1613), tick=NOW)

    def begin_tick(self, tick, fix=None, episode=0):
        self.radio.find_neighbours(tick, Sensing(episode, tick, HERE, None, fix=fix), time.monotonic())

    def message(self, boot=7, position=HERE, fingerprint=None, **changes):
        message = replace(self.own_message, **{"sender": 1} | changes)
        return wire.encode(wire.MessagePacket(boot, position, message, fingerprint or self.fingerprint))

    def beacon(self, sender, tick, **changes):
        beacon = wire.Beacon(sender, 7, tick, HERE, 0.0, False, None, self.fingerprint)
        return wire.encode(replace(beacon, **changes))

    def deliver(self, *frames):
        """Returns the drops by cause. A stranger's frame marks the end."""
        for frame in [*frames, self.message(sender=99)]:
            self.push.send(frame)
        self.radio.channel.listen(lambda: "stranger" in self.health.dropped, time.monotonic() + 60)
        dropped = self.health.dropped
        self.health.dropped = {}
        assert dropped.pop("stranger") == 1
        return dropped

    def exchange(self):
        return self.radio.exchange.send_and_collect(self.own_message, time.monotonic())

    def heard(self):
        return [(message.sender, message.tick) for message in self.exchange()]

    def clock_reading(self):
        return self.radio.clock.ticks(time.monotonic())

    def frames_sent_to(self, peer):
        """All that the node has sent to this peer, which has not been listening so far."""
        self.radio.channel.send("end", [peer])
        with contextlib.closing(Sockets(self.swarm, self.swarm.members[peer])) as sockets:
            listener = sockets.listen(zmq.PULL)
            listener.rcvtimeo = 60_000
            return list(iter(listener.recv, wire.encode("end")))


@contextlib.contextmanager
def radio_under_test(policy, **options):
    with tempfile.TemporaryDirectory() as folder:
        node = RadioUnderTest(policy, folder, **options)
        with contextlib.closing(node.sockets):
            yield node


@pytest.fixture
def node(shipped):
    with radio_under_test(shipped) as node:
        yield node


def test_bad_messages_are_dropped_counted_by_cause_and_never_used(node):
    not_a_number = np.full(len(node.own_message.payload) // 4, np.nan, np.float32).tobytes()
    cases = {
        "malformed": [
            b"",
            b"\xc1",
            node.message()[:-3],
            node.message(payload=b"1234"),
            node.message(exchange=2),
            node.message(group=1),
            node.beacon(1, NOW, position=(math.nan, 0)),
        ],
        "oversized": [bytes(5000)],
        "future": [node.message(tick=NOW + 2), node.beacon(1, 2**47)],
        "old": [node.message(tick=NOW - 3)],
        "other_policy": [node.message(policy="0" * 16)],
        "foreign": [node.message(fingerprint=node.fingerprint ^ 1)],
        "not_finite": [node.message(payload=not_a_number)],
    }
    node.deliver(node.beacon(1, NOW))
    for cause, frames in cases.items():
        assert node.deliver(*frames) == {cause: len(frames)}
    assert node.heard() == []
    assert node.deliver(node.message(sender=2), node.message(sender=2)) == {"repeated": 1}
    assert node.deliver(node.message(sender=2, boot=8)) == {}
    assert node.heard() == [(2, NOW)]


def test_a_frame_past_the_hard_limit_does_not_cut_its_sender_off_for_good(node):
    node.push.send(bytes(2 << 20))
    deadline = time.monotonic() + 60
    while not node.heard() and time.monotonic() < deadline:
        node.push.send(node.message())
        node.radio.channel.listen(lambda: False, time.monotonic() + 0.1)
    assert node.heard() == [(1, NOW)]


def test_the_newest_young_message_of_each_neighbour_is_used(node):
    out_of_range = node.message(sender=2, position=(119.0, 100.0))
    node.deliver(node.message(tick=NOW - 2), node.message(tick=NOW + 1), out_of_range)
    assert node.heard() == [(1, NOW - 2)]
    node.deliver(node.message(tick=NOW - 1))
    assert node.heard() == [(1, NOW - 1)]
    node.begin_tick(NOW + 4)
    node.own_message = replace(node.own_message, tick=NOW + 4)
    node.deliver(node.beacon(1, NOW + 4))
    assert node.heard() == []


def test_a_late_beacon_of_the_last_episode_gives_no_position(node):
    node.begin_tick(NOW + 1, episode=1)
    node.deliver(node.beacon(1, NOW))
    assert node.peers.neighbours() == []


def test_a_member_with_another_policy_is_still_located_and_sets_the_clock(node):
    assert node.deliver(node.beacon(1, NOW + 7, elapsed=0.5), node.message(policy="1" * 16)) == {"other_policy": 1}
    assert node.peers.neighbours() == [1]
    assert NOW + 7.5 <= node.clock_reading() < NOW + 7.9  # to run ahead would run away


def test_a_peer_that_takes_nothing_never_blocks_the_sender(node):
    node.deliver(node.beacon(1, NOW))
    for _ in range(200):
        node.heard()
    assert node.health.dropped["unsent"] > 100


@pytest.mark.slow
def test_no_frame_crashes_a_node_or_makes_it_use_a_bad_message(node):
    scalars = st.none() | st.booleans() | st.integers(-(2**63), 2**64 - 1) | st.floats()
    leaves = scalars | st.text(max_size=3) | st.binary()
    frames = [node.message(), node.beacon(2, NOW, fix=AIRBORNE), beacon_v1(2, NOW)]
    node.begin_tick(NOW, AIRBORNE)

    @given(st.sampled_from(frames), st.integers(0, 8), st.integers(0, 5), leaves | st.lists(leaves), st.binary())
    def check(sample, field, inner_field, value, noise):
        packet = msgpack.unpackb(sample)
        field %= len(packet)
        if isinstance(packet[field], list):
            packet[field][inner_field % len(packet[field])] = value
        else:
            packet[field] = value
        for frame in msgpack.packb(packet), noise, node.message()[: len(noise)] + noise:
            node.radio.channel.deliver(frame)
        for message in node.exchange():
            assert isinstance(message, Message)
            assert len(message.payload) == len(node.own_message.payload)

    check()
    assert node.health.dropped["malformed"] > 150


def beacon_v1(sender, tick):
    """A request as the first release writes it."""
    return msgpack.packb([1, sender, 7, tick, list(HERE), 0.5, True, [1.0, 2.0, 10.0, True, True, 0.0]])


FOREIGN_SWARMS = {
    "another rate": lambda swarm: replace(swarm, rate_hz=20),
    "another map": lambda swarm: replace(swarm, map=replace(swarm.map, heading_deg=1.0)),
    "no map": lambda swarm: replace(swarm, map=None),
    "fewer members": lambda swarm: replace(swarm, members=swarm.members[:2]),
    "members in another order": lambda swarm: replace(swarm, members=swarm.members[::-1]),
    "other groups": lambda swarm: replace(swarm, members=tuple(replace(each, group=1) for each in swarm.members)),
    "other keys": lambda swarm: replace(swarm, members=tuple(replace(each, key="k") for each in swarm.members)),
}


@pytest.mark.parametrize("difference", [*FOREIGN_SWARMS, "the first release"])
def test_a_foreign_node_is_only_there_to_be_avoided(shipped, difference):
    with radio_under_test(shipped, airspace=MAP) as node:
        if difference in FOREIGN_SWARMS:
            fingerprint = wire.swarm_fingerprint(FOREIGN_SWARMS[difference](node.swarm))
            beacon = node.beacon(1, 10**6, asks=True, fix=AIRBORNE, fingerprint=fingerprint)
            message = node.message(fingerprint=fingerprint)
        else:
            beacon = beacon_v1(1, 10**6)
            message = msgpack.packb(msgpack.unpackb(node.message())[:4])
        before_s = time.monotonic()
        assert node.deliver(beacon, message) == {"foreign": 2}
        assert node.clock_reading() < NOW + 1
        assert node.heard() == []
        assert node.peers.neighbours() == node.peers.answering() == node.peers.take_new_boots() == []
        assert node.peers.position(1) == FAR_AWAY
        assert node.peers.sightings == {}
        assert node.peers.foreign_sightings[7].fix == AIRBORNE
        assert before_s <= node.peers.foreign_sightings[7].time_s <= time.monotonic()


def test_boards_of_one_swarm_may_differ_in_their_policy_paths_back_end_and_addresses():
    members = (Member("tcp://127.0.0.1:1", "a"), Member("tcp://127.0.0.1:2", "b"))
    swarm = Swarm(1, "a.covey", None, members, 10, map=MAP)
    moved = tuple(replace(member, address=member.address + "0", autopilot="/dev/ttyS0") for member in members)
    other = replace(swarm, policy="b.covey", record="records", backend="tensorrt", members=moved, rate_hz=10.0)
    assert wire.swarm_fingerprint(other) == wire.swarm_fingerprint(swarm)


def test_a_foreign_uav_is_told_where_this_one_is_at_every_tick(shipped):
    with radio_under_test(shipped, rate_hz=10, airspace=MAP) as node:
        node.deliver(node.beacon(0, 5, asks=True, fix=AIRBORNE, fingerprint=1))  # its number means nothing here
        ticks = list(range(NOW + 1, NOW + 3 * MAX_UNANSWERED))
        for tick in ticks:
            node.begin_tick(tick, AIRBORNE)
        beacons = [wire.decode(frame) for frame in node.frames_sent_to(2)]
    assert [beacon.tick for beacon in beacons if beacon.fix == AIRBORNE] == ticks


def test_a_node_of_the_first_release_gets_a_fix_but_neither_this_clock_nor_a_neighbour(node):
    node.begin_tick(NOW, AIRBORNE)
    node.deliver(beacon_v1(1, 3))
    packets = [msgpack.unpackb(frame) for frame in node.frames_sent_to(1)]
    ((_, sender, _, tick, position, elapsed, _, fix, *_),) = [packet for packet in packets if packet[0] in (1, 2)]
    assert (sender, tick, elapsed) == (0, 3, 0)
    assert math.dist(position, HERE) > 1e6
    assert fix[:5] == [1.0, 2.0, 10.0, True, True]


def test_a_foreign_sighting_goes_only_when_its_node_restarts_or_is_switched_off_on_the_ground(node, monkeypatch):
    grounded = replace(AIRBORNE, airborne=False)
    node.deliver(
        node.beacon(1, 5, boot=10, fix=AIRBORNE, fingerprint=1),
        node.beacon(1, 5, boot=11, fix=AIRBORNE, fingerprint=1),
        node.beacon(2, 5, boot=12, fix=grounded, fingerprint=1),
    )
    node.begin_tick(NOW + 1)
    assert node.peers.foreign_sightings.keys() == {11, 12}
    monkeypatch.setattr(foreign_nodes, "FORGET_GROUNDED_S", 0)
    node.begin_tick(NOW + 2)
    assert node.peers.foreign_sightings.keys() == {11}
