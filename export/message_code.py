"""Wraps a policy's stages so that they send one byte for each number. docs/export.md has the layout of a message.

It uses plain arithmetic and casts, because TensorRT has no QuantizeLinear for uint8.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from msgspec.structs import replace
from onnx import TensorProto

from ..onboard.policy.manifest import HEARD, MESSAGE, SLOTS, Stage, Tensor
from ..onboard.policy.policy_file import PolicyFile
from ..onboard.policy.world_spec import Array
from .graph_editor import GraphEditor
from .verify import Stages

UNROUNDED = "unrounded"
"""The role under which a stage keeps its own message as it was before the rounding."""

LEVELS = 127
"""A number becomes a whole number from −LEVELS to LEVELS, and its byte holds that plus LEVELS."""
GAINS_IN_AN_OCTAVE = 8
UNIT_GAIN = 128
"""The gain byte that stands for 1. The others reach from 2⁻¹⁶ to nearly 2¹⁶."""
SMALLEST_SPREAD = 0.25
"""As a share of the median channel's. Without it, a channel that the samples left quiet could drown the others."""
POSITION_STEPS_IN_RANGE = 256
"""A position is rounded to the largest power of two that gives R_com at least so many steps."""
TO_THE_END = (1 << 31) - 1


@dataclass(frozen=True)
class MessageCode:
    """Channel by channel, a number is `centre + spread × gain × (byte − LEVELS) / LEVELS`.

    Each message brings the smallest gain that covers it. So no value is clipped to what the export happened to see.
    """

    centre: Array
    spread: Array
    position_step: float | None
    """If a message ends with the sender's position: the step in which that is sent, in two bytes for each axis."""

    @staticmethod
    def fit(samples: Array, position_step: float | None) -> "MessageCode":
        """`samples` is [messages, length]."""
        values = samples[:, :-2] if position_step else samples
        spread = (values.max(0) - values.min(0)) / 2
        typical = np.median(spread[spread > 0]) if spread.any() else 1
        centre = values.min(0) + spread
        return MessageCode(centre, np.maximum(spread, SMALLEST_SPREAD * typical).astype(np.float32), position_step)

    @property
    def channels(self) -> int:
        return len(self.centre)

    @property
    def size_bytes(self) -> int:
        return self.channels + 1 + (4 if self.position_step else 0)

    def encode(self, graph: GraphEditor, message: str, output: str) -> None:
        values = graph.slice(message, 0, self.channels) if self.position_step else message
        scaled = graph.add("Mul", graph.add("Sub", values, self.centre), 1 / self.spread)
        gain_byte = _gain_byte(graph, _largest(graph, graph.add("Abs", scaled)))
        levels = graph.add("Round", graph.add("Mul", graph.add("Div", scaled, _gain(graph, gain_byte)), LEVELS))
        parts = [graph.add("Add", graph.add("Clip", levels, -LEVELS, LEVELS), LEVELS), gain_byte]
        if self.position_step:
            position = graph.slice(message, self.channels, self.channels + 2)
            parts += _position_bytes(graph, position, self.position_step)
        graph.add("Cast", graph.add("Concat", *parts, axis=-1), output=output, to=TensorProto.UINT8)

    def decode(self, graph: GraphEditor, heard: str, own: str, slots_axis: int, output: str) -> None:
        """The agent's own slot takes its `own` message unrounded.

        Another back end may round one of those bytes the other way. As it is, that cannot change the agent's scores,
        so a self-test or a replay holds on any back end.
        """
        neighbours = graph.slice(graph.add("Cast", heard, to=TensorProto.FLOAT), 1, TO_THE_END, slots_axis)
        levels = graph.add("Sub", graph.slice(neighbours, 0, self.channels), LEVELS)
        gain = _gain(graph, graph.slice(neighbours, self.channels, self.channels + 1))
        offsets = graph.add("Mul", graph.add("Mul", levels, self.spread / LEVELS), gain)
        messages = graph.add("Add", offsets, self.centre)
        if self.position_step:
            high = graph.slice(neighbours, self.channels + 1, self.channels + 3)
            low = graph.slice(neighbours, self.channels + 3, self.channels + 5)
            own_position = graph.slice(own, self.channels, self.channels + 2)
            position = _nearest_position(graph, high, low, own_position, self.position_step)
            messages = graph.add("Concat", messages, position, axis=-1)
        graph.add("Concat", own, messages, output=output, axis=slots_axis)


