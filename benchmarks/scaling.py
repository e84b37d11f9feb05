"""Each command and the pilot API in each world, at the usual size and at ten times that.

python benchmarks/scaling.py [WORLD ...]
"""

import sys
import tempfile
from pathlib import Path

from commands import covey

from covey.onboard import load_policy
from covey.onboard.policy.timing import measure

TEAMS = {"uav-mbs": 20, "surviving": 100, "pursuit": 25, "ctc": 50}
EPISODES = {"uav-mbs": 48, "surviving": 2, "pursuit": 12, "ctc": 4}
"""A round of training."""


def commands(world, times, folder):
    """A flight grows in its ticks, and all else in its team. A single-agent task grows in its steps."""
    run = folder / "run"
    policy = folder / "policy.covey"
    flight = folder / "flight"
    if world in TEAMS:
        team = "--agents", times * TEAMS[world], "--episodes", EPISODES[world]
        size = []
        if world == "surviving" and times == 10:  # --agents alone would crowd its map
            size = ["--set", "size=95"]
        yield "train", world, *team, *size, "--set", "steps=100", "--validation", 1, "--other-teams", 0, "--out", run
        yield "export", run, "--out", policy
        yield "eval", policy, *team
        yield "hil", world, "--set", f"steps={100 * times}", "--out", flight
    else:
        yield "train", world, "--total-steps", 400 * times, "--warm-up", 100, "--validation", 1, "--out", run
        yield "export", run, "--out", policy
        yield "eval", policy, "--episodes", 20 * times
        yield "hil", policy, "--episodes", times, "--out", flight
    yield "replay", flight
    yield "view", flight, "--out", folder / "page.html"
    yield "explain", flight, "--agent", 0, "--tick", 100 * times if world in TEAMS else 4


def report(what, small, large):
    cells = (f"{each['seconds']:.1f} s, {each['peak_mb']:.0f} MB" for each in (small, large))
    print(f"{what:20}", *(f"{cell:20}" for cell in cells), f"{large['seconds'] / small['seconds']:.1f}×", flush=True)


for world in sys.argv[1:] or [*TEAMS, "lunar-lander"]:
    covey("eval", "random", "--world", world, "--episodes", 1)  # the first run ever also compiles the world
    with tempfile.TemporaryDirectory() as one, tempfile.TemporaryDirectory() as ten:
        for small, large in zip(commands(world, 1, Path(one)), commands(world, 10, Path(ten)), strict=True):
            report(f"{world} {small[0]}", covey(*small), covey(*large))
    if world in TEAMS:
        few, many = (measure(load_policy(world), neighbours, 3000).tick.median_us for neighbours in (4, 40))
        print(f"{world} pilot: {few:.0f} µs with 4 neighbours, {many:.0f} µs with 40")
    if world == "uav-mbs":
        report("20 and 200 nodes", covey("hil"), covey("hil", "--agents", 200))
        with tempfile.TemporaryDirectory() as folder:
            sweep = "sweep", world, "--episodes", 48, "--validation", 1, "--test-episodes", 48
            report("1 and 10 seeds", *(covey(*sweep, "--seeds", n, "--out", Path(folder, str(n))) for n in (1, 10)))
