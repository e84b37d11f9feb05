"""What the pilot asks of an inference back end.

A back end learns all that it needs from the manifest, which was checked against the models as the file was read.
"""

from typing import Literal, Protocol

from ..world_spec import Array

Arithmetic = Literal["fp32", "fp16", "int8"]


class BatchRunner(Protocol):
    """Runs the stages for a fixed number of agents of one group, and keeps their recurrent state.

    Each stage gives messages [agents, length], except the last, which gives scores. These results are the runner's
    own buffers, and are valid until that stage runs again or the runner is dropped.
    """

    def observe(self, observation: Array) -> Array:
        """Run stage 0 on finite float32 [agents, inputs]."""

    def inbox(self, exchange: int, slots: int) -> tuple[Array, Array]:
        """The buffers to fill before `receive`: messages [agents, slots, length] and a mask [agents, slots, groups].

        Slot 0 is the agent's own. The mask is 0 at a sender's group and MASKED elsewhere, and starts as zeros.
        """

    def receive(self, exchange: int, slots: int) -> Array:
        """Run the stage that follows this exchange."""

    def advance(self) -> None:
        """Keep the recurrent state that this tick's stages worked out."""


class StageRunner(BatchRunner, Protocol):
    """What a back end gives. Beyond running the stages, it lets a pilot see their attention and their state."""

    def attention(self, exchange: int, slots: int) -> Array | None:
        """The weights [agents, slots, groups·heads] of the last `receive`, or None if the stage reports none."""

    def get_state(self) -> bytes:
        """Each of `Network.states` in turn, as float32."""

    def set_state(self, state: bytes) -> None:
        """Take back what `get_state` gave."""


class Backend(Protocol):
    name: str
    version: str
    precision: Arithmetic

    def runner(self, group: int, agents: int) -> StageRunner:
        """`agents` is above 1 only for a batched network, and only such a network's slots may be padded."""
