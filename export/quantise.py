"""Rewrites HGRN's stages to 8-bit weights, for the CPU.

Activations are scaled row by row, so an agent's result does not depend on who else is in the batch.
"""

import numpy as np
from onnx import NodeProto, TensorProto

from ..onboard.policy.world_spec import Array
from ..train.network.shape import Shape
from .graph_editor import GraphEditor, Input
from .verify import Stages

MICROSOFT = "com.microsoft"
"""The domain of ONNX Runtime's own operators."""
SMALLEST_SIDE = 32
"""Narrower matrices, such as the head's, stay fp32: they cost little, and their errors would count the most."""
BLOCK_SIZES = (256, 128, 64, 32)
"""So many weights of a column share one step."""
INT8_ACTIVATIONS = 4
"""MatMulNBits's `accuracy_level` for a product that is computed in integers."""


def quantise_weights(stages: Stages, shape: Shape) -> Stages:
    return [[_quantise(model, has_features=bool(shape.features)) for model in models] for models in stages]


def _quantise(model: bytes, has_features: bool) -> bytes:
    """The fixed map to hand-made features stays fp32, because positions pass through it. So does normalisation."""
    graph = GraphEditor(model, "int8")
    for node in list(graph.nodes):
        if node.op_type in ("Gemm", "MatMul"):
            _quantise_product(graph, node)
        elif node.op_type == "Gather" and not has_features:
            _quantise_first_layer(graph, node)
    return graph.finish()


def _quantise_product(graph: GraphEditor, node: NodeProto) -> None:
    weights = graph.constants.get(node.input[1])
    if weights is None or min(weights.shape) < SMALLEST_SIDE:
        return
    if any(attribute.name == "transB" and attribute.i for attribute in node.attribute):
        weights = weights.T
    rows, columns = weights.shape
    block = next((size for size in BLOCK_SIZES if rows % size == 0), BLOCK_SIZES[-1])
    blocks = np.pad(weights.T, ((0, 0), (0, -rows % block))).reshape(columns, -1, block)
    rounded, steps = _round(blocks, axis=2)
    inputs: list[Input] = [node.input[0], rounded.view(np.uint8) ^ 128, steps.reshape(-1)]
    addend = node.input[2] if len(node.input) > 2 else ""
    adds_afterwards = addend != "" and addend not in graph.constants
    if addend in graph.constants:
        inputs += ["", "", addend]  # the operator takes a bias, after two inputs that are not used here
    product = graph.add(
        "MatMulNBits",
        *inputs,
        output="" if adds_afterwards else node.output[0],
        domain=MICROSOFT,
        K=rows,
        N=columns,
        bits=8,
        block_size=block,
        accuracy_level=INT8_ACTIVATIONS,
    )
    if adds_afterwards:
        graph.add("Add", product, addend, output=node.output[0])


def _quantise_first_layer(graph: GraphEditor, node: NodeProto) -> None:
    """This layer's rows are picked by the observation's entries."""
    rounded, steps = _round(graph.constants[node.input[0]], axis=0)
    picked = graph.add("Gather", rounded, node.input[1])
    graph.add("Mul", graph.add("Cast", picked, to=TensorProto.FLOAT), steps, output=node.output[0])


def _round(weights: Array, axis: int) -> tuple[Array, Array]:
    """The weights as int8, and their steps, which are shared along `axis`."""
    steps = np.maximum(np.abs(weights).max(axis, keepdims=True), 1e-12) / 127
    return np.round(weights / steps).astype(np.int8), steps.astype(np.float32)
