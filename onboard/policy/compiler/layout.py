"""How compiled code is called, and where it keeps its numbers. The runners need nothing else of the compiler.

A program is either for one agent or for batches. Each entry point is a C function, which returns a `Fault` or 0:

    int for_one_agent(Memory *memory, void *incoming, uint8 *groups, int slots)
    int for_a_batch(Memory *memory, void *incoming, uint8 *groups, int most_slots, int64 *first_slots, int agents)

`incoming` is the observation, or the slots' messages, and `groups` has each slot's group. In a batch, an agent's slots
run from its own entry in `first_slots` to the next. `Memory` is three addresses: the weights, the agents' frames, and a
workspace. A batch has frames for a multiple of TILE_ROWS agents.
"""

import enum

from msgspec import Struct

TILE_ROWS = 6
"""So many rows of a product, or agents of a batch, share each read of the weights."""

INCOMING = "<incoming>"
GROUPS = "<groups>"
KEY = "<key>"
TICK = "<tick>"
ALLOWED = "<allowed>"
ACTION = "<action>"
PROBABILITIES = "<probabilities>"
"""The ports beyond the manifest's tensors. The first two are arguments, and the others lie in the frame."""


def tensor_port(name: str) -> str:
    """The port of one of the manifest's tensors. Whatever a policy file calls it, it is none of those above."""
    return f"tensor {name}"


class Fault(enum.IntFlag):
    """What generated code returns in place of raising."""

    BAD_INDEX = 1
    NOT_FINITE = 2


class EntryPoint(Struct, frozen=True):
    name: str
    workspace_terms: tuple[int, ...]
    """The workspace's bytes, as a polynomial in the slots. The stage's attention, if any, comes first in it."""

    def workspace_bytes(self, slots: int) -> int:
        return sum(factor * int(slots**power) for power, factor in enumerate(self.workspace_terms))


class Port(Struct, frozen=True):
    offset_bytes: int
    length: int
    type: str


class GroupLayout(Struct, frozen=True):
    stages: list[EntryPoint]
    decide: EntryPoint
    ports: dict[str, Port]
    """What an agent keeps from one call to the next, in a block of memory of its own: its frame."""
    frame_bytes: int


class Program(Struct, frozen=True):
    groups: list[GroupLayout]
    machine_code: bytes
    """An object file."""

    @property
    def function_names(self) -> list[str]:
        return [entry.name for group in self.groups for entry in (*group.stages, group.decide)]
