"""A real-time flight over TCP with CURVE, between network namespaces in which nftables drops real packets.

    sudo .venv/bin/python benchmarks/packet_loss.py

Needs Linux, iproute2 and nftables. Each node has a namespace, and a further one holds the switch and the sim bridge,
whose links lose nothing. No packet leaves those namespaces.
"""

import contextlib
import itertools
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import msgspec
from commands import COVEY, covey

from covey.onboard import load_policy
from covey.onboard.node.swarm_file import FORMAT, Member, Swarm
from covey.onboard.radio.keys import make_key
from covey.onboard.radio.sockets import Sockets
from covey.sim_bridge.bridge import Bridge
from covey.sim_bridge.bridge_flight import play_world
from covey.sim_bridge.flight_loop import FlightEvent
from covey.worlds import make_world

AGENTS = 20
RATE_HZ = 20
EPISODES = 5
LOSSES = (0, 0.01, 0.05, 0.3)
SWITCH = "10.77.0.1"


def host(agent):
    return f"10.77.0.{agent + 2}"


def ip(words):
    subprocess.run(["ip", *words.split()], check=True)


def build_network(stack, prefix):
    for name in "switch", *range(AGENTS):
        ip(f"netns add {prefix}{name}")
        stack.callback(ip, f"netns delete {prefix}{name}")
    switch = f"-n {prefix}switch"
    for words in "link add air type bridge", f"address add {SWITCH}/24 dev air", "link set air up":
        ip(f"{switch} {words}")
    for agent in range(AGENTS):
        ip(f"{switch} link add port{agent} type veth peer name radio netns {prefix}{agent}")
        ip(f"{switch} link set port{agent} master air up")
        ip(f"-n {prefix}{agent} address add {host(agent)}/24 dev radio")
        ip(f"-n {prefix}{agent} link set radio up")


def set_packet_loss(prefix, loss):
    rule = f"ip saddr != {SWITCH} numgen random mod 1000 < {round(loss * 1000)} drop;" if loss else ""
    rules = f"flush ruleset\ntable ip radio {{ chain in {{ type filter hook input priority 0; {rule} }}; }}\n"
    for agent in range(AGENTS):
        subprocess.run(
            ["ip", "netns", "exec", f"{prefix}{agent}", "nft", "-f", "-"], input=rules, text=True, check=True
        )


def wire_bytes():
    """All that the nodes have sent each other and the bridge, headers and acknowledgements included."""
    ports = [line.split() for line in Path("/proc/net/dev").read_text().splitlines() if "port" in line]
    return sum(int(fields[1]) for fields in ports)


def fly(prefix, folder, loss):
    members = tuple(Member(f"tcp://{host(n)}:7000", make_key(folder / f"{n}.key")) for n in range(AGENTS))
    swarm = Swarm(FORMAT, "uav-mbs", Member(f"tcp://{SWITCH}:7000", make_key(folder / "b.key")), members, RATE_HZ)
    (folder / "swarm.toml").write_bytes(msgspec.toml.encode(swarm))
    set_packet_loss(prefix, 0)  # the nodes connect on the ground
    ready_nodes = itertools.count(1)
    bytes_before = 0

    def lose_packets_once_ready(event):
        nonlocal bytes_before
        if event is FlightEvent.NODE_READY and next(ready_nodes) == AGENTS:
            set_packet_loss(prefix, loss)
            bytes_before = wire_bytes()

    with contextlib.ExitStack() as stack:
        sockets = stack.enter_context(contextlib.closing(Sockets(swarm, swarm.bridge, folder / "b.key")))
        bridge = Bridge(sockets, swarm, load_policy().id)
        for agent in range(AGENTS):
            node = [*COVEY, "node", folder / "swarm.toml", "--agent", str(agent), "--key", folder / f"{agent}.key"]
            process = stack.enter_context(subprocess.Popen(["ip", "netns", "exec", f"{prefix}{agent}", *node]))
            stack.callback(process.terminate)
        flight = play_world(bridge, swarm, make_world("uav-mbs"), EPISODES, lose_packets_once_ready)
    health = flight.health
    modelled_cfe = covey("eval", "--episodes", EPISODES, "--loss", loss)["cfe"]
    print(
        f"packet loss {loss:.0%}: CFE {flight.scores['cfe'].mean():.4f} (the model's {modelled_cfe:.4f}), "
        f"{health.messages_used / health.ticks:.2f} messages used a tick, "
        f"{health.messages_fresh / health.messages_used:.1%} "
        f"fresh, {health.missed_deadlines} deadlines missed, "
        f"{health.bytes_sent / health.ticks:.0f} bytes a node and tick "
        f"({(wire_bytes() - bytes_before) / health.ticks:.0f} on the wire), dropped {health.dropped}",
        flush=True,
    )


if len(sys.argv) > 1:  # inside the switch's namespace
    for loss in LOSSES:
        with tempfile.TemporaryDirectory() as folder:
            fly(sys.argv[1], Path(folder), loss)
else:
    with contextlib.ExitStack() as stack:
        prefix = f"covey{os.getpid()}-"
        build_network(stack, prefix)
        subprocess.run(["ip", "netns", "exec", f"{prefix}switch", sys.executable, __file__, prefix], check=True)
