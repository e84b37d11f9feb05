"""What kind of machine the vehicle's board is, and which addresses and disk space it has."""

from __future__ import annotations

import errno
import os
import platform
import re
import socket
import sys
from pathlib import Path
from typing import Any

from .system import Refusal, read_text, run


def describe() -> dict[str, Any]:
    """The fields of `deploy.targets.Board`."""
    model = read_text("/proc/device-tree/model").rstrip("\0")
    tegra = re.match(r"# R(\d+) \(release\), REVISION: (\d+)", read_text("/etc/nv_tegra_release"))
    return {
        "model": model or f"{platform.system()} {platform.machine()}",
        "machine": platform.machine(),
        "l4t": [int(number) for number in tegra.groups()] if tegra else None,
        "python": sys.version_info[:2],
        "glibc": [int(number) for number in re.findall(r"\d+", platform.libc_ver()[1])[:2]],
        "free_bytes": free_bytes("releases"),
        "root": os.geteuid() == 0,
        "systemd": run("systemctl", "--user", "show-environment").returncode == 0,
        "client": os.environ.get("SSH_CONNECTION", "").partition(" ")[0],
        "identity": _identity(),
        "home": str(Path.home().resolve()),
    }


def _identity() -> str:
    """The same for every login to one board, by whatever name or address.

    /etc/machine-id would not do, since boards that were cloned from one image share it. The network namespace tells
    apart containers that run on one kernel.
    """
    boot_id = read_text("/proc/sys/kernel/random/boot_id").strip()
    namespace = Path("/proc/self/ns/net")
    return f"{boot_id} {namespace.stat().st_ino if namespace.exists() else 0}"


def free_bytes(folder: str) -> int:
    """The space for new files in a folder of ours, or in the home folder if that one does not exist yet."""
    disk = os.statvfs(folder if Path(folder).is_dir() else Path.home())
    out_of_inodes = disk.f_files > 0 and disk.f_favail == 0
    if out_of_inodes or disk.f_flag & os.ST_RDONLY:
        return 0
    return disk.f_bavail * disk.f_frsize


def has_address(host: str) -> bool:
    with socket.socket() as listener:
        return _try_to_bind(listener, host)


def find_free_port(host: str) -> int:
    """Raises Refusal if `host` is not an address of this board."""
    with socket.socket() as listener:
        if not _try_to_bind(listener, host):
            raise Refusal(
                f"{host} is not one of the vehicle's addresses. Has its IP address changed? "
                'Give it radio = "IP" in the fleet file, with an address that it has now.'
            )
        return int(listener.getsockname()[1])


def _try_to_bind(listener: socket.socket, host: str) -> bool:
    try:
        listener.bind((host, 0))
    except OSError as error:
        if error.errno != errno.EADDRNOTAVAIL:
            raise
        return False
    return True
