"""How compiled code is called, and where it keeps its numbers. The runners need nothing else of the compiler.

Each entry point is a C function, which returns a `Fault` or 0:

    int NAME      (Memory *memory, void *incoming, uint8 *groups, int slots)
    int NAME_batch(Memory *memory, void *incoming, uint8 *groups, int64 *slots, int agents)

`incoming` is the observation, or the slots' messages, and `groups` has each slot's group. In a batch, each agent's
follow those of the one before. `Memory` is three addresses: the weights, the agents' frames, and a workspace.
"""

import enum

from msgspec import Struct

BATCH = "_batch"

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
        entry_points = [entry for group in self.groups for entry in (*group.stages, group.decide)]
        return [entry.name + suffix for entry in entry_points for suffix in ("", BATCH)]
