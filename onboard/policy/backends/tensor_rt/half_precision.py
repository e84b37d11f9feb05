"""Rewrites a stage so that its products with weights run in fp16. A vehicle has no `onnx`, so this edits the protobuf.

Those products are nearly all of a stage's work. The rest stays fp32, so masks, sums of squares, the recurrent state and
the rounding of messages neither overflow nor lose digits.
"""

import numpy as np

from ....errors import CoveyError
from ... import onnx_fields as onnx
from ...onnx_graph import Node, read_graph
from ...protobuf import Fields, encode
from ...world_spec import Array

PRODUCTS = ("Conv", "Gemm", "MatMul")
SUFFIX = "/fp16"

_ELEMENT_NUMBERS = {name: number for number, name in onnx.ELEMENT_TYPES.items()}
_ATTRIBUTE_TYPES = {field: number for number, field in onnx.VALUE_FIELD_OF_TYPE.items()}


def to_half(model: bytes) -> bytes:
    try:
        decoded = read_graph(model)
    except (ValueError, LookupError):
        raise CoveyError("This policy's weights cannot be read for fp16. Use the back end tensorrt.") from None
    whole = Fields(model)
    graph = whole.message(onnx.MODEL_GRAPH)
    halved = {name: weights.astype(np.float16) for name, weights in decoded.weights.items() if _fits_in_half(weights)}
    nodes: list[bytes | memoryview] = []
    read = {port.text(onnx.PORT_NAME) for port in graph.messages(onnx.GRAPH_OUTPUT)}
    for node, encoded in zip(decoded.nodes, graph.parts(onnx.GRAPH_NODE), strict=True):
        weights_fit = all(name in halved for name in node.inputs if name in decoded.weights)
        if node.operator in PRODUCTS and len(node.inputs) > 1 and node.inputs[1] in halved and weights_fit:
            nodes += _in_half(node, Fields(encoded), halved)
            read.update(name + SUFFIX for name in node.inputs)
        else:
            nodes.append(encoded)
            read.update(node.inputs)
    kept = [each for each in graph.parts(onnx.GRAPH_INITIALIZER) if Fields(each).text(onnx.TENSOR_NAME) in read]
    added = [_tensor(name + SUFFIX, weights) for name, weights in halved.items() if name + SUFFIX in read]
    rewritten = graph.replacing({onnx.GRAPH_NODE: nodes, onnx.GRAPH_INITIALIZER: [*kept, *added]})
    return whole.replacing({onnx.MODEL_GRAPH: [rewritten]})


def _fits_in_half(weights: Array) -> bool:
    return weights.dtype == np.float32 and bool(np.abs(weights).max(initial=0) <= np.finfo(np.float16).max)


def _in_half(node: Node, encoded: Fields, halved: dict[str, Array]) -> list[bytes]:
    """The node, between casts of its other inputs to fp16 and of its result back."""
    result = node.outputs[0]
    casts = []
    inputs = []
    for number, name in enumerate(filter(None, node.inputs)):
        inputs.append(name + SUFFIX if name in halved else f"{result}/input{number}{SUFFIX}")
        if name not in halved:
            casts.append(_cast(name, inputs[-1], "float16"))
    product = encoded.replacing({onnx.NODE_INPUT: inputs, onnx.NODE_OUTPUT: [result + SUFFIX]})
    return [*casts, product, _cast(result + SUFFIX, result, "float32")]


def _cast(source: str, result: str, element: str) -> bytes:
    to = {
        onnx.ATTRIBUTE_TYPE: [_ATTRIBUTE_TYPES[onnx.ATTRIBUTE_INT]],
        onnx.ATTRIBUTE_INT: [_ELEMENT_NUMBERS[element]],
    }
    attribute = encode({onnx.ATTRIBUTE_NAME: ["to"]}) + encode(to)
    ports = encode({onnx.NODE_INPUT: [source], onnx.NODE_OUTPUT: [result]})
    return ports + encode({onnx.NODE_OPERATOR: ["Cast"], onnx.NODE_ATTRIBUTE: [attribute]})


def _tensor(name: str, weights: Array) -> bytes:
    form = encode({onnx.TENSOR_DIMS: weights.shape, onnx.TENSOR_ELEMENT: [_ELEMENT_NUMBERS["float16"]]})
    return form + encode({onnx.TENSOR_NAME: [name], onnx.TENSOR_RAW: [weights.tobytes()]})
