"""One node's radio, with the test as its peers. Its links have no keys, so that the test can write any frame."""

import math
import time

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace
from radio_bench import HERE, SLOW_HZ, Air

from covey.onboard.node.swarm_file import Member, Swarm
from covey.onboard.node.vehicle import Fix, Sensing
from covey.onboard.radio import foreign_nodes, wire
from covey.onboard.radio.identity import IDENTITY_BYTES, swarm_fingerprint
from covey.onboard.radio.model import MAX_AGE_TICKS, Radio
from covey.onboard.radio.parts import split
from covey.onboard.radio.peers import FAR_AWAY, MAX_UNANSWERED
from covey.onboard.safety.airspace import Airspace

NOW = 50
AIRBORNE = Fix(1.0, 2.0, 10.0, airborne=True, node_in_control=True)
MAP = Airspace(origin=(47.0, 8.0))


class RadioUnderTest:
    """Agent 0 of three, at tick NOW. By default its ticks last 100 s."""

    def __init__(self, policy, rate_hz=SLOW_HZ, **changes):
        members = tuple(Member(f"ipc://{agent}") for agent in range(3))
        self.swarm = Swarm(1, "", None, members, rate_hz, **changes)
        self.air = Air()
        self.radio = self.air.boot(self.swarm, policy, 0)
        self.peers = self.radio.peers
        self.begin_tick(0)
        self.radio.clock.follow(NOW, time.monotonic())
        self.begin_tick(NOW)
        self.own_message = policy.pilot(0).observe(np.zeros(1613), tick=NOW)

    def begin_tick(self, tick, fix=None, episode=0):
        self.radio.find_neighbours(tick, Sensing(episode, tick, HERE, None, fix=fix), time.monotonic())

    def datagram(self, frame, **identity):
        return replace(self.radio.links.identity, **{"agent": 1, "boot": 7} | identity).to_bytes() + frame

    def message(self, tick=NOW, exchange=0, position=HERE, payload=None, **identity):
        payload = self.own_message.payload if payload is None else payload
        return self.datagram(wire.MessagePacket(tick, exchange, position, payload).to_bytes(), **identity)

    def beacon(self, agent, tick, position=HERE, elapsed=0.0, asks=False, fix=None, **identity):
        return self.datagram(wire.Beacon(tick, position, elapsed, asks, fix).to_bytes(), agent=agent, **identity)

    def deliver(self, *datagrams):
        """Returns the drops by cause."""
        self.radio.health.dropped = {}
        for datagram in datagrams:
            self.radio.channel.deliver(datagram)
        return self.radio.health.dropped

    def exchange(self):
        return self.radio.exchange.send_and_collect(self.own_message, time.monotonic())

    def heard(self):
        return [(message.sender, message.tick) for message in self.exchange()]

    def clock_reading(self):
        return self.radio.clock.ticks(time.monotonic())

    def packets_sent_to(self, peer):
        return [wire.decode(datagram[IDENTITY_BYTES:]) for datagram in self.air.queues[peer]]


@pytest.fixture
def node(random_policy):
    """Its policy's messages are float32."""
    return RadioUnderTest(random_policy[1])


