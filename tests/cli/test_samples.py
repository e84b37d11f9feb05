import json
import shutil

import pytest
from shell import ROOT, covey_json, refusal

from covey.deploy.fleet import read_fleet
from covey.onboard.policy.message import Message
from covey.train import checkpoint


@pytest.fixture(params=sorted(path.name for path in (ROOT / "tests/samples").iterdir() if path.is_dir()))
def sample(request, tmp_path):
    return shutil.copytree(ROOT / "tests/samples" / request.param, tmp_path / "sample")


@pytest.mark.slow
def test_a_stored_policy_flight_and_fleet_open(sample):
    assert covey_json("replay", "flight", cwd=sample)["decisions"] == 8
    assert covey_json("view", "flight", cwd=sample)["window"] == [3, 6]
    assert covey_json("eval", "flight/policy.covey", "--episodes", 1, cwd=sample)["agents"] == 2
    assert read_fleet(sample / "fleet.toml").rate_hz == 10


@pytest.mark.slow
def test_a_stored_run_exports_to_the_policy_that_flew_and_goes_on(sample):
    covey_json("export", "run", "--out", "again.covey", cwd=sample)
    assert covey_json("replay", "flight", "--policy", "again.covey", cwd=sample)["changed"] == 0
    header, tensors = checkpoint.load(sample / "run/last.safetensors")
    header.progress.episodes = 2  # as if it had been interrupted
    checkpoint.save(sample / "run/last.safetensors", header, tensors)
    assert covey_json("train", "uav-mbs", "--out", "run", "--resume", cwd=sample)["episodes"] == 4
    assert covey_json("view", "run", cwd=sample)["variants"] == ["run"]


def test_a_run_of_a_newer_version_is_refused(sample):
    (sample / "run/run.json").write_text(json.dumps({"format": 99}))
    assert "format version 99" in refusal("view", "run", cwd=sample)


def test_a_message_as_the_first_release_wrote_it_still_decodes():
    assert Message.from_bytes(bytes.fromhex("96a2616201000300c40178")) == Message("ab", 1, 0, 3, 0, b"x")
