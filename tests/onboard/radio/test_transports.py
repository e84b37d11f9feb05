"""The transports, on real sockets and pipes."""

import contextlib
import os
import socket
import subprocess
import sys
import textwrap
import time

import pytest

from covey.onboard import CoveyError
from covey.onboard.node.bridge_sockets import connect_to_bridge, listen_as_bridge
from covey.onboard.node.swarm_file import Member, Swarm
from covey.onboard.radio.own_transport import OwnTransport, open_own_transport
from covey.onboard.radio.transports import open_transport


def local_swarm(folder, *schemes):
    with contextlib.ExitStack() as stack:
        addresses = []
        for agent, scheme in enumerate(schemes):
            probe = stack.enter_context(socket.socket(type=socket.SOCK_DGRAM))
            probe.bind(("127.0.0.1", 0))
            place = f"{folder}/{agent}" if scheme == "ipc" else f"127.0.0.1:{probe.getsockname()[1]}"
            addresses.append(f"{scheme}://{place}")
    return Swarm(1, "", Member(f"ipc://{folder}/b"), tuple(map(Member, addresses)), 10)


@pytest.fixture
def stack():
    with contextlib.ExitStack() as stack:
        yield stack


@pytest.mark.parametrize("schemes", [("ipc", "ipc"), ("udp", "udp"), ("tcp", "udp"), ("ipc", "tcp")])
def test_datagrams_pass_both_ways_and_to_a_peer_that_has_restarted(stack, tmp_path, schemes):
    swarm = local_swarm(tmp_path, *schemes)
    first, mtu_bytes, _ = open_transport(stack, swarm, 0)
    for life in range(2):
        with contextlib.ExitStack() as peers_stack:
            second = open_transport(peers_stack, swarm, 1).transport
            datagrams = [bytes([life]), os.urandom(mtu_bytes)]
            for sender, receiver, peer in (first, second, 1), (second, first, 0):
                assert all(sender.send(peer, datagram) for datagram in datagrams)
                assert [receiver.receive(30), receiver.receive(30), receiver.receive(0)] == [*datagrams, None]


def test_a_peer_that_takes_nothing_never_blocks_the_sender(stack, tmp_path):
    swarm = local_swarm(tmp_path, "ipc", "ipc", "ipc")
    sender = open_transport(stack, swarm, 0).transport
    frozen = open_transport(stack, swarm, 1).transport
    taken = [sender.send(1, bytes([number]) * 1000) for number in range(200)]
    assert taken[0]
    assert not taken[-1]
    assert not sender.send(2, b"nobody is there")
    assert list(iter(lambda: frozen.receive(0), None)) == [bytes([number]) * 1000 for number in range(sum(taken))]


def test_a_node_may_start_before_its_bridge_and_be_sent_more_than_a_socket_holds(stack, tmp_path):
    swarm = local_swarm(tmp_path, "ipc")
    node = connect_to_bridge(stack, swarm, 0, None)
    node.send(b"hello")
    bridge = listen_as_bridge(stack, swarm, None)
    assert node.receive(0) is None
    assert bridge.receive(30) == (0, b"hello")
    observation = os.urandom(1 << 20)
    bridge.send(0, observation)
    deadline_s = time.monotonic() + 30
    while (frame := node.receive(0)) is None and time.monotonic() < deadline_s:
        bridge.receive(0)
    assert frame == observation


IN_A_NAMESPACE = """
import socket, subprocess, time
from covey.onboard.radio.udp_transport import UdpTransport

def ip(*lines):
    for line in lines:
        subprocess.run(["ip", *line.split()], check=True)

def works_both_ways(wait_s=5):
    peer.settimeout(wait_s)
    transport.send(1, b"out")
    peer.sendto(b"in", ("10.9.0.1", 7000))
    return peer.recv(99) == b"out" and transport.receive(wait_s) == b"in"

ip("link set lo up", "link add radio type veth peer name other", "link set radio up", "link set other up")
ip("address add 10.9.0.1/24 dev radio")
peer = socket.socket(type=socket.SOCK_DGRAM)
peer.bind(("127.0.0.1", 7001))
transport = UdpTransport("10.9.0.1:7000", {1: "127.0.0.1:7001", 2: "10.9.0.2:7000", 3: "10.8.0.1:7000"})
assert works_both_ways()
"""
FAULTS = {
    "switched-off peers": """
        for tick in range(30):
            for _ in range(100):
                transport.send(2, bytes(1000))
            transport.receive(0.03)
            assert works_both_ways(1)
    """,
    "a peer with no route": """
        for tick in range(5):
            transport.send(3, b"lost")
            transport.receive(0.05)
            assert works_both_ways()
    """,
    "the address is lost for a while": """
        ip("address delete 10.9.0.1/24 dev radio")
        for tick in range(10):
            transport.send(2, b"lost")
            transport.receive(0.03)
        ip("address add 10.9.0.1/24 dev radio")
        transport.receive(0.15)
        assert works_both_ways()
    """,
}


@pytest.mark.slow
@pytest.mark.skipif(os.geteuid() != 0, reason="needs a network namespace of its own")
@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_of_the_network_leaves_the_other_links_working(fault):
    script = IN_A_NAMESPACE + textwrap.dedent(FAULTS[fault]) + "\ntransport.close()"
    done = subprocess.run(
        ["unshare", "--net", sys.executable, "-c", script], capture_output=True, text=True, timeout=60
    )
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize(
    ("source", "words"),
    [
        (None, "there is no file"),
        ("import no_such_driver", "No module named 'no_such_driver'"),
        ("def other(agent): ...", "has no attribute 'open_radio'"),
        ("def open_radio(agent): raise OSError('no such device')", "OSError: no such device"),
        ("def open_radio(agent): return object()", "has no method send"),
    ],
)
def test_a_users_transport_that_cannot_work_is_named(stack, tmp_path, source, words):
    if source:
        (tmp_path / "lora.py").write_text(source)
    with pytest.raises(CoveyError, match=words):
        open_own_transport(stack, OwnTransport("lora:open_radio").in_folder(tmp_path), 0)
