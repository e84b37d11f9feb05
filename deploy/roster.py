"""The roster: all that the ground station needs to reach a fleet by radio. Each switch writes it into the keys' folder.

It stands apart from the fleet file so that an order goes out whatever is wrong in that file.
"""

import contextlib
import socket
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import msgspec
from msgspec import Struct

from ..onboard.errors import CoveyError, unknown
from ..onboard.radio.keys import raw_key, read_key_pair
from ..onboard.radio.own_transport import OwnTransport, open_own_transport
from ..onboard.radio.transport import DEFAULT_MTU_BYTES, GROUND_STATION, OpenTransport
from ..onboard.radio.udp_transport import UdpTransport
from ..onboard.radio.wire import KEY_ID_BYTES
from .destinations import Destination, keys_folder
from .ground_station import REPEAT_S, GroundStation

ROSTER_FILE = "roster.json"
GROUND_STATION_KEY = "ground-station.secret"
"""No vehicle's key file ends like this."""
LINKS = ("auto", "radio", "ssh")
NOT_ON_ROSTER = "The vehicle has not been flashed under this name and ssh address, so the radio cannot reach it."
NO_ANSWER = "The node does not answer over the radio."

Link = Literal["auto", "radio", "ssh"]
"""How a command reaches the vehicles. With "auto", one way stands in where the other fails."""


class RosterEntry(Struct, frozen=True):
    name: str
    ssh: str
    address: str
    """IP:PORT."""
    key: str

    @property
    def key_id(self) -> bytes:
        return raw_key(self.key)[:KEY_ID_BYTES]


class Roster(Struct, frozen=True):
    vehicles: list[RosterEntry]
    """In the order of their agent numbers."""
    transport: OwnTransport | None = None
    format: Literal[1] = 1


@dataclass(frozen=True)
class FleetRadio:
    station: GroundStation
    roster: list[RosterEntry]

    def agents(self, destinations: Sequence[Destination]) -> dict[str, int]:
        """The agent numbers by name. A vehicle whose name or SSH address has changed may be another, and has none."""
        numbers = {(entry.name, entry.ssh): agent for agent, entry in enumerate(self.roster)}
        return {each.name: numbers[each.name, each.ssh] for each in destinations if (each.name, each.ssh) in numbers}


@contextlib.contextmanager
def open_radio(fleet_file: Path, link: Link) -> Iterator[FleetRadio | None]:
    """None if the command is to use SSH alone: because `link` says so, or with "auto" because the radio cannot work."""
    if link not in LINKS:
        raise unknown("link", str(link), LINKS)
    with contextlib.ExitStack() as stack:
        radio = None
        try:
            if link != "ssh":
                radio = _open(stack, fleet_file)
        except CoveyError:
            if link == "radio":
                raise
        yield radio


def _open(stack: contextlib.ExitStack, fleet_file: Path) -> FleetRadio:
    folder = keys_folder(fleet_file)
    try:
        roster = msgspec.json.decode((folder / ROSTER_FILE).read_bytes(), type=Roster)
        secret_key = raw_key(read_key_pair(folder / GROUND_STATION_KEY).secret)
        public_keys = [raw_key(entry.key) for entry in roster.vehicles]
    except (OSError, ValueError, KeyError) as error:
        cause = f"{error.filename}: {error.strerror}" if isinstance(error, OSError) else f"{ROSTER_FILE} is damaged"
        raise CoveyError(
            f"The ground station's files in {folder} cannot be read ({cause}). Flash the fleet, or use --link ssh."
        ) from None

    if roster.transport:
        transport = open_own_transport(stack, roster.transport.in_folder(fleet_file.parent), GROUND_STATION)
        repeat_s = roster.transport.repeat_s
    else:
        addresses = [entry.address for entry in roster.vehicles]
        udp = UdpTransport(f"{_own_host(addresses)}:0", dict(enumerate(addresses)))
        stack.callback(udp.close)
        transport = OpenTransport(udp, DEFAULT_MTU_BYTES)
        repeat_s = REPEAT_S
    return FleetRadio(GroundStation(transport, secret_key, public_keys, repeat_s), roster.vehicles)


def _own_host(addresses: list[str]) -> str:
    """This machine's address on the network that leads to most vehicles. Connecting a UDP socket sends nothing."""
    hosts = Counter[str]()
    for address in addresses:
        with contextlib.suppress(OSError), socket.socket(type=socket.SOCK_DGRAM) as probe:
            probe.connect((address.partition(":")[0], 1))
            hosts[probe.getsockname()[0]] += 1
    if not hosts:
        raise CoveyError("This machine has no route to any vehicle's radio address. Join the fleet's network.")
    return hosts.most_common(1)[0][0]
