"""The reference back end, which covers every operator.

Each runner binds its buffers once for each shape, so that a call only runs the graph.
"""

import math
import threading
from typing import NamedTuple

import numpy as np
import onnxruntime

from ...errors import CoveyError
from ..manifest import AGENTS, ENTRIES, HEARD, MASK, OBSERVATION, VALUES, Manifest, Tensor
from ..policy_file import PolicyFile
from ..world_spec import Array
from .buffered import BufferedBackend
from .contract import Arithmetic


class OnnxRuntime(BufferedBackend):
    name = "onnxruntime"
    version: str = onnxruntime.__version__

    def __init__(self, file: PolicyFile) -> None:
        super().__init__(file)
        self.precision: Arithmetic = file.manifest.precision
        self._sessions: dict[tuple[int, bool], list[onnxruntime.InferenceSession]] = {}
        self._lock = threading.Lock()

    def stage_runner(self, group: int, agents: int) -> "_StageRunner":
        one_agent = agents == 1
        with self._lock:
            if (group, one_agent) not in self._sessions:
                models = self._file.stages[group]
                self._sessions[group, one_agent] = [open_session(model, one_agent) for model in models]
        return _StageRunner(self._file.manifest, self._sessions[group, one_agent], group, agents)


def open_session(model: bytes, one_agent: bool) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.inter_op_num_threads = 1
    options.log_severity_level = 4  # errors come back as exceptions
    options.add_session_config_entry("session.x64quantprecision", "1")  # or int8 products overflow without VNNI
    if one_agent:
        options.enable_cpu_mem_arena = False
        options.add_free_dimension_override_by_name(AGENTS, 1)
    try:
        return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"], enable_fallback=False)
    except Exception as error:  # its exceptions share no base class
        raise CoveyError(f"ONNX Runtime {onnxruntime.__version__} cannot load this policy: {error}") from None


class _Call(NamedTuple):
    """One stage, bound to buffers for one number of slots or of given entries."""

    session: onnxruntime.InferenceSession
    binding: onnxruntime.IOBinding
    buffers: dict[str, Array]
    result: Array

    def run(self) -> Array:
        try:
            self.session.run_with_iobinding(self.binding)
        except Exception as error:  # its exceptions share no base class
            raise CoveyError(f"ONNX Runtime {onnxruntime.__version__} cannot run this policy: {error}") from None
        return self.result


class _StageRunner:
    def __init__(self, manifest: Manifest, sessions: list[onnxruntime.InferenceSession], group: int, agents: int):
        network = manifest.networks[group]
        self._stages = network.stages
        self._sessions = sessions
        self._agents = agents
        self._groups = len(manifest.world.groups)
        self._blocks: dict[str, Array] = {}
        self._calls: list[dict[int, _Call]] = [{} for _ in sessions]
        self._inboxes: list[dict[int, tuple[Array, Array]]] = [{} for _ in range(manifest.exchanges)]
        self._states = [(self._buffer(state), self._buffer(update)) for state, update in network.states]

        # Binding the whole observation first makes the blocks large enough for any part of it.
        inputs = manifest.world.groups[group].inputs
        self._whole_observation = self._call(0, inputs)
        buffers = self._whole_observation.buffers
        self._observation = buffers[VALUES if ENTRIES in buffers else OBSERVATION].reshape(agents, inputs)
        self._skips_zeros = ENTRIES in buffers and agents == 1
        if ENTRIES in buffers:
            buffers[ENTRIES][:] = np.arange(inputs)

    def observe(self, observation: Array) -> Array:
        if not self._skips_zeros:
            self._observation[:] = observation
            return self._whole_observation.run()
        # Most of an observation is zero, so most of the first layer's weights need not be read.
        row = observation[0]
        entries = (row != 0).nonzero()[0]
        if not len(entries):
            entries = np.zeros(1, np.int64)
        call = self._call(0, len(entries))
        call.buffers[ENTRIES][:] = entries
        call.buffers[VALUES][:] = row[entries]
        return call.run()

    def inbox(self, exchange: int, slots: int) -> tuple[Array, Array]:
        inboxes = self._inboxes[exchange]
        if slots not in inboxes:
            buffers = self._call(exchange + 1, slots).buffers
            unread_mask = np.zeros(self._agents * slots * self._groups, np.float32)
            messages = buffers[f"{HEARD}.{exchange}"]
            mask = buffers.get(f"{MASK}.{exchange}", unread_mask)
            inboxes[slots] = messages.reshape(self._agents, slots, -1), mask.reshape(self._agents, slots, -1)
        return inboxes[slots]

    def receive(self, exchange: int, slots: int) -> Array:
        return self._calls[exchange + 1][slots].run()

    def attention(self, exchange: int, slots: int) -> Array | None:
        reported = self._stages[exchange + 1].attention
        if reported is None:
            return None
        return self._calls[exchange + 1][slots].buffers[reported.name].reshape(self._agents, slots, -1)

    def advance(self) -> None:
        for state, update in self._states:
            state[:] = update

    def get_state(self) -> bytes:
        return b"".join([state.tobytes() for state, _ in self._states])

    def set_state(self, state: bytes) -> None:
        offset = 0
        for buffer, _ in self._states:
            buffer[:] = np.frombuffer(state, "<f4", len(buffer), offset)
            offset += buffer.nbytes

    def _call(self, number: int, count: int) -> _Call:
        calls = self._calls[number]
        if count not in calls:
            calls[count] = self._bind(number, count)
        return calls[count]

    def _bind(self, number: int, count: int) -> _Call:
        stage = self._stages[number]
        session = self._sessions[number]
        binding = session.io_binding()
        buffers = {}
        for tensors, bind in (stage.reads, binding.bind_input), (stage.writes, binding.bind_output):
            for tensor in tensors:
                buffer = self._buffer(tensor, count)
                bind(tensor.name, "cpu", 0, buffer.dtype.type, tensor.sized(self._agents, count), buffer.ctypes.data)
                buffers[tensor.name] = buffer
        return _Call(session, binding, buffers, buffers[stage.sends.name].reshape(self._agents, -1))

    def _buffer(self, tensor: Tensor, count: int = 0) -> Array:
        """A flat view of the tensor's block. A block doubles when it is outgrown, and older views keep the old one."""
        size = math.prod(tensor.sized(self._agents, count))
        capacity = len(self._blocks.get(tensor.name, ()))
        if capacity < size:
            self._blocks[tensor.name] = np.zeros(max(size, 2 * capacity), tensor.dtype)
        return self._blocks[tensor.name][:size]
