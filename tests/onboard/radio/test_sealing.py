"""Sealed links: who can read a datagram, who can pass for whom, and what a replay changes."""

import itertools
import random
import time

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace
from radio_bench import Air, key_pair, keyed_swarm

from covey.onboard.node.vehicle import Fix
from covey.onboard.radio import secure_link, session
from covey.onboard.radio.airtime import IP_AND_UDP_BYTES, airtime
from covey.onboard.radio.drops import DropCause
from covey.onboard.radio.identity import Identity
from covey.onboard.radio.keys import raw_key
from covey.onboard.radio.secure_link import OwnKey, SecureLink
from covey.onboard.radio.sizes import HEADER_BYTES, HINT_BYTES

SWARM = keyed_swarm(3)
AIRBORNE = Fix(1.0, 2.0, 10.0, airborne=True, node_in_control=True)


@pytest.fixture(autouse=True)
def no_pause_between_handshakes(monkeypatch):
    for name in "RETRY_S", "PROMPTED_RETRY_S":
        monkeypatch.setattr(secure_link, name, 0)
    monkeypatch.setattr(secure_link, "WAITING_S", 60)


@pytest.fixture
def air(shipped):
    air = Air()
    for agent in range(3):
        air.boot(SWARM, shipped, agent)
    air.tick(0)
    return air


def exchange(air, policy, tick):
    """Fly a tick's first exchange. Returns the senders whose fresh messages each node has."""
    air.tick(tick, AIRBORNE)
    messages = {place: policy.pilot(place).observe(np.ones(1613), tick=tick) for place in air.radios}
    for _ in range(2):
        heard = {
            place: radio.exchange.send_and_collect(messages[place], time.monotonic())
            for place, radio in air.radios.items()
        }
        air.settle()
    return {place: sorted(each.sender for each in found if each.tick == tick) for place, found in heard.items()}


EVERYONE = {0: [1, 2], 1: [0, 2], 2: [0, 1]}


def state(radio):
    """All that a datagram could change in a node, but for its counts of what it has dropped and sent."""
    sessions = [link.session for link in radio.links._links.values()]
    peers = radio.peers
    inbox = repr(radio.exchange._inbox._entries)
    return (
        sessions,
        radio.clock.time_s(0),
        dict(peers._locations),
        dict(peers.sightings),
        dict(peers._unanswered),
        inbox,
    )


def test_members_exchange_messages_that_nobody_else_can_read(air, shipped):
    assert exchange(air, shipped, 1) == EVERYONE
    payload = shipped.pilot(0).observe(np.ones(1613)).payload
    assert not any(payload[:16] in datagram for _, _, datagram in air.sent)


@pytest.mark.parametrize("restarted", [(), (0,), (1,), (0, 1, 2)], ids=str)
def test_nothing_that_was_ever_sent_changes_a_node_if_it_comes_again(air, shipped, restarted):
    exchange(air, shipped, 40)
    air.loses = lambda sender, receiver: bool(restarted)  # what a restart overtakes must not count later either
    exchange(air, shipped, 41)
    air.loses = lambda sender, receiver: False
    for agent in restarted:
        air.boot(SWARM, shipped, agent)  # even with the same boot id
    tick = 0 if len(restarted) == 3 else 42
    air.tick(tick)
    assert exchange(air, shipped, tick + 1) == EVERYONE

    recorded = [(sender, receiver, datagram) for sender, receiver, datagram in air.sent]
    if len(restarted) == 1:
        recorded = [each for each in recorded if restarted[0] in each[:2]]
    before = [state(radio) for radio in air.radios.values()]
    for (_, _, datagram), receiver in itertools.product(recorded, air.radios):  # also reflected, and to a third node
        air.queues[receiver].append(datagram)
        air.settle()
    assert [state(radio) for radio in air.radios.values()] == before
    assert air.radios[0].health.dropped["replayed"] > 0
    assert exchange(air, shipped, tick + 2) == EVERYONE


