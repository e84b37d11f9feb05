"""The swarm file: what every node of one swarm is told. `covey hil` and `deploy flash` write it."""

import math
import re
from collections import Counter
from pathlib import Path
from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from ..errors import CoveyError
from ..files.versions import read_versioned_toml
from ..policy.backends import FASTEST
from ..policy.world_spec import MAX_AGENTS
from ..radio.model import Radio
from ..radio.own_transport import OwnTransport
from ..safety.airspace import Airspace

FORMAT = 1
SCRATCH_PREFIX = "covey-flight-"
"""Begins the name of the temporary folder that holds a local flight's swarm file and sockets."""

Rate = Annotated[float, Meta(ge=0.01, le=1000)]


class Member(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """One node of the swarm, or its bridge."""

    address: str = ""
    """Where it listens: udp://IP:PORT for a node, tcp://IP:PORT for the bridge, or ipc://PATH for either."""
    key: str | None = None
    """Its public key."""
    group: Annotated[int, Meta(ge=0)] = 0
    autopilot: str | None = None
    system_id: Annotated[int, Meta(ge=1, le=255)] | None = None
    """Its autopilot's MAVLink system id. It is needed only if other autopilots can be heard on the same link."""


class Swarm(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """Paths are relative to the file."""

    format: Annotated[int, Meta(ge=1)]
    policy: str
    bridge: Member | None = None
    """None on real UAVs, and for nodes that only hear each other."""
    members: Annotated[tuple[Member, ...], Meta(min_length=1, max_length=MAX_AGENTS)] = ()
    """In the order of the agents' numbers."""
    rate_hz: Rate | None = None
    """None for lockstep."""
    radio: Radio = Radio()
    """Its seed also seeds the actions."""
    record: str | None = None
    record_mb: Annotated[int, Meta(ge=1)] = 512
    """The most that one node's record keeps on disk."""
    backend: str = FASTEST
    r_com: Annotated[float, Meta(ge=0)] | None = None
    """In place of the policy's."""
    map: Airspace | None = None
    """For members that have an autopilot."""
    ground_station_key: str | None = None
    """The public key of the one ground station whose orders the nodes take over the radio."""
    transport: OwnTransport | None = None

    @property
    def everyone(self) -> tuple[Member, ...]:
        return (self.bridge, *self.members) if self.bridge else self.members


def sensor_socket(control: Path) -> Path:
    """Where a node hears of ground users: beside its control socket."""
    return control.with_suffix(".users")


def read_swarm(path: Path) -> Swarm:
    """Read and check a swarm file. Its paths come back joined to its folder."""
    values = read_versioned_toml(path, FORMAT)
    try:
        swarm = msgspec.convert(values, Swarm)
    except msgspec.ValidationError as error:
        raise CoveyError(f"{path} is not a valid swarm file: {error}.") from None
    if not swarm.members or not (swarm.bridge or swarm.rate_hz):
        raise CoveyError(f"{path} needs [[members]], and a [bridge] or a rate_hz.")
    if any(member.autopilot for member in swarm.members) and not _can_fly_autopilots(swarm):
        raise CoveyError(f"{path} names an autopilot, so it needs a [map], rate_hz = 1 / tick_s, and no [bridge].")
    _check_addresses(path, swarm)

    policy_path = path.parent / swarm.policy
    names_a_file = policy_path.is_file() or bool(policy_path.suffix)  # or else it names a shipped policy
    policy = str(policy_path) if names_a_file else swarm.policy
    record = str(path.parent / swarm.record) if swarm.record else None
    transport = swarm.transport.in_folder(path.parent) if swarm.transport else None
    return msgspec.structs.replace(swarm, policy=policy, record=record, transport=transport)


def _can_fly_autopilots(swarm: Swarm) -> bool:
    if swarm.bridge or swarm.map is None or swarm.rate_hz is None:
        return False
    return swarm.map.simulated or math.isclose(swarm.map.tick_s * swarm.rate_hz, 1)


def _check_addresses(path: Path, swarm: Swarm) -> None:
    """Members that talk over the user's own radio need no address."""
    addresses = [] if swarm.transport else [member.address for member in swarm.members]
    for address in addresses:
        _check_address(path, address, "udp")
    if swarm.bridge:
        _check_address(path, swarm.bridge.address, "tcp")
        addresses.append(swarm.bridge.address)
    for place, count in Counter(address.partition("://")[2] for address in addresses).items():
        if count > 1:
            raise CoveyError(f"{path} gives the address {place} twice. Give each its own.")


def _check_address(path: Path, address: str, scheme: str) -> None:
    """Older files say tcp:// for a member too."""
    match = re.fullmatch(rf"ipc://.+|({scheme}|tcp)://\d+(\.\d+){{3}}:(?P<port>\d+)", address)
    if not match or not 1 <= int(match["port"] or 1) <= 65535:
        raise CoveyError(
            f"{path} has the address {address!r}. Write {scheme}://IP:PORT, with an IPv4 address, or ipc://PATH."
        )
