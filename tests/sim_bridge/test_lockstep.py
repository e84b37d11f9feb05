import json
import os
import signal
import tempfile
from pathlib import Path

import numpy as np
import psutil
import pytest
from policies import torch_episode, untrained
from shell import alive, covey_json, nodes_of, start, wait_for
from tapped_swarm import TappedSwarm
from toy_worlds import Mixed, Placed, Tethered

from covey.onboard.policy.fastest import load_for_flight
from covey.onboard.policy.world_spec import HOLD
from covey.onboard.radio import wire
from covey.onboard.radio.model import Radio
from covey.onboard.record.reader import read_node, read_world
from covey.onboard.record.schema import node_folder
from covey.sim_bridge import bridge
from covey.sim_bridge.bridge_flight import fly_on_bridge, play_world
from covey.sim_bridge.scoring import play_episodes

DRIFTERS = [(0.5, 0.5), (0.55, 0.5), (0.5, 0.56), (0.58, 0.57), (0.44, 0.45)]


def neighbour_counts(policies, new_world, episodes, radio, out):
    """Fly, check every node against the torch network and against `eval`, and return [agents, ticks]."""
    network, policy = policies
    flight, agents = fly_on_bridge(policy, new_world(), episodes, radio, out=out), new_world().spec.agents
    records = [[step.record for step in read_node(node_folder(out, agent))] for agent in range(agents)]
    for episode in range(episodes):
        scores, actions = torch_episode(network, policy.manifest, new_world(), episode, radio)
        for agent, its in enumerate(records):
            flown = [record for record in its if record.episode == episode]
            assert [record.action for record in flown] == actions[:, agent].tolist()
            ours = [np.frombuffer(record.scores, "<f4") for record in flown]
            np.testing.assert_allclose(ours, [step[agent] for step in scores], atol=1e-4)
    np.testing.assert_allclose(
        flight.scores["reward"], play_episodes(policy, new_world, episodes, radio)["reward"], rtol=1e-9
    )
    return np.array([[len(record.heard[0]) for record in its] for its in records])


def test_one_uav_gives_the_networks_scores_and_actions(random_policy, tmp_path):
    assert not neighbour_counts(random_policy, lambda: Placed([(0.5, 0.5)], 100), 1, Radio(), tmp_path).any()


def test_neighbours_that_come_and_go_and_a_uav_with_none(random_policy, tmp_path):
    counts = neighbour_counts(
        random_policy, lambda: Placed([*DRIFTERS, (5, 5)] / np.float64(5), 100, size=1000), 2, Radio(seed=3), tmp_path
    )
    assert not counts[-1].any()
    assert (np.diff(counts[:, :100]) > 0).any() and (np.diff(counts[:, :100]) < 0).any()


def test_forty_uavs_in_one_cell(random_policy, tmp_path):
    counts = neighbour_counts(random_policy, lambda: Placed([(0.5, 0.5)] * 40, 12), 1, Radio(), tmp_path)
    assert (counts[:, 0] == 39).all()


def test_nodes_eval_and_training_lose_and_delay_the_same_messages(random_policy, tmp_path):
    radio = Radio(loss=0.3, burst=2, delay=0.3, partition=0.5, seed=1)
    assert neighbour_counts(random_policy, lambda: Placed(DRIFTERS, 60), 2, radio, tmp_path).any()


def test_lockstep_never_waits_for_a_lost_message(random_policy, tmp_path):
    assert not neighbour_counts(random_policy, lambda: Tethered(DRIFTERS[:2], 400), 1, Radio(loss=1), tmp_path).any()


def test_three_groups_fly_as_their_network(mixed_policy, tmp_path):
    assert neighbour_counts(mixed_policy, Mixed, 2, Radio(loss=0.2), tmp_path).any()


def test_messages_go_only_to_neighbours_and_never_through_the_bridge(random_policy, monkeypatch):
    frames, world = [], Placed(DRIFTERS, 60)
    decode, encode = bridge.decode_from_node, bridge.encode
    monkeypatch.setattr(bridge, "decode_from_node", lambda frame: (frames.append(frame), decode(frame))[1])
    monkeypatch.setattr(bridge, "encode", lambda said: (frames.append(encode(said)), frames[-1])[1])
    with TappedSwarm(random_policy[1], 5) as rig:
        for agent in range(5):
            rig.start(agent)
        play_world(rig.bridge, rig.swarm, world, 1)
        truth = [record for _, record in read_world(rig.folder / "world")]
    assert all(isinstance(packet, wire.MessagePacket) for _, packet in rig.carried)
    sent = sorted((p.message.tick, p.message.exchange, p.message.sender, receiver) for receiver, p in rig.carried)
    in_range = [
        (record.tick, exchange, a, b)
        for record in truth
        for exchange, a, b in np.ndindex(2, 5, 5)
        if a != b and np.linalg.norm(np.subtract(record.positions[a], record.positions[b])) <= 18
    ]
    assert sent == in_range and 0 < len(sent) < 60 * 2 * 20
    through_bridge = b"".join(frames)
    assert len(frames) > 600 and not any(packet.message.payload in through_bridge for _, packet in rig.carried)


def test_a_non_finite_observation_holds_that_uav_and_enters_no_state_or_message(random_policy, tmp_path):
    class Glitching(Tethered):
        def observe(self):
            seen = super().observe()
            seen[0, 1, 30] = np.nan if 5 <= len(self.told) < 10 else seen[0, 1, 30]
            return seen

    world = Glitching(DRIFTERS[:2], 15)
    assert fly_on_bridge(random_policy[1], world, 1, Radio(), out=tmp_path).holds == 5
    assert [step for step, told in enumerate(world.told) if HOLD in told] == [5, 6, 7, 8, 9]
    ages = [[s.record.tick - m.tick for m in s.record.heard[0]] for s in read_node(node_folder(tmp_path, 0))]
    assert ages[4:11] == [[0], [1], [2], [], [], [], [0]]
    assert covey_json("replay", tmp_path)["decisions"] == 25


