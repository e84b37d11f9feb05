"""Fetches vehicles' logs and flight records."""

import base64
import re
from pathlib import Path

from ..onboard.errors import CoveyError
from ..onboard.files.writing import write_atomically
from ..onboard.record.schema import FETCHED_LOG, POLICY_FILE
from .link import Link

JOURNAL_LINES = 10_000


def fetch_records(link: Link, flight: Path) -> int:
    """Copy its segments into a flight's folder, and return how many."""
    count = 0
    for name in link.call("records"):
        if not re.fullmatch(r"agent-\d+/\d+\.mcap", name):
            continue
        if (content := link.call("read_record", name=name)) is not None:
            write_atomically(flight / name, base64.b64decode(content))
            count += 1
    return count


def fetch_logs(link: Link, out: Path) -> int:
    """Its journal and policy, and its records, which with the policy make a flight's folder."""
    journal, policy = link.call("journal", lines=JOURNAL_LINES), link.call("read_policy")
    if policy is None:
        raise CoveyError("It has no release.")
    folder = out / link.vehicle.file_name
    write_atomically(folder / FETCHED_LOG, journal.encode())
    write_atomically(folder / POLICY_FILE, base64.b64decode(policy))
    return fetch_records(link, folder)