def test_a_recorded_flight_means_nothing_to_a_node_that_has_just_booted_alone(air, shipped):
    exchange(air, shipped, 1000)
    recorded = [datagram for _, receiver, datagram in air.sent if receiver == 0]
    alone = Air()
    radio = alone.boot(SWARM, shipped, 0)
    alone.tick(0)
    before = state(radio)
    for datagram in recorded:
        radio.channel.deliver(datagram)
    assert state(radio) == before
    assert radio.peers.answering() == []


def test_no_key_and_nonce_are_used_twice_across_restarts(air, shipped):
    """Equal frames under one key and nonce would give equal datagrams."""
    for _ in range(5):
        for agent in range(3):
            air.boot(SWARM, shipped, agent)
        air.tick(0)
        exchange(air, shipped, 1)
    bodies = [datagram[HEADER_BYTES : HEADER_BYTES + 12] for _, _, datagram in air.sent]
    assert len(set(bodies)) == len(bodies) > 100


def test_a_member_cannot_pass_for_another(air, shipped):
    """Agent 2 has a swarm file that lists its own key in the place of agent 1's."""
    first, second, third = SWARM.members
    swapped = replace(SWARM, members=(first, replace(second, key=third.key), replace(third, key=second.key)))
    del air.radios[1]
    air.boot(SWARM, shipped, 0)
    impostor = air.boot(swapped, shipped, 1, keys=key_pair(2), place=2)
    impostor.links.own.identity = replace(air.radios[0].links.identity, agent=1)
    air.tick(1)
    assert air.radios[0].peers.answering() == [2]

    air.sent.clear()
    air.tick(2)
    hint = raw_key(second.key)[:HINT_BYTES]
    forged = [hint + datagram[HINT_BYTES:] for sender, receiver, datagram in air.sent if (sender, receiver) == (2, 0)]
    air.queues[0] += forged
    air.settle()
    assert air.radios[0].health.dropped["unauthentic"] >= len(forged) > 0
    assert air.radios[0].peers.answering() == [2]


def test_an_unlisted_key_is_neither_heard_nor_told_anything(air, shipped):
    outsider = replace(SWARM.members[1], key=key_pair("outsider").public.decode())
    theirs = replace(SWARM, members=(SWARM.members[0], outsider, SWARM.members[2]))
    for agent in 0, 2:
        air.boot(SWARM, shipped, agent)
    intruder = air.boot(theirs, shipped, 1, keys=key_pair("outsider"))
    air.tick(1)
    assert exchange(air, shipped, 2) == {0: [2], 1: [], 2: [0]}
    assert not intruder.peers.sightings
    assert not intruder.peers.foreign_sightings

    air.boot(SWARM, shipped, 1)  # and the link is not spoilt
    air.tick(3)
    assert exchange(air, shipped, 4) == EVERYONE


def test_a_member_of_another_swarm_with_the_same_keys_is_only_avoided(air, shipped):
    foreign = air.boot(replace(SWARM, rate_hz=0.02), shipped, 1, boot=9)
    air.tick(1, AIRBORNE)
    assert exchange(air, shipped, 2) == {0: [2], 1: [], 2: [0]}
    assert air.radios[0].peers.foreign_sightings[9].fix == AIRBORNE
    assert foreign.peers.foreign_sightings


def test_no_damaged_or_random_datagram_changes_a_node(air, shipped):
    air.loses = lambda sender, receiver: True
    exchange(air, shipped, 1)
    samples = [datagram for _, receiver, datagram in air.sent if receiver == 0]
    radio = air.radios[0]
    before = state(radio)

    @given(st.sampled_from(samples), st.integers(0, 1 << 16), st.integers(1, 255), st.binary(min_size=1, max_size=200))
    def check(sample, place, change, noise):
        place %= len(sample)
        flipped = sample[:place] + bytes([sample[place] ^ change]) + sample[place + 1 :]
        damaged = [flipped, sample[:place], sample + noise, noise, sample[:HEADER_BYTES] + noise]
        radio.health.dropped = {}
        for datagram in damaged:
            radio.channel.deliver(datagram)
        assert radio.health.dropped == {"unauthentic": len(damaged)}
        assert state(radio) == before

    check()


