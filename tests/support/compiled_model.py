"""Runs one ONNX model compiled, in memory that shows any stray access, and in ONNX Runtime."""

import ctypes
import mmap

import numpy as np
import onnxruntime
from onnx import helper, numpy_helper
from operator_cases import OUTPUTS, Data

from covey.onboard.policy.compiler.cpu import this_cpu
from covey.onboard.policy.compiler.graph import trace
from covey.onboard.policy.compiler.machine_code import LoadedCode, compile_module
from covey.onboard.policy.compiler.memory import Frame, bytes_in_lines
from covey.onboard.policy.compiler.module import Module
from covey.onboard.policy.compiler.sizes import evaluate
from covey.onboard.policy.compiler.tensors import empty


def model_of(operator, inputs, attributes):
    """A model of one node, and its `Data` by name."""
    names = ["" if each is None else f"in{number}" for number, each in enumerate(inputs)]
    given = dict(zip(names, inputs, strict=True))
    data = {name: each for name, each in given.items() if isinstance(each, Data)}
    constants = {name: each for name, each in given.items() if name and name not in data}
    domain, _, kind = operator.rpartition(".")
    outputs = [f"out{number}" for number in range(OUTPUTS.get(operator, 1))]
    return model_with(
        [helper.make_node(kind, names, outputs, domain=domain, **attributes)], data, constants, outputs
    ), data


def model_with(nodes, data, constants, outputs):
    ports = [
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(each.at(1).dtype), [None] * len(each.shape))
        for name, each in data.items()
    ]
    weights = [numpy_helper.from_array(np.asarray(each), name) for name, each in constants.items()]
    graph = helper.make_graph(
        nodes, "case", ports, [helper.make_empty_tensor_value_info(name) for name in outputs], weights
    )
    opsets = [helper.make_opsetid("", 20), helper.make_opsetid("com.microsoft", 1)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=9)


def reference(model):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    options.add_session_config_entry("session.x64quantprecision", "1")
    return onnxruntime.InferenceSession(model.SerializeToString(), options)


def guarded(content):
    """A copy of these bytes that ends where memory does, so that any access past it ends the process."""
    pages = -(-len(content) // mmap.PAGESIZE)
    block = np.frombuffer(mmap.mmap(-1, (pages + 2) * mmap.PAGESIZE), np.uint8)
    for page in 0, pages + 1:
        address = ctypes.c_void_p(block.ctypes.data + page * mmap.PAGESIZE)
        assert ctypes.CDLL(None).mprotect(address, ctypes.c_size_t(mmap.PAGESIZE), 0) == 0
    end = (pages + 1) * mmap.PAGESIZE
    block[end - len(content) : end] = content
    return block[end - len(content) : end]


class CompiledModel:
    """A model on its own, compiled. Its outputs and its inputs lie side by side at the start of the workspace."""

    def __init__(self, model, data, cpu=None):
        self._inputs = {name: empty(each.shape, each.at(1).dtype) for name, each in data.items()}
        traced = trace(model.SerializeToString(), self._inputs, [port.name for port in model.graph.output])
        self._outputs = [empty(tensor.shape, tensor.dtype) for tensor in traced.values()]
        for output, tensor in zip(self._outputs, traced.values(), strict=True):
            output.assign(tensor)
        self.module = Module(cpu or this_cpu())
        buffers = [view.buffer for view in (*self._outputs, *self._inputs.values())]
        self._entry = self.module.add_entry_point("case", buffers, Frame(), 0)
        self._code = None

    def run(self, feed, slots):
        """The outputs and the faults. What lies between the buffers must stay as it was."""
        self._code = self._code or LoadedCode(compile_module(self.module.text(), this_cpu()), ["case"])
        workspace = guarded(np.full(self._entry.workspace_bytes(slots), 0xFF, np.uint8))
        arrays = []
        gaps = []
        offset = 0
        for view in *self._outputs, *self._inputs.values():
            size_bytes = evaluate(view.buffer.size, slots) * view.dtype.itemsize
            shape = [evaluate(size, slots) for size in view.shape]
            arrays.append(workspace[offset : offset + size_bytes].view(view.dtype).reshape(shape))
            end = offset + evaluate(bytes_in_lines(view.buffer), slots)
            gaps.append(workspace[offset + size_bytes : end])
            offset = end
        for array, name in zip(arrays[len(self._outputs) :], self._inputs, strict=True):
            array[...] = feed[name]
        weights = guarded(self.module.weights.as_bytes())
        memory = (ctypes.c_void_p * 3)(weights.ctypes.data, None, workspace.ctypes.data)
        faults = self._code.function("case")(memory, None, None, slots)
        assert all((gap == 0xFF).all() for gap in gaps)
        return arrays[: len(self._outputs)], faults
