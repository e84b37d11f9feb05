"""The inference back ends, which run a policy's stages.

A new back end is a module in this package that implements `contract.Backend`, and an entry in `_OPENERS`. A flash
may choose it once it is in `EXACT`, and its libraries are in `deploy/dependencies.py`.
"""

import os
import sys
from collections.abc import Callable
from functools import cache, partial
from typing import TYPE_CHECKING

from ...errors import CoveyError, unknown

if TYPE_CHECKING:
    from ..policy_file import PolicyFile
    from .contract import Backend


def _open_compiled(file: "PolicyFile") -> "Backend":
    try:
        from .compiled import Compiled
    except (ImportError, OSError) as error:
        raise CoveyError(f"The compiled back end needs llvmlite, which does not load ({error}).") from None
    return Compiled(file)


def _open_onnx_runtime(file: "PolicyFile") -> "Backend":
    _check_cores()
    try:
        from .onnx_runtime import OnnxRuntime
    except (ImportError, OSError) as error:
        raise CoveyError(f"The onnxruntime back end needs ONNX Runtime, which does not load ({error}).") from None
    return OnnxRuntime(file)


def _open_tensorrt(file: "PolicyFile", half: bool) -> "Backend":
    from .tensor_rt.backend import TensorRt

    return TensorRt(file, half)


_OPENERS: dict[str, Callable[["PolicyFile"], "Backend"]] = {
    "compiled": _open_compiled,
    "onnxruntime": _open_onnx_runtime,
    "tensorrt": partial(_open_tensorrt, half=False),
    "tensorrt-fp16": partial(_open_tensorrt, half=True),
}
"""Each imports its libraries only when it is asked for."""

NAMES = tuple(_OPENERS)
COMPILED = "compiled"
REFERENCE = "onnxruntime"
"""The default is COMPILED where that covers a policy, and otherwise this."""
EXACT = (COMPILED, REFERENCE, "tensorrt")
"""The back ends that compute in the policy's own precision."""
FASTEST = "fastest"
"""In place of a name: the default, or on a vehicle the back end that `deploy flash` chose."""


def open_backend(name: str, file: "PolicyFile") -> "Backend":
    if name not in _OPENERS:
        raise unknown("back end", name, NAMES)
    return _OPENERS[name](file)


@cache
def _check_cores() -> None:
    """On Arm, some versions of ONNX Runtime abort as they are imported if a core is off. Another process finds out."""
    present = os.sysconf("SC_NPROCESSORS_CONF")
    online = os.sysconf("SC_NPROCESSORS_ONLN")
    if os.uname().machine == "aarch64" and online < present:
        import subprocess

        if subprocess.run([sys.executable, "-c", "import onnxruntime"], capture_output=True).returncode:
            raise CoveyError(
                f"ONNX Runtime crashes here, where only {online} of {present} cores are on. On a Jetson, choose a "
                "power mode that has them all, with `sudo nvpmodel`."
            )
