"""Steps on one core, in the middle of scripted episodes: 48 UAV-MBS or navigation worlds at once, and 4 of each other.

python benchmarks/world.py
"""

import time
from functools import partial

import numpy as np

from covey.worlds import make_world

UAV_MBS_COPIES = 48
GRID_COPIES = 4


def step_us(world, after_step, copies):
    """The median microseconds of one copy's step, with the methods that `after_step` lists."""
    times = []
    for seed in range(5):
        world.reset(seed, range(copies))
        for _ in range(world.spec.steps):
            actions = world.scripted()
            start = time.perf_counter()
            world.step(actions)
            for method in after_step:
                method()
            times.append(time.perf_counter() - start)
    return np.median(times) / copies * 1e6


for agents in 20, 200:
    world = make_world("uav-mbs", agents=agents)
    cases = {
        "the step alone": [],
        "with the paper's observation": [world.observe],
        "as training uses it": [partial(world.features, world.training_hints()), world.privileged, world.credit],
    }
    for name, after_step in cases.items():
        print(f"{agents} UAVs, {name}: {step_us(world, after_step, UAV_MBS_COPIES):.1f} µs")

navigation = make_world("navigation")
micros = step_us(navigation, [navigation.observe, navigation.neighbours], UAV_MBS_COPIES)
print(f"navigation, 8 agents, with observations and neighbours: {micros:.1f} µs")

for name in "surviving", "ctc", "pursuit":
    for scale in 1, 10:
        world = make_world(name, {"steps": 100}, scale * make_world(name).spec.agents)
        micros = step_us(world, [world.observe, world.neighbours], GRID_COPIES)
        print(f"{name}, {world.spec.agents} agents: {world.spec.agents / micros:.2f} million agent-steps a second")
