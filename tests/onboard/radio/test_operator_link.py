"""The ground station and the nodes' end of its link, on a simulated medium."""

import itertools
import random
import threading
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace
from radio_bench import Air, key_pair, keyed_swarm
from shell import wait_for

from covey.deploy import ground_station
from covey.deploy.ground_station import Call, GroundStation
from covey.onboard.node import radio_orders
from covey.onboard.node.radio_orders import RadioOrders
from covey.onboard.radio import operator_link, operator_wire
from covey.onboard.radio.keys import raw_key
from covey.onboard.radio.operator_link import OperatorLink
from covey.onboard.radio.operator_wire import Answer, Request
from covey.onboard.radio.transport import GROUND_STATION
from covey.onboard.radio.wire import KEY_ID_BYTES
from covey.onboard.safety.orders import Order, OrderResult

HOLD = Request("hold")
PATIENCE_S = 15


class SimulatedService:
    def __init__(self):
        self.orders = []
        self.may_finish = threading.Event()
        self.may_finish.set()

    def order(self, order, assumed_clear=()):
        self.orders.append((order, *assumed_clear))
        self.may_finish.wait()
        return OrderResult(True, f"Did {order.value}.", (2,) if order is Order.LAND else ())

    def status(self):
        return {"health": {}, "noise": random.Random(0).randbytes(600)}


class Fleet:
    def __init__(self, policy, folder, members, mtu_bytes=1200, foreign=()):
        self.swarm = keyed_swarm(members)
        self.air = Air(mtu_bytes)
        self.keys = [raw_key(member.key) for member in self.swarm.members]
        self.services = [SimulatedService() for _ in range(members)]
        key_ids = [key[:KEY_ID_BYTES] for key in self.keys]
        for agent, service in enumerate(self.services):
            radio = self.air.boot(replace(self.swarm, rate_hz=1) if agent in foreign else self.swarm, policy, agent)
            orders = RadioOrders(service, key_ids, folder, None)
            OperatorLink(radio.links, radio.channel, raw_key(key_pair("station").public), orders.answer)

    def station(self, name="station"):
        return GroundStation(self.air.transport(GROUND_STATION), raw_key(key_pair(name).secret), self.keys)

    def ask(self, request, agents=None):
        call = Call(self.station(), agents or range(len(self.services)), request)
        call.run(PATIENCE_S)
        return call.replies

    def orders(self):
        return [service.orders for service in self.services]


@pytest.fixture
def fleet(shipped, tmp_path):
    return Fleet(shipped, tmp_path, 3)


def test_an_order_is_repeated_until_answered_and_carried_out_once(shipped, tmp_path):
    fleet = Fleet(shipped, tmp_path, 20)
    chance = random.Random(0)
    fleet.air.loses = lambda sender, receiver: chance.random() < 0.3
    replies = fleet.ask(HOLD)
    assert [reply.result for reply in replies.values()] == [{"done": True, "words": "Did hold.", "blocked_by": []}] * 20
    assert fleet.orders() == [[(Order.HOLD,)]] * 20


@pytest.mark.parametrize("foreign", [(), (1,)], ids=["one release", "a mixed fleet"])
def test_uavs_pass_an_order_and_a_long_status_along_a_chain_of_small_lossy_links(shipped, tmp_path, foreign):
    fleet = Fleet(shipped, tmp_path, 4, mtu_bytes=250, foreign=foreign)
    chain = [GROUND_STATION, 0, 1, 2, 3]
    chance = random.Random(0)
    in_range = {*itertools.pairwise(chain), *itertools.pairwise(chain[::-1])}
    fleet.air.loses = lambda *link: link not in in_range or chance.random() < 0.05
    replies = fleet.ask(HOLD, agents=[1, 2, 3])
    assert {agent: reply.relays for agent, reply in replies.items()} == {1: (0,), 2: (0, 1), 3: (0, 1, 2)}
    assert fleet.orders() == [[], *[[(Order.HOLD,)]] * 3]
    assert len(fleet.ask(Request("status"))[3].result["noise"]) == 600


def test_a_landing_names_uavs_by_their_keys(fleet):
    (reply,) = fleet.ask(Request("land", (fleet.keys[1][:KEY_ID_BYTES], b"none")), [0]).values()
    assert fleet.orders()[0] == [(Order.LAND, 1)]
    assert reply.result["blocked_by"] == [fleet.keys[2][:KEY_ID_BYTES]]


