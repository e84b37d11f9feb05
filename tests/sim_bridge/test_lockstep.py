"""Lockstep flights, which must equal the torch network and `covey eval`."""

import contextlib
import json

import msgspec
import numpy as np
import pytest
from handmade_policy import handmade
from policies import torch_episode, untrained
from shell import ROOT, covey_json, start
from tapped_swarm import TappedSwarm
from toy_worlds import Cue, Mixed, Placed, Tethered, huddle

from covey.onboard import CoveyError
from covey.onboard.node import bridge_link
from covey.onboard.node.swarm_file import Member, Swarm
from covey.onboard.policy.fastest import load_for_flight
from covey.onboard.policy.world_spec import HOLD, Group
from covey.onboard.radio import wire
from covey.onboard.radio.keys import make_key
from covey.onboard.radio.model import Radio
from covey.onboard.radio.own_transport import OwnTransport
from covey.onboard.record.reader import read_node, read_world
from covey.onboard.record.schema import node_folder
from covey.sim_bridge import bridge
from covey.sim_bridge.bridge_flight import fly_on_bridge, play_world
from covey.sim_bridge.scoring import play_episodes

pytestmark = pytest.mark.slow

DRIFTERS = [(0.5, 0.5), (0.55, 0.5), (0.5, 0.56), (0.58, 0.57), (0.44, 0.45)]


def neighbour_counts(policies, new_world, episodes, radio, out, link="local"):
    """Fly, check every node against the torch network and against `eval`, and return [agents, ticks]."""
    network, policy = policies
    flight = fly_on_bridge(policy, new_world(), episodes, radio, out=out, link=link)
    agents = new_world().spec.agents
    records = [[step.record for step in read_node(node_folder(out, agent))] for agent in range(agents)]
    for episode in range(episodes):
        scores, actions = torch_episode(network, policy.manifest, new_world(), episode, radio)
        for agent, node_records in enumerate(records):
            flown = [record for record in node_records if record.episode == episode]
            assert [record.action for record in flown] == actions[:, agent].tolist()
            ours = [np.frombuffer(record.scores, "<f4") for record in flown]
            np.testing.assert_allclose(ours, [step[agent] for step in scores], atol=1e-4)
    np.testing.assert_allclose(
        flight.scores["reward"], play_episodes(policy, new_world, episodes, radio)["reward"], rtol=1e-9
    )
    return np.array([[len(record.heard[0]) for record in node_records] for node_records in records])


def test_one_uav_gives_the_networks_scores_and_actions(random_policy, tmp_path):
    assert not neighbour_counts(random_policy, lambda: Placed([(0.5, 0.5)], 100), 1, Radio(), tmp_path).any()


def test_neighbours_that_come_and_go_and_a_uav_with_none(random_policy, tmp_path):
    counts = neighbour_counts(
        random_policy, lambda: Placed([*DRIFTERS, (5, 5)] / np.float64(5), 100, size=1000), 2, Radio(seed=3), tmp_path
    )
    assert not counts[-1].any()
    assert (np.diff(counts[:, :100]) > 0).any()
    assert (np.diff(counts[:, :100]) < 0).any()


def test_forty_uavs_in_one_cell(random_policy, tmp_path):
    counts = neighbour_counts(random_policy, lambda: Placed([(0.5, 0.5)] * 40, 12), 1, Radio(), tmp_path)
    assert (counts[:, 0] == 39).all()


def test_nodes_eval_and_training_lose_and_delay_the_same_messages(random_policy, tmp_path):
    radio = Radio(loss=0.3, burst=2, delay=0.3, partition=0.5, seed=1)
    assert neighbour_counts(random_policy, lambda: Placed(DRIFTERS, 60), 2, radio, tmp_path).any()


def test_sealed_datagrams_give_the_same_flight(random_policy, tmp_path):
    radio = Radio(loss=0.3, delay=0.3, seed=1)
    assert neighbour_counts(random_policy, lambda: Placed(DRIFTERS, 40), 2, radio, tmp_path, link="udp").any()


