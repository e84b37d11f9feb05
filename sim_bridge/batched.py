"""A policy file's stages, run for all agents of many episodes at once."""

from collections import deque
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from ..onboard.errors import NotFinite
from ..onboard.policy.backends.contract import MASKED, Array, StageRunner
from ..onboard.policy.choice import agent_key, choose
from ..onboard.policy.loading import Policy
from ..onboard.radio.model import ABSENT, MAX_AGE_TICKS, Radio, Reception
from ..worlds.contract import World
from .episodes import first_tick


class BatchedSwarm:
    """Acts in a world that has just been reset to these episodes, as separate nodes would."""

    def __init__(self, policy: Policy, world: World, episodes: Sequence[int], radio: Radio) -> None:
        spec = world.spec
        self._manifest, self._world = policy.manifest, world
        self._shape = len(episodes), spec.agents
        self._membership = spec.membership()
        ends = np.cumsum([group.agents for group in spec.groups])
        self._members = [slice(end - group.agents, end) for group, end in zip(spec.groups, ends, strict=True)]
        self._runners = [policy.backend.runner(n, len(episodes) * group.agents) for n, group in enumerate(spec.groups)]
        ticks = first_tick(np.array(episodes), spec.steps)
        self._reception = Reception(radio, policy.exchanges, ticks)
        self._ticks = ticks.astype(np.uint64)[:, None, None]
        self._keys = agent_key(radio.seed, np.arange(spec.agents, dtype=np.uint64))[:, None]
        self._sent: list[deque[Array]] = [deque(maxlen=MAX_AGE_TICKS + 1) for _ in range(policy.exchanges)]
        self.scores: list[Array] = []
        """Each group's last scores [episodes, its agents, scores]."""

    def act(self) -> Array:
        observations, copies = self._world.observe(), self._shape[0]
        parts = list(zip(self._runners, self._members, strict=True))
        results = [
            runner.observe(observations[:, members, : group.inputs].reshape(-1, group.inputs))
            for (runner, members), group in zip(parts, self._world.spec.groups, strict=True)
        ]
        for exchange, ages in enumerate(self._reception.advance(self._world.neighbours())):
            sent = self._sent[exchange]
            sent.appendleft(np.concatenate([result.reshape(copies, -1, result.shape[1]) for result in results], 1))
            results = [self._hear(runner, members, exchange, ages[:, members], sent) for runner, members in parts]

        self.scores = [result.reshape(copies, -1, result.shape[1]) for result in results]
        actions, status = [], None if self._world.spec.continuous else self._world.agent_status()
        for (runner, members), scores in zip(parts, self.scores, strict=True):
            if not np.isfinite(scores).all():
                raise NotFinite("The policy's scores hold NaN or infinity, so it has no score in this world.")
            if status:
                scores = np.where(status.allowed[:, members, : scores.shape[-1]], scores, -np.inf)
            actions.append(choose(self._manifest, scores, self._keys[members], self._ticks)[0])
            runner.advance()
        self._ticks += np.uint64(1)
        return np.concatenate(actions, 1)

    def _hear(
        self, runner: StageRunner, members: slice, exchange: int, ages: NDArray[np.int8], sent: deque[Array]
    ) -> Array:
        """Fill each receiver's slots as a pilot does: its own message, then the others' by number."""
        receivers, agents = ages.shape[1:]
        row, sender = np.divmod(np.flatnonzero(ages != ABSENT), agents)
        copy, receiver = np.divmod(row, receivers)
        age, own = ages[copy, receiver, sender], receiver + members.start
        place = np.arange(len(row)) - row.searchsorted(row)
        slot = np.where(sender == own, 0, place + (sender < own))
        slots = int(place.max()) + 1
        messages, mask = runner.inbox(exchange, slots)
        mask[:] = MASKED
        mask[row, slot, self._membership[sender]] = 0
        for ticks_ago, then in enumerate(sent):
            pick = np.flatnonzero(age == ticks_ago)
            messages[row[pick], slot[pick]] = then[copy[pick], sender[pick]]
        return runner.hear(exchange, slots)
