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
from shell import COVEY, covey, refusal
from toy_worlds import huddle

from covey.onboard import CoveyError
from covey.onboard.node.bridge_sockets import connect_to_bridge, listen_as_bridge
from covey.onboard.node.swarm_file import Member, Swarm
from covey.onboard.radio.keys import make_key, own_keys, read_key_pair
from covey.onboard.radio.local_address import is_local
from covey.onboard.radio.own_transport import OwnTransport
from covey.onboard.radio.transports import open_transport
from covey.sim_bridge.bridge import Bridge
from covey.sim_bridge.bridge_flight import play_world


@pytest.fixture
def swarm(tmp_path):
    """A bridge and two nodes at loopback tcp:// addresses, with keys in bridge.key, 0.key and 1.key."""
    with contextlib.ExitStack() as stack:
        ports = [stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(3)]
    keys = [make_key(tmp_path / f"{name}.key") for name in ("bridge", 0, 1)]
    bridge, *members = (Member(f"tcp://127.0.0.1:{port}", key) for port, key in zip(ports, keys, strict=True))
    return Swarm(1, "uav-mbs", bridge, tuple(members))


@pytest.mark.slow
def test_a_keyed_swarm_of_the_first_release_flies(swarm, shipped, tmp_path):
    (tmp_path / "swarm.toml").write_bytes(msgspec.toml.encode(swarm))
    node = [*COVEY, "node", tmp_path / "swarm.toml"]
    nodes = [subprocess.Popen([*node, "--agent", str(n), "--key", tmp_path / f"{n}.key"]) for n in range(2)]
    try:
        with contextlib.closing(Bridge(swarm, shipped.id, tmp_path / "bridge.key")) as bridge:
            flight = play_world(bridge, swarm, huddle(2, 10), 1)
        assert flight.health.messages_used == 40
        assert [each.wait(60) for each in nodes] == [0, 0]
    finally:
        for each in nodes:
            each.kill()
    assert "not the secret key" in refusal(*node[3:], "--agent", 0, "--key", tmp_path / "1.key")
    assert "--key" in refusal(*node[3:], "--agent", 0)


def test_an_unlisted_key_or_none_cannot_send_to_the_bridge(swarm, tmp_path):
    make_key(tmp_path / "outsider.key")
    with contextlib.ExitStack() as stack:
        bridge = listen_as_bridge(stack, swarm, read_key_pair(tmp_path / "bridge.key"))
        for keys in read_key_pair(tmp_path / "outsider.key"), None:
            connect_to_bridge(stack, swarm, 0, keys).send(b"intruder")
        connect_to_bridge(stack, swarm, 1, read_key_pair(tmp_path / "1.key")).send(b"member")
        assert bridge.receive(60) == (1, b"member")
        assert bridge.receive(0.5) is None


def test_an_unlisted_key_cannot_listen_at_the_bridges_address(swarm, tmp_path):
    make_key(tmp_path / "outsider.key")
    with contextlib.ExitStack() as stack:
        impostor = listen_as_bridge(stack, swarm, read_key_pair(tmp_path / "outsider.key"))
        connect_to_bridge(stack, swarm, 1, read_key_pair(tmp_path / "1.key")).send(b"secret")
        assert impostor.receive(0.5) is None


@pytest.mark.parametrize(
    "address", ["udp://0.0.0.0:7000", "tcp://*:7000", "tcp://uav1:7000", "tcp://127.0.0.1.example:7"]
)
def test_a_swarm_beyond_this_host_is_refused_without_keys_before_any_socket_opens(address):
    swarm = Swarm(1, "uav-mbs", Member("ipc://bridge"), (Member(address),))
    with pytest.raises(CoveyError, match="no valid public key"):
        own_keys(swarm, swarm.members[0], None)
    assert is_local("tcp://127.0.0.1:7000")
    assert is_local("ipc:///a/b")


def test_keygen_keeps_the_secret_private_and_never_replaces_it(tmp_path):
    public = covey("keygen", tmp_path / "a.key").stdout.strip()
    assert (tmp_path / "a.key").stat().st_mode & 0o777 == 0o600
    assert "will not write over a key" in refusal("keygen", tmp_path / "a.key")
    assert zmq.curve_public((tmp_path / "a.key").read_bytes().strip()).decode() == public


def test_a_radio_of_the_users_own_and_a_ground_station_need_keys_and_no_key_serves_twice(swarm):
    local = Swarm(1, "uav-mbs", None, (Member("ipc://a"),), 10)
    for changes in {"transport": OwnTransport("radio:open")}, {"ground_station_key": swarm.bridge.key}:
        with pytest.raises(CoveyError, match="no valid public key"):
            own_keys(msgspec.structs.replace(local, **changes), local.members[0], None)
    with pytest.raises(CoveyError, match="one public key twice"):
        own_keys(msgspec.structs.replace(swarm, ground_station_key=swarm.members[1].key), swarm.members[0], None)


def test_a_mistyped_key_or_address_and_a_taken_address_are_named(swarm, tmp_path):
    with pytest.raises(CoveyError, match="no valid public key"):
        own_keys(msgspec.structs.replace(swarm, bridge=Member(swarm.bridge.address, "#" * 40)), swarm.members[0], None)
    (tmp_path / "a.toml").write_bytes(
        msgspec.toml.encode(Swarm(1, "uav-mbs", Member("tcp://localhost:1"), swarm.members))
    )
    assert "'tcp://localhost:1'. Write tcp://IP:PORT" in refusal("node", tmp_path / "a.toml", "--agent", 0)
    with tempfile.TemporaryDirectory() as folder:
        local = Swarm(1, "uav-mbs", Member(f"ipc://{folder}/a"), (Member(f"ipc://{folder}/b"),))
        with contextlib.ExitStack() as stack:
            for listen, cause in [
                (lambda: listen_as_bridge(stack, local, None), "another process is there"),
                (lambda: open_transport(stack, local, 0), "another process is there"),
                (lambda: open_transport(stack, swarm, 0), "Address already in use"),
            ]:
                listen()
                with pytest.raises(CoveyError, match=cause):
                    listen()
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
