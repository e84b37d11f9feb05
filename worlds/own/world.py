"""Copies of a user's PettingZoo environment behind the world contract."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import msgspec
import numpy as np

from ...onboard.errors import CoveyError
from ...onboard.node.vehicle import MAX_COORDINATE
from ...onboard.policy.world_spec import HOLD, Group, WorldSpec
from ..contract import AgentStatus, Array, Flags, Floats, Scores, World, action_counts, episode_seed
from ..factory import users_code
from ..spaces import MASK_KEY
from .environment import ByAgent, Environment, StepResult, of_agent
from .links import Links


class OwnWorld(World):
    thread_safe = False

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
        self._r_com = r_com
        self._environments: list[Environment] = []
        self._links: list[Links] = []
        with users_code(name):
            self._add_copy(like)
            groups = self._environments[0].describe_groups()
        links = self._links[0]
        spec = WorldSpec(
            name=name,
            settings=dict(settings),
            groups=groups,
            steps=self._environments[0].steps,
            r_com=links.r_com or 0,
            metric="given" if links.r_com is None else "euclidean",
            top_speed=MAX_COORDINATE,
            has_positions=links.has_positions,
        )
        try:
            self.spec = msgspec.convert(msgspec.to_builtins(spec), WorldSpec)
        except msgspec.ValidationError as error:
            raise CoveyError(f"{name} is past what a policy file holds: {error}.") from None
        self._action_counts = action_counts(self.spec)

    def _add_copy(self, like: tuple[Group, ...]) -> None:
        environment = Environment(self._make_env())
        environment.arrange(like)
        self._environments.append(environment)
        self._links.append(Links(environment, self._r_com))

    def _allocate(self, copies: int) -> None:
        agents = self.spec.agents
        inputs = max(group.inputs for group in self.spec.groups)
        self._observation = np.zeros((copies, agents, inputs), np.float32)
        self._positions = np.zeros((copies, agents, 2))
        self._neighbours = np.zeros((copies, agents, agents), bool)
        has_action = np.arange(self._action_counts.max()) < self._action_counts[:, None]
        self._status = AgentStatus(
            active=np.zeros((copies, agents), bool),
            terminated=np.zeros((copies, agents), bool),
            allowed=np.tile(has_action, (copies, 1, 1)),
        )
        self._reward = np.zeros((copies, agents), np.float32)
        self._total_reward = np.zeros((copies, agents))
        self._steps = np.zeros(copies)

    def reset(self, seed: int, episodes: Sequence[int]) -> None:
        self._allocate(len(episodes))
        with users_code(self.spec.name):
            while len(self._environments) < len(episodes):
                self._add_copy(self.spec.groups)
            for copy, episode in enumerate(episodes):
                self._reset_copy(copy, episode_seed(seed, episode))
        self._started = self._status.active.copy()

    def _reset_copy(self, copy: int, seed: int) -> None:
        environment = self._environments[copy]
        result = environment.reset(seed)
        names = environment.env.agents
        if not names or not set(names) <= environment.numbers.keys():
            raise CoveyError(f"After reset(), agents must be some of possible_agents, but is {names}.")
        present = [environment.numbers[name] for name in names]
        self._status.active[copy, present] = True
        self._read_observations(copy, present, result.observations, result.infos)

    def step(self, actions: Array) -> Floats:
        """HOLD is an agent's first allowed action."""
        actions = np.where(actions == HOLD, self._status.allowed.argmax(-1), actions)
        self._reward[:] = 0
        with users_code(self.spec.name):
            for copy in np.flatnonzero(self._status.active.any(1)).tolist():
                acting = np.flatnonzero(self._status.active[copy]).tolist()
                result = self._environments[copy].step(dict(zip(acting, actions[copy, acting].tolist(), strict=True)))
                self._check_nobody_joins(copy, acting)
                self._read_rewards(copy, result.rewards)
                self._read_endings(copy, acting, result)
                self._read_observations(copy, acting, result.observations, result.infos)
                self._steps[copy] += 1
        self._total_reward += self._reward
        return self._reward

    def _check_nobody_joins(self, copy: int, acting: list[int]) -> None:
        environment = self._environments[copy]
        joined = set(environment.env.agents) - {environment.names[agent] for agent in acting}
        if joined:
            raise CoveyError(
                f"{min(joined, key=str)} joins in the middle of an episode, or stays in agents after its end "
                f"(step {self._steps[copy] + 1:.0f}). Agents may leave, but not join."
            )

    def _read_rewards(self, copy: int, rewards: ByAgent) -> None:
        """An agent that has left may still be paid, as by a bonus for the whole team."""
        active = self._status.active[copy]
        for agent in np.flatnonzero(self._started[copy]).tolist():
            name = self._environments[copy].names[agent]
            reward = of_agent(rewards, name, "The rewards of step()") if active[agent] else rewards.get(name, 0)
            if np.size(reward) != 1 or not math.isfinite(value := np.float32(np.asarray(reward).item())):
                raise CoveyError(f"The reward of {name} is {reward!r}. A reward must be one finite number.")
            self._reward[copy, agent] = value

    def _read_endings(self, copy: int, acting: list[int], result: StepResult) -> None:
        environment = self._environments[copy]
        for agent in acting:
            name = environment.names[agent]
            terminated = of_agent(result.terminations, name, "The terminations of step()")
            has_ended = terminated or result.truncations.get(name) or name not in environment.env.agents
            self._status.terminated[copy, agent] = terminated
            self._status.active[copy, agent] = not has_ended

    def _read_observations(self, copy: int, agents: list[int], observations: ByAgent, infos: ByAgent) -> None:
        """An agent that has just finished may have no last observation, and then keeps the one before."""
        environment = self._environments[copy]
        active = self._status.active[copy]
        for agent in agents:
            name = environment.names[agent]
            if not active[agent] and name not in observations:
                continue
            observation = of_agent(observations, name, "The observations")
            environment.flatteners[agent].flatten(observation, self._observation[copy, agent])
            mask = _action_mask(observation, infos.get(name)) if active[agent] else None
            count = self._action_counts[agent]
            if mask is not None and (np.shape(mask) != (count,) or not np.any(mask)):
                raise CoveyError(
                    f"The action_mask of {name} is {mask!r}. The mask must allow one of {count} actions at least."
                )
            self._status.allowed[copy, agent, :count] = True if mask is None else mask
        is_finite = np.isfinite(self._observation[copy]).all(1)
        if not is_finite.all():
            raise CoveyError(f"The observation of {environment.names[is_finite.argmin()]} holds NaN or infinity.")
        self._links[copy].update(np.flatnonzero(active).tolist(), self._positions[copy], self._neighbours[copy])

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
        membership = self.spec.membership()
        scores = {"reward": self._mean_reward(np.ones(self.spec.agents, bool))}
        if len(self.spec.groups) > 1:
            for number, group in enumerate(self.spec.groups):
                scores[f"reward_{group.name}"] = self._mean_reward(membership == number)
        return scores | {"steps": self._steps.copy()}

    def scripted(self) -> Array:
        raise CoveyError(f"{self.spec.name} has no scripted baseline. Compare with `covey eval random`.")

    def _mean_reward(self, members: Flags) -> Array:
        """Each copy's total reward for the mean of those members that took part in its episode."""
        took_part = self._started[:, members].sum(1)
        return np.asarray(self._total_reward[:, members].sum(1) / np.maximum(took_part, 1))


def _action_mask(observation: Any, info: Any) -> Any:
    """The mask in the observation, or else the one in the info, or else None."""
    for source in observation, info:
        if isinstance(source, Mapping) and MASK_KEY in source:
            return source[MASK_KEY]
    return None
