"""Covey with its defaults beside tuned BenchMARL, on three VMAS scenarios over three seeds, in CPU seconds.

    python benchmarks/vmas_training.py [--curves FOLDER] [--seeds 3] [SCENARIO ...]

Each run is a process with one thread, and one runs on each core. `navigation` has a fixed target. In the other
scenarios the target is the best score that BenchMARL reaches within the time limit, seed by seed. With --curves, the
learning curves are kept, and those that are there already are not measured again.
"""

import argparse
import json
import math
import os
import statistics
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import vmas_curve
from vmas_curve import SCENARIOS, scores

LIBRARIES = "benchmarl", "covey"


def measure(folder, library, name, seed):
    """One run's scores by CPU second."""
    path = Path(folder, f"{library}-{name}-{seed}.json")
    if not path.exists():
        command = [sys.executable, vmas_curve.__file__, library, name, str(seed), path]
        result = subprocess.run(command, capture_output=True, text=True, env=os.environ | {"OMP_NUM_THREADS": "1"})
        if result.returncode:
            sys.exit(result.stderr)
    return list(scores(json.loads(path.read_text())))


def time_to_reach(target, curve):
    return next((seconds for seconds, score in curve if score >= target), math.inf)


def report(name, curves_by_seed):
    scenario = SCENARIOS[name]
    times_by_seed = []
    for seed, curves in enumerate(curves_by_seed):
        best = [max(score for seconds, score in curve if seconds <= scenario.limit_s) for curve in curves]
        target = best[0] if scenario.target is None else scenario.target
        times = [time_to_reach(target, curve) for curve in curves]
        times_by_seed.append(times)
        line = (
            f"{name}, seed {seed}: a reward of {target:.2f} takes BenchMARL {times[0]:.1f} s and Covey {times[1]:.1f} s"
        )
        if scenario.target is None:
            line += f"; Covey's best within {scenario.limit_s} s is {best[1]:.2f}"
        print(line)
    theirs, ours = map(statistics.mean, zip(*times_by_seed, strict=True))
    print(f"{name}, mean: {theirs:.1f} s and {ours:.1f} s, so Covey is {theirs / ours:.1f} times as fast\n")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="SCENARIO", default=list(SCENARIOS))
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--curves", type=Path)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        folder = options.curves or Path(scratch)
        folder.mkdir(parents=True, exist_ok=True)

        def start(name, seed):
            return [pool.submit(measure, folder, library, name, seed) for library in LIBRARIES]

        runs = {name: [start(name, seed) for seed in range(options.seeds)] for name in options.names}
        for name, pairs in runs.items():
            report(name, [[run.result() for run in pair] for pair in pairs])


if __name__ == "__main__":
    main()
