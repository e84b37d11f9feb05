"""A policy file's stages, run for all agents of many episodes at once."""

from collections import deque
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..onboard.errors import NotFinite
from ..onboard.policy.backends.contract import BatchRunner
from ..onboard.policy.choice import Chooser, agent_key
from ..onboard.policy.loading import Policy
from ..onboard.policy.manifest import MASKED
from ..onboard.policy.world_spec import Array
from ..onboard.radio.model import ABSENT, MAX_AGE_TICKS, Radio, Reception
from ..worlds.actions import join_actions
from ..worlds.contract import World
from .episodes import first_tick


class _GroupBatch(NamedTuple):
    """One group's agents in all the episodes."""

    agents: slice
    inputs: int
    runner: BatchRunner
    chooser: Chooser


class BatchedSwarm:
    """Acts in a world that has just been reset to these episodes, as separate nodes would."""

    def __init__(self, policy: Policy, world: World, episodes: Sequence[int], radio: Radio) -> None:
        spec = world.spec
        self._world = world
        self._episodes = len(episodes)
        self._membership = spec.membership()
        self._batches = []
        first_agent = 0
        for number, group in enumerate(spec.groups):
            agents = slice(first_agent, first_agent + group.agents)
            runner = policy.runner(number, len(episodes) * group.agents)
            self._batches.append(_GroupBatch(agents, group.inputs, runner, policy.chooser(number)))
            first_agent = agents.stop
        ticks = first_tick(np.array(episodes), spec.steps)
        self._reception = Reception(radio, policy.exchanges, ticks)
        self._ticks = ticks.astype(np.uint64)[:, None, None]
        self._keys = agent_key(radio.seed, np.arange(spec.agents, dtype=np.uint64))[:, None]
        self._sent: list[deque[Array]] = [deque(maxlen=MAX_AGE_TICKS + 1) for _ in range(policy.exchanges)]
        """For each exchange, the last ticks' messages [episodes, agents, length], the newest first."""
        self.scores: list[Array] = []
        """Each group's last scores [episodes, its agents, scores]."""

    def act(self) -> Array:
        """Run one tick, and return the actions as `World.step` takes them."""
        observations = self._world.observe()
        results = [self._observe(batch, observations) for batch in self._batches]
        for exchange, ages in enumerate(self._reception.advance(self._world.neighbours())):
            self._sent[exchange].appendleft(np.concatenate(results, 1))
            results = [self._receive(batch, exchange, ages[:, batch.agents]) for batch in self._batches]
        self.scores = results
        actions = [self._decide(batch, scores) for batch, scores in zip(self._batches, results, strict=True)]
        self._ticks += np.uint64(1)
        return join_actions(self._world.spec, actions)

    def _observe(self, batch: _GroupBatch, observations: Array) -> Array:
        rows = observations[:, batch.agents, : batch.inputs].reshape(-1, batch.inputs)
        return self._by_episode(batch.runner.observe(rows))

    def _receive(self, batch: _GroupBatch, exchange: int, ages: NDArray[np.int8]) -> Array:
        """Fill each receiver's slots as a pilot does: its own message, then the others' by number.

        `ages` is [episodes, the group's agents, senders]. The other arrays have one entry for each message.
        """
        _, receivers, senders = ages.shape
        row, sender = np.divmod(np.flatnonzero(ages != ABSENT), senders)
        episode, receiver = np.divmod(row, receivers)
        age = ages[episode, receiver, sender]
        own = receiver + batch.agents.start
        place_in_row = np.arange(len(row)) - row.searchsorted(row)
        slot = np.where(sender == own, 0, place_in_row + (sender < own))
        slots = int(place_in_row.max()) + 1

        messages, mask = batch.runner.inbox(exchange, slots)
        mask[:] = MASKED
        mask[row, slot, self._membership[sender]] = 0
        for ticks_ago, sent in enumerate(self._sent[exchange]):
            picked = np.flatnonzero(age == ticks_ago)
            messages[row[picked], slot[picked]] = sent[episode[picked], sender[picked]]
        return self._by_episode(batch.runner.receive(exchange, slots))

    def _decide(self, batch: _GroupBatch, scores: Array) -> Array:
        if not np.isfinite(scores).all():
            raise NotFinite("The policy's scores hold NaN or infinity, so it has no score in this world.")
        status = None if batch.chooser.group.continuous else self._world.agent_status()
        allowed = status.allowed[:, batch.agents, : scores.shape[-1]] if status else None
        actions: Array = batch.chooser.choose(scores, self._keys[batch.agents], self._ticks, allowed)[0]
        batch.runner.advance()
        return actions

    def _by_episode(self, rows: Array) -> Array:
        return rows.reshape(self._episodes, -1, rows.shape[1])
