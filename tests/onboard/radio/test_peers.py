"""The swarm's clock and the table of peers, with no sockets."""

import itertools
import math

import numpy as np
import pytest

from covey.onboard.node.vehicle import Sensing
from covey.onboard.radio.clock import SwarmClock
from covey.onboard.radio.peers import PeerTable


def test_a_clock_follows_only_those_ahead():
    clock = SwarmClock(10, now_s=5.0)
    clock.follow(3.0, now_s=6.0)
    assert clock.ticks(6.0) == pytest.approx(10)
    clock.follow(700.5, now_s=6.0)
    assert clock.ticks(6.1) == pytest.approx(701.5)
    assert clock.time_s(702) == pytest.approx(6.15)


def wandering_cells(agents, ticks, seed):
    """Each tick's cells of UAVs that fly at top speed, and turn round at the map's edge."""
    random = np.random.default_rng(seed)
    places = random.uniform(0, 200, (agents, 2))
    headings = random.uniform(0, 2 * np.pi, agents)
    for _ in range(ticks):
        places = (places + 4 * np.stack([np.cos(headings), np.sin(headings)], 1)).clip(0, 200)
        at_edge = ((places == 0) | (places == 200)).any(1)
        headings += random.normal(0, 0.2, agents) + np.where(at_edge, np.pi, 0)
        yield [tuple(cell) for cell in places.astype(int).tolist()]


@pytest.mark.parametrize("seed", range(5))
def test_no_neighbour_is_found_late_and_far_peers_are_asked_rarely(shipped, seed):
    spec = shipped.manifest.world
    agents = range(12)
    tables = [PeerTable(spec, agent, len(agents), rate_hz=20) for agent in agents]
    far_pairs = far_requests = meetings = 0
    for tick, cells in enumerate(wandering_cells(len(agents), 200, seed)):
        for table, cell in zip(tables, cells, strict=True):
            table.begin_tick(tick, Sensing(0, tick, cell, None))
        asked = [table.choose_peers_to_ask() for table in tables]
        awaited = [set(table.awaited) for table in tables]
        for agent, peer in itertools.permutations(agents, 2):
            distance = math.dist(cells[agent], cells[peer])
            assert distance > spec.r_com or peer in awaited[agent]
            if distance > 80:
                far_pairs += 1
                far_requests += peer in asked[agent]
            if peer in asked[agent]:
                tables[peer].update_position(agent, tick, cells[agent])
                tables[agent].update_position(peer, tick, cells[peer])
        for agent in agents:
            truth = {peer for peer in agents if peer != agent and math.dist(cells[agent], cells[peer]) <= spec.r_com}
            assert set(tables[agent].neighbours()) == truth
            assert not tables[agent].awaited
            meetings += len(truth)
    assert meetings > 100
    assert far_requests < 0.06 * far_pairs


def test_a_pair_that_has_fallen_silent_tries_at_every_tick_and_after_long_only_now_and_then(shipped):
    tables = [PeerTable(shipped.manifest.world, agent, 2, rate_hz=10) for agent in (0, 1)]
    requests = []
    for tick in range(400):
        for agent, table in enumerate(tables):
            table.begin_tick(tick, Sensing(0, tick, (5, 5), None))
            if tick == 0:
                table.update_position(1 - agent, tick, (5, 5))
        requests.append(sum(len(table.choose_peers_to_ask()) for table in tables))
    assert set(requests[10:300]) == {1}
    assert sum(requests[350:]) == 2 * 10
    assert tables[0].answering() == []
