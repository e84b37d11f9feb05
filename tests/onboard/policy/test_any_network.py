"""The runtime follows the manifest. These tests fly a network that has nothing in common with HGRN."""

from itertools import compress

import numpy as np
import pytest
from handmade_policy import HandmadeNetwork
from toy_worlds import Mixed

from covey.export.verify import Mismatch, pack_verified
from covey.onboard import CoveyError, Message
from covey.onboard.policy.bench import bench
from covey.onboard.policy.in_process import fly_tick
from covey.onboard.radio.model import Radio
from covey.sim_bridge.batched import BatchedSwarm
from covey.sim_bridge.episodes import first_tick


@pytest.fixture(scope="module")
def network():
    return HandmadeNetwork(Mixed().spec, ["sample"] * 3)


@pytest.fixture(scope="module")
def policy(network):
    return network.policy()


def test_pilots_compute_the_whole_network_in_swarms_of_any_size(network):
    trials = [network.trial(np.arange(agents) % 3, seed=agents) for agents in (1, 2, 7, 40)]
    assert pack_verified(network.spec, network.stages(), trials, choice="sample").gap < 1e-5


def test_nothing_is_packed_if_one_score_differs_or_a_group_is_never_tried(network):
    wrong = network.trial([0, 1, 2])
    wrong.ticks[5].scores[1][0] += 0.01
    with pytest.raises(Mismatch, match="Agent 1's pilot differs") as caught:
        pack_verified(network.spec, network.stages(), [network.trial([0, 1, 2]), wrong], choice="sample")
    assert (caught.value.trial, caught.value.tick, caught.value.agent) == (1, 5, 1)
    with pytest.raises(CoveyError, match="No trial has an agent of the group c"):
        pack_verified(network.spec, network.stages(), [network.trial([0, 1])], choice="sample")


def test_every_state_advances_only_in_decide_and_is_in_the_snapshot(policy):
    pilot = policy.pilot()
    pilot.run_tick([1, 2, 3], [[], [], []])
    saved = pilot.save()
    assert np.frombuffer(saved.memory, "<f4").all() and len(saved.memory) == 32
    pilot.observe([3, 2, 1])  # the first stage works out one of the next states
    assert pilot.save() == saved
    twin = policy.pilot()
    twin.restore(saved)
    first, second = (each.run_tick([0, 1, 0], [[], [], []]).scores for each in (pilot, twin))
    np.testing.assert_array_equal(first, second)


def test_attention_is_empty_for_an_exchange_that_reports_none(policy):
    message = policy.pilot(1).observe([1, 0, 0])
    attention = policy.pilot(0).run_tick([0, 1, 0], [[message], [], []], attention=True).attention
    assert attention[0][0] + attention[0][1] == pytest.approx(1)
    assert attention[1:] == ({}, {})


def test_a_message_of_an_unknown_group_is_refused(policy):
    with pytest.raises(CoveyError, match="of group 3, and this policy has only 3"):
        policy.pilot().run_tick([0, 1, 0], [[Message(policy.id, 1, 3, 0, 0, bytes(16))], [], []])


def test_a_batch_gives_exactly_what_separate_pilots_give(policy):
    world = Mixed()
    episodes = range(3)
    world.reset(5, episodes)
    swarm = BatchedSwarm(policy, world, episodes, Radio(seed=5))
    teams = [[policy.pilot(agent, seed=5) for agent in range(6)] for _ in episodes]
    for step in range(world.spec.steps):
        actions = swarm.act()
        for episode, pilots in enumerate(teams):
            links = world.neighbours()[episode] & ~np.eye(6, dtype=bool)
            observations = [world.observe()[episode, pilot.agent, : pilot.inputs] for pilot in pilots]
            for pilot in pilots:
                pilot.tick = first_tick(episode, world.spec.steps) + step
            decisions, _ = fly_tick(
                pilots, observations, lambda agent, _, sent, links=links: list(compress(sent, links[agent]))
            )
            in_batch = [row.tolist() for scores in swarm.scores for row in scores[episode]]
            assert [decision.scores.tolist() for decision in decisions] == in_batch
            assert [decision.action for decision in decisions] == actions[episode].tolist()
        world.step(actions)


def test_bench_times_each_stage(policy, tmp_path):
    (tmp_path / "a.covey").write_bytes(policy.file.content)
    report = bench(tmp_path / "a.covey", "onnxruntime", rate_hz=1000, ticks=1, progress=lambda done: None)
    assert list(report.results[0].timings[0].stages) == ["observe", "relay 1", "relay 2", "decide"]
    assert np.subtract(report.message_bytes, report.message_bytes[1]).tolist() == [12, 0, 12]
