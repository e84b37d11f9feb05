"""A VMAS scenario behind the world contract.

In one of VMAS's batches an episode depends on the others: they share random draws, and even whether a near miss counts
as a collision. Training does not mind. For `eval` and `hil` to agree, each of their episodes has a simulator to itself.
"""

from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np

from ...onboard.policy.world_fit import brought_range, check_fit
from ...onboard.policy.world_spec import WorldSpec
from ..contract import Array, Floats, episode_seed
from ..factory import users_code
from ..own.adapter import Adapter
from ..own.team import Team, group_name
from .simulator import Recipe, Simulator

PROBES = 8
"""So many batches of so many copies show whether a scenario draws anything once for a whole batch."""
INDEPENDENT_BATCHES = 12
"""Training splits a round of such a scenario into this many batches, or it would see one goal at a time."""


class VmasWorld(Adapter):
    def __init__(self, name: str, recipe: Recipe, trained: WorldSpec | None = None) -> None:
        """See `make_world` for `trained`."""
        self._recipe = recipe
        r_com = recipe.vmas.r_com
        with users_code(name):
            first = Simulator(recipe, copies=1, seed=0)
            team = Team(_find_groups(first), first.observation_space, first.action_space)
            team.arrange(trained.groups if trained else ())
            if r_com is None:
                r_com = brought_range(trained)
            super().__init__(name, recipe.settings, team, recipe.vmas.max_steps, r_com, axes=2)
        if trained:
            check_fit(trained, self.spec)

    def reset(self, seed: int, episodes: Sequence[int]) -> None:
        self._start(seed, [[episode] for episode in episodes])

    def reset_as_batch(self, seed: int, episodes: Sequence[int]) -> None:
        batches = min(INDEPENDENT_BATCHES, len(episodes)) if self._shares_draws else 1
        self._start(seed, [batch.tolist() for batch in np.array_split(episodes, batches)])

    def step(self, actions: Array) -> Floats:
        """A copy that is done stays in its batch, but nothing more is read from it."""
        names = self._team.names
        by_agent = dict(zip(names, self._actions_by_agent(actions), strict=True))
        self._reward[:] = 0
        with users_code(self.spec.name):
            for simulator, copies, running in self._running_simulators():
                rewards, done = simulator.step({name: own[copies] for name, own in by_agent.items()})
                self._reward[copies][running] = np.stack([rewards[name] for name in names], 1)[running]
                self._read(simulator, copies, running)
                self._steps[copies] += running
                self._status.terminated[copies][running & done] = True
            self._status.active[:] = ~self._status.terminated
            self._check_arrays()
        self._update_links()
        self._total_reward += self._reward
        return self._reward

    def _start(self, seed: int, batches: list[list[int]]) -> None:
        """Each batch gets a new simulator, so nothing carries over from an earlier episode."""
        self._allocate(sum(map(len, batches)))
        self._status.active[:] = True
        self._started[:] = True
        with users_code(self.spec.name):
            self._simulators = [Simulator(self._recipe, len(batch), episode_seed(seed, batch[0])) for batch in batches]
            for simulator, copies, running in self._running_simulators():
                self._read(simulator, copies, running)
            self._check_arrays()
        self._update_links()

    def _running_simulators(self) -> Iterator[tuple[Simulator, slice, Array]]:
        """Each simulator that is not done, with its place among the copies, and which of those are running."""
        start = 0
        for simulator in self._simulators:
            copies = slice(start, start + simulator.copies)
            start = copies.stop
            running = self._status.active[copies, 0].copy()
            if running.any():
                yield simulator, copies, running

    def _read(self, simulator: Simulator, copies: slice, running: Array) -> None:
        positions = simulator.positions()
        where = running[:, None]
        for agent, name in enumerate(self._team.names):
            observation = self._flat_observation(simulator, agent)
            np.copyto(self._observation[copies, agent, : observation.shape[1]], observation, where=where)
            np.copyto(self._positions[copies, agent], positions[name], where=where)

    def _flat_observation(self, simulator: Simulator, agent: int) -> Array:
        name = self._team.names[agent]
        return np.concatenate(
            [simulator.observation(name, part.path) for part in self._team.flatteners[agent].parts], 1
        )

    @cached_property
    def _shares_draws(self) -> bool:
        """Whether some input is the same throughout each batch, yet differs between them, as MPE's goals do."""
        starts = []
        with users_code(self.spec.name):
            for seed in range(PROBES):
                simulator = Simulator(self._recipe, PROBES, seed)
                by_agent = [self._flat_observation(simulator, agent) for agent in range(self.spec.agents)]
                starts.append(np.concatenate(by_agent, 1))
        inputs = np.stack(starts)
        same_within_batches = (inputs == inputs[:, :1]).all((0, 1))
        same_throughout = (inputs == inputs[0, 0]).all((0, 1))
        return bool((same_within_batches & ~same_throughout).any())


def _find_groups(simulator: Simulator) -> dict[str, list[str]]:
    """Agents are grouped by name, as a PettingZoo environment's are. One whose spaces differ starts a group."""
    groups: dict[str, list[str]] = {}
    names_by_kind: dict[tuple[str, str, str], str] = {}
    for agent in simulator.names:
        name = group_name(agent)
        kind = name, repr(simulator.observation_space(agent)), repr(simulator.action_space(agent))
        name = names_by_kind.setdefault(kind, agent if name in groups else name)
        groups.setdefault(name, []).append(agent)
    return groups
