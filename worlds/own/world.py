"""Copies of a user's PettingZoo environment behind the world contract.

Training waits for this loop, so whatever can be done for all copies at once is left to `Adapter`.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from ...onboard.errors import CoveyError
from ...onboard.policy.world_spec import Group
from ..contract import Array, Floats, episode_seed
from ..factory import users_code
from ..spaces import MASK_KEY
from .adapter import Adapter, bad_reward
from .environment import ByAgent, Environment, StepResult, of_agent
from .links import Links, check_both_ways


class OwnWorld(Adapter):
    def __init__(
        self,
        name: str,
        settings: Mapping[str, Any],
        make_env: Callable[[], Any],
        like: tuple[Group, ...] = (),
        r_com: float | None = None,
    ) -> None:
        """Observation keys are ordered as in the groups `like`. `r_com` replaces the environment's own range."""
        self._make_env = make_env
        with users_code(name):
            first = Environment(make_env())
            first.team.arrange(like)
            links = Links(first, r_com)
            super().__init__(name, settings, first.team, first.steps, links.r_com, links.count_axes())
        self._environments = [first]
        self._links = [links]

    def reset(self, seed: int, episodes: Sequence[int]) -> None:
        self._allocate(len(episodes))
        self._named = np.ones_like(self._neighbours)
        """Whom each agent names as its neighbours. Where a range decides, that is everyone."""
        self._present: list[list[int]] = []
        """Each copy's active agents."""
        with users_code(self.spec.name):
            while len(self._environments) < len(episodes):
                self._add_copy()
            for copy, episode in enumerate(episodes):
                self._reset_copy(copy, episode_seed(seed, episode))
            self._finish_reading()
        self._started[:] = self._status.active
        self._starters = list(self._present)

    def step(self, actions: Array) -> Floats:
        by_agent = [own.tolist() if own.ndim == 1 else own for own in self._actions_by_agent(actions)]
        names = self._team.names
        self._reward[:] = 0
        self._status.allowed[:] = self._has_action
        self._steps += self._status.active.any(1)
        with users_code(self.spec.name), np.errstate(over="ignore"):  # a reward past fp32's range is refused below
            for copy, acting in enumerate(self._present):
                if not acting:
                    continue
                result = self._environments[copy].step({names[agent]: by_agent[agent][copy] for agent in acting})
                self._read_rewards(copy, acting, result.rewards)
                self._read_endings(copy, acting, result)
                self._read_observations(copy, acting, result.observations, result.infos)
            self._finish_reading()
        self._total_reward += self._reward
        return self._reward

    def _add_copy(self) -> None:
        environment = Environment(self._make_env())
        environment.team.arrange(self.spec.groups)
        self._environments.append(environment)
        self._links.append(Links(environment, self._r_com))

    def _reset_copy(self, copy: int, seed: int) -> None:
        environment = self._environments[copy]
        result = environment.reset(seed)
        names = environment.env.agents
        if not names or not set(names) <= self._team.numbers.keys():
            raise CoveyError(f"After reset(), agents must be some of possible_agents, but is {names}.")
        present = sorted({self._team.numbers[name] for name in names})
        self._present.append(present)
        self._status.active[copy, present] = True
        self._read_observations(copy, present, result.observations, result.infos)

    def _read_rewards(self, copy: int, acting: list[int], rewards: ByAgent) -> None:
        """An agent that has left may still be paid, as by a bonus for the whole team."""
        names = self._team.names
        row = self._reward[copy]
        for agent in self._starters[copy]:
            name = names[agent]
            if name in rewards:
                reward = rewards[name]
                row[agent] = reward if isinstance(reward, float | int) else _one_number(name, reward)
            elif agent in acting:
                of_agent(rewards, name, "The rewards of step()")

    def _read_endings(self, copy: int, acting: list[int], result: StepResult) -> None:
        names = self._team.names
        listed = set(self._environments[copy].env.agents)
        staying = []
        for agent in acting:
            name = names[agent]
            terminated = of_agent(result.terminations, name, "The terminations of step()")
            if terminated or result.truncations.get(name) or name not in listed:
                self._status.terminated[copy, agent] = terminated
                self._status.active[copy, agent] = False
            else:
                staying.append(agent)
            listed.discard(name)
        self._present[copy] = staying
        if listed:
            raise CoveyError(
                f"{min(listed, key=str)} joins in the middle of an episode, or stays in agents after its end "
                f"(step {self._steps[copy]:.0f}). Agents may leave, but not join."
            )

    def _read_observations(self, copy: int, agents: list[int], observations: ByAgent, infos: ByAgent) -> None:
        """An agent that has just finished may have no last observation, and then keeps the one before."""
        team = self._environments[copy].team
        active = self._status.active[copy].tolist()
        rows = self._observation[copy]
        for agent in agents:
            name = team.names[agent]
            if not active[agent] and name not in observations:
                continue
            observation = of_agent(observations, name, "The observations")
            team.flatteners[agent].flatten(observation, rows[agent])
            mask = _action_mask(observation, infos.get(name)) if active[agent] else None
            if mask is not None:
                allowed = team.action_spaces[agent].flatten_mask(mask)
                self._status.allowed[copy, agent, : len(allowed)] = allowed
        self._links[copy].read_positions(self._present[copy], self._positions[copy])
        self._links[copy].read_neighbours(self._present[copy], self._named[copy])

    def _finish_reading(self) -> None:
        self._check_arrays()
        self._update_links(self._named)
        if self._r_com is None:
            check_both_ways(self._neighbours, self._team.names)


def _one_number(agent: Any, reward: Any) -> float:
    as_array = np.asarray(reward)
    if as_array.size != 1 or as_array.dtype.kind not in "biuf":
        raise bad_reward(agent, reward)
    return float(as_array.item())


def _action_mask(observation: Any, info: Any) -> Any:
    """The mask in the observation, or else the one in the info, or else None."""
    for source in observation, info:
        if isinstance(source, Mapping) and MASK_KEY in source:
            return source[MASK_KEY]
    return None
