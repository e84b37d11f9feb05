import os
import subprocess
import sys
from types import SimpleNamespace

import msgpack
import numpy as np
import pytest
from msgspec.structs import replace
from stored_policies import altered, stored

from covey.onboard import CoveyError, Message, NotFinite
from covey.onboard.policy import backends
from covey.onboard.policy.in_process import fly_tick
from covey.onboard.policy.loading import Policy, checked


@pytest.fixture(scope="module")
def policy(shipped):
    """The shipped policy under another id."""
    return Policy(altered(shipped.file, origin={}))


@pytest.fixture(scope="module")
def observations(policy):
    return [np.frombuffer(vector.observation, np.float32) for vector in policy.file.vectors[0]]


@pytest.fixture(scope="module")
def heard(policy, observations):
    """What agent 0 hears from three neighbours."""
    pilots = [policy.pilot(agent) for agent in range(4)]
    return fly_tick(pilots, observations[:4], lambda agent, _, sent: sent[:agent] + sent[agent + 1 :])[1][0]


def test_onboard_imports_nothing_heavy():
    code = "import sys, covey.onboard.node.process, covey.onboard as o; o.load_policy(); print(*sys.modules)"
    modules = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    assert "llvmlite" in modules and not modules & {"onnxruntime", "torch", "numba", "onnx", "rich", "covey.worlds"}


def test_onnx_runtimes_telemetry_stays_off(tmp_path):
    environment = {"HOME": str(tmp_path), "XDG_CACHE_HOME": str(tmp_path)}
    subprocess.run(
        [sys.executable, "-c", "import covey.onboard as o; o.load_policy(backend='onnxruntime')"],
        env=environment,
        check=True,
    )
    assert not list(tmp_path.iterdir())


def test_an_arm_board_with_cores_off_is_told_why_onnx_runtime_aborts(tmp_path, monkeypatch):
    (tmp_path / "onnxruntime.py").write_text("import os; os._exit(134)")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    monkeypatch.setattr(os, "uname", lambda: SimpleNamespace(machine="aarch64"))
    monkeypatch.setattr(os, "sysconf", {"SC_NPROCESSORS_CONF": 12, "SC_NPROCESSORS_ONLN": 8}.get)
    with pytest.raises(CoveyError, match="only 8 of 12 cores"):
        backends._check_cores.__wrapped__()


def test_messages_and_decisions_never_change(policy, observations, heard):
    pilot = policy.pilot()
    message = pilot.observe(observations[0])
    pilot.relay(heard[0])
    decision = pilot.decide(heard[1])
    before = message.to_bytes(), decision.scores.copy(), decision.probabilities.copy()
    pilot.run_tick(observations[1], heard)
    assert message.to_bytes() == before[0]
    np.testing.assert_array_equal([decision.scores, decision.probabilities], before[1:])
    for value, name in (message, "payload"), (decision, "action"):
        with pytest.raises(AttributeError):
            setattr(value, name, 0)
    assert not (decision.scores.flags.writeable or decision.probabilities.flags.writeable)


def test_a_message_is_msgpack_and_comes_back_equal(policy, heard):
    message = heard[1][0]
    assert Message.from_bytes(bytes(message)) == message
    assert msgpack.unpackb(message.to_bytes()) == [policy.id, 1, 0, 0, 1, message.payload]
    with pytest.raises(CoveyError, match="not a Covey message"):
        Message.from_bytes(message.to_bytes()[:-1])


def test_neighbours_matter_and_their_order_does_not(policy, observations, heard):
    together = policy.pilot().run_tick(observations[0], heard).scores
    np.testing.assert_array_equal(
        policy.pilot().run_tick(observations[0], [each[::-1] for each in heard]).scores, together
    )
    assert np.abs(policy.pilot().run_tick(observations[0], [[], []]).scores - together).max() > 1e-3


def test_the_state_advances_only_in_decide_and_can_be_saved_restored_and_reset(policy, observations, heard):
    pilot = policy.pilot()
    first = pilot.run_tick(observations[0], heard)
    saved = pilot.save()
    pilot.observe(observations[2])
    pilot.relay([])
    assert pilot.save() == saved and saved.tick == 1 and any(saved.memory)
    second = pilot.run_tick(observations[1], heard)
    twin = policy.pilot()
    twin.restore(saved)
    np.testing.assert_array_equal(twin.run_tick(observations[1], heard).scores, second.scores)
    pilot.reset()
    np.testing.assert_array_equal(pilot.run_tick(observations[0], heard).scores, first.scores)


