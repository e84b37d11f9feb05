"""Reads the inputs and outputs that an ONNX model declares.

A vehicle has no `onnx` package, and ONNX Runtime tells a model's ports only by loading it, which crashes some boards
that fly on TensorRT. So the few fields that are needed are read straight from the protobuf.
"""

from typing import NamedTuple

from ..errors import CoveyError
from .manifest import ATTENTION, MESSAGE, SCORES, Stage, Tensor
from .protobuf import Fields

# The numbers of fields in onnx.proto, each named after its message.
_MODEL_GRAPH = 7
_GRAPH_INPUT = 11
_GRAPH_OUTPUT = 12
_PORT_NAME = 1
_PORT_TYPE = 2
_TYPE_TENSOR = 1
_TENSOR_ELEMENT = 1
_TENSOR_SHAPE = 2
_SHAPE_AXIS = 1
_AXIS_SIZE = 1
_AXIS_SYMBOL = 2

ELEMENT_TYPES = {1: "float32", 2: "uint8", 3: "int8", 6: "int32", 7: "int64", 9: "bool", 10: "float16", 11: "float64"}


class Ports(NamedTuple):
    inputs: tuple[Tensor, ...]
    outputs: tuple[Tensor, ...]

    def as_stage(self) -> Stage:
        """The manifest's entry for a model with these ports."""
        sent = [tensor for tensor in self.outputs if tensor.role in (MESSAGE, SCORES)]
        attentions = [tensor for tensor in self.outputs if tensor.role == ATTENTION]
        if len(sent) != 1 or len(attentions) > 1:
            raise CoveyError(
                "A stage must give either one message or the scores, and at most one attention, but one gives "
                f"{', '.join(tensor.name for tensor in self.outputs) or 'nothing'}."
            )
        kept = tuple(tensor for tensor in self.outputs if tensor not in sent + attentions)
        return Stage(self.inputs, kept, sent[0], attentions[0] if attentions else None)


def read_ports(model: bytes) -> Ports:
    try:
        graph = Fields(model).message(_MODEL_GRAPH)
        inputs = tuple(_tensor(port) for port in graph.messages(_GRAPH_INPUT))
        outputs = tuple(_tensor(port) for port in graph.messages(_GRAPH_OUTPUT))
    except (LookupError, ValueError):
        raise CoveyError("A stage is not an ONNX model.") from None
    return Ports(inputs, outputs)


def _tensor(port: Fields) -> Tensor:
    tensor_type = port.message(_PORT_TYPE).message(_TYPE_TENSOR)
    axes = tensor_type.message(_TENSOR_SHAPE).messages(_SHAPE_AXIS)
    shape = tuple(axis.integer(_AXIS_SIZE) or axis.text(_AXIS_SYMBOL) or 0 for axis in axes)
    element = ELEMENT_TYPES.get(tensor_type.integer(_TENSOR_ELEMENT), "unknown")
    return Tensor(port.text(_PORT_NAME), shape, element)
