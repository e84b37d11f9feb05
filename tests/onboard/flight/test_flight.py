"""Whole flights on simulated autopilots."""

import itertools
import signal
import time

import pytest
from shell import covey_json, nodes_of, refusal

from covey.onboard import CoveyError
from covey.onboard.record.reader import read_node
from covey.sim_bridge.hil import fly


@pytest.mark.slow
@pytest.mark.real_time
@pytest.mark.parametrize("autopilot", ["px4", "ardupilot"])
def test_a_swarm_flies_on_simulated_autopilots_with_no_breach_and_replays(autopilot, tmp_path):
    flags = "--agents", 4, "--set", "steps=12", "--episodes", 2, "--loss", 0.3, "--rate", 3, "--out", tmp_path
    flight = covey_json("hil", "--vehicle", "mavlink", "--autopilot", autopilot, *flags)
    assert (flight["fence_breaches"], flight["separation_breaches"], flight["lost"], flight["ticks"]) == (0, 0, [], 24)
    assert flight["energy"] > 0.55
    assert flight["interventions"]["acceleration"]
    assert covey_json("replay", tmp_path)["decisions"] > 60
    *_, last = read_node(tmp_path / "agent-000")
    assert last.record.health.interventions["acceleration"]
    assert last.record.episode >= 2


def fly_and_interfere(at_call, interfere, steps=3, episodes=1):
    """Fly two UAVs. The progress callback is called as each node becomes ready, and then after each tick."""
    calls = itertools.count(1)

    def progress(done, total):
        if next(calls) == at_call:
            interfere(nodes_of())

    return fly(vehicle="mavlink", agents=2, set={"steps": steps}, episodes=episodes, rate=3, progress=progress)


@pytest.mark.slow
@pytest.mark.real_time
@pytest.mark.parametrize("at_call", [2, 3], ids=["before the start", "in flight"])
def test_a_killed_node_is_lost_and_the_other_flies_on(at_call):
    flight = fly_and_interfere(at_call, lambda nodes: nodes[0].kill(), episodes=2)
    assert (flight["lost"], flight["ticks"]) == ([0], 6)
    assert 3 <= flight["holds"] < 9


@pytest.mark.slow
@pytest.mark.real_time
@pytest.mark.parametrize(
    ("at_call", "victims", "words"),
    [(1, [1], "node 1 failed before the flight began"), (2, [0, 1], "no other node is left")],
)
def test_a_flight_that_cannot_begin_names_the_killed_node(at_call, victims, words):
    def kill(nodes):
        for agent in victims:
            nodes[agent].kill()

    with pytest.raises(CoveyError, match=f"{words}. The node was killed"):
        fly_and_interfere(at_call, kill)


@pytest.mark.slow
@pytest.mark.real_time
def test_a_restart_gives_the_nodes_own_reason():
    def freeze_for_a_moment(nodes):
        nodes[1].send_signal(signal.SIGSTOP)
        time.sleep(0.4)  # 2.4 simulated seconds
        nodes[1].send_signal(signal.SIGCONT)

    flight = fly_and_interfere(3, freeze_for_a_moment, steps=10)
    assert flight["lost"] == []
    assert flight["restarts"] == sum(flight["restart_causes"].values()) > 0
    assert any("stood still" in cause or "switched to" in cause for cause in flight["restart_causes"])


@pytest.mark.slow
def test_what_cannot_fly_an_autopilot_is_refused():
    assert "Only a uav-mbs policy" in refusal("hil", "ctc", "--vehicle", "mavlink")
    assert "Add --vehicle mavlink" in refusal("hil", "--wind", 5)