@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf, 3e38])
@pytest.mark.filterwarnings("error")
def test_non_finite_input_never_enters_the_state(random_policy, observations, bad):
    _, policy = random_policy  # its messages are float32, where the shipped policy's bytes cannot hold a NaN
    pilot = policy.pilot()
    pilot.run_tick(observations[0], [[], []])
    saved = pilot.save()
    with pytest.raises(NotFinite):
        pilot.observe(np.where(np.arange(1613) == 1612, bad, observations[1]))  # an entry that no input feature reads
    poison = np.full(policy.manifest.message_bytes[0] // 4, bad, np.float32).tobytes()
    with pytest.raises(NotFinite):
        pilot.run_tick(observations[1], [[Message(policy.id, 5, 0, 0, 0, poison)], []])
    assert pilot.save() == saved


def test_the_action_depends_only_on_seed_agent_tick_and_probabilities(policy, observations):
    def actions(agent, seed, ticks):
        return [policy.pilot(agent, seed).run_tick(observations[0], [[], []], tick).action for tick in ticks]

    assert actions(3, 1, range(20))[::-1] == actions(3, 1, reversed(range(20)))
    assert actions(4, 1, range(20)) != actions(3, 1, range(20)) != actions(3, 2, range(20))


@pytest.mark.parametrize("choice", ["sample", "greedy"])
def test_a_mask_bars_actions(policy, observations, choice):
    pilot = Policy(altered(policy.file, choice=choice)).pilot()
    mask = np.isin(np.arange(17), [3, 11])
    for _ in range(20):
        pilot.observe(observations[0])
        pilot.relay([])
        decision = pilot.decide([], mask=mask)
        assert decision.action in (3, 11) and decision.probabilities[mask].sum() == pytest.approx(1)


@pytest.mark.parametrize("start", [-1, 5])
def test_the_action_counts_from_its_spaces_start_while_links_carry_it_from_zero(policy, observations, start):
    world = policy.manifest.world
    world = replace(world, groups=(replace(world.groups[0], action_starts=(start,)),))
    pilot = Policy(altered(policy.file, world=world)).pilot()
    for index in 0, 16:
        decision = pilot.run_tick(observations[0], [[], []], mask=np.arange(17) == index)
        assert (decision.action, decision.plain_action) == (start + index, index)


@pytest.mark.slow
def test_attention_is_given_on_request_and_sums_to_one_in_each_group(mixed_policy):
    policy = mixed_policy[1]
    pilots = [policy.pilot(agent) for agent in range(5)]
    sent = [pilot.observe(np.arange(pilot.inputs) + pilot.agent) for pilot in pilots]
    sent = [pilot.relay(sent[:n] + sent[n + 1 :]) for n, pilot in enumerate(pilots)]
    first, second = pilots[0].decide(sent[3:4], attention=True).attention
    np.testing.assert_allclose([first[0] + first[1] + first[2], first[3] + first[4]], 1, atol=1e-6)
    assert second.keys() == {0, 3} and pilots[1].decide([]).attention is None
    assert policy.pilot(40, group="b").group == pilots[3].group == 1


def test_misuse_is_named(policy, shipped, observations, heard):
    pilot = policy.pilot()
    foreign = shipped.pilot(1).observe(observations[0])
    mistakes = {
        "1613 numbers": lambda: pilot.observe(np.zeros(5)),
        "out of turn": lambda: (pilot.observe(observations[0]), pilot.decide([])),
        "its own message": lambda: pilot.relay([pilot.observe(observations[0])]),
        f"policy {shipped.id}": lambda: pilot.run_tick(observations[0], [[foreign], []]),
        "exchange 1": lambda: pilot.run_tick(observations[0], heard[::-1]),
        "whole number": lambda: policy.pilot(-1),
    }
    for words, mistake in mistakes.items():
        with pytest.raises(CoveyError, match=words):
            mistake()


@pytest.mark.slow
def test_an_int8_policy_passes_its_vectors_and_sends_one_byte_for_each_number():
    policy = checked(stored("int8")[1])
    assert len(policy.pilot().observe(np.ones(1613)).payload) == 32 + 1  # and the gain