def test_a_uav_with_no_position_for_long_holds_without_blocking_its_neighbours(random_policy):
    class Adrift(Tethered):
        def positions(self):
            return super().positions() * [[1], [np.nan]]

    assert fly_on_bridge(random_policy[1], Adrift(DRIFTERS[:2], 600), 1, Radio()).holds == 600


@pytest.fixture
def long_flight(tmp_path):
    """`covey hil` in the air, with its nodes. Afterwards, nothing of it may be left."""
    with tempfile.TemporaryDirectory() as scratch:
        environment = os.environ | {"TMPDIR": scratch}
        hil = start(
            "hil", "--agents", 4, "--episodes", 10**6, "--out", tmp_path, env=environment, start_new_session=True
        )
        try:
            wait_for(lambda: list(tmp_path.glob("world/*")))
            nodes = nodes_of(hil.pid)
            assert len(nodes) == 4
            yield hil, nodes
            wait_for(lambda: not any(map(alive, nodes.values())) and not list(Path(scratch).glob("covey*")), 5)
        finally:
            hil.kill()
            hil.communicate()


def last_words(hil):
    output, errors = hil.communicate(timeout=5)
    assert hil.returncode > 0 and output == "" and "Traceback" not in errors
    return errors.splitlines()[-1]


def test_ctrl_c_ends_the_flight_and_leaves_a_whole_record(long_flight, tmp_path):
    os.killpg(long_flight[0].pid, signal.SIGINT)
    assert last_words(long_flight[0]) == "covey hil: Interrupted."
    assert covey_json("replay", tmp_path)["agents"] == 4


@pytest.mark.parametrize(("how", "words"), [(signal.SIGKILL, "node was killed"), (signal.SIGSTOP, "node is frozen")])
def test_a_dead_or_frozen_node_ends_the_flight_and_is_named(long_flight, how, words):
    hil, nodes = long_flight
    nodes[2].send_signal(how)
    assert "node 2 failed at tick" in (message := last_words(hil)) and words in message


def test_a_killed_bridge_leaves_no_node_not_even_a_frozen_one(long_flight):
    hil, nodes = long_flight
    nodes[1].suspend()
    wait_for(lambda: nodes[1].status() == psutil.STATUS_STOPPED)
    hil.kill()
    assert "the bridge has died" in hil.communicate(timeout=5)[1]


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGTERM])
def test_a_stop_while_the_nodes_start_gives_one_message_and_leaves_nothing(how):
    with tempfile.TemporaryDirectory() as scratch:
        hil = start(
            "hil", "--agents", 40, "--episodes", 10**6, env=os.environ | {"TMPDIR": scratch}, start_new_session=True
        )
        wait_for(lambda: list(Path(scratch).glob("*/nodes.log")))
        os.killpg(hil.pid, how)
        lines = [line for line in hil.communicate()[1].splitlines() if not line.startswith("Starting")]
        assert lines == ["covey hil: Interrupted."] and not list(Path(scratch).glob("covey*"))


def test_a_flight_works_when_its_parent_ignores_ended_children():
    assert covey_json("hil", "--agents", 2, preexec_fn=lambda: signal.signal(signal.SIGCHLD, signal.SIG_IGN))["ticks"]


def test_a_local_flight_has_no_network_socket_and_a_private_folder(long_flight):
    hil, nodes = long_flight
    assert not any(process.net_connections("inet") for process in [psutil.Process(hil.pid), *nodes.values()])
    assert nodes[3].name() == "covey-node-3"
    assert Path(nodes[0].cwd()).stat().st_mode & 0o777 == 0o700
    hil.terminate()


def test_two_flights_at_once_do_not_meet_and_play_evals_episodes():
    flags = "--agents", 6, "--episodes", 2, "--loss", 0.2
    flights = {seed: start("hil", *flags, "--seed", seed, "--json") for seed in (1, 2)}
    for seed, process in flights.items():
        flown, played = json.loads(process.communicate()[0]), covey_json("eval", *flags, "--seed", seed)
        assert all(
            flown[name] == pytest.approx(played[name]) for name in ("cfe", "coverage", "fairness", "energy", "reward")
        )
        assert (flown["ticks"], flown["lost"], flown["missed_deadlines"]) == (200, [], 0)
        assert flown["bytes_per_node_tick"] > 0 and flown["ticks_per_s"] > 0 and flown["dropped"].keys() == {"radio"}


@pytest.mark.parametrize(("name", "agents"), [("surviving", 100), ("pursuit", 25), ("ctc", 50)])
def test_each_world_flies_as_real_processes_and_matches_its_batched_run(name, agents):
    episode = name, "--set", "steps=30", "--seed", 3, "--loss", 0.2, "--episodes", 1
    flight, batched = covey_json("hil", *episode), covey_json("eval", *episode)
    assert flight["agents"] == agents and flight["bytes_per_node_tick"] > 0
    assert flight["reward"] == batched["reward"]


def test_a_node_loads_only_its_own_groups_stages():
    policy = load_for_flight("ctc", "onnxruntime", group=2)
    assert list(policy.backend._sessions) == [(2, True)]


@pytest.mark.parametrize("head_width", [4, 16], ids=["sends keys", "sends embeddings"])
def test_one_attention_over_all_groups_flies_as_trained(head_width, tmp_path):
    flat = untrained(Mixed, hierarchy=False, head_width=head_width)
    assert flat[0].member(0).exchange(0).hgat.across is None
    assert neighbour_counts(flat, Mixed, 1, Radio(), tmp_path).max() > 2
