"""One PettingZoo parallel environment, held to the contract that docs/own-world.md states."""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from ...onboard.errors import CoveyError
from ...onboard.policy.world_fit import describe_parts
from ...onboard.policy.world_spec import Group
from ..spaces import Flattener, action_starts, refuse_legacy_gym

LARGEST_NUMBER = 1 << 20
"""The most that `max_cycles` or `r_com` may be."""

ByAgent = Mapping[Any, Any]


class ResetResult(NamedTuple):
    observations: ByAgent
    infos: ByAgent


class StepResult(NamedTuple):
    observations: ByAgent
    rewards: ByAgent
    terminations: ByAgent
    truncations: ByAgent
    infos: ByAgent


class Environment:
    """Checks the environment's spaces and groups, and numbers its agents group by group."""

    def __init__(self, env: Any) -> None:
        _check_kind(env)
        self.env = env
        self.members = self._find_groups()
        """The names of each group's agents."""
        self.names = [agent for members in self.members.values() for agent in members]
        self.numbers = {agent: number for number, agent in enumerate(self.names)}
        self._action_spaces = [_discrete(env.action_space(agent), agent) for agent in self.names]
        self.flatteners = [Flattener(env.observation_space(agent), agent, without_mask=True) for agent in self.names]
        self.steps = int(self.number("max_cycles", "the most steps that an episode has", least=1))

    def attribute(self, name: str) -> Any:
        """The environment's attribute, or None. PettingZoo's wrappers do not all pass an attribute through."""
        unwrapped = getattr(self.env, "unwrapped", None)
        return getattr(self.env, name, getattr(unwrapped, name, None))

    def number(self, name: str, meaning: str, least: float = 0) -> float:
        value = self.attribute(name)
        if not (isinstance(value, int | float | np.number) and least <= value <= LARGEST_NUMBER):
            raise CoveyError(
                f"The environment's {name} is {value!r}. Set env.{name} to {meaning}, "
                f"from {least} to {LARGEST_NUMBER:,}."
            )
        return float(value)

    def _find_groups(self) -> dict[str, list[Any]]:
        agents = list(self.env.possible_agents)
        groups = self.attribute("groups")
        if not isinstance(groups, Mapping):
            groups = {}
            for agent in agents:
                without_number = re.sub(r"[\W_]*\d+$", "", str(agent))
                groups.setdefault(without_number or "agent", []).append(agent)
        listed = [agent for members in groups.values() for agent in members]
        if not agents or not all(groups.values()) or sorted(listed, key=str) != sorted(agents, key=str):
            raise CoveyError(
                f"The environment's groups must hold each of possible_agents {agents} once, but are {dict(groups)}."
            )
        return {str(name): list(members) for name, members in groups.items()}

    def arrange(self, like: tuple[Group, ...]) -> None:
        """Order each agent's observation keys as its group has them in `like`."""
        for members, group in zip(self.members.values(), like, strict=False):
            for agent in members:
                self.flatteners[self.numbers[agent]].arrange([key for key, _ in group.observation])

    def describe_groups(self) -> tuple[Group, ...]:
        """Each group as its first agent has it. The group's other agents take that agent's order of keys."""
        groups = tuple(self._describe(name, members[0]) for name, members in self.members.items())
        self.arrange(groups)
        for group in groups:
            first, *others = self.members[group.name]
            for agent in others:
                _check_alike(group, first, self._describe(group.name, agent), agent)
        return groups

    def _describe(self, group: str, agent: Any) -> Group:
        flattener = self.flatteners[self.numbers[agent]]
        actions = self._action_spaces[self.numbers[agent]]
        return Group(
            name=group,
            agents=len(self.members[group]),
            observation=flattener.layout,
            observation_spaces=flattener.kinds,
            actions=int(actions.n),
            action_starts=action_starts(actions),
        )

    def reset(self, seed: int) -> ResetResult:
        return ResetResult(*_checked(self.env.reset(seed=seed), "reset", ResetResult._fields))

    def step(self, actions: Mapping[int, int]) -> StepResult:
        """`actions` has each acting agent's number and its action, counted from 0."""
        named = {self.names[agent]: int(self._action_spaces[agent].start) + action for agent, action in actions.items()}
        return StepResult(*_checked(self.env.step(named), "step", StepResult._fields))


def of_agent(by_agent: Any, agent: Any, source: str) -> Any:
    if not isinstance(by_agent, Mapping) or agent not in by_agent:
        raise CoveyError(f"{source} must be a dictionary by agent, and has nothing for {agent}.")
    return by_agent[agent]


def _check_kind(env: Any) -> None:
    if hasattr(env, "agent_iter"):
        raise CoveyError("The factory returns an AEC environment. Return its parallel_env().")
    for name in "possible_agents", "observation_space", "action_space", "reset", "step":
        if not hasattr(env, name):
            refuse_legacy_gym(env, "The environment")
            raise CoveyError(
                f"The factory returns a {type(env).__name__} with no {name}, not a PettingZoo or Gymnasium environment."
            )


def _discrete(space: Any, agent: Any) -> "spaces.Discrete[np.int64]":
    refuse_legacy_gym(space, f"The action space of {agent}")
    if not isinstance(space, spaces.Discrete):
        raise CoveyError(f"{agent} has the actions {space}. A swarm's must be Discrete.")
    return space


def _check_alike(first: Group, first_agent: Any, other: Group, other_agent: Any) -> None:
    """Each of these two describes a group as one of its agents has it."""
    if first == other:
        return
    if (first.inputs, first.actions) != (other.inputs, other.actions):
        need = "one size of observation and of actions"
        found = [f"{group.inputs} and {group.actions}" for group in (first, other)]
    elif first.action_starts != other.action_starts:
        need = "one first action"
        found = [f"start={sum(group.action_starts)}" for group in (first, other)]
    else:
        need = "one layout of observation"
        found = [", ".join(describe_parts(group)) for group in (first, other)]
    raise CoveyError(
        f"The group {first.name} shares weights, so it needs {need}, but {first_agent} has {found[0]} and "
        f"{other_agent} has {found[1]}. Set env.groups to part them."
    )


def _checked(result: Any, call: str, names: tuple[str, ...]) -> tuple[ByAgent, ...]:
    is_whole = isinstance(result, tuple) and len(result) == len(names)
    if not (is_whole and all(isinstance(part, Mapping) for part in result)):
        raise CoveyError(f"{call}() must return dictionaries by agent: {', '.join(names)}. It gave {result!r:.80}.")
    return tuple(result)