def test_bad_messages_are_dropped_counted_by_cause_and_never_used(node):
    not_a_number = np.full(len(node.own_message.payload) // 4, np.nan, np.float32).tobytes()
    cases = {
        "malformed": [
            b"",
            b"\xc1",
            node.datagram(b""),
            node.message()[:-3],
            node.message(payload=b"1234"),
            node.message(exchange=2),
            node.beacon(1, NOW, position=(math.nan, 0)),
            node.beacon(1, NOW, fix=replace(AIRBORNE, height_m=math.inf)),
            node.datagram(wire.Resend(NOW, 0).to_bytes()),  # real time sends nothing again
        ],
        "oversized": [node.message(payload=bytes(5000)), node.datagram(split(bytes(2 << 20), 1000)[0])],
        "future": [node.message(tick=NOW + 2), node.beacon(1, 2**47)],
        "old": [node.message(tick=NOW - 3)],
        "other_policy": [node.message(policy="0" * 16)],
        "foreign": [node.message(fingerprint=1)],
        "stranger": [node.message(agent=0), node.message(agent=99)],
        "not_finite": [node.message(payload=not_a_number)],
    }
    node.deliver(node.beacon(1, NOW))
    for cause, datagrams in cases.items():
        assert node.deliver(*datagrams) == {cause: len(datagrams)}
    assert node.heard() == []
    assert node.deliver(node.message(agent=2), node.message(agent=2)) == {"repeated": 1}
    assert node.deliver(node.message(agent=2, boot=8)) == {}
    assert node.heard() == [(2, NOW)]


def test_a_split_message_is_used_only_once_every_part_has_come_in_any_order(node):
    first, *others = [node.datagram(part) for part in split(node.message()[IDENTITY_BYTES:], 40)]
    assert len(others) > 1
    assert node.deliver(*reversed(others), others[0]) == {}
    assert node.heard() == []
    assert node.deliver(first) == {}
    assert node.exchange()[0].payload == node.own_message.payload


def test_the_newest_young_message_of_each_neighbour_is_used(node):
    out_of_range = node.message(agent=2, position=(119.0, 100.0))
    node.deliver(node.message(tick=NOW - 2), node.message(tick=NOW + 1), out_of_range)
    assert node.heard() == [(1, NOW - 2)]
    node.deliver(node.message(tick=NOW - 1))
    assert node.heard() == [(1, NOW - 1)]
    node.begin_tick(NOW + 4)
    node.own_message = replace(node.own_message, tick=NOW + 4)
    node.deliver(node.beacon(1, NOW + 4))
    assert node.heard() == []


def test_a_peer_that_may_have_come_into_range_gets_the_message_although_its_beacon_was_lost(node):
    node.deliver(node.beacon(1, NOW, position=(120.0, 100.0)), node.beacon(2, NOW, position=(160.0, 100.0)))
    node.begin_tick(NOW + 1)
    node.own_message = replace(node.own_message, tick=NOW + 1)
    assert node.heard() == []
    assert isinstance(node.packets_sent_to(1)[-1], wire.MessagePacket)
    assert isinstance(node.packets_sent_to(2)[-1], wire.Beacon)


def test_a_late_beacon_of_the_last_episode_gives_no_position(node):
    node.begin_tick(NOW + 1, episode=1)
    node.deliver(node.beacon(1, NOW))
    assert node.peers.neighbours() == []


def test_a_member_with_another_policy_is_still_located_and_sets_the_clock(node):
    assert node.deliver(node.beacon(1, NOW + 7, elapsed=0.5), node.message(NOW + 7, policy="1" * 16)) == {
        "other_policy": 1
    }
    assert node.peers.neighbours() == [1]
    assert NOW + 7.5 <= node.clock_reading() < NOW + 7.9  # to run ahead would run away


def test_a_fix_crosses_the_wire_to_the_centimetre_and_its_speed_and_error_never_shrink():
    fix = Fix(-812.34, 4000.5, 47.5, True, False, 0.25, -47.3977123, 178.5456789, 1432.1, 12.341, 0.401)
    heard = wire.decode(wire.Beacon(2**39, (3.0, 4.0), 0.37, True, fix).to_bytes())
    assert (heard.tick, heard.position, heard.asks) == (2**39, (3, 4), True)
    assert 0.369 < heard.elapsed <= 0.37
    for name in Fix.__struct_fields__:
        assert getattr(heard.fix, name) == pytest.approx(getattr(fix, name), abs=1e-7 if "itude" in name else 0.01)
    assert heard.fix.speed_mps >= fix.speed_mps
    assert heard.fix.error_m >= fix.error_m


def test_the_radio_model_delivers_each_message_at_the_tick_that_it_gives(shipped):
    radio = Radio(loss=0.3, delay=0.5, seed=4)
    node = RadioUnderTest(shipped, radio=radio)
    arrived_at = {}
    node.radio.channel.subscribe(
        wire.MessagePacket, lambda _, packet: arrived_at.update({packet.tick: node.peers.tick})
    )
    ticks = range(NOW, NOW + 200)
    lost = 0
    for tick in range(ticks.start, ticks.stop + MAX_AGE_TICKS):
        node.begin_tick(tick)
        if tick in ticks:
            lost += node.deliver(node.message(tick)).get("radio", 0)
    delays = {sent: radio.ticks_late(1, 0, sent, 0) for sent in ticks}
    assert arrived_at == {sent: sent + delay for sent, delay in delays.items() if delay <= MAX_AGE_TICKS}
    assert lost == 200 - len(arrived_at)
    assert {0, 1, 2} < set(delays.values())


def test_no_frame_crashes_a_node_or_makes_it_use_a_bad_message(node):
    samples = [
        node.message(),
        node.beacon(2, NOW, asks=True, fix=AIRBORNE),
        node.beacon(2, NOW, fix=AIRBORNE, fingerprint=1),
        node.datagram(wire.Resend(NOW, 0).to_bytes()),
        node.datagram(wire.Relay((b"abcd", b"efgh"), True, b"sealed").to_bytes()),
        *(node.datagram(part) for part in split(node.message()[IDENTITY_BYTES:], 250)),
    ]
    node.begin_tick(NOW, AIRBORNE)
    causes = set()

    @given(st.sampled_from(samples), st.integers(0, 70), st.binary(min_size=1, max_size=4), st.binary())
    def check(sample, place, patch, noise):
        node.radio.clock.restart(time.monotonic() - NOW / SLOW_HZ)  # a patched beacon may have moved it
        patched = sample[:place] + patch + sample[place + len(patch) :]
        causes.update(node.deliver(patched, sample[:place], sample[:place] + noise, noise, node.datagram(noise)))
        node.begin_tick(NOW, AIRBORNE)
        for message in node.exchange():
            assert len(message.payload) == len(node.own_message.payload)
            assert np.isfinite(np.frombuffer(message.payload, np.float32)).all()
        for sighting in [*node.peers.sightings.values(), *node.peers.foreign_sightings.values()]:
            assert math.isfinite(sighting.time_s + sighting.fix.x_m + sighting.fix.y_m + sighting.fix.height_m)

    check()
    assert causes >= {"malformed", "foreign", "other_policy", "future", "repeated"}


FOREIGN_SWARMS = {
    "another rate": lambda swarm: replace(swarm, rate_hz=20),
    "another map": lambda swarm: replace(swarm, map=replace(swarm.map, heading_deg=1.0)),
    "no map": lambda swarm: replace(swarm, map=None),
    "fewer members": lambda swarm: replace(swarm, members=swarm.members[:2]),
    "members in another order": lambda swarm: replace(swarm, members=swarm.members[::-1]),
    "other groups": lambda swarm: replace(swarm, members=tuple(replace(each, group=1) for each in swarm.members)),
    "other keys": lambda swarm: replace(swarm, members=tuple(replace(each, key="k") for each in swarm.members)),
}


@pytest.mark.parametrize("difference", FOREIGN_SWARMS)
def test_a_foreign_node_is_only_there_to_be_avoided(shipped, difference):
    node = RadioUnderTest(shipped, map=MAP)
    fingerprint = swarm_fingerprint(FOREIGN_SWARMS[difference](node.swarm))
    beacon = node.beacon(1, 10**6, asks=True, fix=AIRBORNE, fingerprint=fingerprint)
    before_s = time.monotonic()
    assert node.deliver(beacon, node.message(fingerprint=fingerprint)) == {"foreign": 2}
    assert node.clock_reading() < NOW + 1
    assert node.heard() == []
    assert node.peers.neighbours() == node.peers.answering() == node.peers.take_new_boots() == []
    assert node.peers.position(1) == FAR_AWAY
    assert node.peers.sightings == {}
    assert node.peers.foreign_sightings[7].fix == AIRBORNE
    assert before_s <= node.peers.foreign_sightings[7].time_s <= time.monotonic()


def test_boards_of_one_swarm_may_differ_in_their_policy_paths_back_end_and_addresses():
    members = (Member("udp://127.0.0.1:1", "a"), Member("udp://127.0.0.1:2", "b"))
    swarm = Swarm(1, "a.covey", None, members, 10, map=MAP)
    moved = tuple(replace(member, address=member.address + "0", autopilot="/dev/ttyS0") for member in members)
    other = replace(swarm, policy="b.covey", record="records", backend="tensorrt", members=moved, rate_hz=10.0)
    assert swarm_fingerprint(other) == swarm_fingerprint(swarm)


def test_a_foreign_uav_is_told_where_this_one_is_at_every_tick(shipped):
    node = RadioUnderTest(shipped, rate_hz=10, map=MAP)
    node.deliver(node.beacon(0, 5, asks=True, fix=AIRBORNE, fingerprint=1))  # its number means nothing here
    ticks = list(range(NOW + 1, NOW + 3 * MAX_UNANSWERED))
    for tick in ticks:
        node.begin_tick(tick, AIRBORNE)
    assert [beacon.tick for beacon in node.packets_sent_to(2) if beacon.fix == AIRBORNE] == ticks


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
