"""Reads an ONNX model's nodes and weights, with no `onnx` package."""

from typing import Any, NamedTuple

import numpy as np

from ..onnx_ports import ELEMENT_TYPES
from ..protobuf import Fields
from ..world_spec import Array

# The numbers of fields in onnx.proto, each named after its message.
_MODEL_GRAPH = 7
_MODEL_OPSET = 8
_OPSET_DOMAIN = 1
_OPSET_VERSION = 2
_GRAPH_NODE = 1
_GRAPH_INITIALIZER = 5
_NODE_INPUT = 1
_NODE_OUTPUT = 2
_NODE_OPERATOR = 4
_NODE_ATTRIBUTE = 5
_NODE_DOMAIN = 7
_ATTRIBUTE_NAME = 1
_ATTRIBUTE_TYPE = 20
_TENSOR_DIMS = 1
_TENSOR_ELEMENT = 2
_TENSOR_NAME = 8
_TENSOR_RAW = 9
_TENSOR_FLOATS = {"float32": 4, "float64": 10}
_TENSOR_INT32S = 5
_TENSOR_INT64S = 7

_STANDARD_DOMAINS = ("", "ai.onnx")


class Node(NamedTuple):
    operator: str
    """With its domain, unless that is ONNX's own."""
    inputs: list[str]
    """An input that is left out has an empty name."""
    outputs: list[str]
    attributes: dict[str, Any]


class Graph(NamedTuple):
    opset: int
    weights: dict[str, Array]
    nodes: list[Node]


def read_graph(model: bytes) -> Graph:
    """Raises ValueError or LookupError for a model that is damaged, or keeps its weights in other files."""
    fields = Fields(model)
    opsets = [each for each in fields.messages(_MODEL_OPSET) if each.text(_OPSET_DOMAIN) in _STANDARD_DOMAINS]
    graph = fields.message(_MODEL_GRAPH)
    weights = {tensor.text(_TENSOR_NAME): _array(tensor) for tensor in graph.messages(_GRAPH_INITIALIZER)}
    return Graph(opsets[0].integer(_OPSET_VERSION), weights, [_node(node) for node in graph.messages(_GRAPH_NODE)])


def _node(node: Fields) -> Node:
    operator = node.text(_NODE_OPERATOR)
    domain = node.text(_NODE_DOMAIN)
    if domain not in _STANDARD_DOMAINS:
        operator = f"{domain}.{operator}"
    outputs = node.texts(_NODE_OUTPUT)
    attributes = {each.text(_ATTRIBUTE_NAME): _attribute(each) for each in node.messages(_NODE_ATTRIBUTE)}
    if operator == "Split":
        attributes.setdefault("num_outputs", len(outputs))  # Before opset 18, only the outputs tell their number.
    return Node(operator, node.texts(_NODE_INPUT), outputs, attributes)


def _attribute(attribute: Fields) -> Any:
    """An attribute's type tells the field that holds its value. Other types, such as a graph, give None."""
    match attribute.integer(_ATTRIBUTE_TYPE):
        case 1:
            return np.frombuffer(attribute.part(2) or bytes(4), "<f4").item()
        case 2:
            return attribute.integer(3)
        case 3:
            return attribute.text(4)
        case 4:
            return _array(attribute.message(5))
        case 6:
            return np.frombuffer(b"".join(attribute.parts(7)), "<f4").tolist()
        case 7:
            return attribute.integers(8)
    return None


def _array(tensor: Fields) -> Array:
    element = ELEMENT_TYPES[tensor.integer(_TENSOR_ELEMENT)]
    if _TENSOR_RAW in tensor:
        values = np.frombuffer(tensor.part(_TENSOR_RAW), element)
    elif element in _TENSOR_FLOATS:
        values = np.frombuffer(b"".join(tensor.parts(_TENSOR_FLOATS[element])), element)
    else:
        field = _TENSOR_INT64S if element == "int64" else _TENSOR_INT32S
        values = np.array(tensor.integers(field), np.int64).astype(element)
    return values.reshape(tensor.integers(_TENSOR_DIMS))
