"""Runs a batch of agents through stages that take only one."""

from collections.abc import Sequence

import numpy as np

from ..manifest import MASKED, Manifest
from ..world_spec import Array
from .contract import StageRunner


class AgentByAgent:
    """A `StageRunner` made of one runner for each agent. It strips the padding, which such stages cannot ignore."""

    def __init__(self, manifest: Manifest, group: int, runners: Sequence[StageRunner]) -> None:
        self._runners = runners
        self._groups = len(manifest.world.groups)
        self._stages = manifest.networks[group].stages
        self._inboxes: dict[int, tuple[Array, Array]] = {}

    def observe(self, observation: Array) -> Array:
        results = [runner.observe(row[None]) for runner, row in zip(self._runners, observation, strict=True)]
        return np.concatenate(results)

    def inbox(self, exchange: int, slots: int) -> tuple[Array, Array]:
        sent = self._stages[exchange].sends
        messages = np.zeros((len(self._runners), slots, sent.length), sent.dtype)
        mask = np.zeros((len(self._runners), slots, self._groups), np.float32)
        self._inboxes[exchange] = messages, mask
        return messages, mask

    def receive(self, exchange: int, slots: int) -> Array:
        messages, mask = self._inboxes[exchange]
        results = []
        for agent, count in enumerate(self._slots_in_use(exchange)):
            runner = self._runners[agent]
            own_messages, own_mask = runner.inbox(exchange, count)
            own_messages[0] = messages[agent, :count]
            own_mask[0] = mask[agent, :count]
            results.append(runner.receive(exchange, count))
        return np.concatenate(results)

    def attention(self, exchange: int, slots: int) -> Array | None:
        reported = self._stages[exchange + 1].attention
        if reported is None:
            return None
        weights = np.zeros((len(self._runners), slots, reported.length), np.float32)
        for agent, count in enumerate(self._slots_in_use(exchange)):
            weights[agent : agent + 1, :count] = self._runners[agent].attention(exchange, count)
        return weights

    def advance(self) -> None:
        for runner in self._runners:
            runner.advance()

    def get_state(self) -> bytes:
        return b"".join(runner.get_state() for runner in self._runners)

    def set_state(self, state: bytes) -> None:
        size = len(state) // len(self._runners)
        for agent, runner in enumerate(self._runners):
            runner.set_state(state[agent * size : (agent + 1) * size])

    def _slots_in_use(self, exchange: int) -> list[int]:
        """For each agent. Its padding comes after its senders."""
        _, mask = self._inboxes[exchange]
        counts: list[int] = (mask > MASKED).any(2).sum(1).tolist()
        return counts
