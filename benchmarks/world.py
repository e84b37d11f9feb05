"""Steps on one core, in the middle of scripted episodes: 48 UAV-MBS worlds at once, and 4 of each other.

python benchmarks/world.py
"""

import time

import numpy as np

from covey.worlds import make_world

WORLDS = 48


def step_us(world, besides, copies=WORLDS):
    times = []
    for seed in range(5):
        world.reset(seed, range(copies))
        for _ in range(world.spec.steps):
            actions = world.scripted()
            start = time.perf_counter()
            world.step(actions)
            besides()
            times.append(time.perf_counter() - start)
    return np.median(times) / copies * 1e6


for agents in 20, 200:
    world = make_world("uav-mbs", agents=agents)
    aids = world.training_hints()
    cases = {
        "the step alone": lambda: None,
        "with the paper's observation": world.observe,
        "as training uses it": lambda world=world, aids=aids: (
            world.features(aids),
            world.privileged(),
            world.credit(),
        ),
    }
    for name, besides in cases.items():
        print(f"{agents} UAVs, {name}: {step_us(world, besides):.1f} µs")

for name in "surviving", "ctc", "pursuit":
    for scale in 1, 10:
        world = make_world(name, {"steps": 100}, scale * make_world(name).spec.agents)
        micros = step_us(world, lambda world=world: (world.observe(), world.neighbours()), copies=4)
        print(f"{name}, {world.spec.agents} agents: {world.spec.agents / micros:.2f} million agent-steps a second")
