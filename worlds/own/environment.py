"""One PettingZoo parallel environment, held to the contract that docs/own-world.md states."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from ...onboard.errors import CoveyError
from ..spaces import refuse_legacy_gym
from .team import Team, group_name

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
    def __init__(self, env: Any) -> None:
        _check_kind(env)
        self.env = env
        self.team = Team(self._find_groups(), env.observation_space, env.action_space)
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
                groups.setdefault(group_name(agent), []).append(agent)
        listed = [agent for members in groups.values() for agent in members]
        if not agents or not all(groups.values()) or sorted(listed, key=str) != sorted(agents, key=str):
            raise CoveyError(
                f"The environment's groups must hold each of possible_agents {agents} once, but are {dict(groups)}."
            )
        return {str(name): list(members) for name, members in groups.items()}

    def reset(self, seed: int) -> ResetResult:
        return ResetResult(*_checked(self.env.reset(seed=seed), "reset", ResetResult._fields))

    def step(self, actions: ByAgent) -> StepResult:
        return StepResult(*_checked(self.env.step(actions), "step", StepResult._fields))


def of_agent(by_agent: Any, agent: Any, source: str) -> Any:
    if not (type(by_agent) is dict or isinstance(by_agent, Mapping)) or agent not in by_agent:  # the first is faster
        raise CoveyError(f"{source} must be a dictionary by agent, and has nothing for {agent}.")
    return by_agent[agent]


def _check_kind(env: Any) -> None:
    if hasattr(env, "agent_iter"):
        raise CoveyError("The factory returns an AEC environment. Return its parallel_env().")
    if hasattr(env, "vmas_random_state"):
        raise CoveyError("The factory returns a VMAS environment, which Covey makes itself. Return its scenario.")
    for name in "possible_agents", "observation_space", "action_space", "reset", "step":
        if not hasattr(env, name):
            refuse_legacy_gym(env, "The environment")
            raise CoveyError(
                f"The factory returns a {type(env).__name__} with no {name}, not a PettingZoo or Gymnasium environment."
            )


def _checked(result: Any, call: str, names: tuple[str, ...]) -> tuple[ByAgent, ...]:
    is_whole = isinstance(result, tuple) and len(result) == len(names)
    if not (is_whole and all(isinstance(part, Mapping) for part in result)):
        raise CoveyError(f"{call}() must return dictionaries by agent: {', '.join(names)}. It gave {result!r:.80}.")
    return tuple(result)
