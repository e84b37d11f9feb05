"""The scores of a navigation policy beside the scripted baseline, each over 1,000 fresh episodes.

python benchmarks/navigation.py [POLICY]
"""

import sys

from commands import covey

policy = sys.argv[1] if len(sys.argv) > 1 else "navigation"
for agents in 8, 32:
    for player, loss in (policy, 0), (policy, 0.3), (policy, 1), ("scripted", 0):
        flags = "--world", "navigation", "--agents", agents, "--loss", loss, "--episodes", 1000
        result = covey("eval", player, *flags)
        print(
            f"{player}, {agents} agents, loss {loss}: {result['arrived']:.1%} arrive, "
            f"{result['collided']:.1%} collide, after {result['time_s']:.1f} s",
            flush=True,
        )
