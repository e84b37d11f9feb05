"""The pilot turns one agent's observation and its neighbours' messages into a decision. It does no I/O."""

import math
import operator
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from msgspec import Struct
from numpy.typing import ArrayLike

from ..errors import CoveyError
from .choice import agent_key
from .message import MAX_TICK, Message
from .world_spec import Action, Array

if TYPE_CHECKING:
    from .loading import Policy

_SENDER = operator.attrgetter("sender")
_FLOAT32 = np.dtype(np.float32)


class Decision(Struct, frozen=True, eq=False):
    action: Any
    """As the environment takes it: an int, or an array for a multi-discrete or a continuous action."""
    probabilities: Array
    """Of each discrete action. A multi-discrete action's parts lie side by side, and a continuous action has none."""
    scores: Array
    """The network's output, such as Q values or logits."""
    plain_action: Action
    """As links and records carry it: discrete actions are counted from 0, and an array is a list."""
    attention: tuple[dict[int, Array], ...] | None = None
    """On request, for each exchange: the weight [heads] on each sender, the agent itself included.

    The dict is empty for an exchange that reports no attention.
    """


class PilotState(Struct, frozen=True):
    tick: int
    memory: bytes
    """The recurrent state, as little-endian float32. It is empty if the network has none."""


class Pilot:
    """Each tick is `observe`, then `relay` for all but the last exchange, then `decide`. `Policy.pilot` makes one."""

    def __init__(self, policy: "Policy", agent: int, group: int, seed: int) -> None:
        manifest = policy.manifest
        self.agent = agent
        self.group = group
        self.seed = seed
        self.inputs = manifest.world.groups[group].inputs
        self.exchanges = manifest.exchanges
        self.tick = 0
        """The tick that the next `observe` takes, unless it is given one."""
        self._policy_id = policy.id
        self._runner = policy.backend.agent_runner(group, agent_key(seed, agent))
        self._chooser = policy.chooser(group)
        self._spec = manifest.world.groups[group]
        self._observation_shape = (self.inputs,)
        self._state_bytes = manifest.state_bytes(group)
        self._groups = len(manifest.world.groups)
        self._heard: list[list[Message]] = [[] for _ in range(self.exchanges)]
        self._last_sent: Message | None = None
        """None between two ticks."""

    def observe(self, observation: ArrayLike, *, tick: int | None = None) -> Message:
        """Begin a tick, giving up any that is unfinished. Returns the message for the first exchange."""
        self._last_sent = None
        values = np.asarray(observation, _FLOAT32)
        if values.shape != self._observation_shape:
            raise CoveyError(f"This policy takes an observation of {self.inputs} numbers, not of shape {values.shape}.")
        if tick is not None:
            self.tick = whole_number("tick", tick, MAX_TICK)
        payload = self._runner.observe(values)
        own = Message(self._policy_id, self.agent, self.group, self.tick, 0, payload if self.exchanges else b"")
        self._last_sent = own
        return own

    def relay(self, messages: Iterable[Message]) -> Message:
        """Take the neighbours' messages of this exchange. Returns the message for the next."""
        own = self._last_sent
        if own is None or own.exchange + 1 >= self.exchanges:
            raise self._out_of_turn("relay")
        payload = self._receive(own, messages)
        own = Message(own.policy, own.sender, own.group, own.tick, own.exchange + 1, payload)
        self._last_sent = own
        return own

    def decide(
        self, messages: Iterable[Message], *, mask: ArrayLike | None = None, attention: bool = False
    ) -> Decision:
        """Take the neighbours' messages of the last exchange, and advance the recurrent state.

        `mask` is true for each action that may be taken.
        """
        own = self._last_sent
        if own is None or own.exchange + 1 < self.exchanges:
            raise self._out_of_turn("decide")
        if self.exchanges:
            self._receive(own, messages)
        allowed = None if mask is None else self._chooser.check_mask(mask)
        self._last_sent = None
        scores, plain_action, probabilities = self._runner.decide(self.tick, allowed)
        self.tick += 1
        action = self._spec.with_start(plain_action)
        if isinstance(action, list):
            action = np.array(action)
            action.setflags(write=False)
        weights = tuple(map(self._attention, range(self.exchanges))) if attention else None
        return Decision(action, probabilities, scores, plain_action, weights)

    def run_tick(
        self, observation: ArrayLike, heard: Sequence[Iterable[Message]], tick: int | None = None, **options: Any
    ) -> Decision:
        """A whole tick whose messages, one list for each exchange, are known beforehand. `options` are `decide`'s."""
        self.observe(observation, tick=tick)
        for messages in heard[:-1]:
            self.relay(messages)
        return self.decide(heard[-1] if heard else [], **options)

    def reset(self) -> None:
        """Start again from a recurrent state of zeros, and from tick 0."""
        self.restore(PilotState(0, bytes(self._state_bytes)))

    def save(self) -> PilotState:
        return PilotState(self.tick, self._runner.get_state())

    def restore(self, state: PilotState) -> None:
        if len(state.memory) != self._state_bytes:
            raise CoveyError(f"This policy's state has {self._state_bytes} bytes, not {len(state.memory)}.")
        self._runner.set_state(state.memory)
        self.tick = state.tick
        self._last_sent = None

    def _receive(self, own: Message, messages: Iterable[Message]) -> bytes:
        """Run the stage after an exchange, on the agent's own message and its neighbours'."""
        neighbours = [*messages]
        neighbours.sort(key=_SENDER)  # one order, so that sums round the same way every time
        policy_id = own.policy
        exchange = own.exchange
        agent = own.sender
        size = len(own.payload)
        payloads = [own.payload]
        for message in neighbours:
            payload = message.payload
            if message.policy != policy_id or message.exchange != exchange or len(payload) != size:
                raise CoveyError(
                    f"Agent {message.sender}'s message ({_describe(message)}) does not fit ({_describe(own)})."
                )
            if message.sender == agent:
                raise CoveyError(f"Agent {agent} was handed its own message. Pass only the neighbours'.")
            payloads.append(payload)
        groups = self._groups_of(neighbours) if self._groups > 1 else bytes(len(payloads))
        self._heard[exchange] = neighbours
        return self._runner.receive(exchange, b"".join(payloads), groups)

    def _groups_of(self, neighbours: Sequence[Message]) -> bytes:
        groups = [self.group, *[message.group for message in neighbours]]
        if min(groups) < 0 or max(groups) >= self._groups:
            wrong = min(groups) if min(groups) < 0 else max(groups)
            raise CoveyError(f"A message is of group {wrong}, and this policy has only {self._groups} groups.")
        return bytes(groups)

    def _attention(self, exchange: int) -> dict[int, Array]:
        senders = [(self.agent, self.group), *((message.sender, message.group) for message in self._heard[exchange])]
        weights = self._runner.attention(exchange, len(senders))
        if weights is None:
            return {}
        by_group = weights.reshape(len(senders), self._groups, -1)
        return {sender: _read_only_copy(by_group[slot, group]) for slot, (sender, group) in enumerate(senders)}

    def _out_of_turn(self, call: str) -> CoveyError:
        relays = ["relay" for _ in range(1, self.exchanges)]
        order = ", ".join(["observe", *relays, "decide"])
        return CoveyError(f"{call}() was called out of turn. Each tick of this policy is: {order}.")


def whole_number(name: str, value: int, limit: int) -> int:
    if not isinstance(value, int | np.integer) or not 0 <= value < limit:
        raise CoveyError(f"The {name} must be a whole number from 0 to {limit - 1}, not {value!r}.")
    return int(value)


def is_finite(values: Array) -> bool:
    """This is also false past 1e19, where the square overflows. It is three times as fast as np.isfinite."""
    return math.isfinite(np.vdot(values, values))


def _describe(message: Message) -> str:
    return f"policy {message.policy}, exchange {message.exchange}, {len(message.payload)} bytes"


def _read_only_copy(values: Array) -> Array:
    """The copy is flat."""
    return np.frombuffer(values.tobytes(), values.dtype)
