"""Rewrites fp32 stages to 8-bit weights and messages, for ONNX Runtime on a CPU.

Activations are scaled row by row, so an agent's result does not depend on who else is in the batch.
"""

from dataclasses import dataclass

import numpy as np
import onnx
from onnx import NodeProto, TensorProto, helper, numpy_helper

from ..onboard.policy.backends.contract import Array

MICROSOFT = "com.microsoft"
SMALLEST_SIDE = 32
"""Narrower matrices, such as the head's, stay fp32: they cost little, and their errors would count the most."""
HEADROOM = 1.5
"""A message's range, as a multiple of what an episode showed."""
COARSE_CELLS = 8
"""A position takes two bytes for each axis: eights of cells, and thirty-seconds of a cell."""


@dataclass(frozen=True)
class Code:
    """Channel by channel, a message is (byte − zero) · step."""

    step: Array
    zero: Array
    positioned: bool

    @staticmethod
    def fit(messages: Array, positioned: bool) -> "Code":
        """messages [samples, length], of which the last two are a position if `positioned`."""
        values = messages[:, :-2] if positioned else messages
        floor = max(np.abs(values).max() / 4, 1e-6)  # for channels that the episode left quiet
        high = HEADROOM * np.maximum(values.max(0), floor)
        low = np.where(values.min(0) < 0, HEADROOM * np.minimum(values.min(0), -floor), 0)
        step = (high - low) / 255
        zero = np.round(-low / step)
        if positioned:
            step, zero = np.append(step, [COARSE_CELLS] * 2 + [COARSE_CELLS / 256] * 2), np.append(zero, [0] * 4)
        return Code(step.astype(np.float32), zero.astype(np.uint8), positioned)


def quantise(stage: bytes, codes: list[Code], first_map: bool) -> bytes:
    """`codes` has each exchange's. The fixed `first_map` stays fp32, because positions pass through it."""
    model = onnx.load_from_string(stage)
    graph = _Graph(model.graph)
    for port in [*model.graph.input, *model.graph.output]:
        kind, _, number = port.name.partition(".")
        if kind in ("heard", "message"):
            code = codes[int(number)]
            (graph.decode if kind == "heard" else graph.encode)(port.name, code)
            port.type.tensor_type.elem_type = TensorProto.UINT8
            port.type.tensor_type.shape.dim[-1].dim_value = len(code.step)
    for node in list(graph.nodes):
        if node.op_type in ("Gemm", "MatMul"):
            graph.shrink_product(node)
        elif node.op_type == "Gather" and not first_map:
            graph.shrink_table(node)
    graph.write()
    model.opset_import.append(helper.make_opsetid(MICROSOFT, 1))
    return bytes(model.SerializeToString())


