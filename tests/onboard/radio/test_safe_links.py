"""Keys, encryption and addresses of a swarm's sockets."""

import contextlib
import os
import socket
import subprocess
import tempfile
from pathlib import Path

import msgspec
import pytest
import zmq
from shell import COVEY, covey, refusal, wait_for
from toy_worlds import huddle

from covey.onboard import CoveyError
from covey.onboard.node.swarm_file import Member, Swarm
from covey.onboard.radio.keys import make_key
from covey.onboard.radio.sockets import Sockets, is_local
from covey.onboard.radio.zmq_transport import ZmqTransport
from covey.sim_bridge.bridge import Bridge
from covey.sim_bridge.bridge_flight import play_world


@pytest.fixture
def swarm(tmp_path):
    """A bridge and two nodes on loopback TCP, with keys in bridge.key, 0.key and 1.key."""
    with contextlib.ExitStack() as stack:
        ports = [stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(3)]
    keys = [make_key(tmp_path / f"{name}.key") for name in ("bridge", 0, 1)]
    bridge, *members = (Member(f"tcp://127.0.0.1:{port}", key) for port, key in zip(ports, keys, strict=True))
    return Swarm(1, "uav-mbs", bridge, tuple(members))


def opened(swarm, own, key):
    return contextlib.closing(Sockets(swarm, own, key))


def outsider(swarm, tmp_path):
    """The swarm as seen by someone who has put their own key in place of agent 1's."""
    own = Member(swarm.members[1].address, make_key(tmp_path / "outsider.key"))
    return opened(msgspec.structs.replace(swarm, members=(swarm.members[0], own)), own, tmp_path / "outsider.key")


@pytest.mark.slow
def test_a_keyed_swarm_flies_over_tcp(swarm, shipped, tmp_path):
    (tmp_path / "swarm.toml").write_bytes(msgspec.toml.encode(swarm))
    node = [*COVEY, "node", tmp_path / "swarm.toml"]
    nodes = [subprocess.Popen([*node, "--agent", str(n), "--key", tmp_path / f"{n}.key"]) for n in range(2)]
    try:
        with opened(swarm, swarm.bridge, tmp_path / "bridge.key") as sockets:
            flight = play_world(Bridge(sockets, swarm, shipped.id), swarm, huddle(2, 10), 1)
        assert flight.health.messages_used == 40
        assert [each.wait(60) for each in nodes] == [0, 0]
    finally:
        for each in nodes:
            each.kill()
    assert "not the secret key" in refusal(*node[3:], "--agent", 0, "--key", tmp_path / "1.key")
    assert "--key" in refusal(*node[3:], "--agent", 0)


@pytest.mark.parametrize(("listens", "connects"), [(zmq.PULL, zmq.PUSH), (zmq.ROUTER, zmq.DEALER)])
def test_an_unlisted_key_or_none_cannot_send(swarm, tmp_path, listens, connects):
    first, second = swarm.members
    with (
        opened(swarm, first, tmp_path / "0.key") as node,
        opened(swarm, second, tmp_path / "1.key") as member,
        outsider(swarm, tmp_path) as stranger,
        zmq.Context() as context,
        context.socket(connects) as plain,
    ):
        incoming = node.listen(listens)
        unlisted = stranger.connect(connects, first)
        plain.linger = 0
        plain.connect(first.address)
        for sender in unlisted, plain:
            with contextlib.suppress(zmq.Again):
                sender.send(b"intruder", zmq.NOBLOCK)
        member.connect(connects, first).send(b"member")
        assert incoming.poll(60_000)
        assert incoming.recv_multipart()[-1] == b"member"
        assert not incoming.poll(1000)


def test_an_unlisted_key_cannot_listen_at_a_members_address(swarm, tmp_path):
    with opened(swarm, swarm.members[0], tmp_path / "0.key") as node:
        with outsider(swarm, tmp_path) as stranger:
            listener = stranger.listen(zmq.PULL)
            push = node.connect(zmq.PUSH, swarm.members[1])
            push.send(b"secret")
            assert not listener.poll(1000)
        with opened(swarm, swarm.members[1], tmp_path / "1.key") as member:  # and the link is not spoilt
            listener = member.listen(zmq.PULL)
            push.send(b"secret")
            assert listener.poll(60_000)
            assert listener.recv() == b"secret"


