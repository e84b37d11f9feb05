"""Where each vehicle's peers reach it."""

import ipaddress
import json
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from ..onboard.errors import CoveyError
from ..onboard.files.writing import write_atomically
from .fleet import FIRST_PORT, Fleet, FleetVehicle

HOSTS_FILE = "hosts.json"
"""In the keys' folder. A vehicle that is off may have no name on the network, yet its peers need its address."""


class RadioAddress(NamedTuple):
    host: str
    port: int

    def __str__(self) -> str:
        return f"{self.host}:{self.port}"

    @property
    def url(self) -> str:
        return f"udp://{self}"

    @property
    def is_loopback(self) -> bool:
        return ipaddress.IPv4Address(self.host).is_loopback


def known_radios(fleet: Fleet) -> dict[str, RadioAddress]:
    """The vehicles' radio addresses by name. One whose host can be neither looked up nor remembered is left out."""
    remembered = _remembered_hosts(fleet)

    def radio_line(vehicle: FleetVehicle) -> str | None:
        return vehicle.radio or _look_up(vehicle) or remembered.get(vehicle.ssh)

    with ThreadPoolExecutor(len(fleet.vehicles)) as pool:  # A name that is gone takes seconds to fail.
        lines = list(pool.map(radio_line, fleet.vehicles))
    radios = {}
    for agent, (name, line) in enumerate(zip(fleet.names, lines, strict=True)):
        if line:
            host, _, port = line.partition(":")
            radios[name] = RadioAddress(host, int(port or FIRST_PORT + agent))
    return radios


def checked_radios(fleet: Fleet) -> dict[str, RadioAddress]:
    """Every vehicle's radio address. Raises CoveyError unless the vehicles can reach each other at them."""
    radios = known_radios(fleet)
    owners: dict[RadioAddress, str] = {}
    for name in fleet.names:
        if name not in radios:
            raise CoveyError(f'The host of {name} has no IPv4 address here. Give it radio = "IP" in the fleet file.')
        if owners.setdefault(radios[name], name) != name:
            raise CoveyError(f"Two vehicles have the radio address {radios[name]}. Give each its own.")
    if not all(radio.is_loopback for radio in radios.values()):
        refuse_loopback(radios)
    return radios


def refuse_loopback(radios: dict[str, RadioAddress]) -> None:
    """For a fleet of several machines."""
    for name, radio in radios.items():
        if radio.is_loopback:
            raise CoveyError(
                f"The radio address of {name} is {radio.host}. That is localhost (loopback), where no other vehicle "
                f'can reach it. Give {name} radio = "IP" in the fleet file, with its address on the fleet\'s network.'
            )


def remember_hosts(fleet: Fleet, radios: dict[str, RadioAddress]) -> None:
    hosts = {vehicle.ssh: radios[vehicle.name].host for vehicle in fleet.vehicles if not vehicle.radio}
    write_atomically(fleet.keys_folder / HOSTS_FILE, json.dumps(hosts).encode())


def _remembered_hosts(fleet: Fleet) -> dict[str, str]:
    try:
        return dict(json.loads((fleet.keys_folder / HOSTS_FILE).read_text()))
    except (OSError, ValueError):
        return {}


def _look_up(vehicle: FleetVehicle) -> str | None:
    """The IPv4 address of the vehicle's SSH host, which the user's SSH config may rename."""
    config = subprocess.run(["ssh", "-G", *vehicle.ssh_arguments], capture_output=True, text=True).stdout
    hosts = [line.split()[1] for line in config.splitlines() if line.startswith("hostname ")]
    try:
        return socket.gethostbyname(hosts[0]) if hosts else None
    except (OSError, UnicodeError):
        return None
