"""examples/serial_radio.py, on pseudo-terminals."""

import contextlib
import os

import msgspec
import numpy as np
import pytest
from serial_air import serial_radios
from shell import ROOT, start
from toy_worlds import huddle

from covey.onboard.node.swarm_file import Member, Swarm
from covey.onboard.radio.keys import make_key
from covey.onboard.radio.model import Radio
from covey.onboard.radio.own_transport import OwnTransport, open_own_transport
from covey.onboard.record.reader import read_node
from covey.sim_bridge.bridge import Bridge
from covey.sim_bridge.bridge_flight import play_world
from covey.sim_bridge.scoring import play_episodes


def serial_transport(device):
    return OwnTransport(f"{ROOT}/examples/serial_radio:SerialRadio", 240, settings={"device": str(device)})


def test_any_bytes_reach_the_one_peer_that_they_are_for(tmp_path):
    devices = [tmp_path / f"tty{agent}" for agent in range(3)]
    with serial_radios(devices), contextlib.ExitStack() as stack:
        radios = [open_own_transport(stack, serial_transport(devices[n]), n).transport for n in range(3)]
        datagrams = [b"\xc0\xdb\xdc\xdb\xdd\xdb\xc0", bytes(range(240)), os.urandom(240)]
        assert all(radios[0].send(2, datagram) for datagram in datagrams)
        assert [radios[2].receive(30) for _ in datagrams] == datagrams
        assert radios[1].receive(0.05) is None
        assert not all(radios[0].send(2, bytes(240)) for _ in range(2000))  # the port is slower than that


@pytest.mark.slow
def test_a_swarm_flies_over_serial_radios_sealed_and_as_eval_plays_it(shipped, tmp_path):
    homes = [tmp_path / f"uav{agent}" for agent in range(3)]
    for home in homes:
        home.mkdir()
    members = tuple(Member(key=make_key(home / "key")) for home in homes)
    bridge = Member(f"ipc://{tmp_path}/bridge")
    swarm = Swarm(1, "uav-mbs", bridge, members, record=str(tmp_path), transport=serial_transport("tty"))
    (tmp_path / "swarm.toml").write_bytes(msgspec.toml.encode(swarm))
    with contextlib.ExitStack() as stack:
        on_air = stack.enter_context(serial_radios([home / "tty" for home in homes]))
        listening = stack.enter_context(contextlib.closing(Bridge(swarm, shipped.id)))
        nodes = [start("node", "../swarm.toml", "--agent", n, "--key", "key", cwd=homes[n]) for n in range(3)]
        for node in nodes:
            stack.enter_context(node)
            stack.callback(node.kill)
        flight = play_world(listening, swarm, huddle(3, 6), 1)
        assert [node.wait(60) for node in nodes] == [0, 0, 0]

    played = play_episodes(shipped, lambda: huddle(3, 6), 1, Radio())
    np.testing.assert_allclose(flight.scores["reward"], played["reward"], rtol=1e-9)
    heard = [message for step in read_node(tmp_path / "agent-000") for each in step.record.heard for message in each]
    assert len(heard) > 12
    assert not any(message.payload[20:32] in on_air for message in heard)
