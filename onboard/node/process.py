"""Puts a node together from a swarm file, and takes it apart however it ends."""

import contextlib
import gc
import logging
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
from typing import TYPE_CHECKING, Any

import msgspec

from ..errors import CoveyError
from ..policy.fastest import load_for_flight
from ..policy.loading import Policy
from ..policy.pilot import Pilot
from ..radio.identity import Identity, swarm_fingerprint
from ..radio.keys import KeyPair, own_keys, raw_key
from ..radio.node_radio import NodeRadio
from ..radio.transports import open_transport
from ..radio.wire import KEY_ID_BYTES
from ..record.schema import NodeHeader, node_folder
from .bridge_link import BridgeLink, Hello
from .bridge_sockets import allow_open_files, connect_to_bridge
from .loop import Node
from .service import Service
from .swarm_file import SCRATCH_PREFIX, Swarm, read_swarm
from .vehicle import FlightOver, Grounded, Health, Vehicle

if TYPE_CHECKING:
    from ..record.recorder import Recorder

ENDING_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
STANDARD_INPUT = 0

logger = logging.getLogger(__name__)


def run_node(
    swarm_file: Path,
    agent: int,
    key_file: Path | None = None,
    launched: bool = False,
    control_socket: Path | None = None,
) -> Health:
    """Fly until the vehicle ends the flight or a signal comes. This takes over the process's signals.

    A node that `covey hil` has `launched` also ends when its standard input does. A node that is a service answers on
    `control_socket`.
    """
    health = Health()
    with contextlib.suppress(FlightOver), contextlib.ExitStack() as stack:
        for number in ENDING_SIGNALS:
            signal.signal(number, _end_flight)
        if launched:
            stack.enter_context(_tied_to_launcher(swarm_file))
        node = _build_node(stack, swarm_file, agent, key_file, control_socket, launched, health)
        gc.freeze()  # so that no collection in flight has to walk through the imports
        try:
            node.fly()
        finally:  # here, since a signal that came as the stack began to unwind would skip closing the record
            _ignore_signals()
    logger.info("The node has stopped after %d ticks.", health.ticks)
    return health


def _build_node(
    stack: contextlib.ExitStack,
    swarm_file: Path,
    agent: int,
    key_file: Path | None,
    control_socket: Path | None,
    launched: bool,
    health: Health,
) -> Node:
    """Whatever must be closed afterwards goes on the stack."""
    swarm = read_swarm(swarm_file)
    if not 0 <= agent < len(swarm.members):
        raise CoveyError(f"There is no agent {agent}: {swarm_file} lists 0 to {len(swarm.members) - 1}.")
    member = swarm.members[agent]
    boot = secrets.randbits(32)
    keys = own_keys(swarm, member, key_file)
    allow_open_files(len(swarm.members) + 256)
    policy = load_for_flight(swarm.policy, swarm.backend, member.group)
    pilot = policy.pilot(agent, swarm.radio.seed, member.group)
    identity = Identity(agent, boot, swarm_fingerprint(swarm), policy.id)
    radio = NodeRadio(open_transport(stack, swarm, agent), swarm, policy, identity, keys, health)
    recorder = _open_recorder(stack, swarm, policy, pilot, boot, launched)
    vehicle = _open_vehicle(stack, swarm, policy, keys, radio, control_socket)
    node = Node(pilot, radio, vehicle, health, recorder)

    def status() -> dict[str, Any]:
        return {
            "release": swarm_file.parent.name,
            "policy": policy.id,
            "backend": policy.backend.name,
            "hears": radio.peers.answering(),
            "links": radio.link_quality(),
            "health": msgspec.to_builtins(health),
        }

    if control_socket or swarm.ground_station_key:
        service = Service(vehicle, control_socket, 1 / (swarm.rate_hz or 1), status)
        node.after_tick = service.beat
        if swarm.ground_station_key:
            _answer_ground_station(swarm, swarm_file.parent, radio, service)
    logger.info(
        "Agent %d has loaded the policy %s on %s, with the boot id %d.", agent, policy.id, policy.backend.name, boot
    )
    return node


