"""One UAV's tick through the pilot API, beside the whole network in ONNX Runtime and in PyTorch. One thread.

    python benchmarks/pilot.py [shipped] [paper] [shapes] [pyg]

The contenders take turns, so that all meet the same machine. The baselines only work out scores; the pilot's time
includes its checks, its messages and sampling the action.
"""

import runpy
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import torch
from whole_network import WholeNetwork, WholePygNetwork, in_onnx_runtime, in_torch

from covey.export import export_module
from covey.export.build import build
from covey.export.sources import Trained, read_trained
from covey.onboard import load_policy
from covey.onboard.policy.in_process import fly_tick
from covey.onboard.policy.loading import Policy
from covey.train.network.hgrn import Hgrn
from covey.train.network.shape import Shape
from covey.worlds import make_world

ROOT = Path(__file__).resolve().parents[1]
NEIGHBOURS = (0, 1, 4, 16, 64)
TURNS = 10
TURN_S = 0.03
PACED_TICKS = 100
PACED_HZ = 20


def typical_observations(world_name):
    """What agents observe in the middle of scripted episodes."""
    world = make_world(world_name)
    world.reset(0, range(10))
    for _ in range(50):
        world.step(world.scripted())
    return world.observe().reshape(-1, world.spec.groups[0].inputs).copy()


def in_covey(policy, observations):
    """A function that runs one tick of the first UAV's pilot, and returns its scores."""
    pilots = [policy.pilot(agent) for agent in range(len(observations))]
    _, heard = fly_tick(pilots, observations, lambda agent, exchange, sent: sent[:agent] + sent[agent + 1 :])
    pilot = policy.pilot(0)
    own = observations[0]
    *relayed, last = heard[0]

    def tick():
        pilot.observe(own)
        for messages in relayed:
            pilot.relay(messages)
        return pilot.decide(last).scores

    return tick


def back_to_back_us(contenders):
    times = {name: [] for name in contenders}
    for _ in range(TURNS):
        for name, tick in contenders.items():
            for _ in range(5):
                tick()
            until = time.perf_counter() + TURN_S
            while (start := time.perf_counter()) < until:
                tick()
                times[name].append(time.perf_counter() - start)
    return {name: np.median(samples) * 1e6 for name, samples in times.items()}


def paced_us(contenders):
    """Each tick follows a sleep, in which caches and clocks go cold."""
    times = {name: [] for name in contenders}
    for _ in range(TURNS):
        for name, tick in contenders.items():
            tick()
            for _ in range(PACED_TICKS // TURNS):
                time.sleep(1 / PACED_HZ)
                start = time.perf_counter()
                tick()
                times[name].append(time.perf_counter() - start)
    return {name: np.median(samples) * 1e6 for name, samples in times.items()}


def compare(title, whole, policies, observations, crowds=NEIGHBOURS, measure=back_to_back_us):
    """Print a line for each number of neighbours. `policies` has the network's policy files by name."""
    print(f"\n{title}, {sum(weights.numel() for weights in whole.parameters()):,} weights")
    for neighbours in crowds:
        observed = observations[: neighbours + 1]
        contenders = {"onnxruntime": in_onnx_runtime(whole, observed), "pytorch": in_torch(whole, observed)}
        contenders |= {name: in_covey(policy, observed) for name, policy in policies.items()}
        first = {name: tick() for name, tick in contenders.items()}
        for name in "pytorch", *policies:
            is_exact = name in ("pytorch", "fp32")
            np.testing.assert_allclose(first[name], first["onnxruntime"], atol=2e-3 if is_exact else 0.2)
        times_us = measure(contenders)
        onnx_us = times_us["onnxruntime"]
        line = f"{neighbours:3} neighbours: ONNX Runtime {onnx_us:6.0f} µs, PyTorch {times_us['pytorch']:6.0f} µs"
        for name in policies:
            line += f" | {name} {times_us[name]:6.1f} µs, {onnx_us / times_us[name]:.2f}×"
        print(line, flush=True)


def shipped():
    whole = WholeNetwork(read_trained(ROOT / "docs/results/uav-mbs.safetensors").network)
    policies = {"8-bit messages": load_policy("uav-mbs")}
    observations = typical_observations("uav-mbs")
    compare("The shipped policy", whole, policies, observations)
    compare(f"The same, paced at {PACED_HZ} Hz", whole, policies, observations, [4], paced_us)


def compare_hgrn(title, world_name, sizes, precisions=("fp32",), crowds=NEIGHBOURS):
    """With random weights. `sizes` has the width, the heads, their width and the exchanges."""
    spec = make_world(world_name).spec
    network = Hgrn(Shape((spec.groups[0].inputs,), (spec.groups[0].actions,), *sizes))
    policies = {each: Policy(build(Trained(network, spec, 0.1, {}), each).file) for each in precisions}
    compare(title, WholeNetwork(network), policies, typical_observations(world_name), crowds)


def paper():
    compare_hgrn("The paper's size", "uav-mbs", (256, 4, 256, 2), ("fp32", "int8"))


def shapes():
    compare_hgrn("HGRN of width 96, with three exchanges", "surviving", (96, 3, 20, 3), crowds=(0, 4, 16, 64))
    compare_hgrn("HGRN of width 320, with one exchange", "surviving", (320, 8, 32, 1), crowds=(0, 4, 16, 64))


def pyg():
    arguments = runpy.run_path(str(ROOT / "examples/pyg_network.py"))["make"]()
    with tempfile.TemporaryDirectory() as folder:
        export_module(out=Path(folder, "a.covey"), **arguments)
        policy = load_policy(Path(folder, "a.covey"))
    whole = WholePygNetwork(arguments["network"], state_size=arguments["example"][2].shape[1])
    compare("examples/pyg_network.py", whole, {"fp32": policy}, typical_observations("navigation"))


PARTS = {part.__name__: part for part in (shipped, paper, shapes, pyg)}

if __name__ == "__main__":
    torch.set_num_threads(1)
    for name in sys.argv[1:] or PARTS:
        torch.manual_seed(0)
        PARTS[name]()
