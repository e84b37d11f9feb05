"""What the pilot and `covey eval` ask of an inference back end.

A back end learns all that it needs from the manifest, which was checked against the models as the file was read. One
that wraps an inference library gets both kinds of runner from `buffered.BufferedBackend`.
"""

from typing import Literal, Protocol

from ...errors import NotFinite
from ..world_spec import Action, Array

Arithmetic = Literal["fp32", "fp16", "int8"]


class AgentRunner(Protocol):
    """Runs one agent's stages, and keeps its recurrent state. A stage gives its message, or at the end the scores."""

    def observe(self, observation: Array) -> bytes:
        """Run stage 0 on float32 [inputs]. Raises `bad_observation()`."""

    def receive(self, exchange: int, payloads: bytes, groups: bytes) -> bytes:
        """Run the stage after an exchange. For each slot there is a message and a group, the agent's own first."""

    def decide(self, tick: int, allowed: Array | None) -> tuple[Array, Action, Array]:
        """Choose as `Chooser` does, and keep the state that this tick worked out, or else raise `bad_scores()`.

        Returns the scores, the action and the probabilities. The arrays are read-only, and never change.
        """

    def attention(self, exchange: int, slots: int) -> Array | None:
        """The weights [slots, groups·heads] of the last `receive`, or None if the stage reports none."""

    def get_state(self) -> bytes:
        """Each of `Network.states` in turn, as float32."""

    def set_state(self, state: bytes) -> None:
        """Take back what `get_state` gave."""


class BatchRunner(Protocol):
    """The same for a fixed number of agents of one group. A result [agents, length] is valid until the next tick."""

    def observe(self, observations: Array) -> Array:
        """Run stage 0 on [agents, inputs]."""

    def receive(self, exchange: int, messages: Array, groups: Array, slots: Array) -> Array:
        """`slots` [agents] counts each agent's rows of messages [rows, length] and of groups [rows], in turn."""

    def decide(self, keys: Array, ticks: Array, allowed: Array | None) -> Array:
        """uint64 [agents] twice, and bool [agents, actions] -> the actions [agents] or [agents, parts]."""


class Backend(Protocol):
    name: str
    version: str
    precision: Arithmetic

    def agent_runner(self, group: int, key: int) -> AgentRunner:
        """`key` is that of the agent's random numbers."""

    def batch_runner(self, group: int, agents: int) -> BatchRunner: ...


def bad_observation() -> NotFinite:
    return NotFinite("The observation holds NaN, infinity or a value too large to use.")


def bad_scores() -> NotFinite:
    return NotFinite("The scores hold NaN or infinity, so a message did, or the observation was too large.")
