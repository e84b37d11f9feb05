"""Goes through a stage's ONNX nodes, and turns each into tensors by the table of operators."""

from collections import Counter
from collections.abc import Mapping

from ..onnx_graph import Graph, Node, read_graph
from .not_covered import NotCovered
from .operators import OPERATORS, OPSETS
from .sizes import evaluate, product
from .tensors import Tensor, constant

MAX_NODES = 5000
MAX_TOTAL_NUMBERS = 1 << 28
"""In all of a stage's tensors, for one slot."""
MALFORMED = (ValueError, TypeError, LookupError, ArithmeticError, AttributeError)
"""What an entry raises when a node's inputs or attributes are not as it expects."""


def trace(model: bytes, inputs: Mapping[str, Tensor], outputs: list[str]) -> dict[str, Tensor]:
    """The recipes for these outputs of an ONNX model."""
    graph = _read(model)
    readers = Counter([*outputs, *(name for node in graph.nodes for name in node.inputs)])
    tensors: dict[str, Tensor] = dict(inputs)
    total_numbers = 0
    for node in graph.nodes:
        try:
            for name in node.inputs:
                if name and name not in tensors:
                    tensors[name] = constant(graph.weights[name])
            for name, tensor in _apply(node, tensors).items():
                tensors[name] = tensor.stored() if readers[name] > 1 else tensor
                total_numbers += evaluate(product(tensor.shape), 1)
        except MALFORMED as error:
            reason = str(error) if isinstance(error, ValueError) else "its inputs or attributes are of another form"
            raise NotCovered(f"the operator {node.operator} as it is used here ({reason})") from error
        if total_numbers > MAX_TOTAL_NUMBERS:
            raise NotCovered(f"a stage whose tensors hold more than {MAX_TOTAL_NUMBERS:,} numbers")
    return {name: tensors[name] if name in tensors else constant(graph.weights[name]) for name in outputs}


def _read(model: bytes) -> Graph:
    try:
        graph = read_graph(model)
    except MALFORMED as error:
        raise NotCovered("a model whose weights or attributes it cannot read") from error
    if missing := sorted({node.operator for node in graph.nodes} - OPERATORS.keys()):
        raise NotCovered(f"the operator{'s' if len(missing) > 1 else ''} {', '.join(missing[:8])}")
    if graph.opset not in OPSETS:
        raise NotCovered(f"opset {graph.opset}, only {OPSETS[0]} to {OPSETS[-1]}")
    if len(graph.nodes) > MAX_NODES:
        raise NotCovered(f"a stage of more than {MAX_NODES:,} nodes")
    return graph


def _apply(node: Node, tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    inputs = [tensors[name] if name else None for name in node.inputs]
    result = OPERATORS[node.operator](*inputs, **node.attributes)
    results = [result] if isinstance(result, Tensor) else result
    if any(node.outputs[len(results) :]) or not all(isinstance(each, Tensor) for each in results):
        raise ValueError("it has an output that is not covered")
    return {name: tensor for name, tensor in zip(node.outputs, results, strict=False) if name}
