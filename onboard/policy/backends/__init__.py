"""The inference back ends."""

import os
import sys
from functools import cache
from typing import TYPE_CHECKING

from ...errors import CoveyError, unknown

if TYPE_CHECKING:
    from ..policy_file import PolicyFile
    from .contract import Backend

NAMES = ("onnxruntime", "tensorrt", "tensorrt-fp16")
FASTEST = "fastest"
"""In place of a name: whichever of EXACT measures fastest on this machine."""
EXACT = NAMES[:2]


def open_backend(name: str, file: "PolicyFile") -> "Backend":
    if name not in NAMES:
        raise unknown("back end", name, NAMES)
    if name == "onnxruntime":
        _check_cores()
        from .onnx_runtime import OnnxRuntime

        return OnnxRuntime(file)
    from .tensor_rt.backend import TensorRt

    return TensorRt(file, half=name == "tensorrt-fp16")


@cache
def _check_cores() -> None:
    """On Arm, some versions abort as they are imported if a core is off. Another process finds out."""
    present, online = (os.sysconf(f"SC_NPROCESSORS_{kind}") for kind in ("CONF", "ONLN"))
    if os.uname().machine == "aarch64" and online < present:
        import subprocess

        if subprocess.run([sys.executable, "-c", "import onnxruntime"], capture_output=True).returncode:
            raise CoveyError(
                f"ONNX Runtime crashes here, where only {online} of {present} cores are on. On a Jetson, choose a "
                "power mode that has them all, with `sudo nvpmodel`."
            )
