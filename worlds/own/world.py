"""Copies of a user's environment behind the world contract."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import msgspec
import numpy as np

from ...onboard.errors import CoveyError
from ...onboard.node.vehicle import MAX_COORDINATE
from ...onboard.policy.world_spec import HOLD, Group, WorldSpec
from ..contract import AgentStatus, Array, Flags, Floats, Scores, World, episode_random, is_over
from .environment import Environment, of_agent, users_code

TRIAL_STEPS = 100


class OwnWorld(World):
    threads = False

    def __init__(self, name: str, settings: Mapping[str, Any], factory: Callable[[], Any]) -> None:
        with users_code(name):
            self._factory = factory
            self._copies = [first := Environment(self._factory())]
        groups = []
        for group, members in first.groups.items():
            inputs, actions = first.sizes(members[0])
            groups.append(Group(group, len(members), (("observation", inputs),), actions))
        metric: Any = "given" if first.r_com is None else "euclidean"
        described = WorldSpec(
            name, dict(settings), tuple(groups), int(first.steps), first.r_com or 0, metric, MAX_COORDINATE
        )
        try:
            self.spec = msgspec.convert(msgspec.to_builtins(described), WorldSpec)
        except msgspec.ValidationError as error:
            raise CoveyError(f"{name} is past what a policy file holds: {error}.") from None
        self._actions = np.array([group.actions for group in groups])[self.spec.membership()]
        self._try_out()

    def _try_out(self) -> None:
        """Play the same episode in two copies, so that a fault shows before any long work."""
        self.reset(0, [0, 0])
        random = np.random.default_rng(0)
        for step in range(min(self.spec.steps, TRIAL_STEPS)):
            if not all(
                np.array_equal(*both) for both in (self._observation, self._reward, self._neighbours, *self._status)
            ):
                raise CoveyError(
                    f"{self.spec.name}: Two copies with the same seed and actions differ at step {step}. Each must "
                    "keep its own state, and draw only from a generator that reset(seed=...) seeds."
                )
            if is_over(self):
                break
            self.step((self._status.allowed * random.uniform(1, 2, self._status.allowed.shape[1:])).argmax(-1))

    def reset(self, seed: int, episodes: Sequence[int]) -> None:
        team = len(episodes), self.spec.agents
        self._observation = np.zeros((*team, max(group.inputs for group in self.spec.groups)), np.float32)
        self._positions, self._neighbours = np.zeros((*team, 2)), np.zeros((*team, team[1]), bool)
        allowed = np.tile(np.arange(self._actions.max()) < self._actions[:, None], (team[0], 1, 1))
        self._status = AgentStatus(np.zeros(team, bool), np.zeros(team, bool), allowed)
        self._reward, self._earned, self._steps = np.zeros(team, np.float32), np.zeros(team), np.zeros(team[0])
        with users_code(self.spec.name):
            self._copies += [Environment(self._factory()) for _ in range(team[0] - len(self._copies))]
            for copy, (its, episode) in enumerate(zip(self._copies, episodes, strict=False)):
                observations, infos = its.reset(int(episode_random(seed, episode).integers(1 << 31)))
                if not its.env.agents or not set(its.env.agents) <= its.numbers.keys():
                    raise CoveyError(f"After reset(), agents must be some of possible_agents, but is {its.env.agents}.")
                present = [its.numbers[name] for name in its.env.agents]
                self._status.active[copy, present] = True
                self._take_in(copy, present, observations, infos)
        self._started = self._status.active.copy()

    def step(self, actions: Array) -> Floats:
        """HOLD is an agent's first allowed action."""
        active, terminated, allowed = self._status
        actions = np.where(actions == HOLD, allowed.argmax(-1), actions)
        self._reward[:] = 0
        with users_code(self.spec.name):
            for copy in np.flatnonzero(active.any(1)).tolist():
                its, acting = self._copies[copy], np.flatnonzero(active[copy]).tolist()
                chosen = dict(zip(acting, actions[copy, acting].tolist(), strict=True))
                observations, rewards, terminations, truncations, infos = its.step(chosen)
                if late := set(its.env.agents) - {its.names[agent] for agent in acting}:
                    raise CoveyError(f"{late.pop()} joins in the middle of an episode. Agents may leave, but not join.")
                for agent in acting:
                    name = its.names[agent]
                    reward = of_agent(rewards, name, "The rewards of step()")
                    if np.size(reward) != 1 or not math.isfinite(np.float32(np.asarray(reward).item())):
                        raise CoveyError(f"The reward of {name} is {reward!r}. It must be one finite number.")
                    self._reward[copy, agent] = np.asarray(reward).item()
                    terminated[copy, agent] = of_agent(terminations, name, "The terminations of step()")
                    active[copy, agent] = name in its.env.agents and not (
                        terminated[copy, agent] or truncations.get(name)
                    )
                self._steps[copy] += 1
                self._take_in(copy, acting, observations, infos)
        self._earned += self._reward
        return self._reward

    def _take_in(self, copy: int, agents: list[int], observations: Mapping[Any, Any], infos: Mapping[Any, Any]) -> None:
        """One that has just finished may have no last observation, and then keeps the one before."""
        its, active = self._copies[copy], self._status.active[copy]
        for agent in agents:
            name, count = its.names[agent], self._actions[agent]
            if not active[agent] and name not in observations:
                continue
            observation = of_agent(observations, name, "The observations")
            mask = its.read(agent, observation, infos.get(name), self._observation[copy, agent])
            if mask is not None and active[agent] and (np.shape(mask) != (count,) or not np.any(mask)):
                raise CoveyError(
                    f"The action_mask of {name} is {mask!r}. It must allow one of {count} actions at least."
                )
            self._status.allowed[copy, agent, :count] = True if mask is None or not active[agent] else mask
        for agent in np.flatnonzero(~np.isfinite(self._observation[copy]).all(1))[:1]:
            raise CoveyError(f"The observation of {its.names[agent]} holds NaN or infinity.")
        its.locate(np.flatnonzero(active).tolist(), self._positions[copy], self._neighbours[copy])

    def observe(self) -> Floats:
        return self._observation

    def positions(self) -> Array:
        return self._positions

    def neighbours(self) -> Flags:
        return self._neighbours

    def agent_status(self) -> AgentStatus:
        return self._status

    def reward_parts(self) -> Floats:
        return self._reward[..., None]

    def scores(self) -> Scores:
        groups, membership = self.spec.groups, self.spec.membership()
        teams = {f"reward_{group.name}": membership == number for number, group in enumerate(groups) if len(groups) > 1}
        rewards = {
            name: self._earned[:, members].sum(1) / np.maximum(self._started[:, members].sum(1), 1)
            for name, members in ({"reward": membership >= 0} | teams).items()
        }
        return rewards | {"steps": self._steps.copy()}

    def scripted(self) -> Array:
        raise CoveyError(f"{self.spec.name} has no scripted baseline. Compare with `covey eval random`.")
