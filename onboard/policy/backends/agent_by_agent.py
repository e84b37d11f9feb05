"""Runs a batch of agents through stages that take only one."""

from collections.abc import Sequence

import numpy as np

from ..manifest import MASKED, Manifest
from ..world_spec import Array
from .contract import StageRunner


class AgentByAgent:
    """A `BatchRunner` made of one runner for each agent. It strips the padding, which such stages cannot ignore."""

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
        slots_in_use = (mask > MASKED).any(2).sum(1).tolist()  # an agent's padding comes after its senders
        results = []
        for agent, count in enumerate(slots_in_use):
            runner = self._runners[agent]
            own_messages, own_mask = runner.inbox(exchange, count)
            own_messages[0] = messages[agent, :count]
            own_mask[0] = mask[agent, :count]
            results.append(runner.receive(exchange, count))
        return np.concatenate(results)

    def advance(self) -> None:
        for runner in self._runners:
            runner.advance()
