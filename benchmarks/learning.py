"""Train with `covey train`, and score the run at minute 10 and at its end over 1,000 fresh episodes.

    python benchmarks/learning.py runs/seed-0 --seed 0

Further flags go to `covey train`. Run it again to go on after Ctrl-C, or to score a finished run.
"""

import json
import shutil
import subprocess
import sys
import time
from pathlib import Path

from commands import COVEY, cfe, covey
from safetensors import safe_open


def minutes(checkpoint):
    with safe_open(checkpoint, "np") as file:
        return json.loads(file.metadata()["covey"])["progress"]["seconds"] / 60


def score(source, policy):
    covey("export", source, "--out", policy, "--force")
    return cfe(covey("eval", policy, "--episodes", 1000))


run = Path(sys.argv[1])
last = run / "last.safetensors"
early = run / "minute-10.safetensors"
resume = ["--resume"] if run.exists() else []
with subprocess.Popen([*COVEY, "train", "uav-mbs", "--out", run, *resume, *sys.argv[2:]]) as train:
    while train.poll() is None:
        if last.exists() and minutes(copy := shutil.copy(last, run / "copy.safetensors")) <= 10:
            shutil.copy(copy, early)
        time.sleep(5)
(run / "copy.safetensors").unlink(missing_ok=True)
if train.returncode:
    sys.exit(train.returncode)
print(f"minute {minutes(early):.1f}: {score(early, run / 'minute-10.covey')}")
print(f"minute {minutes(last):.1f}: {score(run, run / 'policy.covey')}")
