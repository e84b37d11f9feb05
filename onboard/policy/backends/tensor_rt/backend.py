"""Runs stages as TensorRT engines. The recurrent state, and all that one stage keeps for another, stay on the GPU.

A batched stage is padded to a few sizes, each of which is one CUDA graph: copy in, run the engine, copy out. A stage
that takes one agent cannot be padded, so after an exchange it runs at its exact size, without a graph.
"""

import math
import weakref
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from ....errors import CoveyError
from ...manifest import ENTRIES, HEARD, MASK, MASKED, OBSERVATION, VALUES, Manifest, Stage, Tensor
from ...policy_file import PolicyFile
from ...world_spec import Array
from ..buffered import BufferedBackend
from ..contract import Arithmetic
from .cuda import Buffer, Cuda, Stream
from .engines import Engines, Profile

CAPACITIES = (8, 32, 128, 1024)
"""Buffers hold so many slots. Past the last the sizes double, each with an engine of its own."""
READY_CAPACITIES = CAPACITIES[:2]
"""These are prepared before the first tick."""


def capacity_for(slots: int) -> int:
    return next((size for size in CAPACITIES if size >= slots), 1 << (slots - 1).bit_length())


def stage_profile(stages: Sequence[Stage], number: int, agents: int, capacity: int) -> Profile:
    counts = _counts(number, capacity)
    return {tensor.name: [tensor.sized(agents, count) for count in counts] for tensor in stages[number].reads}


def _counts(number: int, capacity: int) -> tuple[int, int, int]:
    """The fewest, the usual and the most slots of a stage's engine, or for stage 0 the observation's entries."""
    return (1, CAPACITIES[0], max(capacity, CAPACITIES[-1])) if number else (capacity, capacity, capacity)


class TensorRt(BufferedBackend):
    def __init__(self, file: PolicyFile, half: bool) -> None:
        self._cuda = Cuda()
        self._builder = Engines(self._cuda, half)
        if file.manifest.precision != "fp32":
            raise CoveyError("TensorRT cannot run an int8 policy, which is for the CPU. Export it as fp32.")
        self.name = "tensorrt-fp16" if half else "tensorrt"
        self.version = self._builder.version
        self.precision: Arithmetic = "fp16" if half else "fp32"
        super().__init__(file)
        self._engines: dict[str, Any] = {}

    def stage_runner(self, group: int, agents: int) -> "_StageRunner":
        engine_for = partial(self._engine, group, agents)
        return _StageRunner(self._file.manifest, group, agents, Stream(self._cuda), engine_for)

    def _engine(self, group: int, agents: int, number: int, capacity: int) -> Any:
        """`capacity` counts slots, or for stage 0 the observation's entries."""
        label = f"{self._file.id}-group{group}-stage{number}-{agents}x{_counts(number, capacity)[-1]}"
        if label not in self._engines:
            profile = stage_profile(self._file.manifest.networks[group].stages, number, agents, capacity)
            self._engines[label] = self._builder.load(self._file.stages[group][number], label, profile)
        return self._engines[label]


