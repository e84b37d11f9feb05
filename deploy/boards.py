"""Flashed boards as nodes of a `covey hil` flight. Each runs a second node, and its service is left alone."""

import contextlib
from collections.abc import Iterator, Sequence
from pathlib import Path

import msgspec

from ..onboard.errors import CoveyError
from ..onboard.node.swarm_file import Swarm
from ..onboard.policy.backends import FASTEST
from .addresses import RadioAddress, checked_radios
from .connection import VehicleConnection
from .destinations import check_names
from .fleet import read_fleet
from .fleet_connection import FleetConnection, connect
from .logs import fetch_records
from .probe import lock_if_disarmed, probe_boards
from .release import InstalledRelease

NOT_FLOWN = "The flight did not start."


class Boards:
    """The boards fly as agents 0, 1, ..., in the fleet file's order."""

    def __init__(self, connection: FleetConnection, addresses: list[str], host: str) -> None:
        self._connection = connection
        self.addresses = addresses
        """Where each board's node will listen."""
        self.host = host
        """The workstation's address, as the boards see it."""

    def start(self, swarm: Swarm, secrets: list[str]) -> None:
        on_board = msgspec.structs.replace(swarm, record="records" if swarm.record else None, backend=FASTEST)
        text = msgspec.toml.encode(on_board).decode()

        def start_node(vehicle: VehicleConnection) -> None:
            agent = self._connection.vehicles.index(vehicle)
            vehicle.installer.start_hil_node(text, agent, secrets[agent])

        self._connection.require_of_each("Starting", start_node, NOT_FLOWN)

    def trouble(self, agent: int) -> str | None:
        """None while the agent's node runs, or else the rest of a sentence that begins "The node"."""
        vehicle = self._connection.vehicles[agent]
        try:
            ending = vehicle.installer.hil_node_exit()
        except CoveyError as error:
            return f"({vehicle.name}) is out of reach. {error}"
        if ending is None:
            return None
        words = f"({vehicle.name}) ended with exit code {ending['code']}"
        return f"{words}: {ending['last_line']}" if ending["last_line"] else words

    def stop(self, record: Path | None) -> None:
        """A board that is out of reach ends its node by itself."""

        def stop_node(vehicle: VehicleConnection) -> None:
            vehicle.installer.stop_hil_node()
            if record:
                fetch_records(vehicle, record)

        self._connection.try_on_each("Stopping", stop_node)


@contextlib.contextmanager
def connect_boards(fleet_file: str | Path, policy_id: str, assume_disarmed: Sequence[str] = ()) -> Iterator[Boards]:
    """Connect to a fleet's boards, and check that each is disarmed and has this policy."""
    fleet = read_fleet(fleet_file)
    check_names(fleet.vehicles, assume_disarmed)
    radios = checked_radios(fleet)

    def reserve(vehicle: VehicleConnection) -> str:
        _check_release(lock_if_disarmed(vehicle, assume_disarmed), policy_id)
        host = radios[vehicle.name].host
        return RadioAddress(host, vehicle.installer.find_free_port(host)).url

    with connect(fleet.vehicles) as connection:
        boards = probe_boards(connection, radios, NOT_FLOWN)
        addresses = connection.require_of_each("Probing", reserve, NOT_FLOWN)
        yield Boards(connection, list(addresses.values()), host=boards[fleet.names[0]].client)


def _check_release(releases: list[InstalledRelease], policy_id: str) -> None:
    release = releases[0].description if releases else None
    if release and release.has_old_node:
        raise CoveyError("An older Covey flashed this board, and its node cannot join this flight. Flash it again.")
    if release is None or release.policy_id != policy_id:
        has = f"the policy {release.policy_id}" if release else "no release"
        raise CoveyError(f"The board has {has}, and this flight is of {policy_id}. Flash it, or name its policy.")
