"""Makes a back end of an inference library, which only runs a stage on buffers. The rest is done here in numpy."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Protocol

import numpy as np

from ..manifest import MASKED, Manifest
from ..pilot import is_finite
from ..policy_file import PolicyFile
from ..world_spec import Action, Array
from .contract import AgentRunner, BatchRunner, bad_observation, bad_scores


class StageRunner(Protocol):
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

    def attention(self, exchange: int, slots: int) -> Array | None:
        """The weights [agents, slots, groups·heads] of the last `receive`, or None if the stage reports none."""

    def get_state(self) -> bytes:
        """Each of `Network.states` in turn, as float32."""

    def set_state(self, state: bytes) -> None:
        """Take back what `get_state` gave."""


class BufferedBackend(ABC):
    def __init__(self, file: PolicyFile) -> None:
        self._file = file

    @abstractmethod
    def stage_runner(self, group: int, agents: int) -> StageRunner:
        """`agents` is above 1 only for a batched network, and only such a network's slots may be padded."""

    def agent_runner(self, group: int, key: int) -> AgentRunner:
        return _BufferedAgent(self._file.manifest, group, key, self.stage_runner(group, 1))

    def batch_runner(self, group: int, agents: int) -> BatchRunner:
        manifest = self._file.manifest
        # A batch rounds otherwise than one agent does, and in an 8-bit message that can change a byte.
        if manifest.networks[group].batched and np.uint8 not in manifest.message_types:
            return _BufferedBatch(manifest, group, [self.stage_runner(group, agents)])
        return _BufferedBatch(manifest, group, [self.stage_runner(group, 1) for _ in range(agents)])


class _BufferedAgent:
    def __init__(self, manifest: Manifest, group: int, key: int, stages: StageRunner) -> None:
        self._stages = stages
        self._key = key
        self._chooser = manifest.chooser(group)
        self._mask_of_group = _mask_of_group(manifest)
        self._result = b""
        self.get_state = stages.get_state
        self.set_state = stages.set_state

    def observe(self, observation: Array) -> bytes:
        if not is_finite(observation):
            raise bad_observation()
        self._result = self._stages.observe(observation[None]).tobytes()
        return self._result

    def receive(self, exchange: int, payloads: bytes, groups: bytes) -> bytes:
        messages, mask = self._stages.inbox(exchange, len(groups))
        messages.data.cast("B")[:] = payloads
        if len(self._mask_of_group) > 1:
            mask[0] = self._mask_of_group[list(groups)]
        self._result = self._stages.receive(exchange, len(groups)).tobytes()
        return self._result

    def decide(self, tick: int, allowed: Array | None) -> tuple[Array, Action, Array]:
        scores = np.frombuffer(self._result, np.float32)
        if not is_finite(scores):
            raise bad_scores()
        action, probabilities = self._chooser.choose(scores, self._key, tick, allowed)
        probabilities.setflags(write=False)
        self._stages.advance()
        return scores, action.tolist(), probabilities

    def attention(self, exchange: int, slots: int) -> Array | None:
        weights = self._stages.attention(exchange, slots)
        return None if weights is None else weights[0]


class _BufferedBatch:
    """The runners share the agents evenly: either one has them all, with padded slots, or each has one."""

    def __init__(self, manifest: Manifest, group: int, runners: Sequence[StageRunner]) -> None:
        self._runners = runners
        self._chooser = manifest.chooser(group)
        self._mask_of_group = _mask_of_group(manifest)
        self._result = np.zeros((0, 0), np.float32)

    def observe(self, observations: Array) -> Array:
        shares = observations.astype(np.float32, copy=False).reshape(len(self._runners), -1, observations.shape[1])
        self._result = np.concatenate(
            [runner.observe(share) for runner, share in zip(self._runners, shares, strict=True)]
        )
        return self._result

    def receive(self, exchange: int, messages: Array, groups: Array, slots: Array) -> Array:
        results = []
        first_row = 0
        for runner, counts in zip(self._runners, slots.reshape(len(self._runners), -1), strict=True):
            rows = slice(first_row, first_row + counts.sum())
            is_filled = np.arange(counts.max()) < counts[:, None]
            inbox, mask = runner.inbox(exchange, is_filled.shape[1])
            inbox[is_filled] = messages[rows]
            mask[:] = MASKED
            mask[is_filled] = self._mask_of_group[groups[rows]]
            results.append(runner.receive(exchange, is_filled.shape[1]))
            first_row = rows.stop
        self._result = np.concatenate(results)
        return self._result

    def decide(self, keys: Array, ticks: Array, allowed: Array | None) -> Array:
        if not np.isfinite(self._result).all():
            raise bad_scores()
        actions: Array = self._chooser.choose(self._result, keys[:, None], ticks[:, None], allowed)[0]
        for runner in self._runners:
            runner.advance()
        return actions


def _mask_of_group(manifest: Manifest) -> Array:
    return MASKED * (1 - np.eye(len(manifest.world.groups), dtype=np.float32))