def round_messages(exact: PolicyFile, samples: Sequence[Array]) -> Stages:
    """The policy's stages with 8-bit messages. `samples` has some of each exchange's messages [messages, length]."""
    codes = [MessageCode.fit(each, _position_step(exact)) for each in samples]
    return [
        [_wrap(model, network.stages, number, codes) for number, model in enumerate(models)]
        for network, models in zip(exact.manifest.networks, exact.stages, strict=True)
    ]


def _position_step(policy: PolicyFile) -> float | None:
    """HGRN keeps the agent's position under that name when its messages end with it."""
    if policy.manifest.networks[0].stages[-1].input("position") is None:
        return None
    return 2.0 ** math.floor(math.log2((policy.manifest.world.r_com or 1) / POSITION_STEPS_IN_RANGE))


def _wrap(model: bytes, stages: Sequence[Stage], number: int, codes: Sequence[MessageCode]) -> bytes:
    graph = GraphEditor(model, "8-bit")
    stage = stages[number]
    inputs = list(stage.reads)
    outputs = list(stage.writes)
    if heard := stage.input(HEARD):
        code = codes[number - 1]
        slots_axis = heard.shape.index(SLOTS)
        own = Tensor(f"{UNROUNDED}.{number - 1}", tuple(1 if axis == SLOTS else axis for axis in heard.shape))
        code.decode(graph, heard.name, own.name, slots_axis, output=graph.rename(heard.name))
        inputs[inputs.index(heard)] = _in_bytes(heard, code)
        inputs.append(own)
    if stage.sends.role == MESSAGE:
        code = codes[number]
        unrounded = replace(stage.sends, name=f"{UNROUNDED}.{number}")
        code.encode(graph, graph.rename(stage.sends.name, unrounded.name), output=stage.sends.name)
        outputs[outputs.index(stage.sends)] = _in_bytes(stage.sends, code)
        outputs.append(unrounded)
    graph.set_ports(inputs, outputs)
    return graph.finish()


def _in_bytes(message: Tensor, code: MessageCode) -> Tensor:
    return Tensor(message.name, (*message.shape[:-1], code.size_bytes), "uint8")


def _largest(graph: GraphEditor, values: str) -> str:
    if graph.opset < 18:
        return graph.add("ReduceMax", values, axes=[-1])
    return graph.add("ReduceMax", values, np.array([-1]))


def _gain_byte(graph: GraphEditor, largest: str) -> str:
    """The byte of the smallest gain that is at least `largest`."""
    smallest_gain = 2 ** (-UNIT_GAIN / GAINS_IN_AN_OCTAVE)
    steps = graph.add(
        "Mul", graph.add("Log", graph.add("Add", largest, smallest_gain)), GAINS_IN_AN_OCTAVE / math.log(2)
    )
    return graph.add("Clip", graph.add("Add", graph.add("Ceil", steps), UNIT_GAIN), 0, 255)


def _gain(graph: GraphEditor, gain_byte: str) -> str:
    steps = graph.add("Sub", gain_byte, UNIT_GAIN)
    return graph.add("Exp", graph.add("Mul", steps, math.log(2) / GAINS_IN_AN_OCTAVE))


def _position_bytes(graph: GraphEditor, position: str, step: float) -> list[str]:
    """The high bytes and the low ones of the number of steps, modulo 65,536."""
    steps = graph.add("Round", graph.add("Mul", position, 1 / step))
    carry, low = _divide_by_256(graph, steps)
    _, high = _divide_by_256(graph, carry)
    return [high, low]


def _divide_by_256(graph: GraphEditor, numbers: str) -> tuple[str, str]:
    """The quotient and the remainder, which is never negative."""
    quotient = graph.add("Floor", graph.add("Mul", numbers, 1 / 256))
    return quotient, graph.add("Sub", numbers, graph.add("Mul", quotient, 256))


def _nearest_position(graph: GraphEditor, high: str, low: str, own_position: str, step: float) -> str:
    """The bytes repeat after more than 128 radio ranges, so a sender is at the repeat nearest to the receiver."""
    period = 65536 * step
    coarse = graph.add("Mul", high, 256 * step)
    repeats = graph.add("Round", graph.add("Mul", graph.add("Sub", own_position, coarse), 1 / period))
    nearest = graph.add("Add", coarse, graph.add("Mul", repeats, period))
    return graph.add("Add", nearest, graph.add("Mul", low, step))