class _Graph:
    def __init__(self, graph: onnx.GraphProto) -> None:
        self._graph = graph
        self._constants = {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}
        self.nodes = list(graph.node)
        self._coded: dict[str, tuple[str, Code]] = {}  # decoded messages that a product can read as bytes

    def encode(self, name: str, code: Code) -> None:
        real = self._rename(name)
        if code.positioned:
            rest, position = self._split(real, [len(code.step) - 4, 2])
            fine = self._add("Mod", [position, self._constant(np.float32(COARSE_CELLS))], fmod=1)
            real = self._add("Concat", [rest, self._add("Sub", [position, fine]), fine], axis=-1)
        self._add("QuantizeLinear", [real, self._constant(code.step), self._constant(code.zero)], name, axis=-1)

    def decode(self, name: str, code: Code) -> None:
        real, later = self._rename(name), self.nodes
        self.nodes = []
        inputs = [name, self._constant(code.step), self._constant(code.zero)]
        if code.positioned:
            rest, coarse, fine = self._split(self._add("DequantizeLinear", inputs, axis=-1), [len(code.step) - 4, 2, 2])
            self._add("Concat", [rest, self._add("Add", [coarse, fine])], real, axis=-1)
        else:
            self._add("DequantizeLinear", inputs, real, axis=-1)
            if not code.zero.any():
                self._coded[real] = name, code
        self.nodes += later

    def shrink_product(self, node: NodeProto) -> None:
        weights = self._constants.get(node.input[1])
        if weights is None or min(weights.shape) < SMALLEST_SIDE:
            return
        if any(attribute.name == "transB" and attribute.i for attribute in node.attribute):
            weights = weights.T
        rows, columns = weights.shape
        if node.input[0] in self._coded:  # the message's steps go into the weights
            source, code = self._coded[node.input[0]]
            whole, steps = _round(weights * code.step[:, None], axis=0)
            inputs = [source, self._constant(whole), self._constant(np.float32(1)), self._constant(steps[0])]
            self._replace(node, [helper.make_node("MatMulIntegerToFloat", inputs, node.output, domain=MICROSOFT)])
            return
        block = next(size for size in (256, 128, 64, 32) if rows % size == 0 or size == 32)
        whole, steps = _round(np.pad(weights.T, ((0, 0), (0, -rows % block))).reshape(columns, -1, block), axis=2)
        inputs = [node.input[0], self._constant(whole.view(np.uint8) ^ 128), self._constant(steps.reshape(-1))]
        added = list(node.input[2:])  # a constant is a bias; anything else needs a node of its own
        biased = bool(added) and added[0] in self._constants
        inputs += ["", "", added.pop()] if biased else []
        product = [f"{node.output[0]}/product"] if added else list(node.output)
        form = {"K": rows, "N": columns, "bits": 8, "block_size": block, "accuracy_level": 4}
        nodes = [helper.make_node("MatMulNBits", inputs, product, None, None, MICROSOFT, None, **form)]
        self._replace(node, nodes + [helper.make_node("Add", [*product, each], node.output) for each in added])

    def shrink_table(self, node: NodeProto) -> None:
        """The first layer, whose rows are picked by the observation's entries."""
        whole, steps = _round(self._constants[node.input[0]], axis=0)
        picked, cast = f"{node.output[0]}/int8", f"{node.output[0]}/cast"
        parts = [
            helper.make_node("Gather", [self._constant(whole), node.input[1]], [picked]),
            helper.make_node("Cast", [picked], [cast], to=TensorProto.FLOAT),
            helper.make_node("Mul", [cast, self._constant(steps)], node.output),
        ]
        self._replace(node, parts)

    def write(self) -> None:
        """Put the nodes back, without those that nothing needs any more."""
        needed, kept = {port.name for port in self._graph.output}, []
        for node in reversed(self.nodes):
            if needed.intersection(node.output):
                needed.update(node.input)
                kept.append(NodeProto.FromString(node.SerializeToString()))
        del self._graph.node[:], self._graph.initializer[:], self._graph.value_info[:]
        self._graph.node.extend(reversed(kept))
        self._graph.initializer.extend(numpy_helper.from_array(v, n) for n, v in self._constants.items() if n in needed)

    def _rename(self, name: str) -> str:
        """Free a port's name for its coded form."""
        real = f"{name}/real"
        for node in self.nodes:
            for names in node.input, node.output:
                names[:] = [real if each == name else each for each in names]
        return real

    def _constant(self, value: Array | np.generic) -> str:
        name = f"int8/constant{len(self._constants)}"
        self._constants[name] = np.asarray(value)
        return name

    def _add(self, operator: str, inputs: list[str], output: str = "", **attributes: int) -> str:
        output = output or f"{inputs[0]}/{operator}"
        self.nodes.append(helper.make_node(operator, inputs, [output], None, None, None, None, **attributes))
        return output

    def _split(self, name: str, sizes: list[int]) -> list[str]:
        outputs = [f"{name}/part{index}" for index in range(len(sizes))]
        self.nodes.append(helper.make_node("Split", [name, self._constant(np.array(sizes))], outputs, axis=-1))
        return outputs

    def _replace(self, node: NodeProto, others: list[NodeProto]) -> None:
        at = next(index for index, each in enumerate(self.nodes) if each is node)
        self.nodes[at : at + 1] = others


def _round(weights: Array, axis: int) -> tuple[Array, Array]:
    """int8 weights, and their steps, which are shared along `axis`."""
    steps = np.maximum(np.abs(weights).max(axis, keepdims=True), 1e-12) / 127
    return np.round(weights / steps).astype(np.int8), steps.astype(np.float32)
