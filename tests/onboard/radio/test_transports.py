"""The radio on a transport other than ZeroMQ's, which needs only the contract's two methods."""

import time
from collections import deque

import numpy as np

from covey.onboard.node.swarm_file import Member, Swarm
from covey.onboard.node.vehicle import Health, Sensing
from covey.onboard.policy.message import Message
from covey.onboard.radio import wire
from covey.onboard.radio.lossy_transport import LossyTransport
from covey.onboard.radio.model import MAX_AGE_TICKS, Radio
from covey.onboard.radio.node_radio import NodeRadio


class InMemoryTransport:
    def __init__(self, queues, agent):
        self.queues = queues
        self.agent = agent

    def send(self, peer, frame):
        self.queues[peer].append(frame)
        return True

    def receive(self, timeout_s):
        queue = self.queues[self.agent]
        return queue.popleft() if queue else None


def test_two_radios_meet_and_exchange_messages_over_any_transport(shipped):
    swarm = Swarm(1, "", None, (Member("a"), Member("b")), rate_hz=0.01)
    queues = [deque(), deque()]
    radios = [NodeRadio(InMemoryTransport(queues, agent), swarm, shipped, agent, agent, Health()) for agent in (0, 1)]
    messages = [shipped.pilot(agent).observe(np.zeros(1613)) for agent in (0, 1)]
    deadline_s = time.monotonic() + 60
    for radio in radios:
        radio.find_neighbours(0, Sensing(0, 0, (5, 5), None), deadline_s)
    assert radios[1].exchange.send_and_collect(messages[1], deadline_s) == []
    radios[0].channel.listen(lambda: False, deadline_s)
    assert radios[0].exchange.send_and_collect(messages[0], deadline_s) == [messages[1]]


def test_the_lossy_transport_delivers_each_frame_at_the_tick_that_the_model_gives():
    radio = Radio(loss=0.3, delay=0.5, seed=4)
    queue = deque()
    health = Health()
    tick = 0
    transport = LossyTransport(InMemoryTransport([queue], 0), radio, 0, lambda: tick, health)
    arrived_at = {}
    for tick in range(200 + MAX_AGE_TICKS):
        if tick < 200:
            queue.append(wire.encode(wire.MessagePacket(7, (0, 0), Message("id", 1, 0, tick, 0, b""))))
        while frame := transport.receive(60):
            arrived_at[wire.decode(frame).message.tick] = tick
    delays = {sent: radio.ticks_late(1, 0, sent, 0) for sent in range(200)}
    assert arrived_at == {sent: sent + delay for sent, delay in delays.items() if delay <= MAX_AGE_TICKS}
    assert health.dropped == {"radio": 200 - len(arrived_at)}
    assert {0, 1, 2} < set(delays.values())