@pytest.mark.parametrize(
    "address", ["tcp://0.0.0.0:7000", "tcp://*:7000", "tcp://uav1:7000", "tcp://127.0.0.1.example:7"]
)
def test_a_swarm_beyond_this_host_is_refused_without_keys_before_any_socket_opens(address):
    swarm = Swarm(1, "uav-mbs", Member("ipc://bridge"), (Member(address),))
    with pytest.raises(CoveyError, match="no valid public key"):
        Sockets(swarm, swarm.members[0])
    assert is_local("tcp://127.0.0.1:7000")
    assert is_local("ipc:///a/b")


def test_keygen_keeps_the_secret_private_and_never_replaces_it(tmp_path):
    public = covey("keygen", tmp_path / "a.key").stdout.strip()
    assert (tmp_path / "a.key").stat().st_mode & 0o777 == 0o600
    assert "will not write over a key" in refusal("keygen", tmp_path / "a.key")
    assert zmq.curve_public((tmp_path / "a.key").read_bytes().strip()).decode() == public


def test_a_link_that_was_refused_works_once_the_peer_has_the_right_list(swarm, tmp_path):
    swarm = msgspec.structs.replace(swarm, rate_hz=10)
    first, second = swarm.members
    outdated = msgspec.structs.replace(swarm, members=(Member(first.address, make_key(tmp_path / "old.key")), second))
    with opened(swarm, first, tmp_path / "0.key") as sockets:
        with opened(outdated, second, tmp_path / "1.key") as peer:
            peer.listen(zmq.PULL)
            transport = ZmqTransport(sockets, swarm, 0)
            wait_for(lambda: not transport.send(1, b"refused"))
        with opened(swarm, second, tmp_path / "1.key") as peer:
            listener = peer.listen(zmq.PULL)
            assert wait_for(lambda: transport.send(1, b"welcome") and listener.poll(50), 30)


def test_a_mistyped_key_or_address_and_a_taken_address_are_named(swarm, tmp_path):
    with pytest.raises(CoveyError, match="no valid public key"):
        Sockets(msgspec.structs.replace(swarm, bridge=Member(swarm.bridge.address, "#" * 40)), swarm.members[0])
    (tmp_path / "a.toml").write_bytes(
        msgspec.toml.encode(Swarm(1, "uav-mbs", Member("tcp://localhost:1"), swarm.members))
    )
    assert "'tcp://localhost:1'. Write tcp://IP:PORT" in refusal("node", tmp_path / "a.toml", "--agent", 0)
    with tempfile.TemporaryDirectory() as folder:
        local = Swarm(1, "uav-mbs", Member(f"ipc://{folder}/a"), (Member(f"ipc://{folder}/b"),))
        with opened(local, local.bridge, None) as first, opened(local, local.bridge, None) as second:
            first.listen(zmq.PULL)
            with pytest.raises(CoveyError, match="another process is there"):
                second.listen(zmq.PULL)
        assert not os.listdir(folder)  # noqa: PTH208


@pytest.mark.slow
def test_a_socket_never_takes_the_place_of_a_file():
    with tempfile.TemporaryDirectory() as name:
        mine = Path(name, "mine")
        mine.write_text("mine")
        for address, flags in (mine, ()), (Path(name, "free"), ("--control", mine)):
            swarm = Swarm(1, "uav-mbs", None, (Member(f"ipc://{address}"),), 10)
            Path(name, "a.toml").write_bytes(msgspec.toml.encode(swarm))
            assert "is not a socket" in refusal("node", Path(name, "a.toml"), "--agent", 0, *flags)
        assert "would go unused" in refusal("node", Path(name, "a.toml"), "--agent", 0, "--key", mine)
        assert mine.read_text() == "mine"


def test_every_link_can_be_made_anew_at_once():
    with tempfile.TemporaryDirectory() as folder:
        swarm = Swarm(1, "", None, tuple(Member(f"ipc://{folder}/{n}") for n in range(60)), 10)
        with opened(swarm, swarm.members[0], None) as sockets:
            for link in [sockets.connect(zmq.PUSH, member) for member in swarm.members]:
                sockets.discard(link)
            assert len([sockets.connect(zmq.PUSH, member) for member in swarm.members]) == 60
