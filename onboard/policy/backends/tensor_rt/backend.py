"""Each stage, at each padded size, is one CUDA graph: copy in, run the engine, copy out."""

import weakref
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ....errors import CoveyError
from ...policy_file import Manifest, PolicyFile
from ..contract import MASKED, Arithmetic, Array, result, tensor
from .cuda import Buffer, Cuda, Stream
from .engines import Engines

SLOTS = (8, 32, 128, 1024)
"""Neighbours are padded to these. Past the last the sizes double, each with an engine of its own."""
READY_SLOTS = SLOTS[:2]
"""Captured before the first tick."""


def padded(slots: int) -> int:
    return next((size for size in SLOTS if size >= slots), 1 << (slots - 1).bit_length())


class TensorRt:
    def __init__(self, file: PolicyFile, half: bool) -> None:
        self._cuda = Cuda()
        self._builder = Engines(self._cuda, half)
        if file.manifest.precision != "fp32":
            raise CoveyError("TensorRT cannot run an int8 policy, which is for the CPU. Export it as fp32.")
        self.name, self.version = "tensorrt-fp16" if half else "tensorrt", self._builder.version
        self.precision: Arithmetic = "fp16" if half else "fp32"
        self._file = file
        self._engines: dict[str, Any] = {}

    def runner(self, group: int, agents: int) -> "_StageRunner":
        def engine(stage: int, count: int) -> Any:
            counts = (1, SLOTS[0], max(count, SLOTS[-1])) if stage else (count,) * 3
            what = f"{self._file.id}-group{group}-stage{stage}-{agents}x{counts[-1]}"
            if what not in self._engines:
                self._engines[what] = self._builder.load(
                    self._file.stages[group][stage],
                    what,
                    lambda name: [tensor(self._file.manifest, group, name, agents, n, read=True)[0] for n in counts],
                )
            return self._engines[what]

        return _StageRunner(
            self._file.manifest, group, agents, Stream(self._cuda), engine, self._builder.trt.TensorIOMode.INPUT
        )


class _Step(NamedTuple):
    graph: Any
    context: Any
    """The graph runs in its memory, so each has its own, kept alive."""
    result: Array


class _StageRunner:
    def __init__(
        self,
        manifest: Manifest,
        group: int,
        agents: int,
        stream: Stream,
        engine: Callable[[int, int], Any],
        input_mode: Any,
    ) -> None:
        self._manifest, self._group, self._agents = manifest, group, agents
        self._stream, self._engine, self._input_mode = stream, engine, input_mode
        self._buffers: dict[tuple[str, tuple[int, ...]], Buffer] = {}
        self._steps: dict[tuple[int, int], _Step] = {}
        weakref.finalize(self, stream.close)
        self._inputs = manifest.world.groups[group].inputs
        entries = self._buffer("entries", self._inputs)
        entries.host[:] = np.arange(self._inputs)
        stream.upload(entries)
        self._values = self._buffer("values", self._inputs).host
        self._step(0, self._inputs)
        for exchange in range(len(manifest.messages)):
            for slots in READY_SLOTS:
                self._step(exchange + 1, slots)

    def observe(self, observation: Array) -> Array:
        self._values[:] = observation
        return self._run(0, self._inputs)

    def inbox(self, exchange: int, slots: int) -> tuple[Array, Array]:
        heard, mask = (self._buffer(f"{kind}.{exchange}", padded(slots)).host for kind in ("heard", "mask"))
        mask[:, :slots], mask[:, slots:] = 0, MASKED
        return heard[:, :slots], mask[:, :slots]

    def hear(self, exchange: int, slots: int) -> Array:
        heard = self._buffer(f"heard.{exchange}", padded(slots)).host
        heard[:, slots:] = heard[:, :1]  # a mask does not hide NaN or an overflow left from an earlier tick
        return self._run(exchange + 1, padded(slots))

    def attention(self, exchange: int, slots: int) -> Array:
        return self._fetch(f"attention.{exchange}", padded(slots))[:, :slots]

    def advance(self) -> None:
        if self._manifest.state:
            self._stream.copy_on_device(self._buffer("state"), self._buffer("next_state"))

    def get_state(self) -> Array:
        return self._fetch("state").copy() if self._manifest.state else np.zeros((self._agents, 0), np.float32)

    def set_state(self, state: Array) -> None:
        if self._manifest.state:
            self._buffer("state").host[:] = state
            self._stream.upload(self._buffer("state"))
            self._stream.wait()

    def _run(self, stage: int, count: int) -> Array:
        step = self._step(stage, count)
        self._stream.launch(step.graph)
        self._stream.wait()
        return step.result

    def _fetch(self, name: str, count: int = 0) -> Array:
        self._stream.download(self._buffer(name, count))
        self._stream.wait()
        return self._buffer(name, count).host

    def _step(self, stage: int, count: int) -> _Step:
        if (stage, count) not in self._steps:
            self._steps[stage, count] = self._capture(stage, count)
        return self._steps[stage, count]

    def _capture(self, stage: int, count: int) -> _Step:
        engine, stream = self._engine(stage, count), self._stream
        if (context := engine.create_execution_context()) is None:
            raise CoveyError("TensorRT could not make an execution context. The GPU may be out of memory.")
        for name in map(engine.get_tensor_name, range(engine.num_io_tensors)):
            buffer = self._buffer(name, count)
            is_input = engine.get_tensor_mode(name) == self._input_mode
            shape, _ = tensor(self._manifest, self._group, name, self._agents, count, read=True)
            if is_input and not context.set_input_shape(name, shape):
                raise CoveyError(f"TensorRT refuses the shape {shape} for {name}.")
            if not context.set_tensor_address(name, buffer.device):
                raise CoveyError(f"TensorRT refuses the buffer for {name}.")
        given = [f"heard.{stage - 1}", f"mask.{stage - 1}"] if stage else ["values"]
        out = self._buffer(result(self._manifest, stage))

        def enqueue() -> None:
            for name in given:
                stream.upload(self._buffer(name, count))
            if not context.execute_async_v3(int(stream.handle)):
                raise CoveyError(f"TensorRT could not run stage {stage}. Its log is above.")
            stream.download(out)

        enqueue()  # the first run at a shape does work that cannot be captured
        stream.wait()
        return _Step(stream.capture(enqueue), context, out.host)

    def _buffer(self, name: str, count: int = 0) -> Buffer:
        shape, dtype = tensor(self._manifest, self._group, name, self._agents, count)
        if (name, shape) not in self._buffers:
            self._buffers[name, shape] = self._stream.allocate(shape, dtype)
        return self._buffers[name, shape]
