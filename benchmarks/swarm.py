"""Lockstep flights, `covey eval`, and a node's memory.

python benchmarks/swarm.py
"""

import psutil
from commands import covey

from covey.onboard import load_policy
from covey.onboard.radio.model import Radio
from covey.sim_bridge.bridge_flight import fly_on_bridge
from covey.worlds import make_world

covey("hil", "--agents", 2)  # the first run ever also compiles the world
print(f"covey hil, start to result: {covey('hil')['seconds']:.1f} s")
print(f"covey eval, 1,000 episodes: {covey('eval', '--episodes', 1000)['seconds']:.1f} s")
for agents, episodes in (20, 30), (100, 6):
    flight = covey("hil", "--agents", agents, "--episodes", episodes)
    print(
        f"lockstep, {agents} nodes: {flight['ticks_per_s']:.0f} ticks/s, "
        f"{flight['bytes_per_node_tick']:.0f} bytes a node and tick"
    )

resident = []
fly_on_bridge(
    load_policy(),
    make_world("uav-mbs"),
    1,
    Radio(),
    advance=lambda what: resident.append(psutil.Process().children()[0].memory_full_info().uss),
)
print(f"what one of hil's nodes shares with no other: {max(resident) / 1e6:.0f} MB at most")
