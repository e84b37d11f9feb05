"""A strict fake of TensorRT and the CUDA runtime. It is not TensorRT: ONNX Runtime does the sums.

It holds our side to the documented rules. Device memory is separate and starts as NaN; work on a stream happens only
when the stream is waited for; copies need pinned memory; a graph replays fixed addresses; shapes fit the profile.
"""

import ctypes
import enum
import json
import math
import weakref
from types import SimpleNamespace

import numpy as np
import onnx
import onnxruntime

OPERATORS = {
    *("Add", "Cast", "Concat", "Exp", "Flatten", "Gather", "Gemm", "Identity", "LayerNormalization", "MatMul", "Mul"),
    *("ReduceSum", "Relu", "Reshape", "Sigmoid", "Softmax", "Split", "Sub", "Tanh", "Transpose"),
    *("Greater", "ReduceMax", "ReduceMean"),
    *("Abs", "Ceil", "Clip", "Div", "Floor", "Log", "Round", "Slice"),
}
"""All that the tests' stages may use. Each is in onnx-tensorrt's table for fp32 and fp16."""

Status = enum.IntEnum("Status", ["cudaSuccess", "cudaErrorNoDevice"], start=0)
OK = Status.cudaSuccess


class Runtime:
    """A fake `cuda.bindings.runtime`."""

    cudaError_t = Status
    cudaStreamNonBlocking = 1
    cudaMemcpyKind = SimpleNamespace(
        cudaMemcpyHostToDevice="hd", cudaMemcpyDeviceToHost="dh", cudaMemcpyDeviceToDevice="dd"
    )
    cudaStreamCaptureMode = SimpleNamespace(cudaStreamCaptureModeThreadLocal=1)

    def __init__(self):
        self.gpus = 1
        self.name = b"Fake"
        self.memory = {"h": {}, "d": {}}
        self.streams = {}
        self.capturing = {}
        self.graphs = {}
        self.copied = []
        self._handles = iter(range(1, 10**6))

    def cudaGetDeviceCount(self):
        return (OK, self.gpus) if self.gpus else (Status.cudaErrorNoDevice, None)

    def cudaGetDevice(self):
        return OK, 0

    def cudaGetDeviceProperties(self, device):
        return OK, SimpleNamespace(name=self.name, major=8, minor=7, multiProcessorCount=8)

    def _allocate(self, side, size):
        assert size > 0 and not self.capturing
        block = np.full(size, 255, np.uint8)
        self.memory[side][block.ctypes.data] = block
        return OK, block.ctypes.data

    def _free(self, table, handle):
        del table[handle]
        return (OK,)

    def _new(self, table, value):
        handle = next(self._handles)
        table[handle] = value
        return OK, handle

    def cudaMalloc(self, size):
        return self._allocate("d", size)

    def cudaMallocHost(self, size):
        return self._allocate("h", size)

    def cudaFree(self, address):
        return self._free(self.memory["d"], address)

    def cudaFreeHost(self, address):
        return self._free(self.memory["h"], address)

    def cudaStreamCreateWithFlags(self, flags):
        return self._new(self.streams, [])

    def cudaStreamDestroy(self, stream):
        return self._free(self.streams, stream)

    def enqueue(self, stream, work):
        self.capturing.get(stream, self.streams[stream]).append(work)
        return (OK,)

    def cudaMemcpyAsync(self, target, source, size, kind, stream):
        def copy():
            assert len(self.memory[kind[0]][source]) >= size <= len(self.memory[kind[1]][target])
            ctypes.memmove(target, source, size)
            self.copied.append((kind, size))

        return self.enqueue(stream, copy)

    def cudaStreamSynchronize(self, stream):
        assert stream not in self.capturing
        while self.streams[stream]:
            self.streams[stream].pop(0)()
        return (OK,)

    def cudaStreamBeginCapture(self, stream, mode):
        self.capturing[stream] = []
        return (OK,)

    def cudaStreamEndCapture(self, stream):
        return self._new(self.graphs, self.capturing.pop(stream))

    def cudaGraphInstantiate(self, graph, flags):
        return self._new(self.graphs, tuple(self.graphs[graph]))

    def cudaGraphLaunch(self, graph, stream):
        assert isinstance(self.graphs[graph], tuple)
        self.streams[stream] += self.graphs[graph]
        return (OK,)

    def cudaGraphDestroy(self, graph):
        return self._free(self.graphs, graph)

    cudaGraphExecDestroy = cudaGraphDestroy


