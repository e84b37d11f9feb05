"""The shipped policy's CFE under radio faults, with other teams and as int8, each over 1,000 fresh episodes.

python benchmarks/scores.py
"""

import tempfile
from pathlib import Path

from commands import cfe, covey


def report(policy, *flags):
    print(Path(policy).name, *flags, cfe(covey("eval", policy, "--episodes", 1000, *flags)), flush=True)


for policy in "random", "scripted", "uav-mbs":
    report(policy)
for faults in "--loss 0.3", "--loss 0.3 --burst 10", "--delay 0.5", "--partition 0.5", "--loss 1":
    report("uav-mbs", *faults.split())
for agents in 5, 10, 40, 100:
    for policy in "scripted", "uav-mbs":
        report(policy, "--agents", agents)
with tempfile.TemporaryDirectory() as folder:
    checkpoint = Path(__file__).parents[1] / "docs/results/uav-mbs.safetensors"
    int8 = Path(folder) / "int8.covey"
    covey("export", checkpoint, "--precision", "int8", "--out", int8)
    report(int8)
