"""One agent's mind: it turns an observation and its neighbours' messages into a decision, and does no I/O."""

import math
import operator
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from msgspec import Struct
from numpy.typing import ArrayLike

from ..errors import CoveyError, NotFinite
from .backends.contract import MASKED, Array, StageRunner
from .choice import Chooser, agent_key
from .message import MAX_TICK, Message
from .policy_file import Manifest
from .world_spec import Action

_SENDER = operator.attrgetter("sender")


class Decision(Struct, frozen=True, eq=False):
    action: Any
    """As the environment takes it: an int, or an array for a multi-discrete or a continuous action."""
    probabilities: Array
    scores: Array
    """Q values or logits."""
    plain_action: Action
    """As links and records carry it: discrete actions are counted from 0, and an array is a list."""
    attention: tuple[dict[int, Array], ...] | None = None
    """On request, for each exchange: the weight [heads] on each sender, the agent itself included."""


class PilotState(Struct, frozen=True):
    tick: int
    memory: bytes
    """The GRU state, as little-endian float32."""


class Pilot:
    """Each tick: `observe`, then `relay` for all but the last exchange, then `decide`. Made by `Policy.pilot`."""

    def __init__(
        self, manifest: Manifest, policy: str, runner: StageRunner, chooser: Chooser, agent: int, group: int, seed: int
    ) -> None:
        self.agent, self.group, self.seed = agent, group, seed
        self.tick = 0
        """The tick that the next `observe` takes, unless it is given one."""
        self._manifest, self._policy, self._runner = manifest, policy, runner
        self._chooser = chooser
        self._key = agent_key(seed, agent)
        self.inputs = manifest.world.groups[group].inputs
        self.exchanges = len(manifest.messages)
        self._groups = MASKED * (1 - np.eye(len(manifest.world.groups), dtype=np.float32))
        self._heard: list[list[Message]] = [[] for _ in manifest.messages]
        self._own: Message | None = None  # what was sent last in this tick

    def observe(self, observation: ArrayLike, *, tick: int | None = None) -> Message:
        """Begin a tick, giving up any that is unfinished. Returns the message for the first exchange."""
        self._own = None
        values = np.asarray(observation, np.float32)
        if values.shape != (self.inputs,):
            raise CoveyError(f"This policy takes an observation of {self.inputs} numbers, not of shape {values.shape}.")
        if tick is not None:
            self.tick = whole_number("tick", tick, MAX_TICK)
        if not is_finite(values):
            raise NotFinite("The observation holds NaN, infinity or a value too large to use.")
        self._result = self._runner.observe(values[None])
        return self._speak(0, self._result.tobytes() if self.exchanges else b"")

    def relay(self, messages: Iterable[Message]) -> Message:
        """Take the neighbours' messages of this exchange. Returns the message for the next."""
        own = self._own
        if own is None or own.exchange + 1 >= self.exchanges:
            raise self._out_of_turn("relay")
        return self._speak(own.exchange + 1, self._hear(own, messages).tobytes())

    def decide(
        self, messages: Iterable[Message], *, mask: ArrayLike | None = None, attention: bool = False
    ) -> Decision:
        """Take the neighbours' messages of the last exchange, and advance the GRU state.

        `mask` is true for each action that may be taken.
        """
        own = self._own
        if own is None or own.exchange + 1 < self.exchanges:
            raise self._out_of_turn("decide")
        scores = _frozen(self._hear(own, messages) if self.exchanges else self._result)
        allowed = None if mask is None else self._chooser.check_mask(mask)
        self._own = None
        if not is_finite(scores):
            raise NotFinite("The scores hold NaN or infinity, so a message did, or the observation was too large.")
        action, probabilities = self._chooser.choose(scores, self._key, self.tick, allowed)
        probabilities.setflags(write=False)
        self._runner.advance()
        self.tick += 1
        plain_action = action.tolist()
        action = self._chooser.group.with_start(plain_action)
        if isinstance(action, list):
            action = _frozen(np.array(action))
        return Decision(action, probabilities, scores, plain_action, self._attention() if attention else None)

    def run_tick(
        self, observation: ArrayLike, heard: Sequence[Iterable[Message]], tick: int | None = None, **options: Any
    ) -> Decision:
        """A whole tick whose messages, one list for each exchange, are known beforehand. `options` are `decide`'s."""
        self.observe(observation, tick=tick)
        for messages in heard[:-1]:
            self.relay(messages)
        return self.decide(heard[-1] if heard else [], **options)

    def reset(self) -> None:
        """Start again from a zero GRU state and tick 0."""
        self.restore(PilotState(0, bytes(4 * self._manifest.state)))

    def save(self) -> PilotState:
        return PilotState(self.tick, self._runner.get_state().tobytes())

    def restore(self, state: PilotState) -> None:
        if len(state.memory) != 4 * self._manifest.state:
            raise CoveyError(f"This policy's state has {4 * self._manifest.state} bytes, not {len(state.memory)}.")
        self._runner.set_state(np.frombuffer(state.memory, "<f4")[None])
        self.tick, self._own = state.tick, None

    def _speak(self, exchange: int, payload: bytes) -> Message:
        self._own = Message(self._policy, self.agent, self.group, self.tick, exchange, payload)
        return self._own

    def _hear(self, own: Message, messages: Iterable[Message]) -> Array:
        heard = [own, *sorted(messages, key=_SENDER)]  # one order, so that sums round the same way every time
        exchange, size, payloads = own.exchange, len(own.payload), [own.payload]
        for message in heard[1:]:
            payload = message.payload
            if (message.policy, message.exchange, len(payload)) != (self._policy, exchange, size):
                raise self._misfit(own, message)
            if message.sender == self.agent:
                raise CoveyError(f"Agent {self.agent} was handed its own message. Pass only the neighbours'.")
            payloads.append(payload)
        slots, mask = self._runner.inbox(exchange, len(heard))
        slots.data.cast("B")[:] = b"".join(payloads)
        if len(self._groups) > 1:
            mask[0] = self._groups[[message.group for message in heard]]
        self._heard[exchange] = heard
        return self._runner.hear(exchange, len(heard))

    def _attention(self) -> tuple[dict[int, Array], ...]:
        def by_sender(exchange: int, heard: Sequence[Message]) -> dict[int, Array]:
            weights = self._runner.attention(exchange, len(heard)).reshape(len(heard), len(self._groups), -1)
            return {message.sender: _frozen(weights[slot, message.group]) for slot, message in enumerate(heard)}

        return tuple(by_sender(exchange, heard) for exchange, heard in enumerate(self._heard))

    def _misfit(self, own: Message, message: Message) -> CoveyError:
        def describe(it: Message) -> str:
            return f"policy {it.policy}, exchange {it.exchange}, {len(it.payload)} bytes"

        return CoveyError(f"Agent {message.sender}'s message ({describe(message)}) does not fit ({describe(own)}).")

    def _out_of_turn(self, call: str) -> CoveyError:
        order = ", ".join(["observe", *["relay"] * (self.exchanges - 1), "decide"])
        return CoveyError(f"{call}() was called out of turn. Each tick of this policy is: {order}.")


def whole_number(name: str, value: int, limit: int) -> int:
    if not isinstance(value, int | np.integer) or not 0 <= value < limit:
        raise CoveyError(f"The {name} must be a whole number from 0 to {limit - 1}, not {value!r}.")
    return int(value)


def is_finite(values: Array) -> bool:
    """Also false past 1e19, where the square overflows. It is three times as fast as np.isfinite."""
    return math.isfinite(np.vdot(values, values))


finite = is_finite


def _frozen(values: Array) -> Array:
    return np.frombuffer(values.tobytes(), values.dtype)
