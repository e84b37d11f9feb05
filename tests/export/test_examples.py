"""The examples run, and every command takes the policy of a user's module."""

import runpy
import subprocess
import sys

import pytest
from deploying import policies, working_in_lab
from real_tensorrt import build_every_stage
from shell import ROOT, covey_json

from covey.export import export_benchmarl
from covey.onboard import CoveyError, load_policy

pytestmark = pytest.mark.slow

EXAMPLES = ROOT / "examples"


@pytest.fixture(scope="module")
def pyg_example(tmp_path_factory):
    """The policy's path, and the lines that the example printed."""
    folder = tmp_path_factory.mktemp("pyg")
    done = subprocess.run([sys.executable, EXAMPLES / "pyg_network.py"], cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return folder / "pyg.covey", done.stdout.splitlines()


def test_the_pyg_example_scores_the_same_as_processes(pyg_example):
    path, lines = pyg_example
    in_one_process, as_processes = (float(line.split()[-1]) for line in lines[-2:])
    assert in_one_process == pytest.approx(as_processes, rel=1e-6) and as_processes != 0
    assert load_policy(path).manifest.message_bytes == [4 * (4 + 2)]  # the encoder's inputs, and the position


def assert_compiles_and_builds(path):
    policy = load_policy(path)
    assert policy.backend.name == "compiled"
    for half in False, True:
        assert len(build_every_stage(policy.file, half)) == policy.exchanges + 1


def test_the_compiler_and_tensorrt_take_the_pyg_example(pyg_example):
    assert_compiles_and_builds(pyg_example[0])


def test_bench_eval_hil_replay_and_view_take_a_modules_policy(pyg_example, tmp_path):
    path, _ = pyg_example
    flags = "--episodes", 1, "--agents", 3, "--set", "steps=20"
    assert covey_json("bench", path, "--ticks", 2, "--rate", 100)["policy"] == load_policy(path).id
    flown = covey_json("hil", path, *flags, "--out", tmp_path / "flight")
    assert flown["reward"] == pytest.approx(covey_json("eval", path, *flags)["reward"], rel=1e-6)
    replayed = covey_json("replay", tmp_path / "flight")
    assert (replayed["decisions"], replayed["changed"]) == (60, 0)
    assert covey_json("view", tmp_path / "flight", "--out", tmp_path / "a.html")["agents"] == 3


def test_a_modules_policy_is_flashed(pyg_example):
    path, _ = pyg_example
    with working_in_lab("one", "two"):
        flashed = covey_json("deploy", "flash", path, "--target", "linux")
    assert flashed["go"] and policies(flashed) == [load_policy(path).id] * 2


@pytest.fixture(scope="module")
def mappo():
    return runpy.run_path(str(EXAMPLES / "benchmarl_mappo.py"))


@pytest.mark.parametrize(("model", "exchanges", "state_bytes"), [("mlp", 0, 0), ("gru", 0, 512), ("gnn", 1, 0)])
def test_benchmarls_mappo_scores_the_same_as_processes(mappo, model, exchanges, state_bytes, tmp_path):
    in_benchmarl, as_processes = mappo["main"](model, frames=100, episodes=1, out=tmp_path / "a.covey")
    assert as_processes == pytest.approx(in_benchmarl, abs=1e-4) and abs(in_benchmarl) > 1e-2
    manifest = load_policy(tmp_path / "a.covey").manifest
    assert (manifest.exchanges, manifest.state_bytes(0)) == (exchanges, state_bytes)
    assert_compiles_and_builds(tmp_path / "a.covey")


def test_a_benchmarl_policy_that_pilots_would_not_match_is_refused(mappo, tmp_path):
    def refusal(experiment):
        with pytest.raises(CoveyError) as refused:
            export_benchmarl(experiment, tmp_path / "a.covey")
        return str(refused.value)

    assert "Give a benchmarl.experiment.Experiment" in refusal("checkpoint.pt")
    experiment = mappo["make_experiment"](mappo["MODELS"]["mlp"](), 100, str(tmp_path))
    experiment.algorithm.use_tanh_normal = False  # the policy itself still squashes its actions
    assert "does not act as its models' weights alone would" in refusal(experiment)
    experiment.config.share_policy_params = False
    assert "share_policy_params=True" in refusal(experiment)
