"""The compiled back end with whole policies: its results, its cache, and what happens where it cannot serve."""

import json
import os
import subprocess
import sys

import numpy as np
import onnx
import pytest
from handmade_policy import handmade
from msgspec.structs import replace
from shell import ROOT, covey_json
from toy_worlds import Cue

from covey.onboard import CoveyError, load_policy
from covey.onboard.policy.compiler import program
from covey.onboard.policy.fastest import FLASH_REPORT, load_for_flight
from covey.onboard.policy.loading import TOLERANCE, Policy, difference
from covey.onboard.policy.policy_file import pack

POLICIES = [*sorted(ROOT.glob("onboard/policies/*.covey")), *sorted(ROOT.glob("tests/samples/**/*.covey"))]


def heard_among(policy, neighbours):
    """Each exchange's messages from so many neighbours, which observe the test vectors' observations."""
    vectors = policy.file.vectors[0]
    heard = [[] for _ in range(policy.exchanges)]
    for sender in range(1, neighbours + 1):
        pilot = policy.pilot(sender, group=0)
        sent = [pilot.observe(np.frombuffer(vectors[sender % len(vectors)].observation, "<f4"))]
        sent += [pilot.relay([]) for _ in range(1, policy.exchanges)]
        for messages, message in zip(heard, sent, strict=False):
            messages.append(message)
    return heard


@pytest.mark.slow
@pytest.mark.parametrize("path", POLICIES, ids=lambda path: str(path.relative_to(ROOT)))
def test_it_is_the_default_and_agrees_with_onnx_runtime_in_any_crowd(path):
    compiled = load_policy(path)
    reference = load_policy(path, "onnxruntime")
    assert compiled.backend.name == "compiled"
    pilots = compiled.pilot(), reference.pilot()
    observation = np.frombuffer(compiled.file.vectors[0][0].observation, "<f4")
    for neighbours in 0, 1, 16, 3, 70, 0:
        heard = heard_among(reference, neighbours)
        found, expected = (pilot.run_tick(observation, heard) for pilot in pilots)
        assert difference(found.scores, expected.scores) < TOLERANCE[compiled.backend.precision]


def test_any_bytes_in_a_message_give_finite_scores_and_another_length_is_refused(shipped):
    random = np.random.default_rng(0)
    pilot = shipped.pilot()
    observation = np.frombuffer(shipped.file.vectors[0][0].observation, "<f4")
    heard = heard_among(shipped, 3)
    for _ in range(100):
        noise = [[replace(each, payload=random.bytes(len(each.payload))) for each in messages] for messages in heard]
        assert np.isfinite(pilot.run_tick(observation, noise).scores).all()
    for change in {"payload": b"x"}, {"payload": heard[0][0].payload * 2}:
        with pytest.raises(CoveyError, match="does not fit"):
            pilot.run_tick(observation, [[replace(heard[0][0], **change)], []])


@pytest.fixture
def cache(tmp_path, monkeypatch):
    """The folder of compiled programs, and a list that grows with each compilation."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    compilations = []
    compile_policy = program.compile_policy
    monkeypatch.setattr(program, "compile_policy", lambda *given: compilations.append(1) or compile_policy(*given))
    return tmp_path / "covey" / "code", compilations


def test_code_is_compiled_once_and_again_if_its_file_is_damaged(cache):
    folder, compilations = cache
    file = handmade(Cue().spec).file
    Policy(file, "compiled")
    assert len(compilations) == 1
    (path,) = folder.iterdir()
    content = path.read_bytes()
    for count, damaged in enumerate([content[:-1], content[:200] + bytes(9) + content[209:], b""], start=2):
        path.unlink()  # a policy that is still loaded has the old file mapped
        path.write_bytes(damaged)
        Policy(file, "compiled").self_test(0)
        assert len(compilations) == count and path.read_bytes() == content


@pytest.mark.skipif(os.geteuid() != 0, reason="gives a file to another user")
def test_another_users_code_is_never_run(cache):
    folder, compilations = cache
    file = handmade(Cue().spec).file
    os.chown(next(folder.iterdir()), 65534, 65534)
    Policy(file, "compiled")
    assert len(compilations) == 2


def test_a_cache_that_cannot_be_written_only_costs_time(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "file"))
    assert handmade(Cue().spec).backend.name == "compiled"


@pytest.fixture
def uncovered(tmp_path):
    """A policy that takes the Shrink of its encoder's product. With a threshold of 0, that changes nothing."""
    file = handmade(Cue().spec).file
    first, *rest = file.stages[0]
    model = onnx.load_from_string(first)
    model.graph.node[1].input[0] = "shrunk"
    model.graph.node.insert(1, onnx.helper.make_node("Shrink", ["product"], ["shrunk"], lambd=0.0))
    path = tmp_path / "a.covey"
    path.write_bytes(pack(file.manifest, [[model.SerializeToString(), *rest]], file.vectors).content)
    return path


@pytest.mark.slow
def test_a_policy_that_is_not_covered_runs_on_onnx_runtime_and_bench_names_the_operator(uncovered):
    assert load_policy(uncovered).backend.name == "onnxruntime"
    with pytest.raises(CoveyError, match="does not cover the operator Shrink"):
        load_policy(uncovered, "compiled")
    report = covey_json("bench", uncovered, "--ticks", 1, "--rate", 200)
    assert report["chosen"] == "onnxruntime" and "the operator Shrink" in report["unavailable"]["compiled"]


def test_a_node_takes_the_back_end_that_the_flash_chose_for_its_policy(shipped, tmp_path):
    path = tmp_path / "policy.covey"
    path.write_bytes(shipped.file.content)
    for policy_id, chosen, flown in [
        (shipped.id, "onnxruntime", "onnxruntime"),
        (shipped.id, "tensorrt-fp16", "compiled"),
        ("another policy", "onnxruntime", "compiled"),
    ]:
        (tmp_path / FLASH_REPORT).write_text(json.dumps({"policy": policy_id, "chosen": chosen}))
        assert load_for_flight(path, "fastest").backend.name == flown


@pytest.mark.slow
def test_a_board_on_which_onnx_runtime_crashes_flies_on_its_cpu(tmp_path):
    (tmp_path / "onnxruntime.py").write_text("import os; os.abort()")
    environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(tmp_path), os.environ.get("PYTHONPATH", "")])}
    command = [sys.executable, "-m", "covey.onboard", "bench", "--ticks", "1", "--rate", "200"]
    report = json.loads(subprocess.check_output(command, env=environment))
    assert report["chosen"] == "compiled" and "crashes" in report["unavailable"]["onnxruntime"]
