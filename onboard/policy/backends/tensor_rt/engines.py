"""Builds a stage's engine on this machine, and keeps it on disk."""

import contextlib
import hashlib
from collections.abc import Callable
from functools import cache
from importlib import import_module
from typing import Any

from ....errors import CoveyError, install_command
from ....files.writing import cache_folder, write_atomically
from .cuda import Cuda

OLDEST, NEWEST_MAJOR = (10, 3), 11
WORKSPACE_BYTES = 256 << 20

Profile = Callable[[str], list[tuple[int, ...]]]
"""An input's name -> its smallest, usual and largest shape."""


class Engines:
    def __init__(self, cuda: Cuda, half: bool) -> None:
        """Taking `cuda` shows that there is a GPU. Without one, TensorRT can crash the process."""
        try:
            self.trt: Any = import_module("tensorrt")
        except (ImportError, OSError) as error:
            raise CoveyError(
                f"The tensorrt back end needs TensorRT, which does not load ({error}). A Jetson has it from JetPack: "
                f"make the venv with --system-site-packages. Elsewhere, run: {install_command('tensorrt')}"
            ) from None
        self.version = str(self.trt.__version__)
        major, minor = (int(part) for part in self.version.split(".")[:2])
        if (major, minor) < OLDEST or major > NEWEST_MAJOR:
            raise CoveyError(f"TensorRT {self.version} is installed, and Covey needs 10.3 to 11. Use onnxruntime.")
        self._major, self._half, self._gpu = major, half, cuda.gpu()
        self._logger = _logger(self.trt)
        self._runtime = self.trt.Runtime(self._logger)
        self._folder = cache_folder("engines")

    def load(self, model: bytes, what: str, profile: Profile) -> Any:
        """`what` names the policy, the stage and the profile. A cached engine that is not whole is built again."""
        key = hashlib.sha256(repr((what, self.version, self._gpu, self._half)).encode() + model).digest()
        path = self._folder / f"{what}-{key.hex()[:16]}.engine"
        with contextlib.suppress(OSError):
            cached = path.read_bytes()
            checksum, plan = cached[:32], cached[32:]
            if checksum == hashlib.sha256(key + plan).digest():
                engine = self._runtime.deserialize_cuda_engine(plan)
                if engine is not None:
                    return engine
        plan = self._build(_to_half(model) if self._half else model, what, profile)
        if (engine := self._runtime.deserialize_cuda_engine(plan)) is None:
            raise CoveyError(f"TensorRT {self.version} cannot load the engine that it built for {what}.")
        with contextlib.suppress(OSError):  # with no cache, the next start is only slower
            write_atomically(path, hashlib.sha256(key + plan).digest() + plan)
        return engine

    def _build(self, model: bytes, what: str, profile: Profile) -> bytes:
        """The model's own types decide the precision: TensorRT 11 always works so, and 10 when asked."""
        trt = self.trt
        builder = trt.Builder(self._logger)
        flags = 1 << int(trt.NetworkDefinitionCreationFlag.STRONGLY_TYPED) if self._major == 10 else 0
        network = builder.create_network(flags)
        parser = trt.OnnxParser(network, self._logger)
        if not parser.parse(model):
            errors = "; ".join(parser.get_error(index).desc() for index in range(parser.num_errors))
            raise CoveyError(f"TensorRT {self.version} cannot read {what}: {errors}")
        config = builder.create_builder_config()
        config.clear_flag(trt.BuilderFlag.TF32)  # on by default, and good to only three digits
        config.set_memory_pool_limit(trt.MemoryPoolType.WORKSPACE, WORKSPACE_BYTES)
        shapes = builder.create_optimization_profile()
        for index in range(network.num_inputs):
            name = network.get_input(index).name
            shapes.set_shape(name, *profile(name))
        config.add_optimization_profile(shapes)
        if (plan := builder.build_serialized_network(network, config)) is None:
            raise CoveyError(f"TensorRT {self.version} could not build {what} for {self._gpu}. Its log is above.")
        return bytes(plan)


@cache
def _logger(trt: Any) -> Any:
    """TensorRT goes on using the first one that it is given, so that must never be freed."""
    return trt.Logger(trt.Logger.ERROR)


def _to_half(model: bytes) -> bytes:
    """fp16 inside; the inputs and outputs, the GRU state among them, stay fp32."""
    try:
        onnx = import_module("onnx")
    except ImportError:
        raise CoveyError("The tensorrt-fp16 back end needs onnx, which is not installed: pip install onnx") from None
    from onnxruntime.transformers.float16 import DEFAULT_OP_BLOCK_LIST, convert_float_to_float16
    from onnxruntime.transformers.onnx_model import OnnxModel

    kept = [*DEFAULT_OP_BLOCK_LIST, "LayerNormalization"]  # its sum of squares can overflow
    half = OnnxModel(convert_float_to_float16(onnx.load_from_string(model), keep_io_types=True, op_block_list=kept))
    half.topological_sort()
    return bytes(half.model.SerializeToString())
