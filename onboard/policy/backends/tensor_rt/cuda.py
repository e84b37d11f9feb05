"""The few CUDA runtime calls that the back end makes, with their errors raised."""

import contextlib
import ctypes
import gc
from collections.abc import Callable
from importlib import import_module
from typing import Any, NamedTuple

import numpy as np

from ....errors import CoveyError
from ...world_spec import Array
from .jetson import missing_group

INSTALL = "On JetPack 6: pip install cuda-bindings==12.8.0. With CUDA 13: pip install cuda-bindings"


class Buffer(NamedTuple):
    host: Array
    """Flat, and in pinned memory."""
    device: int
    """The address of its twin on the GPU."""


class Cuda:
    def __init__(self) -> None:
        try:
            self.runtime: Any = import_module("cuda.bindings.runtime")
        except ImportError:
            raise CoveyError(f"The tensorrt back end needs cuda-bindings, which is not installed. {INSTALL}") from None
        try:
            gpus = self.call("cudaGetDeviceCount")
            reason = "CUDA counts none"
        except (CoveyError, RuntimeError) as error:  # the latter when the driver's library is missing
            gpus = 0
            reason = str(error).splitlines()[0].rstrip(".")
        if not gpus and (cause := missing_group()):
            raise CoveyError(f"The tensorrt back end cannot open the GPU. {cause}")
        if not gpus:
            raise CoveyError(
                f"The tensorrt back end needs an NVIDIA GPU and its driver ({reason}). Use --backend compiled, or, "
                "if there is a GPU, install the cuda-bindings of its driver's major CUDA version."
            )

    def call(self, function: str, *arguments: Any) -> Any:
        """The bindings return the status first, then any result."""
        status, *results = getattr(self.runtime, function)(*arguments)
        if status != self.runtime.cudaError_t.cudaSuccess:
            raise CoveyError(f"{function} failed with {status.name}.")
        return results[0] if results else None

    def gpu(self) -> str:
        """The GPU's name and kind. An engine runs only on the kind of GPU that built it."""
        found = self.call("cudaGetDeviceProperties", self.call("cudaGetDevice"))
        name = found.name.split(b"\0")[0].decode()
        return f"{name}, sm_{found.major}{found.minor}, {found.multiProcessorCount} SMs"


class Stream:
    """A CUDA stream, and the buffers and graphs that are freed with it."""

    def __init__(self, cuda: Cuda) -> None:
        self._call = cuda.call
        self._runtime = cuda.runtime
        self.handle = self._call("cudaStreamCreateWithFlags", cuda.runtime.cudaStreamNonBlocking)
        self._owned: list[tuple[str, Any]] = [("cudaStreamDestroy", self.handle)]

    def allocate(self, count: int, dtype: np.dtype[Any]) -> Buffer:
        """So many zeros, on the host and on the GPU."""
        size = count * dtype.itemsize
        pinned = int(self._own("cudaFreeHost", self._call("cudaMallocHost", size)))
        host = np.frombuffer(memoryview((ctypes.c_byte * size).from_address(pinned)), dtype)
        host[...] = 0
        buffer = Buffer(host, int(self._own("cudaFree", self._call("cudaMalloc", size))))
        self.upload(buffer)
        self.wait()
        return buffer

    def upload(self, buffer: Buffer) -> None:
        self._copy(buffer.device, buffer.host.ctypes.data, buffer.host.nbytes, "HostToDevice")

    def download(self, buffer: Buffer) -> None:
        self._copy(buffer.host.ctypes.data, buffer.device, buffer.host.nbytes, "DeviceToHost")

    def copy_on_device(self, target: Buffer, source: Buffer) -> None:
        self._copy(target.device, source.device, source.host.nbytes, "DeviceToDevice")

    def capture(self, enqueue: Callable[[], None]) -> Any:
        """What `enqueue()` puts on the stream, as a graph that is ready to launch."""
        mode = self._runtime.cudaStreamCaptureMode.cudaStreamCaptureModeThreadLocal
        with contextlib.ExitStack() as stack:
            if gc.isenabled():  # collecting another runner would free memory, which ends a capture
                gc.disable()
                stack.callback(gc.enable)
            self._call("cudaStreamBeginCapture", self.handle, mode)
            try:
                enqueue()
            finally:
                graph = self._own("cudaGraphDestroy", self._call("cudaStreamEndCapture", self.handle))
        return self._own("cudaGraphExecDestroy", self._call("cudaGraphInstantiate", graph, 0))

    def launch(self, graph: Any) -> None:
        self._call("cudaGraphLaunch", graph, self.handle)

    def wait(self) -> None:
        self._call("cudaStreamSynchronize", self.handle)

    def close(self) -> None:
        """Errors are passed over, since nothing could be done about them."""
        self._runtime.cudaStreamSynchronize(self.handle)
        while self._owned:
            free, handle = self._owned.pop()
            getattr(self._runtime, free)(handle)

    def _own(self, free: str, handle: Any) -> Any:
        self._owned.append((free, handle))
        return handle

    def _copy(self, target: int, source: int, size: int, direction: str) -> None:
        kind = getattr(self._runtime.cudaMemcpyKind, f"cudaMemcpy{direction}")
        self._call("cudaMemcpyAsync", target, source, size, kind, self.handle)
