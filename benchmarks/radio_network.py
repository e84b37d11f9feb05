"""A network of namespaces for packet_loss.py: one for each node, and this process's own as the router between them.

The router's nftables drop and count the nodes' packets. Their links to the sim bridge are files, and lose nothing.
"""

import contextlib
import ctypes
import fcntl
import heapq
import json
import multiprocessing
import os
import random
import select
import struct
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import msgspec
from msgspec.structs import replace

from covey.deploy.roster import GROUND_STATION_KEY, ROSTER_FILE, Roster, RosterEntry
from covey.onboard.node.process import run_node
from covey.onboard.node.swarm_file import Member
from covey.onboard.radio.keys import make_key
from covey.sim_bridge.node_fault import NodeFault

ROUTER = "10.77.255.1"
PORT = 7000
INSIDE = "COVEY_IN_NAMESPACE"
CLONE_NEWNET = 0x40000000
TUNSETIFF = 0x400454CA
TUN_WITHOUT_HEADERS = 0x1001

processes = multiprocessing.get_context("forkserver")
processes.set_forkserver_preload(["__main__", "covey.onboard.radio.operator_link"])


def enter_own_namespaces():
    """Run this script again where no packet can leave, and where all that it makes ends with it."""
    if INSIDE not in os.environ:
        os.execvpe("unshare", ["unshare", "--net", "--mount", sys.executable, *sys.argv], os.environ | {INSIDE: "1"})
    Path("/run/netns").mkdir(exist_ok=True)
    subprocess.run(["mount", "-t", "tmpfs", "none", "/run/netns"], check=True)


def host(number):
    return f"10.77.{number // 250}.{number % 250 + 1}"


def ip(*lines, namespace=None):
    command = ["ip", *(["-n", namespace] if namespace else []), "-batch", "-"]
    subprocess.run(command, input="\n".join(lines), text=True, check=True)


def build(hosts):
    for setting, value in {"ip_forward": 1, "conf/all/rp_filter": 0, "conf/default/rp_filter": 0}.items():
        Path("/proc/sys/net/ipv4", setting).write_text(str(value))
    ip("link set lo up", f"address add {ROUTER}/32 dev lo")
    for number in range(hosts):
        ip(
            f"netns add uav{number}",
            f"link add port{number} type veth peer name radio netns uav{number}",
            f"link set port{number} up",
            f"route add {host(number)} dev port{number} src {ROUTER}",
        )
        ip(
            f"address add {host(number)}/32 dev radio",
            "link set radio up",
            f"route add default via {ROUTER} dev radio onlink",
            namespace=f"uav{number}",
        )


def set_loss(loss):
    """Drop this share of the packets between nodes, and between them and the ground station. The counts restart."""
    drop = "drop" if loss == 1 else f"numgen random mod 1000 < {round(loss * 1000)} drop"
    rules = f"""
        flush ruleset
        table ip air {{
            counter sent {{ }}
            chain between {{ type filter hook forward priority 0; iifname "port*" counter name sent {drop}; }}
            chain up {{ type filter hook output priority 0; udp dport {PORT} {drop}; }}
            chain down {{ type filter hook input priority 0; udp sport {PORT} {drop}; }}
        }}
    """
    subprocess.run(["nft", "-f", "-"], input=rules, text=True, check=True)


def bytes_sent():
    """All that the nodes have sent each other, lost or not, with IP and UDP headers."""
    listed = subprocess.run(["nft", "-j", "list", "counter", "air", "sent"], capture_output=True, check=True).stdout
    return json.loads(listed)["nftables"][-1]["counter"]["bytes"]


@contextlib.contextmanager
def jitter(most_delay_s, hosts):
    """Delay each packet between nodes by its own random time. This needs no netem, which some kernels lack."""
    ip("tuntap add delay mode tun", "link set delay txqueuelen 10000 up", "route add default dev delay table 7")
    rules = [f"iif port{number} to 10.77.0.0/17 table 7" for number in range(hosts)]
    ip(*(f"rule add {rule}" for rule in rules))
    delay_line = processes.Process(target=_delay_packets, args=[most_delay_s], daemon=True)
    delay_line.start()
    try:
        yield
    finally:
        delay_line.kill()
        delay_line.join()
        ip(*(f"rule delete {rule}" for rule in rules), "link delete delay")


def _delay_packets(most_delay_s):
    tunnel = os.open("/dev/net/tun", os.O_RDWR)
    fcntl.ioctl(tunnel, TUNSETIFF, struct.pack("16sH", b"delay", TUN_WITHOUT_HEADERS))
    waiting = []
    while True:
        timeout_s = max(0, waiting[0][0] - time.monotonic()) if waiting else None
        if select.select([tunnel], [], [], timeout_s)[0]:
            heapq.heappush(waiting, (time.monotonic() + random.uniform(0, most_delay_s), os.read(tunnel, 2000)))
        while waiting and waiting[0][0] <= time.monotonic():
            os.write(tunnel, heapq.heappop(waiting)[1])


class Nodes(contextlib.ExitStack):
    """One swarm's node processes, in the namespaces from `first_host` on. `fleet_file` lets `deploy` order them."""

    def __init__(self, swarm, agents, first_host=0, autopilots=()):
        super().__init__()
        self.folder = Path(self.enter_context(tempfile.TemporaryDirectory()))
        self.fleet_file = self.folder / "fleet.toml"
        self._keys = self.folder / "fleet.keys"
        self._keys.mkdir()
        self._first_host = first_host
        self._processes = []

        members = [
            Member(f"udp://{host(first_host + agent)}:{PORT}", make_key(self._keys / f"{agent}.key"))
            for agent in range(agents)
        ]
        for agent, autopilot in enumerate(autopilots):
            members[agent] = replace(members[agent], autopilot=autopilot.address)
        bridge = None if autopilots else Member(f"ipc://{self.folder}/bridge")
        station_key = make_key(self._keys / GROUND_STATION_KEY)
        self.swarm = replace(swarm, members=tuple(members), bridge=bridge, ground_station_key=station_key)
        (self.folder / "swarm.toml").write_bytes(msgspec.toml.encode(self.swarm))

        roster = [
            RosterEntry(f"uav{agent}", f"uav{agent}", member.address.removeprefix("udp://"), member.key)
            for agent, member in enumerate(members)
        ]
        (self._keys / ROSTER_FILE).write_bytes(msgspec.json.encode(Roster(roster)))
        self.fleet_file.write_text("".join(f'[[vehicle]]\nname = "{it.name}"\nssh = "{it.ssh}"\n' for it in roster))

    def start(self):
        for agent in range(len(self.swarm.members)):
            files = self.folder / "swarm.toml", self._keys / f"{agent}.key", self.control_socket(agent)
            process = processes.Process(target=_run_node, args=[self._first_host + agent, agent, *files], daemon=True)
            process.start()
            self._processes.append(process)
            self.callback(process.join)
        for process in self._processes:
            self.callback(process.kill)

    def control_socket(self, agent):
        return self.folder / f"{agent}.sock"

    def faults(self):
        codes = {agent: process.exitcode for agent, process in enumerate(self._processes)}
        return {agent: NodeFault.of_exit(code, "") for agent, code in codes.items() if code is not None}


def _run_node(number, agent, swarm_file, key_file, control_socket):
    with Path(f"/run/netns/uav{number}").open() as namespace:
        if ctypes.CDLL(None, use_errno=True).setns(namespace.fileno(), CLONE_NEWNET):
            raise OSError(ctypes.get_errno(), "setns has failed")
    run_node(swarm_file, agent, key_file, control_socket=control_socket)
