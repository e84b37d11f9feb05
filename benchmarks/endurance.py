"""One node's memory and file handles over 100,000 recorded ticks, while its neighbours change.

python benchmarks/endurance.py
"""

import itertools
import tempfile
from pathlib import Path

import psutil

from covey.onboard import load_policy
from covey.onboard.radio.model import Radio
from covey.sim_bridge.bridge_flight import fly_on_bridge
from covey.worlds import make_world

ticks = itertools.count(1)


def report(what):
    if what == "tick" and (tick := next(ticks)) in (1000, 10_000, 25_000, 50_000, 75_000, 100_000):
        node = psutil.Process().children()[0]
        print(f"tick {tick:7,}: {node.memory_info().rss / 1e6:.1f} MB, {node.num_fds()} file handles", flush=True)


with tempfile.TemporaryDirectory() as out:
    fly_on_bridge(load_policy(), make_world("uav-mbs", agents=3), 1000, Radio(loss=0.1), out=Path(out), advance=report)
