"""Reads and writes protobuf messages with no schema, by https://protobuf.dev/programming-guides/encoding/."""

from collections.abc import Mapping, Sequence

_VARINT = 0
_LENGTH_DELIMITED = 2
_FIXED_BYTES = {1: 8, 5: 4}


class Fields:
    """A message's fields, by their numbers. As everywhere in protobuf, a missing field is empty or zero.

    What is not protobuf raises ValueError or LookupError.
    """

    def __init__(self, content: bytes | memoryview) -> None:
        self._fields: dict[int, list[int | memoryview]] = {}
        self._encoded: list[tuple[int, memoryview]] = []
        message = memoryview(content)
        place = 0
        while place < len(message):
            start = place
            tag, place = _varint(message, place)
            field, wire_type = divmod(tag, 8)
            value: int | memoryview
            if wire_type == _VARINT:
                value, place = _varint(message, place)
            else:
                if wire_type == _LENGTH_DELIMITED:
                    length, place = _varint(message, place)
                else:
                    length = _FIXED_BYTES[wire_type]
                value = message[place : place + length]
                place += length
            self._fields.setdefault(field, []).append(value)
            self._encoded.append((field, message[start:place]))
        if place > len(message):
            raise ValueError("The last field is cut off.")

    def __contains__(self, field: int) -> bool:
        return field in self._fields

    def parts(self, field: int) -> list[memoryview]:
        """The bytes of each occurrence of a field that holds a message, a string or floats."""
        return [value for value in self._fields.get(field, []) if isinstance(value, memoryview)]

    def part(self, field: int) -> memoryview:
        parts = self.parts(field)
        if len(parts) > 1:
            raise ValueError("A field that may appear only once is repeated.")
        return parts[0] if parts else memoryview(b"")

    def messages(self, field: int) -> list["Fields"]:
        return [Fields(part) for part in self.parts(field)]

    def message(self, field: int) -> "Fields":
        return Fields(self.part(field))

    def texts(self, field: int) -> list[str]:
        return [str(part, "utf-8") for part in self.parts(field)]

    def text(self, field: int) -> str:
        return str(self.part(field), "utf-8")

    def integers(self, field: int) -> list[int]:
        """Signed 64-bit numbers, packed or not."""
        numbers = []
        for value in self._fields.get(field, []):
            numbers += [value] if isinstance(value, int) else _unpack(value)
        return [number - (1 << 64) if number >> 63 else number for number in numbers]

    def integer(self, field: int) -> int:
        return [0, *self.integers(field)][-1]

    def replacing(self, fields: "NewFields") -> bytes:
        """The message, with these fields in place of its own."""
        return b"".join(content for field, content in self._encoded if field not in fields) + encode(fields)


NewFields = Mapping[int, Sequence[int | str | bytes | memoryview]]
"""Each field's occurrences. Numbers must not be negative."""


def encode(fields: NewFields) -> bytes:
    pieces: list[bytes | memoryview] = []
    for field, values in fields.items():
        for value in values:
            if isinstance(value, int):
                pieces += [_encode_varint(8 * field + _VARINT), _encode_varint(value)]
            else:
                content = value.encode() if isinstance(value, str) else value
                pieces += [_encode_varint(8 * field + _LENGTH_DELIMITED), _encode_varint(len(content)), content]
    return b"".join(pieces)


def _encode_varint(number: int) -> bytes:
    return bytes([number]) if number < 0x80 else bytes([number & 0x7F | 0x80]) + _encode_varint(number >> 7)


def _unpack(packed: memoryview) -> list[int]:
    numbers = []
    place = 0
    while place < len(packed):
        number, place = _varint(packed, place)
        numbers.append(number)
    return numbers


def _varint(message: memoryview, place: int) -> tuple[int, int]:
    """The number that begins at this place, and the place after it."""
    value = 0
    for index in range(10):
        byte = message[place + index]
        value |= (byte & 0x7F) << (7 * index)
        if byte < 0x80:
            return value % (1 << 64), place + index + 1
    raise ValueError("A number is longer than 64 bits.")
