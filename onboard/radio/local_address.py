"""Addresses that stay on this machine."""

import contextlib
import fcntl
import ipaddress
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import urlsplit

from ..errors import CoveyError
from ..files.writing import clear_for_socket


def is_local(address: str) -> bool:
    try:
        parts = urlsplit(address)
        return parts.scheme == "ipc" or ipaddress.ip_address(parts.hostname or "").is_loopback
    except ValueError:
        return False


def ipc_path(address: str) -> Path | None:
    """The file that an address names, if it is of the form ipc://PATH."""
    return Path(address.removeprefix("ipc://")) if address.startswith("ipc://") else None


@contextlib.contextmanager
def claim_path(path: Path) -> Iterator[None]:
    """Keep other processes from the path of an ipc:// address, and leave no file there afterwards."""
    lock_path = path.with_name(f"{path.name}.covey-lock")
    with contextlib.ExitStack() as stack:
        try:
            lock = stack.enter_context(lock_path.open("wb"))
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError as error:
            cause = "another process is there" if isinstance(error, BlockingIOError) else error.strerror
            raise CoveyError(f"Cannot listen on ipc://{path}: {cause}. Choose another path.") from None
        stack.callback(lock_path.unlink, missing_ok=True)
        if path.is_fifo():  # a killed node has left its pipe
            path.unlink()
        clear_for_socket(path)
        stack.callback(path.unlink, missing_ok=True)
        yield
