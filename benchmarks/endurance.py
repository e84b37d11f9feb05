"""One node's memory and file handles over 100,000 recorded ticks, while its neighbours change.

python benchmarks/endurance.py
"""

import tempfile

from local_nodes import node_process

from covey.sim_bridge import fly

REPORTED_TICKS = (1000, 10_000, 25_000, 50_000, 75_000, 100_000)


def report(tick, total):
    if tick in REPORTED_TICKS:
        node = node_process(0)
        print(f"tick {tick:7,}: {node.memory_info().rss / 1e6:.1f} MB, {node.num_fds()} file handles", flush=True)


with tempfile.TemporaryDirectory() as out:
    fly(agents=3, episodes=1000, loss=0.1, out=out, progress=report)
