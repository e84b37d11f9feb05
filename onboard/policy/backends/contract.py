"""What the pilot asks of an inference back end, and the stages' tensors."""

from typing import Any, Literal, Protocol

import numpy as np

from ..policy_file import Manifest
from ..world_spec import Array as Array

Arithmetic = Literal["fp32", "fp16", "int8"]

MASKED = -3e4
"""Added to the attention scores of padding: far below any real one, yet finite in fp16."""


class StageRunner(Protocol):
    """Runs the stages for a fixed number of agents of one group, and keeps their GRU state.

    Results are the runner's own buffers, valid until that stage runs again or the runner is dropped.
    Each stage gives messages
    [agents, length], except the last, which gives scores.
    """

    def observe(self, observation: Array) -> Array:
        """Run stage 0 on finite float32 [agents, inputs]."""

    def inbox(self, exchange: int, slots: int) -> tuple[Array, Array]:
        """The buffers to fill before `hear`: messages [agents, slots, length] and a mask [agents, slots, groups].

        The mask is 0 at a sender's group and MASKED elsewhere; it starts as zeros. Slot 0 is the agent's own.
        """

    def hear(self, exchange: int, slots: int) -> Array:
        """Run the stage after this exchange."""

    def attention(self, exchange: int, slots: int) -> Array:
        """[agents, slots, groups·heads] of the last `hear`."""

    def advance(self) -> None:
        """Keep the state that the last stage worked out."""

    def get_state(self) -> Array:
        """A copy [agents, state]."""

    def set_state(self, state: Array) -> None: ...


class Backend(Protocol):
    name: str
    version: str
    precision: Arithmetic

    def runner(self, group: int, agents: int) -> StageRunner: ...


def tensor(
    manifest: Manifest, group: int, name: str, agents: int, count: int, read: bool = False
) -> tuple[tuple[int, ...], np.dtype[Any]]:
    """A stage tensor's shape and type. `count` is the number of slots, or of the observation's entries given.

    A stage that will `read` a query or a position takes the same memory with an axis for the slots.
    """
    kind, _, number = name.partition(".")
    groups, real, coded = len(manifest.world.groups), np.dtype(np.float32), np.dtype(manifest.message_type)
    if kind == "message":
        return (agents, manifest.messages[int(number)]), coded
    if kind == "heard":
        return (agents, count, manifest.messages[int(number)]), coded
    if kind == "entries":
        return (count,), np.dtype(np.int64)
    shapes = {
        "values": (agents, count),
        "state": (agents, manifest.state),
        "next_state": (agents, manifest.state),
        "position": (agents, *[1] * read, 2),
        "query": (agents, *[1] * read, manifest.heads * manifest.head_width),
        "embedding": (agents, manifest.width),
        "mask": (agents, count, groups),
        "attention": (agents, count, groups * manifest.heads),
        "scores": (agents, manifest.scores(group)),
    }
    return shapes[kind], real


def result(manifest: Manifest, stage: int) -> str:
    """The name of the tensor that a stage hands back."""
    return f"message.{stage}" if stage < len(manifest.messages) else "scores"
