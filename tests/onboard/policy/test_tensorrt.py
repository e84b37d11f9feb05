"""Our side of the TensorRT back end against a fake. `make test-tensorrt` runs the `gpu` tests on the real thing."""

import gc
import grp
import os
import pwd
import subprocess
import sys
from itertools import compress

import fake_gpu
import numpy as np
import onnx
import pytest
from handmade_policy import HandmadeNetwork, handmade
from msgspec.structs import replace
from shell import refusal
from stored_policies import altered, stored
from toy_worlds import Cue, Mixed

from covey.onboard import CoveyError, load_policy
from covey.onboard.policy.backends.tensor_rt import jetson
from covey.onboard.policy.in_process import fly_tick
from covey.onboard.policy.loading import TOLERANCE, Policy, checked, difference
from covey.onboard.policy.policy_file import pack

REAL = bool(os.environ.get("COVEY_TEST_REAL_TENSORRT"))


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    return tmp_path / "covey" / "engines"


def install_fake(monkeypatch, version):
    trt = fake_gpu.TensorRt(fake_gpu.Runtime(), version)
    monkeypatch.setitem(sys.modules, "cuda.bindings.runtime", trt.cuda)
    monkeypatch.setitem(sys.modules, "tensorrt", trt)
    return trt


@pytest.fixture
def trt(monkeypatch):
    return install_fake(monkeypatch, "10.3.0")


@pytest.fixture(params=["real"] if REAL else ["10.3.0", "11.0.0.114"])
def gpu(request, monkeypatch):
    return None if REAL else install_fake(monkeypatch, request.param)


def tick(policy, pilot, vector, neighbours):
    """One tick among so many neighbours, which all observe the test vector's observation."""
    neighbour = Policy(policy.file).pilot(1)
    sent = [neighbour.observe(np.frombuffer(vector.observation, "<f4")), neighbour.relay([])]
    heard = [[replace(message, sender=n + 1) for n in range(neighbours)] for message in sent]
    pilot.observe(np.frombuffer(policy.file.vectors[0][0].observation, "<f4"))
    pilot.relay(heard[0])
    return pilot.decide(heard[1], attention=True)


@pytest.mark.parametrize("backend", ["tensorrt", "tensorrt-fp16"])
@pytest.mark.slow
def test_gpu_gives_the_cpus_scores_for_any_crowd(gpu, shipped, backend):
    policy = load_policy("uav-mbs", backend)
    on_gpu = policy.pilot()
    on_cpu = shipped.pilot()
    vectors = shipped.file.vectors[0]
    for number, neighbours in enumerate([0, 7, 8, 3, 40, 0, 200, 1100, 1]):
        vector = vectors[number % len(vectors)]
        found = tick(shipped, on_gpu, vector, neighbours)
        expected = tick(shipped, on_cpu, vector, neighbours)
        assert difference(found.scores, expected.scores) < TOLERANCE[policy.backend.precision]
        np.testing.assert_allclose(list(found.attention[0].values()), list(expected.attention[0].values()), atol=0.02)
    on_cpu.restore(on_gpu.save())
    assert on_cpu.save() == on_gpu.save()


@pytest.mark.parametrize("agents", [1, 7, 40])
def test_gpu_never_pads_stages_that_take_one_agent(gpu, agents):
    network = HandmadeNetwork(Mixed().spec, ["sample"] * 3)
    cpu_policy = network.policy()
    gpu_policy = checked(Policy(cpu_policy.file, "tensorrt"))
    trial = network.trial(np.arange(agents) % 3, ticks=3)
    pilots = [gpu_policy.pilot(agent, group=group) for agent, group in enumerate(trial.groups)]
    for observations, neighbours, scores in trial.ticks:
        np.fill_diagonal(neighbours, False)
        decisions, heard = fly_tick(
            pilots, observations, lambda agent, _, sent, links=neighbours: list(compress(sent, links[agent]))
        )
        np.testing.assert_allclose(np.hstack([each.scores for each in decisions]), np.hstack(scores), atol=1e-4)

    on_gpu = pilots[0]
    on_cpu = cpu_policy.pilot()
    saved = on_gpu.save()
    on_gpu.reset()
    for pilot in on_gpu, on_cpu:
        pilot.restore(saved)
    found, expected = (pilot.run_tick(observations[0], heard[0], attention=True) for pilot in (on_gpu, on_cpu))
    np.testing.assert_allclose(found.scores, expected.scores, atol=1e-4)
    np.testing.assert_allclose(list(found.attention[0].values()), list(expected.attention[0].values()), atol=1e-4)
    assert found.attention[1:] == ({}, {})


def test_gpu_refuses_a_stage_whose_output_outgrows_its_manifest(gpu):
    policy = handmade(Cue().spec)
    stages = [list(policy.file.stages[0])]
    model = onnx.load_from_string(stages[0][2])
    next(node for node in model.graph.node if node.output == ["message.2"]).input[0] = "votes"  # a row for each slot
    stages[0][2] = model.SerializeToString()
    with pytest.raises(CoveyError, match=r"gives the shape \(8, 4\), where its manifest lists message.2"):
        Policy(pack(policy.manifest, stages, policy.file.vectors), "tensorrt").pilot()


@pytest.mark.slow
def test_gpu_runs_groups_and_networks_with_no_gru_or_exchange(gpu, mixed_policy):
    for policy in mixed_policy[1], stored("plain")[1]:
        pilot = checked(Policy(policy.file, "tensorrt")).pilot()
        pilot.reset()
        assert not any(pilot.save().memory)


