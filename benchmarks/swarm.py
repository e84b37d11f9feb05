"""Lockstep flights, `covey eval`, and a node's memory.

python benchmarks/swarm.py
"""

from commands import covey
from local_nodes import node_process

from covey.sim_bridge import fly

covey("hil", "--agents", 2)  # the first run ever also compiles the world
print(f"covey hil, start to result: {covey('hil')['seconds']:.1f} s")
print(f"covey eval, 1,000 episodes: {covey('eval', '--episodes', 1000)['seconds']:.1f} s")
for agents, episodes in (20, 30), (100, 6):
    flight = covey("hil", "--agents", agents, "--episodes", episodes)
    print(
        f"lockstep, {agents} nodes: {flight['ticks_per_s']:.0f} ticks/s, "
        f"{flight['bytes_per_node_tick']:.0f} bytes a node and tick"
    )

unshared_bytes = []


def measure_memory(tick, total):
    if tick:
        unshared_bytes.append(node_process(0).memory_full_info().uss)


fly(progress=measure_memory)
print(f"what one of hil's nodes shares with no other: {max(unshared_bytes) / 1e6:.0f} MB at most")