def new_link(own, peer):
    return SecureLink(OwnKey(raw_key(key_pair(own).secret), Identity(own, 1)), peer, raw_key(key_pair(peer).public))


def carry(links, receiver, datagrams):
    """Deliver datagrams and all that answers them. Returns the frames that the receiver has opened."""
    frames = []
    for datagram in datagrams:
        opened = links[receiver].open(datagram)
        prompted = links[receiver].prompt() if opened.cause else []
        frames += [opened.frame] if opened.frame else []
        carry(links, 1 - receiver, [*opened.replies, *prompted])
    return frames


@pytest.mark.parametrize("seed", range(30))
def test_a_link_recovers_from_any_loss_reordering_replay_and_restart(seed, monkeypatch):
    monkeypatch.setattr(secure_link, "UNCONFIRMED_S", 0)
    chance = random.Random(seed)
    links = [new_link(0, 1), new_link(1, 0)]
    recorded = []
    opened_frames = []
    for number in range(150):
        side = chance.randrange(2)
        if chance.random() < 0.05:
            links[side] = new_link(side, 1 - side)
        elif chance.random() < 0.3 or not recorded:
            recorded += [(1 - side, datagram) for datagram in links[side].seal(b"%d" % number)]
        else:
            receiver, datagram = chance.choice(recorded[-chance.choice([2, 5, 100]) :])
            opened = links[receiver].open(datagram)
            opened_frames += [opened.frame] if opened.frame else []
            recorded += [(1 - receiver, reply) for reply in [*opened.replies, *links[receiver].prompt()]]
    assert len(set(opened_frames)) == len(opened_frames)

    for side in 0, 1:
        carry(links, 1 - side, links[side].seal(b"perhaps lost"))
    for side in 0, 1:
        assert carry(links, 1 - side, links[side].seal(b"heard")) == [b"heard"]


def test_reordered_datagrams_open_once_and_the_gaps_give_the_loss():
    links = [new_link(0, 1), new_link(1, 0)]
    carry(links, 1, links[0].seal(b"first"))
    too_old, *datagrams = [links[0].seal(b"frame")[0] for _ in range(session.WINDOW_DATAGRAMS + 1)]
    arriving = [datagram for number, datagram in enumerate(datagrams) if number % 4]
    random.Random(0).shuffle(arriving)
    assert all(links[1].open(datagram).frame == b"frame" for datagram in arriving)
    assert {links[1].open(datagram).cause for datagram in [too_old, *arriving]} == {DropCause.REPLAYED}
    assert links[1].session.loss() == 0.25


def test_a_session_whose_count_has_run_out_is_replaced(monkeypatch):
    monkeypatch.setattr(session, "LAST_COUNT", 5)
    links = [new_link(0, 1), new_link(1, 0)]
    sessions = set()
    for _ in range(20):
        datagrams = links[0].seal(b"frame")
        assert all(int.from_bytes(each[HINT_BYTES:HEADER_BYTES], "little") <= 5 for each in datagrams)
        carry(links, 1, datagrams)
        sessions.add(links[1].session)
    assert len(sessions) == 4


@pytest.mark.parametrize("mtu_bytes", [100, 1200])
def test_the_airtime_of_a_policy_is_what_its_node_sends(random_policy, mtu_bytes):
    policy = random_policy[1]
    air = Air(mtu_bytes)
    radios = [air.boot(keyed_swarm(2), policy, agent) for agent in (0, 1)]
    air.tick(0)
    air.sent.clear()
    pilot = policy.pilot(0)
    for message in pilot.observe(np.ones(1613)), pilot.relay([]):
        radios[0].exchange.send_and_collect(message, time.monotonic())
    sizes = [len(datagram) for _, _, datagram in air.sent]
    total_bytes = sum(sizes) + IP_AND_UDP_BYTES * len(sizes)
    expected = (len(sizes), total_bytes, total_bytes * 80 / 1000, max(sizes))
    assert airtime(policy.manifest.message_bytes, 10, mtu_bytes) == pytest.approx(expected)
