"""Reads the inputs and outputs that an ONNX model declares.

A vehicle has no `onnx` package, and ONNX Runtime tells a model's ports only by loading it, which crashes some boards
that fly on TensorRT. So the few fields that are needed are read straight from the protobuf.
"""

from typing import NamedTuple

from ..errors import CoveyError
from . import onnx_fields as onnx
from .manifest import ATTENTION, MESSAGE, SCORES, Stage, Tensor
from .protobuf import Fields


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
        graph = Fields(model).message(onnx.MODEL_GRAPH)
        inputs = tuple(_tensor(port) for port in graph.messages(onnx.GRAPH_INPUT))
        outputs = tuple(_tensor(port) for port in graph.messages(onnx.GRAPH_OUTPUT))
    except (LookupError, ValueError):
        raise CoveyError("A stage is not an ONNX model.") from None
    return Ports(inputs, outputs)


def _tensor(port: Fields) -> Tensor:
    tensor_type = port.message(onnx.PORT_TYPE).message(onnx.TYPE_TENSOR)
    axes = tensor_type.message(onnx.TYPE_SHAPE).messages(onnx.SHAPE_AXIS)
    shape = tuple(axis.integer(onnx.AXIS_SIZE) or axis.text(onnx.AXIS_SYMBOL) or 0 for axis in axes)
    element = onnx.ELEMENT_TYPES.get(tensor_type.integer(onnx.TYPE_ELEMENT), "unknown")
    return Tensor(port.text(onnx.PORT_NAME), shape, element)
