"""The CPU back end. Each runner binds its buffers once for each shape, so that a call only runs the graph."""

import math
import threading
from typing import NamedTuple

import numpy as np
import onnxruntime

from ...errors import CoveyError
from ..policy_file import Manifest, PolicyFile
from .contract import Arithmetic, Array, result, tensor


class OnnxRuntime:
    name = "onnxruntime"
    version: str = onnxruntime.__version__

    def __init__(self, file: PolicyFile) -> None:
        self._file = file
        self.precision: Arithmetic = file.manifest.precision
        self._sessions: dict[tuple[int, bool], list[onnxruntime.InferenceSession]] = {}
        self._lock = threading.Lock()

    def runner(self, group: int, agents: int) -> "_StageRunner":
        key = (group, agents == 1)
        with self._lock:
            if key not in self._sessions:
                self._sessions[key] = [open_session(model, single=agents == 1) for model in self._file.stages[group]]
        return _StageRunner(self._file.manifest, self._sessions[key], group, agents)


def open_session(model: bytes, single: bool) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.log_severity_level = 4  # errors come back as exceptions
    options.add_session_config_entry("session.x64quantprecision", "1")  # or int8 products overflow without VNNI
    if single:
        options.enable_cpu_mem_arena = False
        options.add_free_dimension_override_by_name("agents", 1)
    try:
        return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"], enable_fallback=False)
    except Exception as error:  # its exceptions share no base class
        raise CoveyError(f"ONNX Runtime {onnxruntime.__version__} cannot load this policy: {error}") from None


class _Call(NamedTuple):
    binding: onnxruntime.IOBinding
    tensors: dict[str, Array]
    result: Array


class _StageRunner:
    def __init__(self, manifest: Manifest, sessions: list[onnxruntime.InferenceSession], group: int, agents: int):
        self._manifest, self._sessions, self._group, self._agents = manifest, sessions, group, agents
        self._memory: dict[str, Array] = {}
        self._calls: list[dict[int, _Call]] = [{} for _ in sessions]
        self._inboxes: list[dict[int, tuple[Array, Array]]] = [{} for _ in manifest.messages]
        self._state, self._next_state = self._tensor("state", 0), self._tensor("next_state", 0)
        inputs = manifest.world.groups[group].inputs
        self._tensor("entries", inputs)[:] = np.arange(inputs)
        self._tensor("values", inputs)

    def observe(self, observation: Array) -> Array:
        if self._agents > 1:
            call = self._call(0, observation.shape[1])
            call.tensors["values"][:] = observation
        else:  # most of an observation is zero, so most of the first layer's weights need not be read
            row = observation[0]
            entries = (row != 0).nonzero()[0]
            if not len(entries):
                entries = np.zeros(1, np.int64)
            call = self._call(0, len(entries))
            call.tensors["entries"][:] = entries
            call.tensors["values"][0] = row[entries]
        self._sessions[0].run_with_iobinding(call.binding)
        return call.result

    def inbox(self, exchange: int, slots: int) -> tuple[Array, Array]:
        if slots not in self._inboxes[exchange]:
            tensors = self._call(exchange + 1, slots).tensors
            self._inboxes[exchange][slots] = tensors[f"heard.{exchange}"], tensors[f"mask.{exchange}"]
        return self._inboxes[exchange][slots]

    def hear(self, exchange: int, slots: int) -> Array:
        call = self._calls[exchange + 1][slots]
        self._sessions[exchange + 1].run_with_iobinding(call.binding)
        return call.result

    def attention(self, exchange: int, slots: int) -> Array:
        return self._calls[exchange + 1][slots].tensors[f"attention.{exchange}"]

    def advance(self) -> None:
        self._state[:] = self._next_state

    def get_state(self) -> Array:
        return self._state.copy()

    def set_state(self, state: Array) -> None:
        self._state[:] = state

    def _call(self, stage: int, count: int) -> _Call:
        if count not in self._calls[stage]:
            session = self._sessions[stage]
            binding, tensors = session.io_binding(), {}
            for ports, read in (session.get_inputs(), True), (session.get_outputs(), False):
                for port in ports:
                    array = tensors[port.name] = self._tensor(port.name, count, read)
                    bind = binding.bind_input if read else binding.bind_output
                    bind(port.name, "cpu", 0, array.dtype.type, array.shape, array.ctypes.data)
            self._calls[stage][count] = _Call(binding, tensors, tensors[result(self._manifest, stage)])
        return self._calls[stage][count]

    def _tensor(self, name: str, count: int, read: bool = False) -> Array:
        """All sizes of a tensor are views of one block. It doubles when outgrown; older views keep the old one."""
        shape, dtype = tensor(self._manifest, self._group, name, self._agents, count, read)
        size = math.prod(shape)
        if name not in self._memory or len(self._memory[name]) < size:
            grown = max(size, 2 * len(self._memory.get(name, ())))
            self._memory[name] = np.zeros(grown, dtype)
        return self._memory[name][:size].reshape(shape)
