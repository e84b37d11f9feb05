"""Rewrites HGRN's fp32 stages to 8-bit weights and messages, for ONNX Runtime on a CPU.

Activations are scaled row by row, so an agent's result does not depend on who else is in the batch.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import onnx
from onnx import NodeProto, TensorProto, helper, numpy_helper

from ..onboard.policy.manifest import HEARD, MESSAGE
from ..onboard.policy.world_spec import Array
from ..train.network.shape import Shape
from .verify import Stages

MICROSOFT = "com.microsoft"
"""The domain of ONNX Runtime's own operators."""
SMALLEST_SIDE = 32
"""Narrower matrices, such as the head's, stay fp32: they cost little, and their errors would count the most."""
BLOCK_SIZES = (256, 128, 64, 32)
"""So many weights of a column share one step."""
HEADROOM = 1.5
"""A message's range, as a multiple of what an episode showed."""
COARSE_CELLS = 8
"""A position takes two bytes for each axis: one counts eights of cells, and one thirty-seconds of a cell."""


def quantise_stages(stages: Stages, messages: Sequence[Array], shape: Shape) -> Stages:
    """`messages` has samples [samples, length] of each exchange, from which the 8-bit ranges are taken."""
    codes = [MessageCode.fit(samples, has_position=bool(shape.spatial_width)) for samples in messages]
    return [[_quantise(model, codes, has_features=bool(shape.features)) for model in models] for models in stages]


@dataclass(frozen=True)
class MessageCode:
    """Channel by channel, a message is (byte − zero) · step."""

    step: Array
    zero: Array
    has_position: bool
    """The last four bytes are the sender's position: two coarse ones, then two fine ones."""

    @staticmethod
    def fit(messages: Array, has_position: bool) -> "MessageCode":
        """`messages` is [samples, length]. A position is the last two numbers."""
        values = messages[:, :-2] if has_position else messages
        smallest_range = max(np.abs(values).max() / 4, 1e-6)  # for channels that the episode left quiet
        high = HEADROOM * np.maximum(values.max(0), smallest_range)
        low = np.where(values.min(0) < 0, HEADROOM * np.minimum(values.min(0), -smallest_range), 0)
        step = (high - low) / 255
        zero = np.round(-low / step)
        if has_position:
            fine_step = COARSE_CELLS / 256
            step = np.append(step, [COARSE_CELLS, COARSE_CELLS, fine_step, fine_step])
            zero = np.append(zero, np.zeros(4))
        return MessageCode(step.astype(np.float32), zero.astype(np.uint8), has_position)


def _quantise(stage: bytes, codes: Sequence[MessageCode], has_features: bool) -> bytes:
    """The fixed map to hand-made features stays fp32, because positions pass through it. So does normalisation."""
    model = onnx.load_from_string(stage)
    editor = _GraphEditor(model.graph)
    for port in [*model.graph.input, *model.graph.output]:
        role, _, exchange = port.name.partition(".")
        if role not in (HEARD, MESSAGE):
            continue
        code = codes[int(exchange)]
        if role == HEARD:
            editor.decode_input(port.name, code)
        else:
            editor.encode_output(port.name, code)
        port.type.tensor_type.elem_type = TensorProto.UINT8
        port.type.tensor_type.shape.dim[-1].dim_value = len(code.step)
    for node in list(editor.nodes):
        if node.op_type in ("Gemm", "MatMul"):
            editor.quantise_product(node)
        elif node.op_type == "Gather" and not has_features:
            editor.quantise_first_layer(node)
    editor.write_back()
    model.opset_import.append(helper.make_opsetid(MICROSOFT, 1))
    return bytes(model.SerializeToString())