def test_a_datagram_that_is_really_lost_is_asked_for_again(random_policy, tmp_path):
    """The nodes talk over a radio of the user's own, which loses a third of everything and carries 150 bytes."""
    radio = Radio(loss=0.2, delay=0.3, seed=2)
    policy = random_policy[1]
    keys = [make_key(tmp_path / f"{agent}.key") for agent in range(3)]
    transport = OwnTransport(f"{ROOT}/tests/support/lossy_radio:LossyRadio", 150, settings={"folder": str(tmp_path)})
    members = tuple(Member(key=key) for key in keys)
    swarm = Swarm(1, "policy.covey", Member(f"ipc://{tmp_path}/bridge"), members, radio=radio, transport=transport)
    (tmp_path / "policy.covey").write_bytes(policy.file.content)
    (tmp_path / "swarm.toml").write_bytes(msgspec.toml.encode(swarm))
    with contextlib.ExitStack() as stack:
        listening = stack.enter_context(contextlib.closing(bridge.Bridge(swarm, policy.id)))
        for agent in range(3):
            node = start("node", tmp_path / "swarm.toml", "--agent", agent, "--key", tmp_path / f"{agent}.key")
            stack.enter_context(node)
            stack.callback(node.kill)
        flight = play_world(listening, swarm, huddle(3, 8), 2)
    assert flight.health.messages_used > 100
    played = play_episodes(policy, lambda: huddle(3, 8), 2, radio)
    np.testing.assert_allclose(flight.scores["reward"], played["reward"], rtol=1e-9)


def test_lockstep_never_waits_for_a_lost_message(random_policy, tmp_path):
    assert not neighbour_counts(random_policy, lambda: Tethered(DRIFTERS[:2], 400), 1, Radio(loss=1), tmp_path).any()


def test_three_groups_fly_as_their_network(mixed_policy, tmp_path):
    assert neighbour_counts(mixed_policy, Mixed, 2, Radio(loss=0.2), tmp_path).any()


def test_messages_go_only_to_neighbours_and_never_through_the_bridge(random_policy, monkeypatch):
    frames = []

    def tapped_decode(frame):
        frames.append(frame)
        return bridge_link.decode_from_node(frame)

    def tapped_encode(sensing):
        frames.append(bridge_link.encode(sensing))
        return frames[-1]

    monkeypatch.setattr(bridge, "decode_from_node", tapped_decode)
    monkeypatch.setattr(bridge, "encode", tapped_encode)
    with TappedSwarm(random_policy[1], 5) as rig:
        for agent in range(5):
            rig.start(agent)
        play_world(rig.bridge, rig.swarm, Placed(DRIFTERS, 60), 1)
        truth = [record for _, record in read_world(rig.folder / "world")]
    messages = {each for each in rig.carried if not isinstance(each[2], wire.Resend)}  # a busy machine causes those
    assert all(isinstance(packet, wire.MessagePacket) for _, _, packet in messages)
    sent = sorted((packet.tick, packet.exchange, sender, receiver) for sender, receiver, packet in messages)
    in_range = [
        (record.tick, exchange, a, b)
        for record in truth
        for exchange, a, b in np.ndindex(2, 5, 5)
        if a != b and np.linalg.norm(np.subtract(record.positions[a], record.positions[b])) <= 18
    ]
    assert sent == in_range
    assert 0 < len(sent) < 60 * 2 * 20
    through_bridge = b"".join(frames)
    assert len(frames) > 600
    assert not any(packet.payload in through_bridge for _, _, packet in messages)


def test_a_non_finite_observation_holds_that_uav_and_enters_no_state_or_message(random_policy, tmp_path):
    class Glitching(Tethered):
        def observe(self):
            seen = super().observe()
            if 5 <= len(self.told) < 10:
                seen[0, 1, 30] = np.nan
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


