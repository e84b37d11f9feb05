"""Reads an ONNX model's nodes and weights, with no `onnx` package."""

from typing import Any, NamedTuple

import numpy as np

from . import onnx_fields as onnx
from .protobuf import Fields
from .world_spec import Array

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
    opsets = [each for each in fields.messages(onnx.MODEL_OPSET) if each.text(onnx.OPSET_DOMAIN) in _STANDARD_DOMAINS]
    graph = fields.message(onnx.MODEL_GRAPH)
    weights = {tensor.text(onnx.TENSOR_NAME): _array(tensor) for tensor in graph.messages(onnx.GRAPH_INITIALIZER)}
    nodes = [_node(node) for node in graph.messages(onnx.GRAPH_NODE)]
    return Graph(opsets[0].integer(onnx.OPSET_VERSION), weights, nodes)


def _node(node: Fields) -> Node:
    operator = node.text(onnx.NODE_OPERATOR)
    domain = node.text(onnx.NODE_DOMAIN)
    if domain not in _STANDARD_DOMAINS:
        operator = f"{domain}.{operator}"
    outputs = node.texts(onnx.NODE_OUTPUT)
    attributes = {each.text(onnx.ATTRIBUTE_NAME): _attribute(each) for each in node.messages(onnx.NODE_ATTRIBUTE)}
    if operator == "Split":
        attributes.setdefault("num_outputs", len(outputs))  # Before opset 18, only the outputs tell their number.
    return Node(operator, node.texts(onnx.NODE_INPUT), outputs, attributes)


def _attribute(attribute: Fields) -> Any:
    """Other types of attribute, such as a graph, give None."""
    field = onnx.VALUE_FIELD_OF_TYPE.get(attribute.integer(onnx.ATTRIBUTE_TYPE), 0)
    match field:
        case onnx.ATTRIBUTE_FLOAT:
            return np.frombuffer(attribute.part(field) or bytes(4), "<f4").item()
        case onnx.ATTRIBUTE_INT:
            return attribute.integer(field)
        case onnx.ATTRIBUTE_STRING:
            return attribute.text(field)
        case onnx.ATTRIBUTE_TENSOR:
            return _array(attribute.message(field))
        case onnx.ATTRIBUTE_FLOATS:
            return np.frombuffer(b"".join(attribute.parts(field)), "<f4").tolist()
        case onnx.ATTRIBUTE_INTS:
            return attribute.integers(field)
    return None


def _array(tensor: Fields) -> Array:
    element = onnx.ELEMENT_TYPES[tensor.integer(onnx.TENSOR_ELEMENT)]
    if onnx.TENSOR_RAW in tensor:
        values = np.frombuffer(tensor.part(onnx.TENSOR_RAW), element)
    elif element in onnx.TENSOR_FLOATS:
        values = np.frombuffer(b"".join(tensor.parts(onnx.TENSOR_FLOATS[element])), element)
    else:
        field = onnx.TENSOR_INT64S if element == "int64" else onnx.TENSOR_INT32S
        values = np.array(tensor.integers(field), np.int64).astype(element)
    return values.reshape(tensor.integers(onnx.TENSOR_DIMS))
