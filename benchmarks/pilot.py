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
from covey.onboard.policy.bench import measure
from covey.onboard.policy.in_process import fly_tick
from covey.onboard.policy.loading import Policy
from covey.train.network.hgrn import Hgrn
from covey.train.network.shape import Shape
from covey.worlds import make_world

TURNS, TURN_S = 12, 0.04
SHIPPED_CHECKPOINT = Path(__file__).parents[1] / "docs" / "results" / "uav-mbs.safetensors"


def observations(count):
    """Of UAVs in the middle of scripted episodes."""
    world = make_world("uav-mbs")
    world.reset(0, range(4))
    for _ in range(50):
        world.step(world.scripted())
    return world.observe().reshape(80, -1)[:count].copy()


def in_covey(policy, seen):
    pilots = [policy.pilot(agent) for agent in range(len(seen))]
    _, heard = fly_tick(pilots, seen, lambda agent, exchange, sent: sent[:agent] + sent[agent + 1 :])
    pilot, (first, second), own = policy.pilot(0), heard[0], seen[0]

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
    print(f"\n{title}")
    for neighbours in 0, 4, 16, 64:
        seen = observations(neighbours + 1)
        contenders = {"onnxruntime": in_onnx_runtime(network, seen), "pytorch": in_torch(network, seen)}
        contenders |= {name: in_covey(policy, seen) for name, policy in policies.items()}
        first = {name: tick() for name, tick in contenders.items()}
        for name in "onnxruntime", "pytorch":
            np.testing.assert_allclose(first["fp32"], first[name], atol=2e-3)
        us = medians_us(contenders)
        line = f"{neighbours:3} neighbours: ONNX Runtime {us['onnxruntime']:6.0f} µs, PyTorch {us['pytorch']:6.0f} µs"
        for name in policies:
            line += (
                f" | {name} {us[name]:5.0f} µs, {us['onnxruntime'] / us[name]:.2f}× and {us['pytorch'] / us[name]:.1f}×"
            )
        print(line)
        if neighbours == 4:
            at_four = us["fp32"]
    return at_four


def report_bandwidth(network, tick_us):
    """Beside a loop that does nothing but read as many bytes."""
    member = network.member(0)
    read = sum(weights.numel() for weights in member.parameters()) - member.encoder[0].weight.numel()
    block = np.ones(read, np.float32)
    plain = min(medians_us({"max": block.max, "dot": lambda: block.dot(block)}).values())
    print(
        f"fp32 at 4 neighbours reads {block.nbytes / 1e6:.1f} MB at {block.nbytes / tick_us / 1e3:.0f} GB/s; "
        f"only reading them runs at {block.nbytes / plain / 1e3:.0f} GB/s ({plain / tick_us:.0%})"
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
