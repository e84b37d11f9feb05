"""The agents of a user's environment: their groups, their order and their spaces."""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from ...onboard.errors import CoveyError
from ...onboard.policy.world_fit import describe_actions, describe_parts
from ...onboard.policy.world_spec import Group
from ..spaces import ActionSpace, Flattener


class Team:
    """Checks the agents' spaces, and numbers the agents group by group."""

    def __init__(
        self,
        members: Mapping[str, Sequence[Any]],
        observation_space: Callable[[Any], Any],
        action_space: Callable[[Any], Any],
    ) -> None:
        """`members` has the names of each group's agents. The two functions take an agent's name."""
        self._members = members
        self.names = [agent for agents in members.values() for agent in agents]
        self.numbers = {agent: number for number, agent in enumerate(self.names)}
        self.action_spaces = [ActionSpace(action_space(agent), agent) for agent in self.names]
        self.flatteners = [Flattener(observation_space(agent), agent, without_mask=True) for agent in self.names]

    def arrange(self, like: tuple[Group, ...]) -> None:
        """Order each agent's observation keys as its group has them in `like`."""
        for members, group in zip(self._members.values(), like, strict=False):
            for agent in members:
                self.flatteners[self.numbers[agent]].arrange([key for key, _ in group.observation])

    def describe_groups(self) -> tuple[Group, ...]:
        """Each group as its first agent has it. The group's other agents take that agent's order of keys."""
        groups = tuple(self._describe(name, members[0]) for name, members in self._members.items())
        self.arrange(groups)
        for group in groups:
            first, *others = self._members[group.name]
            for agent in others:
                _check_alike(group, first, self._describe(group.name, agent), agent)
        return groups

    def _describe(self, group: str, agent: Any) -> Group:
        number = self.numbers[agent]
        return self.action_spaces[number].describe(group, len(self._members[group]), self.flatteners[number])


def group_name(agent: Any) -> str:
    """By default, `scout_0` and `scout_1` are the group `scout`."""
    return re.sub(r"[\W_]*\d+$", "", str(agent)) or "agent"


def _check_alike(first: Group, first_agent: Any, other: Group, other_agent: Any) -> None:
    """Each of these two describes a group as one of its agents has it."""
    if first == other:
        return
    if (first.inputs, first.actions) != (other.inputs, other.actions):
        need = "one size of observation and of actions"
        found = [f"{group.inputs} and {group.actions}" for group in (first, other)]
    elif describe_actions(first) != describe_actions(other):
        need = "one kind of action"
        found = [describe_actions(group) for group in (first, other)]
    elif first.action_starts != other.action_starts:
        need = "one first action"
        found = [f"start={', '.join(map(str, group.action_starts)) or 0}" for group in (first, other)]
    else:
        need = "one layout of observation"
        found = [", ".join(describe_parts(group)) for group in (first, other)]
    raise CoveyError(
        f"The group {first.name} shares weights, so it needs {need}, but {first_agent} has {found[0]} and "
        f"{other_agent} has {found[1]}. Set env.groups to part them."
    )
