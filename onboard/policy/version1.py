"""Turns the manifest of a version 1 file, which could describe only HGRN, into today's. The models stay as they are."""

from collections.abc import Sequence
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from ..errors import CoveyError
from .choice import score_count
from .manifest import AGENTS, GIVEN, SLOTS, Manifest, Network, Precision, Stage, Tensor
from .onnx_ports import Ports, read_ports
from .world_spec import Count, Group, WorldSpec


class ManifestV1(Struct, frozen=True):
    world: WorldSpec
    messages: Annotated[tuple[Count, ...], Meta(max_length=8)]
    """The length of each exchange's message."""
    width: Count
    state: Annotated[int, Meta(ge=0, le=1 << 20)]
    heads: Annotated[int, Meta(ge=1, le=1024)]
    head_width: Count
    choice: Literal["sample", "greedy", "continuous"]
    temperature: Annotated[float, Meta(gt=0)]
    precision: Precision
    origin: dict[str, Any]
    checksums: dict[str, str]
    format: Literal[1]

    @property
    def exchanges(self) -> int:
        return len(self.messages)


def migrate(old: ManifestV1, models: Sequence[Sequence[bytes]]) -> Manifest:
    """`models` has each group's ONNX models. They tell which tensors a stage has, and `old` tells their sizes."""
    networks = []
    for group, group_models in zip(old.world.groups, models, strict=True):
        stages = tuple(_stage(old, group, read_ports(model)) for model in group_models)
        networks.append(Network(stages, old.choice, old.temperature))
    return Manifest(old.world, tuple(networks), old.precision, old.origin, old.checksums)


def _stage(old: ManifestV1, group: Group, ports: Ports) -> Stage:
    inputs = tuple(_tensor(old, group, port.name, is_input=True) for port in ports.inputs)
    outputs = tuple(_tensor(old, group, port.name, is_input=False) for port in ports.outputs)
    return Ports(inputs, outputs).as_stage()


def _tensor(old: ManifestV1, group: Group, name: str, is_input: bool) -> Tensor:
    message_type = "float32" if old.precision == "fp32" else "uint8"
    for exchange, length in enumerate(old.messages):
        if name == f"message.{exchange}":
            return Tensor(name, (AGENTS, length), message_type)
        if name == f"heard.{exchange}":
            return Tensor(name, (AGENTS, SLOTS, length), message_type)
    if name == "entries":
        return Tensor(name, (GIVEN,), "int64")
    groups = len(old.world.groups)
    beside_slots = (AGENTS, 1) if is_input else (AGENTS,)
    shapes: dict[str, tuple[int | str, ...]] = {
        "values": (AGENTS, GIVEN),
        "state": (AGENTS, old.state),
        "next_state": (AGENTS, old.state),
        "position": (*beside_slots, 2),
        "query": (*beside_slots, old.heads * old.head_width),
        "embedding": (AGENTS, old.width),
        "mask": (AGENTS, SLOTS, groups),
        "attention": (AGENTS, SLOTS, groups * old.heads),
        "scores": (AGENTS, score_count(group, old.choice)),
    }
    role = name.partition(".")[0]
    if role not in shapes:
        raise CoveyError(f"A stage has the tensor {name}, which its manifest does not explain.")
    return Tensor(name, shapes[role])
