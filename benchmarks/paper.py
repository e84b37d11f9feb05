"""What the paper's own sizes cost: a training episode of `--preset paper`, its replay buffer, and an int8 export.

python benchmarks/paper.py
"""

import pickle
import tempfile
import time
from pathlib import Path

import numpy as np
import torch
from commands import covey
from torch.utils.flop_counter import FlopCounterMode

from covey.train.learners.factory import make_learner
from covey.train.resolve import resolve

for precision in "fp32", "auto":
    learner = make_learner("uav-mbs", resolve({"preset": "paper", "precision": precision}))
    times = []
    for _ in range(6):
        start = time.perf_counter()
        learner.round()
        times.append(time.perf_counter() - start)
    print(f"an episode with its 4 updates of 128 steps, precision {precision}: {np.median(times[1:]):.2f} s")

with FlopCounterMode(display=False) as counter:
    learner.round()
a = torch.randn(2560, 256)
b = torch.randn(256, 1024)
start = time.perf_counter()
for _ in range(30):
    a @ b
peak = 30 * 2 * a.numel() * b.shape[1] / (time.perf_counter() - start)
flops = counter.get_total_flops()
print(f"its products are {flops / 1e9:.0f} GFLOP, or {flops / peak:.2f} s at torch's {peak / 1e9:.0f} GFLOP/s in fp32")
print(f"50,000 stored steps: {len(pickle.dumps(learner.buffer)) / len(learner.buffer) * 500 / 1e6:.0f} MB")

with tempfile.TemporaryDirectory() as folder:
    run = Path(folder) / "run"
    out = Path(folder) / "int8.covey"
    covey("train", "uav-mbs", "--preset", "paper", "--episodes", 1, "--validation", 1, "--out", run)
    print(
        f"covey export --precision int8: {covey('export', run, '--precision', 'int8', '--out', out)['seconds']:.1f} s"
    )