@pytest.mark.slow
def test_the_state_stays_on_the_device_and_a_tick_allocates_nothing(trt, shipped):
    pilot = load_policy("uav-mbs", "tensorrt").pilot()
    gc.collect()  # the self-test's pilot
    blocks = len(trt.cuda.memory["d"])
    graphs = len(trt.cuda.graphs)
    trt.cuda.copied.clear()
    for vector in shipped.file.vectors[0][:2]:
        pilot.run_tick(np.frombuffer(vector.observation, "<f4"), [[], []])
    assert [kind for kind, size in trt.cuda.copied if size == shipped.manifest.state_bytes(0)] == ["dd"]
    assert (len(trt.cuda.memory["d"]), len(trt.cuda.graphs)) == (blocks, graphs)
    del pilot
    gc.collect()
    assert not (trt.cuda.memory["d"] or trt.cuda.memory["h"] or trt.cuda.graphs or trt.cuda.streams)


def test_fp16_engines_multiply_with_fp16_weights(trt):
    load_policy("uav-mbs", "tensorrt-fp16")
    types = set()
    for model in trt.built:
        factors = {node.input[1] for node in model.graph.node if node.op_type in ("Gemm", "MatMul")}
        types |= {weights.data_type for weights in model.graph.initializer if weights.name in factors}
    assert types == {onnx.TensorProto.FLOAT16}


def test_fp16_needs_neither_onnx_nor_onnx_runtime(shipped):
    program = (
        "import sys; sys.modules['onnx'] = sys.modules['onnxruntime'] = None\n"
        "from covey.onboard.policy.backends.tensor_rt import backend, half_precision\n"
        "sys.stdout.buffer.write(half_precision.to_half(sys.stdin.buffer.read()))"
    )
    stage = shipped.file.stages[0][2]
    half = subprocess.run([sys.executable, "-c", program], input=stage, capture_output=True, check=True).stdout
    onnx.checker.check_model(half, full_check=True)
    assert len(half) < 0.55 * len(stage)


def test_a_jetsons_missing_group_and_library_are_named(trt, monkeypatch, tmp_path):
    monkeypatch.delitem(sys.modules, "tensorrt")
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "tensorrt.py").write_text("raise ImportError('libnvdla_compiler.so: cannot open shared object file')")
    with pytest.raises(CoveyError, match="sudo apt install nvidia-l4t-dla-compiler"):
        load_policy("uav-mbs", "tensorrt")

    trt.cuda.gpus = 0
    monkeypatch.setattr(jetson, "TEGRA_RELEASE", tmp_path)
    monkeypatch.setattr(os, "geteuid", lambda: pwd.getpwnam("nobody").pw_uid)
    monkeypatch.setattr(os, "getgroups", list)
    with pytest.raises(CoveyError, match="sudo usermod -aG video nobody"):
        load_policy("uav-mbs", "tensorrt")
    monkeypatch.setattr(os, "getgroups", lambda: [grp.getgrnam("video").gr_gid])
    with pytest.raises(CoveyError, match="needs an NVIDIA GPU"):
        load_policy("uav-mbs", "tensorrt")


def test_engines_are_cached_by_policy_version_board_and_precision(trt, shipped):
    def builds(file=shipped.file, backend="tensorrt"):
        trt.built.clear()
        checked(Policy(file, backend))
        return len(trt.built)

    assert builds() == 3
    assert builds() == 0
    assert builds(backend="tensorrt-fp16") == 3
    assert builds(altered(shipped.file, origin={})) == 3
    trt.__version__ = "10.7.0"
    assert builds() == 3
    trt.cuda.name = b"Another board"
    assert builds() == 3
    trt.__version__ = "10.3.0"
    trt.cuda.name = b"Fake"
    assert builds() == 0


def test_a_bad_cache_entry_is_rebuilt(trt, cache):
    load_policy("uav-mbs", "tensorrt")
    first, second, third = sorted(cache.iterdir())
    first.write_bytes(first.read_bytes()[:-9])
    second.write_bytes(third.read_bytes())
    load_policy("uav-mbs", "tensorrt")
    assert len(trt.built) == 5
    trt.refuses_plans = 1
    load_policy("uav-mbs", "tensorrt")
    assert len(trt.built) == 6


def test_an_engine_that_fails_the_test_vectors_does_not_fly(trt):
    trt.error_factor = 1.01
    with pytest.raises(CoveyError, match="fails its self-test on tensorrt 10"):
        load_policy("uav-mbs", "tensorrt")


def test_what_is_missing_is_named(trt, shipped, monkeypatch):
    def refuses(words, file=shipped.file):
        with pytest.raises(CoveyError, match=words):
            Policy(file, "tensorrt")

    refuses("cannot run an int8 policy", altered(shipped.file, precision="int8"))
    trt.__version__ = "8.5.2"
    refuses("8.5.2 is installed")
    monkeypatch.setitem(sys.modules, "tensorrt", None)
    refuses("needs TensorRT")
    trt.cuda.gpus = 0
    refuses("needs an NVIDIA GPU.*cudaErrorNoDevice")
    monkeypatch.setitem(sys.modules, "cuda.bindings.runtime", None)
    refuses("needs cuda-bindings")


@pytest.mark.skipif(os.access("/dev/nvidiactl", os.F_OK), reason="needs a machine with no GPU")
@pytest.mark.parametrize("command", ["bench", "hil"])
def test_with_the_real_bindings_and_no_driver_there_is_one_message_and_no_fallback(command):
    assert "needs an NVIDIA GPU and its driver" in refusal(command, "--backend", "tensorrt")