@pytest.mark.parametrize("name", [2, "outsider"], ids=["a member", "an outsider"])
def test_no_other_key_gives_orders(fleet, name, monkeypatch):
    monkeypatch.setattr(ground_station, "REACH_REPEATS", 1)
    call = Call(fleet.station(name), [0, 1], HOLD)
    call.run(0.2)
    assert [reply.reached_s for reply in call.replies.values()] == [None, None]
    assert fleet.orders() == [[], [], []]


def test_a_replayed_order_is_not_carried_out_again_even_after_a_restart(fleet, shipped, tmp_path):
    fleet.ask(Request("start"))
    recorded = [(receiver, datagram) for sender, receiver, datagram in fleet.air.sent if sender == GROUND_STATION]
    rebooted = Fleet(shipped, tmp_path, 3)
    for each in fleet, rebooted:
        for receiver, datagram in recorded:
            each.air.queues[receiver].append(datagram)
        each.air.settle()
    fleet.ask(HOLD)
    rebooted.ask(HOLD)
    assert fleet.orders() == [[(Order.START,), (Order.HOLD,)]] * 3
    assert rebooted.orders() == [[(Order.HOLD,)]] * 3


def held_back_order(fleet, request):
    """The datagram of an order to agent 0, whose handshake has got through and which itself has not."""
    call = Call(fleet.station(), [0], request)
    call._send_frame(0, b"", [()])
    while datagram := call._transport.receive(0):
        call._receive(datagram, ())
    return call._contacts[0].link.seal(operator_wire.encode(request))[-1]


def test_an_order_that_is_held_back_is_not_carried_out_after_a_later_one(fleet):
    start = held_back_order(fleet, Request("start"))
    hold = held_back_order(fleet, HOLD)
    fleet.ask(Request("land"), [0])
    fleet.air.queues[0] += [start, hold]
    fleet.air.settle()
    wait_for(lambda: len(fleet.orders()[0]) > 1)
    assert fleet.orders()[0] == [(Order.LAND,), (Order.HOLD,)]  # a hold is never refused


def test_an_order_that_is_held_back_for_long_is_not_carried_out(shipped, tmp_path, monkeypatch):
    monkeypatch.setattr(operator_link, "SESSION_LIFE_S", 0.2)
    fleet = Fleet(shipped, tmp_path, 1)
    start = held_back_order(fleet, Request("start"))
    time.sleep(0.25)
    fleet.air.radios[0].health.dropped.clear()
    fleet.air.radios[0].channel.deliver(start)
    assert fleet.air.radios[0].health.dropped == {"replayed": 1}
    assert fleet.orders() == [[]]


def test_a_hold_does_not_wait_behind_another_commands_order(fleet):
    fleet.services[0].may_finish.clear()
    start = held_back_order(fleet, Request("start"))
    hold = held_back_order(fleet, HOLD)
    fleet.air.queues[0] += [start, hold]
    fleet.air.settle()
    wait_for(lambda: len(fleet.orders()[0]) == 2)
    fleet.services[0].may_finish.set()


def test_a_start_that_is_confirmed_and_never_committed_is_recalled(fleet, monkeypatch):
    fleet.ask(Request("confirm"), [0])
    assert fleet.ask(Request("commit"), [0])[0].result["done"]
    monkeypatch.setattr(radio_orders, "COMMIT_WITHIN_S", 0.05)
    fleet.ask(Request("confirm"), [1])
    wait_for(lambda: len(fleet.orders()[1]) == 2)
    assert fleet.orders()[:2] == [[(Order.CONFIRM,)], [(Order.CONFIRM,), (Order.RECALL,)]]
    assert not fleet.ask(Request("commit"), [1])[1].result["done"]


@given(st.sampled_from([Request("land", (b"abcd",)), Answer({"done": True})]), st.integers(0, 30), st.binary())
def test_no_frame_crashes_the_parser(packet, place, noise):
    frame = operator_wire.encode(packet)
    assert operator_wire.decode(frame, type(packet)) == packet
    for kind in Request, Answer:
        assert isinstance(operator_wire.decode(frame[:place] + noise, kind), kind | None)