@pytest.mark.parametrize("choice", ["sample", "greedy"])
def test_a_policy_unlike_hgrn_flies_as_eval_plays_it_on_a_bad_radio(choice, tmp_path):
    policy = handmade(Mixed().spec, choice=choice)
    radio = Radio(loss=0.2, delay=0.4, seed=1)
    flight = fly_on_bridge(policy, Mixed(), 3, radio, out=tmp_path)
    assert flight.health.messages_used > flight.health.messages_fresh > 0
    np.testing.assert_array_equal(flight.scores["reward"], play_episodes(policy, Mixed, 3, radio)["reward"])
    assert {len(step.record.heard) for step in read_node(node_folder(tmp_path, 0))} == {3}


@pytest.mark.parametrize(
    ("choice", "action_space", "holding_action"),
    [
        ("sample", {"actions": 5, "action_counts": (2, 3)}, [HOLD, HOLD]),
        ("continuous", {"actions": 2, "continuous": True}, [0, 0]),
        ("direct", {"actions": 2, "continuous": True, "action_bounds": ((0, 1), (-3, 1))}, [0, 0]),
    ],
)
def test_vector_actions_reach_the_world_as_in_eval(choice, action_space, holding_action):
    class Vectors(Cue):
        groups = (Group("agent", 3, (("cue", 3),), **action_space),)

        def __init__(self):
            super().__init__()
            self.told = []

        def step(self, actions):
            self.told.append(actions[0].copy())
            return super().step(actions[..., 0])

    policy = handmade(Vectors().spec, choice=choice)
    flown = Vectors()
    played = Vectors()
    assert fly_on_bridge(policy, flown, 1, Radio()).holds == 0
    play_episodes(policy, lambda: played, 1, Radio())
    warm_up, *steps = flown.told
    assert warm_up.tolist() == [holding_action] * 3
    np.testing.assert_allclose(steps, played.told, atol=1e-6)


def test_the_bridge_refuses_a_node_of_another_swarm(shipped):
    with TappedSwarm(shipped, 1) as rig:
        rig.start(0, rate_hz=10)
        with pytest.raises(CoveyError, match="Node 0 has other members, another rate or another map"):
            rig.bridge.wait_for_nodes(lambda: None)


def test_two_flights_at_once_do_not_meet_and_play_evals_episodes():
    flags = "--agents", 6, "--episodes", 2, "--loss", 0.2
    flights = {seed: start("hil", *flags, "--seed", seed, "--json") for seed in (1, 2)}
    for seed, process in flights.items():
        flown = json.loads(process.communicate()[0])
        played = covey_json("eval", *flags, "--seed", seed)
        assert all(
            flown[name] == pytest.approx(played[name]) for name in ("cfe", "coverage", "fairness", "energy", "reward")
        )
        assert (flown["ticks"], flown["lost"], flown["missed_deadlines"]) == (200, [], 0)
        assert flown["bytes_per_node_tick"] > 0
        assert flown["ticks_per_s"] > 0
        assert flown["dropped"].keys() == {"radio"}


@pytest.mark.parametrize(("name", "agents"), [("surviving", 100), ("pursuit", 25), ("ctc", 50)])
def test_each_world_flies_as_real_processes_and_matches_its_batched_run(name, agents):
    episode = name, "--set", "steps=30", "--seed", 3, "--loss", 0.2, "--episodes", 1
    flight = covey_json("hil", *episode)
    batched = covey_json("eval", *episode)
    assert flight["agents"] == agents
    assert flight["bytes_per_node_tick"] > 0
    assert flight["reward"] == batched["reward"]


def test_a_node_loads_only_its_own_groups_stages():
    policy = load_for_flight("ctc", "onnxruntime", group=2)
    assert list(policy.backend._sessions) == [(2, True)]


@pytest.mark.parametrize("head_width", [4, 16], ids=["sends keys", "sends embeddings"])
def test_one_attention_over_all_groups_flies_as_trained(head_width, tmp_path):
    flat = untrained(Mixed, hierarchy=False, head_width=head_width)
    assert flat[0].group(0).exchange(0).hgat.across is None
    assert neighbour_counts(flat, Mixed, 1, Radio(), tmp_path).max() > 2
