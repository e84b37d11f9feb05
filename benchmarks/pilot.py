"""One UAV's tick through the pilot API, beside the whole network in ONNX Runtime and in PyTorch. One thread.

    python benchmarks/pilot.py

The contenders take turns, so that all meet the same machine. The baselines only work out scores; the pilot's time
includes its checks, its messages and sampling the action.
"""

import time
from pathlib import Path

import numpy as np
import torch
from whole_network import in_onnx_runtime, in_torch

from covey.export.build import build
from covey.export.sources import Trained, read_trained
from covey.onboard import load_policy
from covey.onboard.policy.in_process import fly_tick
from covey.onboard.policy.loading import Policy
from covey.onboard.policy.timing import measure
from covey.train.network.hgrn import Hgrn
from covey.train.network.shape import Shape
from covey.worlds import make_world

TURNS = 12
TURN_S = 0.04
SHIPPED_CHECKPOINT = Path(__file__).parents[1] / "docs" / "results" / "uav-mbs.safetensors"


def typical_observations(count):
    """What UAVs observe in the middle of scripted episodes."""
    world = make_world("uav-mbs")
    world.reset(0, range(4))
    for _ in range(50):
        world.step(world.scripted())
    return world.observe().reshape(80, -1)[:count].copy()


def in_covey(policy, observations):
    """A function that runs one tick of the first UAV's pilot, and returns its scores."""
    pilots = [policy.pilot(agent) for agent in range(len(observations))]
    _, heard = fly_tick(pilots, observations, lambda agent, exchange, sent: sent[:agent] + sent[agent + 1 :])
    pilot = policy.pilot(0)
    own = observations[0]
    first, second = heard[0]

    def tick():
        pilot.observe(own)
        pilot.relay(first)
        return pilot.decide(second).scores

    return tick


def medians_us(contenders):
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


def compare(title, network, policies):
    """Print a line for each number of neighbours. Returns the fp32 pilot's tick with four, in µs."""
    print(f"\n{title}")
    for neighbours in 0, 4, 16, 64:
        observations = typical_observations(neighbours + 1)
        contenders = {"onnxruntime": in_onnx_runtime(network, observations), "pytorch": in_torch(network, observations)}
        contenders |= {name: in_covey(policy, observations) for name, policy in policies.items()}
        first = {name: tick() for name, tick in contenders.items()}
        for name in "onnxruntime", "pytorch":
            np.testing.assert_allclose(first["fp32"], first[name], atol=2e-3)
        times_us = medians_us(contenders)
        onnx_us = times_us["onnxruntime"]
        torch_us = times_us["pytorch"]
        line = f"{neighbours:3} neighbours: ONNX Runtime {onnx_us:6.0f} µs, PyTorch {torch_us:6.0f} µs"
        for name in policies:
            pilot_us = times_us[name]
            line += f" | {name} {pilot_us:5.0f} µs, {onnx_us / pilot_us:.2f}× and {torch_us / pilot_us:.1f}×"
        print(line)
        if neighbours == 4:
            at_four_us = times_us["fp32"]
    return at_four_us


def report_bandwidth(network, tick_us):
    """Print how fast a tick reads its weights, beside a loop that does nothing but read as many bytes."""
    group = network.group(0)
    weights_read = sum(weights.numel() for weights in group.parameters()) - group.encoder[0].weight.numel()
    block = np.ones(weights_read, np.float32)
    reading_us = min(medians_us({"max": block.max, "dot": lambda: block.dot(block)}).values())
    print(
        f"fp32 at 4 neighbours reads {block.nbytes / 1e6:.1f} MB at {block.nbytes / tick_us / 1e3:.0f} GB/s; "
        f"only reading them runs at {block.nbytes / reading_us / 1e3:.0f} GB/s ({reading_us / tick_us:.0%})"
    )


if __name__ == "__main__":
    torch.set_num_threads(1)
    torch.manual_seed(0)
    paper = Trained(Hgrn(Shape((1613,), (17,), 256, 4, 256, 2)), make_world("uav-mbs").spec, 0.1, {})
    policies = {precision: Policy(build(paper, precision).file) for precision in ("fp32", "int8")}
    report_bandwidth(paper.network, compare("The paper's size", paper.network, policies))
    compare("The shipped policy", read_trained(SHIPPED_CHECKPOINT).network, {"fp32": load_policy("uav-mbs")})
    paced = measure(load_policy("uav-mbs"), 4, 200, 20).tick
    print(f"paced at 20 Hz, with 4 neighbours and encoding: {paced.median_us:.0f} µs, p99 {paced.p99_us:.0f} µs")
