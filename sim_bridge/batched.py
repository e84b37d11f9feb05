"""A policy file's stages, run for all agents of many episodes at once."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..onboard.errors import NotFinite
from ..onboard.policy.backends.contract import BatchRunner
from ..onboard.policy.choice import agent_key
from ..onboard.policy.loading import Policy
from ..onboard.policy.world_spec import Array, Group
from ..onboard.radio.model import ABSENT, MAX_AGE_TICKS, Radio, Reception
from ..worlds.actions import join_actions
from ..worlds.contract import World
from ..worlds.kernel import kernel
from .episodes import first_tick


class _GroupBatch(NamedTuple):
    """One group's agents in all the episodes."""

    agents: slice
    spec: Group
    runner: BatchRunner
    keys: Array
    """Of each agent's random numbers [episodes · agents]."""


class BatchedSwarm:
    """Acts in a world that has just been reset to these episodes, as separate nodes would."""

    def __init__(self, policy: Policy, world: World, episodes: Sequence[int], radio: Radio) -> None:
        spec = world.spec
        self._world = world
        self._episodes = len(episodes)
        self._membership = spec.membership().astype(np.uint8)
        keys = agent_key(radio.seed, np.arange(spec.agents, dtype=np.uint64))
        self._batches = []
        first_agent = 0
        for number, group in enumerate(spec.groups):
            agents = slice(first_agent, first_agent + group.agents)
            runner = policy.runner(number, len(episodes) * group.agents)
            self._batches.append(_GroupBatch(agents, group, runner, np.tile(keys[agents], len(episodes))))
            first_agent = agents.stop
        ticks = first_tick(np.array(episodes), spec.steps)
        self._reception = Reception(radio, policy.exchanges, ticks)
        self._first_ticks = ticks.astype(np.uint64)
        self._step = 0
        remembered_ticks = 1 if radio.perfect else MAX_AGE_TICKS + 1
        self._sent = [
            np.zeros((remembered_ticks, len(episodes), spec.agents, stage.sends.length), stage.sends.dtype)
            for stage in policy.manifest.networks[0].stages[:-1]
        ]
        """For each exchange, the last ticks' messages, in a ring."""
        self.scores: list[Array] = []
        """Each group's last scores [episodes, its agents, scores]."""

    def act(self) -> Array:
        """Run one tick, and return the actions as `World.step` takes them."""
        observations = self._world.observe()
        try:
            results = [self._observe(batch, observations) for batch in self._batches]
            for exchange, ages in enumerate(self._reception.advance(self._world.neighbours())):
                sent = self._sent[exchange]
                np.concatenate(results, 1, out=sent[self._step % len(sent)])
                results = [self._receive(batch, exchange, ages) for batch in self._batches]
            actions = [self._decide(batch) for batch in self._batches]
        except NotFinite:
            raise NotFinite("The policy's scores hold NaN or infinity, so it has no score in this world.") from None
        self.scores = results
        self._step += 1
        return join_actions(self._world.spec, actions)

    def _observe(self, batch: _GroupBatch, observations: Array) -> Array:
        rows = observations[:, batch.agents, : batch.spec.inputs].reshape(len(batch.keys), -1)
        return self._by_episode(batch.runner.observe(rows))

    def _receive(self, batch: _GroupBatch, exchange: int, ages: NDArray[np.int8]) -> Array:
        sent = self._sent[exchange]
        rows, groups, slots = _list_slots(
            ages, batch.agents.start, batch.agents.stop, self._membership, self._step, len(sent)
        )
        messages = sent.reshape(-1, sent.shape[-1]).take(rows, 0)
        return self._by_episode(batch.runner.receive(exchange, messages, groups, slots))

    def _decide(self, batch: _GroupBatch) -> Array:
        status = None if batch.spec.continuous else self._world.agent_status()
        allowed = status.allowed[:, batch.agents, : batch.spec.actions].reshape(len(batch.keys), -1) if status else None
        ticks = (self._first_ticks + np.uint64(self._step)).repeat(batch.spec.agents)
        return self._by_episode(batch.runner.decide(batch.keys, ticks, allowed))

    def _by_episode(self, rows: Array) -> Array:
        return rows.reshape(self._episodes, -1, *rows.shape[1:])


@kernel
def _list_slots(
    ages: NDArray[np.int8], first: int, stop: int, membership: Array, step: int, ring_ticks: int
) -> tuple[Array, Array, Array]:
    """Fill the slots of the receivers from `first` to `stop` as a pilot does: its own message, then the others'.

    `ages` is [episodes, receivers, senders]. Returns each slot's row in the ring of sent messages and its sender's
    group, and each receiver's number of slots.
    """
    episodes, _, agents = ages.shape
    most = np.count_nonzero(ages[:, first:stop] != ABSENT) + episodes * (stop - first)
    rows = np.empty(most, np.int64)
    groups = np.empty(most, np.uint8)
    slots = np.empty((episodes, stop - first), np.int64)
    filled = 0
    for episode in range(episodes):
        for receiver in range(first, stop):
            start = filled
            for place in range(agents + 1):
                sender = place - 1 if place else receiver
                age = ages[episode, receiver, sender] if place else 0
                if age != ABSENT and (place == 0 or sender != receiver):
                    rows[filled] = ((step - age) % ring_ticks * episodes + episode) * agents + sender
                    groups[filled] = membership[sender]
                    filled += 1
            slots[episode, receiver - first] = filled - start
    return rows[:filled], groups[:filled], slots.ravel()
