"""The usual reasons why a Jetson cannot use its GPU. `deploy flash` shows them, from its self-test."""

import grp
import os
import pwd
from pathlib import Path

TEGRA_RELEASE = Path("/etc/nv_tegra_release")
GPU_GROUP = "video"
DLA_LIBRARY = "libnvdla_compiler.so"


def missing_group() -> str | None:
    """The cause and the cure, if this is a Jetson and this process may not open its GPU."""
    try:
        group = grp.getgrnam(GPU_GROUP).gr_gid
        user = pwd.getpwuid(os.geteuid())
    except KeyError:
        return None
    if not TEGRA_RELEASE.exists() or user.pw_uid == 0 or group in (os.getegid(), *os.getgroups()):
        return None
    return (
        f"The user {user.pw_name} is not in the group {GPU_GROUP}, which a Jetson's GPU needs. Run "
        f"`sudo usermod -aG {GPU_GROUP} {user.pw_name}`, restart the board, and flash it again."
    )


def missing_library(error: Exception) -> str | None:
    """The cure, if TensorRT failed to load for want of a library that some JetPack images leave out."""
    if DLA_LIBRARY not in str(error):
        return None
    return f"The board lacks {DLA_LIBRARY}. Run `sudo apt install nvidia-l4t-dla-compiler`, and flash it again."
