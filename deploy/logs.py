"""`deploy logs`: fetches each vehicle's journal, its flight records, and the policies that replay needs for them."""

import base64
import re
from collections.abc import Sequence
from pathlib import Path

from ..onboard.errors import CoveyError
from ..onboard.files.writing import check_new_folder, write_atomically
from ..onboard.record.schema import FETCHED_LOG, POLICY_FILE
from .connection import VehicleConnection
from .destinations import without
from .fleet import read_fleet
from .fleet_connection import Progress, StepResults, connect

JOURNAL_LINES = 10_000
PREVIOUS_POLICY_FILE = "previous.covey"
RECORD_FILE = re.compile(r"agent-\d+/(\d+\.mcap|[0-9a-f]+\.covey)")
"""A segment, or a policy that the node keeps beside the segments that it flew. A vehicle can name no other path."""


def fetch_logs(
    fleet_file: str | Path, out: Path, *, skip: Sequence[str] = (), progress: Progress | None = None
) -> StepResults[int]:
    """Write a folder for each vehicle in `out`, and count each one's record segments."""
    check_new_folder(out, "Choose another --out.")
    with connect(without(read_fleet(fleet_file).vehicles, skip), progress) as connection:
        return connection.try_on_each("Fetching", lambda each: _fetch_vehicle(each, out / each.destination.file_name))


def fetch_records(vehicle: VehicleConnection, flight: Path) -> int:
    """Copy a vehicle's records into a flight's folder, and count their segments."""
    segments = 0
    for name in filter(RECORD_FILE.fullmatch, vehicle.installer.record_files()):
        content = vehicle.installer.read_record_file(name)
        if content is None:
            continue
        write_atomically(flight / name, base64.b64decode(content))
        if name.endswith(".mcap"):
            segments += 1
    return segments


def _fetch_vehicle(vehicle: VehicleConnection, folder: Path) -> int:
    """Records are fetched even if the release is damaged or gone, since they may show why."""
    policies = vehicle.installer.read_policies()
    if not policies and not vehicle.installer.record_files():
        raise CoveyError("The vehicle has no release, and no records.")
    write_atomically(folder / FETCHED_LOG, vehicle.installer.journal(JOURNAL_LINES).encode())
    for file_name, content in zip([POLICY_FILE, PREVIOUS_POLICY_FILE], policies, strict=False):
        if content is not None:
            write_atomically(folder / file_name, base64.b64decode(content))
    return fetch_records(vehicle, folder)