class Context:
    def __init__(self, engine):
        self.engine = engine
        self.shapes = {}
        self.addresses = {}
        self.has_run = False
        self.captured = False

    def set_input_shape(self, name, shape):
        assert not self.captured, "a captured context must keep its shapes"
        smallest, _, largest = self.engine.profile[name]
        self.shapes[name] = shape
        self.has_run = False
        return all(low <= size <= high for low, size, high in zip(smallest, shape, largest, strict=True))

    def get_tensor_shape(self, name):
        """An output's shape, as follows from the inputs' shapes."""
        feed = {port: np.zeros(self.shapes[port], dtype) for port, dtype in self.engine.input_types.items()}
        return self.engine.session.run([name], feed)[0].shape

    def set_tensor_address(self, name, address):
        self.addresses[name] = address
        return name in self.engine.names

    def execute_async_v3(self, stream):
        engine = self.engine
        cuda = engine.trt.cuda
        addresses = dict(self.addresses)
        context = weakref.ref(self)  # a graph that outlives its context must fail
        if stream in cuda.capturing:
            assert self.has_run, "the first run at a shape cannot be captured"
            self.captured = True
        assert set(addresses) == set(engine.names)
        self.has_run = True

        def run():
            feed = {}
            for name, dtype in engine.input_types.items():
                shape = context().shapes[name]
                feed[name] = cuda.memory["d"][addresses[name]].view(dtype)[: math.prod(shape)].reshape(shape)
            for port, value in zip(engine.session.get_outputs(), engine.session.run(None, feed), strict=True):
                block = cuda.memory["d"][addresses[port.name]].view(value.dtype)
                block[: value.size] = value.reshape(-1) * engine.trt.error_factor

        cuda.enqueue(stream, run)
        return True


class Engine:
    def __init__(self, trt, profile, model):
        self.trt = trt
        self.profile = profile
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        options.log_severity_level = 3
        self.session = onnxruntime.InferenceSession(model, options)
        self.names = [port.name for port in self.session.get_inputs() + self.session.get_outputs()]
        self.input_types = {
            port.name: onnx.helper.tensor_dtype_to_np_dtype(port.type.tensor_type.elem_type)
            for port in onnx.load_from_string(model).graph.input
        }

    def create_execution_context(self):
        return Context(self)


class TensorRt:
    """A fake `tensorrt`. Like version 11, it has neither the FP16 flag nor EXPLICIT_BATCH."""

    BuilderFlag = SimpleNamespace(TF32="tf32")
    MemoryPoolType = SimpleNamespace(WORKSPACE=0)

    class Logger:
        ERROR = 1

        def __init__(self, severity):
            self.severity = severity

    def __init__(self, cuda, version):
        self.cuda = cuda
        self.__version__ = version
        self.built = []
        self.error_factor = 1.0
        self.refuses_plans = 0
        if version.startswith("10."):
            self.NetworkDefinitionCreationFlag = SimpleNamespace(STRONGLY_TYPED=1)

    def Runtime(self, logger):
        assert self.cuda.gpus, "with no GPU, TensorRT crashes here"

        def deserialize(plan):
            header, _, model = plan.partition(b"\n")
            built_for, profile = json.loads(header)
            self.refuses_plans -= 1
            fits = built_for == [self.__version__, self.cuda.name.decode()] and self.refuses_plans < 0
            return Engine(self, profile, model) if fits else None

        return SimpleNamespace(deserialize_cuda_engine=deserialize)

    def OnnxParser(self, network, logger):
        def parse(content):
            network.model = onnx.load_from_string(content)
            onnx.checker.check_model(network.model)
            unknown = sorted({node.op_type for node in network.model.graph.node} - OPERATORS)
            parser.num_errors = len(unknown)
            parser.get_error = lambda index: SimpleNamespace(desc=lambda: unknown[index])
            return not unknown

        parser = SimpleNamespace(parse=parse)
        return parser

    def Builder(self, logger):
        flags = {"tf32"}
        profiles = []

        def create_network(bits):
            assert bits == (2 if self.__version__.startswith("10.") else 0)
            return SimpleNamespace()

        def create_profile():
            shapes = {}
            return SimpleNamespace(shapes=shapes, set_shape=lambda name, *three: shapes.update({name: three}))

        def build(network, config):
            assert not flags, "TF32 must be off"
            for port in network.model.graph.input:
                for shape in profiles[0].shapes[port.name]:
                    axes = port.type.tensor_type.shape.dim
                    assert all(axis.dim_value in (0, size) for axis, size in zip(axes, shape, strict=True))
            self.built.append(network.model)
            header = json.dumps([[self.__version__, self.cuda.name.decode()], profiles[0].shapes])
            return memoryview(header.encode() + b"\n" + network.model.SerializeToString())

        config = SimpleNamespace(
            clear_flag=flags.remove,
            set_memory_pool_limit=lambda pool, size: None,
            add_optimization_profile=profiles.append,
        )
        return SimpleNamespace(
            create_network=create_network,
            create_builder_config=lambda: config,
            create_optimization_profile=create_profile,
            build_serialized_network=build,
        )
