"""Where each vehicle's peers reach it."""

import contextlib
import json
import socket
import subprocess
from functools import cache

from ..onboard.errors import CoveyError
from ..onboard.files.writing import write_atomically
from .fleet import FIRST_PORT, Fleet, Vehicle

HOSTS = "hosts.json"
"""In the keys' folder. A vehicle that is off may have no name on the network, yet its peers need its address."""


def radio(fleet: Fleet, vehicle: Vehicle) -> tuple[str, int]:
    host, _, port = (vehicle.radio or _host(fleet, vehicle)).partition(":")
    return host, int(port or FIRST_PORT + fleet.vehicles.index(vehicle))


def remember_hosts(fleet: Fleet) -> None:
    hosts = {vehicle.ssh: _host(fleet, vehicle) for vehicle in fleet.vehicles if not vehicle.radio}
    write_atomically(fleet.keys_folder / HOSTS, json.dumps(hosts).encode())


def _host(fleet: Fleet, vehicle: Vehicle) -> str:
    if address := _look_up(vehicle):
        return address
    with contextlib.suppress(OSError, ValueError, KeyError):
        return str(json.loads((fleet.keys_folder / HOSTS).read_text())[vehicle.ssh])
    raise CoveyError(f'The host of {vehicle.name} has no IPv4 address here. Give it radio = "IP" in the fleet file.')


@cache
def _look_up(vehicle: Vehicle) -> str | None:
    """Its SSH host, by the user's SSH config."""
    config = subprocess.run(["ssh", "-G", *vehicle.destination], capture_output=True, text=True).stdout
    host = next((line.split()[1] for line in config.splitlines() if line.startswith("hostname ")), vehicle.ssh)
    try:
        return socket.gethostbyname(host)
    except OSError:
        return None