class _StageRunner:
    def __init__(
        self, manifest: Manifest, group: int, agents: int, stream: Stream, engine_for: Callable[[int, int], Any]
    ) -> None:
        weakref.finalize(self, stream.close)
        network = manifest.networks[group]
        self._stages = network.stages
        self._batched = network.batched
        self._agents = agents
        self._groups = len(manifest.world.groups)
        self._inputs = manifest.world.groups[group].inputs
        self._stream = stream
        self._engine_for = engine_for
        self._buffers: dict[tuple[str, int], Buffer] = {}
        self._contexts: dict[tuple[int, int], Any] = {}
        """By stage and capacity. A CUDA graph runs in its context's memory, so each has its own, kept alive."""
        self._graphs: dict[tuple[int, int], Any] = {}
        self._states = [(self._buffer(state), self._buffer(update)) for state, update in network.states]

        for tensor in self._stages[0].reads:
            buffer = self._buffer(tensor, self._inputs)
            if tensor.name == ENTRIES:  # the GPU is given them all
                buffer.host[:] = np.arange(self._inputs)
                stream.upload(buffer)
            elif tensor.name in (OBSERVATION, VALUES):
                self._observation = buffer.host.reshape(agents, -1)
        self._results = [self._buffer(stage.sends).host.reshape(agents, -1) for stage in self._stages]
        self._prepare(0, self._inputs)
        for number in range(1, len(self._stages)):
            for capacity in READY_CAPACITIES:
                self._prepare(number, capacity)

    def observe(self, observation: Array) -> Array:
        self._observation[:] = observation
        return self._run(0, self._inputs, self._inputs)

    def inbox(self, exchange: int, slots: int) -> tuple[Array, Array]:
        messages, mask = self._whole_inbox(exchange, capacity_for(slots))
        mask[:, :slots] = 0
        mask[:, slots:] = MASKED
        return messages[:, :slots], mask[:, :slots]

    def receive(self, exchange: int, slots: int) -> Array:
        capacity = capacity_for(slots)
        messages, _ = self._whole_inbox(exchange, capacity)
        messages[:, slots:] = messages[:, :1]  # a mask does not hide NaN or an overflow left from an earlier tick
        return self._run(exchange + 1, capacity, slots)

    def attention(self, exchange: int, slots: int) -> Array | None:
        reported = self._stages[exchange + 1].attention
        if reported is None:
            return None
        capacity = capacity_for(slots)
        return self._fetch(self._buffer(reported, capacity)).reshape(self._agents, capacity, -1)[:, :slots]

    def advance(self) -> None:
        for state, update in self._states:
            self._stream.copy_on_device(state, update)

    def get_state(self) -> bytes:
        return b"".join(self._fetch(state).tobytes() for state, _ in self._states)

    def set_state(self, state: bytes) -> None:
        offset = 0
        for buffer, _ in self._states:
            buffer.host[:] = np.frombuffer(state, "<f4", len(buffer.host), offset)
            offset += buffer.host.nbytes
            self._stream.upload(buffer)
        self._stream.wait()

    def _run(self, number: int, capacity: int, count: int) -> Array:
        if (number, capacity) not in self._contexts:
            self._prepare(number, capacity)
        if (number, capacity) in self._graphs:
            self._stream.launch(self._graphs[number, capacity])
        else:
            self._set_shapes(number, capacity, count)
            self._enqueue(number, capacity)
        self._stream.wait()
        return self._results[number]

    def _prepare(self, number: int, capacity: int) -> None:
        """Make the stage's execution context for this capacity, and its CUDA graph if its shapes never change."""
        stage = self._stages[number]
        context = self._engine_for(number, capacity).create_execution_context()
        if context is None:
            raise CoveyError("TensorRT could not make an execution context. The GPU may be out of memory.")
        for tensor in stage.reads + stage.writes:
            if not context.set_tensor_address(tensor.name, self._buffer(tensor, capacity).device):
                raise CoveyError(f"TensorRT refuses the buffer for {tensor.name}.")
        self._contexts[number, capacity] = context
        self._set_shapes(number, capacity, capacity)
        self._enqueue(number, capacity)  # the first run at a shape does work that cannot be captured
        self._stream.wait()
        if number == 0 or self._batched:
            self._graphs[number, capacity] = self._stream.capture(partial(self._enqueue, number, capacity))

    def _set_shapes(self, number: int, capacity: int, count: int) -> None:
        stage = self._stages[number]
        context = self._contexts[number, capacity]
        for tensor in stage.reads:
            shape = tensor.sized(self._agents, count)
            if not context.set_input_shape(tensor.name, shape):
                raise CoveyError(f"TensorRT refuses the shape {shape} for {tensor.name}.")
        # TensorRT is given only an address, and would write past a buffer that is too small.
        for tensor in stage.writes:
            shape = tuple(context.get_tensor_shape(tensor.name))
            if shape != tensor.sized(self._agents, count):
                raise CoveyError(f"Stage {number} gives the shape {shape}, where its manifest lists {tensor}.")

    def _enqueue(self, number: int, capacity: int) -> None:
        stage = self._stages[number]
        for tensor in stage.reads:
            if tensor.role in (OBSERVATION, VALUES, HEARD, MASK):
                self._stream.upload(self._buffer(tensor, capacity))
        if not self._contexts[number, capacity].execute_async_v3(int(self._stream.handle)):
            raise CoveyError(f"TensorRT could not run stage {number}. Its log is above.")
        self._stream.download(self._buffer(stage.sends))

    def _whole_inbox(self, exchange: int, capacity: int) -> tuple[Array, Array]:
        """The messages and the mask [agents, capacity, ...], on the host."""
        shape = self._agents, capacity, -1
        by_role = {
            tensor.role: self._buffer(tensor, capacity).host.reshape(shape)
            for tensor in self._stages[exchange + 1].reads
            if tensor.role in (HEARD, MASK)
        }
        if MASK not in by_role:
            by_role[MASK] = np.zeros((self._agents, capacity, self._groups), np.float32)
        return by_role[HEARD], by_role[MASK]

    def _fetch(self, buffer: Buffer) -> Array:
        self._stream.download(buffer)
        self._stream.wait()
        return buffer.host

    def _buffer(self, tensor: Tensor, capacity: int = 0) -> Buffer:
        size = math.prod(tensor.sized(self._agents, capacity))
        if (tensor.name, size) not in self._buffers:
            self._buffers[tensor.name, size] = self._stream.allocate(size, tensor.dtype)
        return self._buffers[tensor.name, size]
