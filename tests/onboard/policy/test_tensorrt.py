"""Our side of the TensorRT back end against a stand-in. `make test-tensorrt` runs the `gpu` tests on the real thing."""

import gc
import os
import sys

import numpy as np
import onnx
import pytest
import stand_in_gpu
from msgspec.structs import replace
from shell import refusal
from stored_policies import altered, stored

from covey.onboard import CoveyError, load_policy
from covey.onboard.policy import bench
from covey.onboard.policy.loading import TOLERANCE, Policy, checked, difference

REAL = bool(os.environ.get("COVEY_TEST_REAL_TENSORRT"))


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    return tmp_path / "covey" / "engines"


def stand_in(monkeypatch, version):
    trt = stand_in_gpu.TensorRt(stand_in_gpu.Runtime(), version)
    monkeypatch.setitem(sys.modules, "cuda.bindings.runtime", trt.cuda)
    monkeypatch.setitem(sys.modules, "tensorrt", trt)
    return trt


@pytest.fixture
def trt(monkeypatch):
    return stand_in(monkeypatch, "10.3.0")


@pytest.fixture(params=["real"] if REAL else ["10.3.0", "11.0.0.114"])
def gpu(request, monkeypatch):
    return None if REAL else stand_in(monkeypatch, request.param)


def tick(policy, pilot, vector, neighbours):
    """With so many neighbours, made from the test vector's."""
    helper = Policy(policy.file).pilot(1)
    sent = [helper.observe(np.frombuffer(vector.observation, "<f4")), helper.relay([])]
    heard = [[replace(message, sender=n + 1) for n in range(neighbours)] for message in sent]
    pilot.observe(np.frombuffer(policy.file.vectors[0][0].observation, "<f4"))
    pilot.relay(heard[0])
    return pilot.decide(heard[1], attention=True)


@pytest.mark.parametrize("backend", ["tensorrt", "tensorrt-fp16"])
def test_gpu_gives_the_cpus_scores_for_any_crowd(gpu, shipped, backend):
    policy = load_policy("uav-mbs", backend)
    ours, theirs, vectors = policy.pilot(), shipped.pilot(), shipped.file.vectors[0]
    for number, neighbours in enumerate([0, 7, 8, 3, 40, 0, 200, 1100, 1]):
        a, b = (tick(shipped, pilot, vectors[number % len(vectors)], neighbours) for pilot in (ours, theirs))
        assert difference(a.scores, b.scores) < TOLERANCE[policy.backend.precision]
        np.testing.assert_allclose(list(a.attention[0].values()), list(b.attention[0].values()), atol=0.02)
    theirs.restore(ours.save())
    assert theirs.save() == ours.save()


def test_gpu_runs_groups_and_networks_with_no_gru_or_exchange(gpu, mixed_policy):
    for policy in mixed_policy[1], stored("plain")[1]:
        pilot = checked(Policy(policy.file, "tensorrt")).pilot()
        pilot.reset()
        assert not any(pilot.save().memory)


def test_the_state_stays_on_the_device_and_a_tick_allocates_nothing(trt, shipped):
    pilot = load_policy("uav-mbs", "tensorrt").pilot()
    gc.collect()  # the self-test's pilot
    blocks, graphs = len(trt.cuda.memory["d"]), len(trt.cuda.graphs)
    trt.cuda.copied.clear()
    for vector in shipped.file.vectors[0][:2]:
        pilot.run_tick(np.frombuffer(vector.observation, "<f4"), [[], []])
    assert [kind for kind, size in trt.cuda.copied if size == 4 * shipped.manifest.state] == ["dd"]
    assert (len(trt.cuda.memory["d"]), len(trt.cuda.graphs)) == (blocks, graphs)
    del pilot
    gc.collect()
    assert not (trt.cuda.memory["d"] or trt.cuda.memory["h"] or trt.cuda.graphs or trt.cuda.streams)


def test_fp16_engines_are_built_from_fp16_weights(trt):
    load_policy("uav-mbs", "tensorrt-fp16")
    matrices = [weights for model in trt.built for weights in model.graph.initializer if len(weights.dims) == 2]
    assert {weights.data_type for weights in matrices} == {onnx.TensorProto.FLOAT16}


def test_engines_are_cached_by_policy_version_board_and_precision(trt, shipped):
    def builds(file=shipped.file, backend="tensorrt"):
        trt.built.clear()
        checked(Policy(file, backend))
        return len(trt.built)

    assert [builds(), builds(), builds(backend="tensorrt-fp16"), builds(altered(shipped.file, origin={}))] == [
        3,
        0,
        3,
        3,
    ]
    trt.__version__ = "10.7.0"
    assert builds() == 3
    trt.cuda.name = b"Another board"
    assert builds() == 3
    trt.__version__, trt.cuda.name = "10.3.0", b"Stand-in"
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
    trt.error = 1.01
    with pytest.raises(CoveyError, match="fails its self-test on tensorrt 10"):
        load_policy("uav-mbs", "tensorrt")
    assert bench.load_for_flight("uav-mbs", "fastest").backend.name == "onnxruntime"


def test_a_node_takes_the_back_end_that_measures_fastest(trt, monkeypatch):
    for winner in "tensorrt", "onnxruntime":

        def timed(policy, *rest, winner=winner, **more):
            return bench.Timing(4, True, 1, {}, bench.Spread(*[1 + (policy.backend.name != winner)] * 3), 1)

        monkeypatch.setattr(bench, "measure", timed)
        assert bench.load_for_flight("uav-mbs", "fastest").backend.name == winner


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
