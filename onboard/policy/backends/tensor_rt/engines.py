"""Builds a stage's engine on this machine, and keeps it on disk."""

import contextlib
import hashlib
from functools import cache
from importlib import import_module
from typing import Any

from ....errors import CoveyError, install_command
from ....files.writing import cache_folder, write_atomically
from .cuda import Cuda
from .half_precision import to_half
from .jetson import missing_library

OLDEST = (10, 3)
NEWEST_MAJOR = 11
CHECKSUM_BYTES = 32
WORKSPACE_BYTES = 256 << 20

Profile = dict[str, list[tuple[int, ...]]]
"""For each input's name, its smallest, usual and largest shape."""


class Engines:
    def __init__(self, cuda: Cuda, half: bool) -> None:
        """Taking `cuda` shows that there is a GPU. Without one, TensorRT can crash the process."""
        try:
            self._trt: Any = import_module("tensorrt")
        except (ImportError, OSError) as error:
            cure = missing_library(error) or (
                "A Jetson has it from JetPack: make the venv with --system-site-packages. Elsewhere, run: "
                + install_command("tensorrt")
            )
            raise CoveyError(f"The tensorrt back end needs TensorRT, which does not load ({error}). {cure}") from None
        self.version = str(self._trt.__version__)
        major, minor = (int(part) for part in self.version.split(".")[:2])
        if (major, minor) < OLDEST or major > NEWEST_MAJOR:
            raise CoveyError(f"TensorRT {self.version} is installed, and Covey needs 10.3 to 11. Use compiled.")
        self._half = half
        self._gpu = cuda.gpu()
        self._runtime = self._trt.Runtime(_logger(self._trt))
        self._folder = cache_folder("engines")

    def load(self, model: bytes, label: str, profile: Profile) -> Any:
        """`label` names the policy, the stage and the profile. A cached engine that is not whole is built again."""
        model = to_half(model) if self._half else model
        key = hashlib.sha256(repr((label, self.version, self._gpu, self._half)).encode() + model).digest()
        path = self._folder / f"{label}-{key.hex()[:16]}.engine"
        with contextlib.suppress(OSError):
            cached = path.read_bytes()
            checksum = cached[:CHECKSUM_BYTES]
            plan = cached[CHECKSUM_BYTES:]
            if checksum == hashlib.sha256(key + plan).digest():
                engine = self._runtime.deserialize_cuda_engine(plan)
                if engine is not None:
                    return engine
        plan = build_engine(self._trt, model, label, profile)
        if (engine := self._runtime.deserialize_cuda_engine(plan)) is None:
            raise CoveyError(f"TensorRT {self.version} cannot load the engine that it built for {label}.")
        with contextlib.suppress(OSError):  # with no cache, the next start is only slower
            write_atomically(path, hashlib.sha256(key + plan).digest() + plan)
        return engine


def build_engine(trt: Any, model: bytes, label: str, profile: Profile) -> bytes:
    """The model's own types decide the precision: TensorRT 11 always works so, and 10 when asked."""
    version = str(trt.__version__)
    builder = trt.Builder(_logger(trt))
    flags = 1 << int(trt.NetworkDefinitionCreationFlag.STRONGLY_TYPED) if version.startswith("10.") else 0
    network = builder.create_network(flags)
    parser = trt.OnnxParser(network, _logger(trt))
    if not parser.parse(model):
        errors = "; ".join(parser.get_error(index).desc() for index in range(parser.num_errors))
        raise CoveyError(f"TensorRT {version} cannot read {label}: {errors}")
    config = builder.create_builder_config()
    config.clear_flag(trt.BuilderFlag.TF32)  # on by default, and good to only three digits
    config.set_memory_pool_limit(trt.MemoryPoolType.WORKSPACE, WORKSPACE_BYTES)
    shapes = builder.create_optimization_profile()
    for name, (smallest, usual, largest) in profile.items():
        shapes.set_shape(name, smallest, usual, largest)
    config.add_optimization_profile(shapes)
    if (plan := builder.build_serialized_network(network, config)) is None:
        raise CoveyError(f"TensorRT {version} could not build {label}. Its log is above.")
    return bytes(plan)


@cache
def _logger(trt: Any) -> Any:
    """TensorRT goes on using the first one that it is given, so that must never be freed."""
    return trt.Logger(trt.Logger.ERROR)
