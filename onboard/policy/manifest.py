"""A policy's description of itself."""

from typing import Annotated, Any, Literal

import numpy as np
from msgspec import Meta, Struct

from .choice import Choice
from .world_spec import Count, WorldSpec

Precision = Literal["fp32", "int8"]


class Manifest(Struct, frozen=True):
    world: WorldSpec
    messages: Annotated[tuple[Count, ...], Meta(max_length=8)]
    """The length of each exchange's message."""
    width: Count
    state: Annotated[int, Meta(ge=0, le=1 << 20)]
    heads: Annotated[int, Meta(ge=1, le=1024)]
    head_width: Count
    choice: Choice
    temperature: Annotated[float, Meta(gt=0)]
    precision: Precision
    origin: dict[str, Any]
    checksums: dict[str, str] = {}
    format: int = 1

    @property
    def message_type(self) -> str:
        return "<f4" if self.precision == "fp32" else "u1"

    @property
    def exchanges(self) -> int:
        return len(self.messages)

    @property
    def message_types(self) -> list[np.dtype[Any]]:
        return [np.dtype(self.message_type)] * self.exchanges

    @property
    def message_bytes(self) -> list[int]:
        return [length * np.dtype(self.message_type).itemsize for length in self.messages]

    def state_bytes(self, group: int) -> int:
        return 4 * self.state

    def scores(self, group: int) -> int:
        """A continuous action has a mean and a log standard deviation for each dimension."""
        return self.world.groups[group].actions * (2 if self.choice == "continuous" else 1)
