"""The checks that come before any command uses a vehicle's board: a flash, a rollback, a benchmark or a flight."""

from collections.abc import Collection

import msgspec

from ..onboard.errors import CoveyError
from .addresses import RadioAddress, refuse_loopback
from .connection import VehicleConnection
from .fleet_connection import FleetConnection
from .release import InstalledRelease, installed_releases
from .targets import Board


def probe_boards(connection: FleetConnection, radios: dict[str, RadioAddress], if_any_fails: str) -> dict[str, Board]:
    """Describe each vehicle's board, and refuse one that the fleet file lists twice."""
    described = connection.require_of_each("Probing", lambda vehicle: vehicle.installer.describe_board(), if_any_fails)
    boards = msgspec.convert(described, dict[str, Board])
    check_separate_boards(boards, radios)
    return boards


def check_separate_boards(boards: dict[str, Board], radios: dict[str, RadioAddress]) -> None:
    """Several vehicles may share one machine only on a test bench: all on loopback, each with its own home folder."""
    if len({board.identity for board in boards.values()}) > 1:
        refuse_loopback(radios)
    is_test_bench = all(radio.is_loopback for radio in radios.values())
    first_names: dict[object, str] = {}
    for name, board in boards.items():
        place = (board.identity, board.home) if is_test_bench else board.identity
        first_name = first_names.setdefault(place, name)
        if first_name != name:
            raise CoveyError(
                f"{first_name} and {name} are the same board, listed twice under different addresses or users. "
                "Correct the ssh line of one of them, or remove it."
            )


def check_disarmed(vehicle: VehicleConnection, assume_disarmed: Collection[str]) -> None:
    vehicle.installer.check_disarmed(assume=vehicle.name in assume_disarmed)


def lock_if_disarmed(vehicle: VehicleConnection, assume_disarmed: Collection[str]) -> list[InstalledRelease]:
    """Keep other commands off a vehicle, and make sure that it is disarmed. Returns its releases, the current first."""
    vehicle.installer.lock()
    check_disarmed(vehicle, assume_disarmed)
    return installed_releases(vehicle)
