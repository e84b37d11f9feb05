"""Policy files that the first release wrote, and the records of their flights."""

from pathlib import Path

import numpy as np
import pytest

from covey.onboard import PilotState, load_policy
from covey.onboard.policy.backends.onnx_runtime import open_session
from covey.onboard.record.reader import read_node

SAMPLES = Path(__file__).parents[2] / "samples" / "1"


@pytest.mark.parametrize(
    ("path", "policy_id", "message_bytes"),
    [
        (SAMPLES / "flight/policy.covey", "a19fc68000cd0e25", [72, 72]),
        (SAMPLES / "groups-int8.covey", "002811db5100a17b", [8, 8]),
    ],
)
def test_a_file_keeps_its_id_and_its_content_and_passes_its_vectors(path, policy_id, message_bytes):
    policy = load_policy(path)
    assert (policy.id, policy.file.content) == (policy_id, path.read_bytes())
    assert policy.manifest.message_bytes == message_bytes


def scores_by_version_1(sessions, record, state):
    """One tick by that version's own conventions, with no manifest. Returns the scores and the next state."""
    observation = np.frombuffer(record.observation, "<f4")
    entries = np.flatnonzero(observation)
    tensors = {"entries": entries, "values": observation[None, entries], "state": state}
    for number, session in enumerate(sessions):
        feed = {port.name: tensors[port.name] for port in session.get_inputs()}
        for name in feed.keys() & {"position", f"query.{number - 1}"}:
            feed[name] = feed[name][:, None]
        tensors.update(zip([port.name for port in session.get_outputs()], session.run(None, feed), strict=True))
        if number < len(record.heard):
            others = [np.frombuffer(message.payload, "<f4") for message in record.heard[number]]
            tensors[f"heard.{number}"] = np.vstack([tensors[f"message.{number}"], *others])[None]
            tensors[f"mask.{number}"] = np.zeros((1, 1 + len(others), 1), np.float32)
    return tensors["scores"][0], tensors["next_state"]


def test_old_snapshots_restore_and_give_the_same_scores_bit_for_bit():
    """Another processor may have rounded the recorded scores otherwise, so the exact ones are worked out here."""
    policy = load_policy(SAMPLES / "flight/policy.covey", "onnxruntime")
    sessions = [open_session(model, one_agent=True) for model in policy.file.stages[0]]
    steps = list(read_node(SAMPLES / "flight/agent-000"))
    pilot = policy.pilot()
    snapshot = steps[0].snapshot
    assert len(steps) == 4
    for step in steps:
        record = step.record
        pilot.restore(PilotState(record.tick, snapshot))
        scores = pilot.run_tick(np.frombuffer(record.observation, "<f4"), record.heard).scores
        expected, next_state = scores_by_version_1(sessions, record, np.frombuffer(snapshot, "<f4")[None])
        np.testing.assert_array_equal(scores, expected)
        np.testing.assert_allclose(scores, np.frombuffer(record.scores, "<f4"), atol=1e-5)
        snapshot = next_state.tobytes()
        assert pilot.save().memory == snapshot