def _answer_ground_station(swarm: Swarm, folder: Path, radio: NodeRadio, service: Service) -> None:
    from ..radio.operator_link import OperatorLink  # a node that has no keys need not load the cryptography
    from ..radio.sealed_links import SealedLinks
    from .radio_orders import RadioOrders

    assert swarm.ground_station_key and isinstance(radio.links, SealedLinks)
    key_ids = [raw_key(member.key or "")[:KEY_ID_BYTES] for member in swarm.members]
    orders = RadioOrders(service, key_ids, folder, Path(swarm.record) if swarm.record else None)
    OperatorLink(radio.links, radio.channel, raw_key(swarm.ground_station_key), orders.answer)


def _open_recorder(
    stack: contextlib.ExitStack, swarm: Swarm, policy: Policy, pilot: Pilot, boot: int, launched: bool
) -> "Recorder | None":
    if not swarm.record:
        return None
    from ..record.recorder import Recorder  # mcap takes 4 MB

    header = NodeHeader(
        policy=policy.id,
        backend=policy.backend.name,
        precision=policy.backend.precision,
        agent=pilot.agent,
        group=pilot.group,
        seed=pilot.seed,
        boot=boot,
        rate_hz=swarm.rate_hz,
    )
    folder = node_folder(Path(swarm.record), pilot.agent)
    # `covey hil` keeps one copy of the policy for the whole flight. Any other node keeps its own beside its record.
    recorder = Recorder(folder, header, swarm.record_mb << 20, policy=None if launched else policy.file)
    return stack.enter_context(contextlib.closing(recorder))


def _open_vehicle(
    stack: contextlib.ExitStack,
    swarm: Swarm,
    policy: Policy,
    keys: KeyPair | None,
    radio: NodeRadio,
    control_socket: Path | None,
) -> Vehicle:
    """The sim bridge, a flight controller, or nothing."""
    own = radio.links.identity
    if swarm.bridge:
        socket = connect_to_bridge(stack, swarm, own.agent, keys)
        return BridgeLink(socket, Hello(policy.id, own.fingerprint), own.boot, lockstep=not swarm.rate_hz)
    if swarm.members[own.agent].autopilot:
        from .autopilot import open_autopilot_vehicle  # other nodes need not load pymavlink

        vehicle = open_autopilot_vehicle(swarm, own.agent, policy.manifest.world, radio.peers, control_socket)
        return stack.enter_context(contextlib.closing(vehicle))
    return Grounded()


def _end_flight(number: int, frame: FrameType | None) -> None:
    _ignore_signals()
    raise FlightOver


def _ignore_signals() -> None:
    """A second signal must not cut the record short."""
    for number in ENDING_SIGNALS:
        signal.signal(number, signal.SIG_IGN)


@contextlib.contextmanager
def _tied_to_launcher(swarm_file: Path) -> Iterator[None]:
    """If the launcher dies, end the flight and remove the folder that the launcher made for it."""
    # In a group of its own, a node misses the terminal's Ctrl-C, and is woken by the kernel if orphaned while stopped.
    os.setpgid(0, 0)
    try:
        threading.Thread(target=_end_flight_with_launcher, daemon=True).start()
        yield
    finally:
        if _launcher_has_died(timeout_s=0) and swarm_file.parent.name.startswith(SCRATCH_PREFIX):
            with contextlib.suppress(OSError):  # only the first node to get here speaks
                swarm_file.unlink()
                # A launched node's output is the terminal of `covey hil`. Its log goes with the folder.
                print("covey hil: The flight has ended, because the bridge has died.", flush=True)
            shutil.rmtree(swarm_file.parent, ignore_errors=True)


def _launcher_has_died(timeout_s: float | None) -> bool:
    """The launcher never writes to a node's standard input, which therefore becomes readable only at its end."""
    readable, _, _ = select.select([STANDARD_INPUT], [], [], timeout_s)
    return bool(readable)


def _end_flight_with_launcher() -> None:
    _launcher_has_died(timeout_s=None)
    while True:  # a signal that comes just before a blocking call is not seen until the next
        signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGTERM)
        time.sleep(0.1)
