"""One MRF update on Lunar Lander's seven heads, beside one SAC update, on one core.

python benchmarks/fusion.py
"""

import time

import numpy as np

from covey.train.learners.factory import make_learner
from covey.train.resolve import resolve
from covey.worlds import make_world

spec = make_world("lunar-lander").spec
random = np.random.default_rng(0)
for preset in "fast", "paper":
    learners = {}
    times = {"mrf": [], "sac": []}
    for algo in times:
        learners[algo] = make_learner(spec.name, resolve({"algo": algo, "preset": preset, "total_steps": 500}, spec))
        learners[algo].round()
    for _ in range(60):
        for algo, learner in learners.items():
            start = time.perf_counter()
            learner.update(learner.sample(random))
            times[algo].append(time.perf_counter() - start)
    mrf, sac = (1000 * np.median(each) for each in times.values())
    print(f"{preset}: MRF {mrf:.1f} ms, SAC {sac:.1f} ms, ratio {mrf / sac:.1f}")
