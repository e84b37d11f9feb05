"""Reads the inputs and outputs that an ONNX model declares.

A vehicle has no `onnx` package, and ONNX Runtime tells a model's ports only by loading it, which crashes some boards
that fly on TensorRT. So the few fields that are needed are read straight from the protobuf.
"""

from collections.abc import Iterator
from typing import NamedTuple

from ..errors import CoveyError
from .manifest import ATTENTION, MESSAGE, SCORES, Stage, Tensor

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

_ELEMENT_TYPES = {1: "float32", 2: "uint8", 6: "int32", 7: "int64", 9: "bool", 10: "float16", 11: "float64"}

_VARINT = 0
_LENGTH_DELIMITED = 2
_FIXED_BYTES = {1: 8, 5: 4}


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
        graph = _part(memoryview(model), _MODEL_GRAPH)
        inputs = tuple(_tensor(port) for port in _parts(graph, _GRAPH_INPUT))
        outputs = tuple(_tensor(port) for port in _parts(graph, _GRAPH_OUTPUT))
    except (LookupError, ValueError):
        raise CoveyError("A stage is not an ONNX model.") from None
    return Ports(inputs, outputs)


def _tensor(port: memoryview) -> Tensor:
    tensor_type = _part(_part(port, _PORT_TYPE), _TYPE_TENSOR)
    axes = _parts(_part(tensor_type, _TENSOR_SHAPE), _SHAPE_AXIS)
    shape = tuple(_number(axis, _AXIS_SIZE) or str(_part(axis, _AXIS_SYMBOL), "utf-8") or 0 for axis in axes)
    element = _ELEMENT_TYPES.get(_number(tensor_type, _TENSOR_ELEMENT), "unknown")
    return Tensor(str(_part(port, _PORT_NAME), "utf-8"), shape, element)


def _parts(message: memoryview, field: int) -> list[memoryview]:
    return [value for number, value in _fields(message) if number == field and isinstance(value, memoryview)]


def _part(message: memoryview, field: int) -> memoryview:
    """A field that holds a message or a string. As everywhere in protobuf, a missing field is empty."""
    parts = _parts(message, field)
    if len(parts) > 1:
        raise ValueError("A field that may appear only once is repeated.")
    return parts[0] if parts else memoryview(b"")


def _number(message: memoryview, field: int) -> int:
    value = dict(_fields(message)).get(field)
    return value if isinstance(value, int) else 0


def _fields(message: memoryview) -> Iterator[tuple[int, int | memoryview]]:
    """Each field's number and value, by https://protobuf.dev/programming-guides/encoding/."""
    place = 0
    while place < len(message):
        tag, place = _varint(message, place)
        field, wire_type = divmod(tag, 8)
        if wire_type == _VARINT:
            value, place = _varint(message, place)
            yield field, value
        elif wire_type == _LENGTH_DELIMITED:
            length, place = _varint(message, place)
            yield field, message[place : place + length]
            place += length
        else:
            place += _FIXED_BYTES[wire_type]
    if place > len(message):
        raise ValueError("The last field is cut off.")


def _varint(message: memoryview, place: int) -> tuple[int, int]:
    """The number that begins at this place, and the place after it."""
    value = 0
    for index in range(10):
        byte = message[place + index]
        value |= (byte & 0x7F) << (7 * index)
        if byte < 0x80:
            return value, place + index + 1
    raise ValueError("A number is longer than 64 bits.")
