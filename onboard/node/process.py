"""Puts a node together from a swarm file, and takes it apart however it ends."""

import contextlib
import gc
import os
import secrets
import select
import shutil
import signal
import threading
import time
from collections.abc import Iterator
from pathlib import Path
from types import FrameType
from typing import Any

import msgspec
import zmq

from ..errors import CoveyError
from ..policy.bench import load_for_flight
from ..radio.mesh import Mesh
from ..radio.sockets import Sockets
from ..record.schema import NodeHeader, node_folder
from ..safety.airspace import check_flyable
from .bridge_link import BridgeLink, node_name
from .loop import Node
from .service import Service
from .swarm_file import SCRATCH_PREFIX, read_swarm, sensor_socket
from .vehicle import FlightOver, Grounded, Health, Vehicle

_SIGNALS = signal.SIGINT, signal.SIGTERM, signal.SIGHUP


def run_node(
    swarm_file: Path, agent: int, key_file: Path | None = None, launched: bool = False, control: Path | None = None
) -> Health:
    """Fly until the vehicle ends the flight or a signal comes.

    A node that `covey hil` has `launched` also ends when its standard input does. One that is a service answers on the
    socket `control`.
    """
    health = Health()
    with contextlib.suppress(FlightOver), contextlib.ExitStack() as stack:
        for number in _SIGNALS:
            signal.signal(number, _end_flight)
        if launched:
            stack.enter_context(_tied_to_launcher(swarm_file))
        swarm = read_swarm(swarm_file)
        if not 0 <= agent < len(swarm.members):
            raise CoveyError(f"There is no agent {agent}: {swarm_file} lists 0 to {len(swarm.members) - 1}.")
        own, boot = swarm.members[agent], secrets.randbits(32)
        sockets = Sockets(swarm, own, key_file)
        stack.callback(sockets.close)
        policy = load_for_flight(swarm.policy, swarm.backend, own.group)
        pilot = policy.pilot(agent, swarm.radio.seed, own.group)
        mesh = Mesh(sockets, swarm, policy, agent, boot, health)
        recorder = None
        if swarm.record:
            from ..record.recorder import Recorder  # mcap takes 4 MB

            backend = policy.backend
            header = NodeHeader(
                policy.id, backend.name, backend.precision, agent, own.group, pilot.seed, boot, swarm.rate_hz
            )
            recorder = Recorder(node_folder(Path(swarm.record), agent), header, swarm.record_mb << 20)
            stack.callback(recorder.close)
        vehicle: Vehicle = Grounded()
        if swarm.bridge:
            link = sockets.connect(zmq.DEALER, swarm.bridge, node_name(agent))
            vehicle = BridgeLink(link, policy.id, boot, lockstep=not swarm.rate_hz)
        elif own.autopilot and swarm.map and swarm.rate_hz:
            from .autopilot import Autopilot  # other nodes need not load pymavlink

            check_flyable(world := policy.manifest.world)
            if control is None:
                raise CoveyError("A node with an autopilot takes its orders on a socket. Name one with --control.")
            r_obs, sensor = world.settings["r_obs"], sensor_socket(control)
            vehicle = Autopilot(own.autopilot, swarm.map, agent, r_obs, mesh, swarm.rate_hz, sensor)
            stack.callback(vehicle.close)
        node = Node(pilot, mesh, vehicle, health, recorder)
        if control:
            facts = {"release": swarm_file.parent.name, "policy": policy.id, "backend": policy.backend.name}

            def describe() -> dict[str, Any]:
                return {**facts, "hears": mesh.hears(), "health": msgspec.to_builtins(health)}

            node.after_tick = Service(vehicle, control, 1 / (swarm.rate_hz or 1), describe).beat
        gc.freeze()  # so that no collection in flight has to walk through the imports
        try:
            node.fly_real_time(swarm.rate_hz) if swarm.rate_hz else node.fly_lockstep()
        finally:  # here, since a signal that came as the stack began to unwind would skip closing the record
            _ignore_signals()
    return health


def _end_flight(number: int, frame: FrameType | None) -> None:
    _ignore_signals()
    raise FlightOver


def _ignore_signals() -> None:
    """So that a second one cannot cut the record short."""
    for number in _SIGNALS:
        signal.signal(number, signal.SIG_IGN)


@contextlib.contextmanager
def _tied_to_launcher(swarm_file: Path) -> Iterator[None]:
    """If the launcher dies, end the flight and remove the folder that it made for its sockets."""
    # In a group of its own, a node misses the terminal's Ctrl-C, and is woken by the kernel if orphaned while stopped.
    os.setpgid(0, 0)

    def orphaned(timeout_s: float | None) -> bool:
        return bool(select.select([0], [], [], timeout_s)[0])

    def watch() -> None:
        orphaned(None)
        while True:  # a signal that comes just before a blocking call is not seen until the next
            signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGTERM)
            time.sleep(0.1)

    try:
        threading.Thread(target=watch, daemon=True).start()
        yield
    finally:
        if orphaned(0) and swarm_file.parent.name.startswith(SCRATCH_PREFIX):
            with contextlib.suppress(OSError):  # only the first node to get here speaks
                swarm_file.unlink()
                print("covey hil: The flight has ended, because the bridge has died.", flush=True)
            shutil.rmtree(swarm_file.parent, ignore_errors=True)
