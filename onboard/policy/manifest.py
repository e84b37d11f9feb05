"""A policy's description of itself: its stages, and what each reads, keeps and sends.

A tensor's name gives its role. docs/formats.md lists the roles, and `manifest_check.py` enforces them.
"""

import math
from typing import Annotated, Any, Final, Literal

import numpy as np
from msgspec import Meta, Struct

from .choice import Choice, Chooser
from .world_spec import WorldSpec

FORMAT: Final = 2
MAX_EXCHANGES = 254

OBSERVATION = "observation"
ENTRIES = "entries"
VALUES = "values"
"""With ENTRIES, the sparse form of the observation: the places and the values of the entries that are not zero."""
SCORES = "scores"
STATE = "state"
NEXT_STATE = "next_state"
MESSAGE = "message"
HEARD = "heard"
MASK = "mask"
ATTENTION = "attention"

AGENTS = "agents"
"""The axis of a batch. A stage without this axis takes one agent."""
SLOTS = "slots"
"""The axis of an agent's own message and its neighbours'."""
GIVEN = "given"
"""The axis of a sparse observation's entries."""

MASKED = -3e4
"""What a mask holds where there is no sender: far below any real attention score, yet finite in fp16."""

Precision = Literal["fp32", "int8"]


class Tensor(Struct, frozen=True, forbid_unknown_fields=True):
    """An input or an output of a stage."""

    name: str
    shape: Annotated[tuple[int | str, ...], Meta(max_length=16)]
    """Numbers, and the free axes AGENTS, SLOTS and GIVEN."""
    type: str = "float32"

    def __str__(self) -> str:
        return f"{self.name} ({self.type} [{', '.join(map(str, self.shape))}])"

    @property
    def role(self) -> str:
        return self.name.partition(".")[0]

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(self.type)

    @property
    def length(self) -> int:
        """How many numbers the tensor holds for one agent and one slot."""
        return math.prod(axis for axis in self.shape if isinstance(axis, int))

    def sized(self, agents: int, count: int) -> tuple[int, ...]:
        """The shape for so many agents, and for `count` slots or given entries."""
        sizes = {AGENTS: agents, SLOTS: count, GIVEN: count}
        return tuple(axis if isinstance(axis, int) else sizes[axis] for axis in self.shape)


Tensors = Annotated[tuple[Tensor, ...], Meta(max_length=1024)]


class Stage(Struct, frozen=True, forbid_unknown_fields=True):
    """What an agent computes between two exchanges, as one ONNX model."""

    reads: Tensors
    keeps: Tensors
    """For later stages of this tick, or as the recurrent state of the next tick."""
    sends: Tensor
    """The message of the next exchange. The last stage hands back the scores instead."""
    attention: Tensor | None = None

    @property
    def writes(self) -> tuple[Tensor, ...]:
        if self.attention is None:
            return (*self.keeps, self.sends)
        return (*self.keeps, self.sends, self.attention)

    def input(self, role: str) -> Tensor | None:
        return next((tensor for tensor in self.reads if tensor.role == role), None)


class Network(Struct, frozen=True, forbid_unknown_fields=True):
    """One group's stages, and how its scores become an action."""

    stages: Annotated[tuple[Stage, ...], Meta(min_length=1, max_length=MAX_EXCHANGES + 1)]
    choice: Choice
    temperature: Annotated[float, Meta(gt=0)] = 1.0

    @property
    def batched(self) -> bool:
        """Batched stages take many agents, with padded slots and a mask. Others take one, and are never padded."""
        return AGENTS in self.stages[0].sends.shape

    @property
    def states(self) -> list[tuple[Tensor, Tensor]]:
        """Each recurrent state, with the tensor that replaces it after a tick. A snapshot has them in this order."""
        updates = [tensor for stage in self.stages for tensor in stage.keeps if tensor.role == NEXT_STATE]
        return [(Tensor(STATE + each.name.removeprefix(NEXT_STATE), each.shape), each) for each in updates]


class Manifest(Struct, frozen=True):
    world: WorldSpec
    networks: Annotated[tuple[Network, ...], Meta(min_length=1)]
    """One for each of the world's groups."""
    precision: Precision
    origin: dict[str, Any]
    checksums: dict[str, str] = {}
    format: Literal[2] = FORMAT

    @property
    def exchanges(self) -> int:
        return len(self.networks[0].stages) - 1

    @property
    def message_types(self) -> list[np.dtype[Any]]:
        """The type of the numbers in each exchange's message."""
        return [stage.sends.dtype for stage in self.networks[0].stages[:-1]]

    @property
    def message_bytes(self) -> list[int]:
        """The size of each exchange's payload."""
        return [stage.sends.length * stage.sends.dtype.itemsize for stage in self.networks[0].stages[:-1]]

    def chooser(self, group: int) -> Chooser:
        """What turns this group's scores into actions."""
        network = self.networks[group]
        return Chooser(self.world.groups[group], network.choice, network.temperature)

    def state_bytes(self, group: int) -> int:
        """The size of one agent's recurrent state."""
        return sum(state.length * state.dtype.itemsize for state, _ in self.networks[group].states)