class _GraphEditor:
    def __init__(self, graph: onnx.GraphProto) -> None:
        self.nodes = list(graph.node)
        self._graph = graph
        self._constants = {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}
        self._byte_sources: dict[str, tuple[str, MessageCode]] = {}
        """For each decoded input that a product can also read as bytes: the input's name and its code."""

    def encode_output(self, name: str, code: MessageCode) -> None:
        real = self._free_name(name)
        if code.has_position:
            rest, position = self._split(real, [len(code.step) - 4, 2])
            fine = self._append("Mod", [position, self._constant(np.float32(COARSE_CELLS))], fmod=1)
            coarse = self._append("Sub", [position, fine])
            real = self._append("Concat", [rest, coarse, fine], axis=-1)
        self._append("QuantizeLinear", [real, self._constant(code.step), self._constant(code.zero)], name, axis=-1)

    def decode_input(self, name: str, code: MessageCode) -> None:
        real = self._free_name(name)
        later_nodes = self.nodes
        self.nodes = []
        inputs = [name, self._constant(code.step), self._constant(code.zero)]
        if code.has_position:
            decoded = self._append("DequantizeLinear", inputs, axis=-1)
            rest, coarse, fine = self._split(decoded, [len(code.step) - 4, 2, 2])
            self._append("Concat", [rest, self._append("Add", [coarse, fine])], real, axis=-1)
        else:
            self._append("DequantizeLinear", inputs, real, axis=-1)
            if not code.zero.any():
                self._byte_sources[real] = name, code
        self.nodes += later_nodes

    def quantise_product(self, node: NodeProto) -> None:
        weights = self._constants.get(node.input[1])
        if weights is None or min(weights.shape) < SMALLEST_SIDE:
            return
        if any(attribute.name == "transB" and attribute.i for attribute in node.attribute):
            weights = weights.T
        if node.input[0] in self._byte_sources:
            self._replace(node, [self._product_of_bytes(node, weights)])
        else:
            self._replace(node, self._product_of_floats(node, weights))

    def quantise_first_layer(self, node: NodeProto) -> None:
        """This layer's rows are picked by the observation's entries."""
        rounded, steps = _round(self._constants[node.input[0]], axis=0)
        picked = f"{node.output[0]}/int8"
        as_floats = f"{node.output[0]}/cast"
        nodes = [
            helper.make_node("Gather", [self._constant(rounded), node.input[1]], [picked]),
            helper.make_node("Cast", [picked], [as_floats], to=TensorProto.FLOAT),
            helper.make_node("Mul", [as_floats, self._constant(steps)], node.output),
        ]
        self._replace(node, nodes)

    def write_back(self) -> None:
        """Put the nodes and the constants into the graph, without those that nothing needs any more."""
        needed = {port.name for port in self._graph.output}
        kept = []
        for node in reversed(self.nodes):
            if needed.intersection(node.output):
                needed.update(node.input)
                kept.append(NodeProto.FromString(node.SerializeToString()))
        del self._graph.node[:]
        del self._graph.initializer[:]
        self._graph.node.extend(reversed(kept))
        for name, value in self._constants.items():
            if name in needed:
                self._graph.initializer.append(numpy_helper.from_array(value, name))

    def _product_of_bytes(self, node: NodeProto, weights: Array) -> NodeProto:
        """The message's steps go into the weights, so that the message is never decoded."""
        source, code = self._byte_sources[node.input[0]]
        rounded, steps = _round(weights * code.step[:, None], axis=0)
        inputs = [source, self._constant(rounded), self._constant(np.float32(1)), self._constant(steps[0])]
        return helper.make_node("MatMulIntegerToFloat", inputs, node.output, domain=MICROSOFT)

    def _product_of_floats(self, node: NodeProto, weights: Array) -> list[NodeProto]:
        rows, columns = weights.shape
        block = next((size for size in BLOCK_SIZES if rows % size == 0), BLOCK_SIZES[-1])
        blocks = np.pad(weights.T, ((0, 0), (0, -rows % block))).reshape(columns, -1, block)
        rounded, steps = _round(blocks, axis=2)
        inputs = [node.input[0], self._constant(rounded.view(np.uint8) ^ 128), self._constant(steps.reshape(-1))]

        def product(inputs: list[str], output: str) -> NodeProto:
            return helper.make_node(
                "MatMulNBits",
                inputs,
                [output],
                domain=MICROSOFT,
                K=rows,
                N=columns,
                bits=8,
                block_size=block,
                accuracy_level=4,
            )

        output = node.output[0]
        if len(node.input) == 2:
            return [product(inputs, output)]
        addend = node.input[2]
        if addend in self._constants:  # the operator takes a bias, after two inputs that are not used here
            return [product([*inputs, "", "", addend], output)]
        unbiased = f"{output}/product"
        return [product(inputs, unbiased), helper.make_node("Add", [unbiased, addend], [output])]

    def _free_name(self, name: str) -> str:
        """Give the fp32 tensor a new name, which is returned, so that the port's name is free for its coded form."""
        real = f"{name}/real"
        for node in self.nodes:
            for names in node.input, node.output:
                names[:] = [real if each == name else each for each in names]
        return real

    def _constant(self, value: Array | np.generic) -> str:
        name = f"int8/constant{len(self._constants)}"
        self._constants[name] = np.asarray(value)
        return name

    def _append(self, operator: str, inputs: list[str], output: str = "", **attributes: int) -> str:
        output = output or f"{inputs[0]}/{operator}"
        node = helper.make_node(operator, inputs, [output])
        node.attribute.extend(helper.make_attribute(name, value) for name, value in attributes.items())
        self.nodes.append(node)
        return output

    def _split(self, name: str, sizes: list[int]) -> list[str]:
        outputs = [f"{name}/part{index}" for index in range(len(sizes))]
        self.nodes.append(helper.make_node("Split", [name, self._constant(np.array(sizes))], outputs, axis=-1))
        return outputs

    def _replace(self, node: NodeProto, others: list[NodeProto]) -> None:
        place = next(index for index, each in enumerate(self.nodes) if each is node)
        self.nodes[place : place + 1] = others


def _round(weights: Array, axis: int) -> tuple[Array, Array]:
    """The weights as int8, and their steps, which are shared along `axis`."""
    steps = np.maximum(np.abs(weights).max(axis, keepdims=True), 1e-12) / 127
    return np.round(weights / steps).astype(np.int8), steps.astype(np.float32)
