"""What the adapters of PettingZoo and VMAS share: the arrays that a world hands out, and the scores."""

from collections.abc import Mapping
from typing import Any

import msgspec
import numpy as np

from ...onboard.errors import CoveyError
from ...onboard.node.vehicle import MAX_COORDINATE
from ...onboard.policy.world_spec import HOLD, Group, WorldSpec
from ..actions import agent_slices, part_slices, split_actions
from ..contract import AgentStatus, Array, Flags, Floats, Scores, World, action_counts
from .team import Team


class Adapter(World):
    """A subclass calls `_allocate` in `reset`, fills the arrays, and calls `_check_arrays`, as it does in `step`."""

    thread_safe = False

    def __init__(
        self,
        name: str,
        settings: Mapping[str, Any],
        team: Team,
        steps: int,
        r_com: float | None,
        axes: int,
    ) -> None:
        """`r_com` is None if no range decides who hears whom. `axes` is a position's length, or 0 if there is none."""
        self._team = team
        self._r_com = r_com
        self._axes = axes
        spec = WorldSpec(
            name=name,
            settings=dict(settings),
            groups=team.describe_groups(),
            steps=steps,
            r_com=r_com or 0,
            metric="euclidean" if r_com is not None and axes == 2 else "given",  # a beacon carries only x and y
            top_speed=MAX_COORDINATE,
            has_positions=axes > 0,
        )
        try:
            self.spec = msgspec.convert(msgspec.to_builtins(spec), WorldSpec)
        except msgspec.ValidationError as error:
            raise CoveyError(f"{name} is past what a policy file holds: {error}.") from None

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
        scores = {"reward": self._mean_reward(slice(None))}
        if len(self.spec.groups) > 1:
            for members, group in zip(agent_slices(self.spec), self.spec.groups, strict=True):
                scores[f"reward_{group.name}"] = self._mean_reward(members)
        return scores | {"steps": self._steps.copy()}

    def scripted(self) -> Array:
        raise CoveyError(f"{self.spec.name} has no scripted baseline. Compare with `covey eval random`.")

    def _allocate(self, copies: int) -> None:
        agents = self.spec.agents
        inputs = max(group.inputs for group in self.spec.groups)
        counts = action_counts(self.spec)
        self._observation = np.zeros((copies, agents, inputs), np.float32)
        self._positions = np.zeros((copies, agents, max(2, self._axes)))
        self._neighbours = np.zeros((copies, agents, agents), bool)
        self._has_action = np.arange(counts.max()) < counts[:, None]
        self._status = AgentStatus(
            active=np.zeros((copies, agents), bool),
            terminated=np.zeros((copies, agents), bool),
            allowed=np.tile(self._has_action, (copies, 1, 1)),
        )
        self._started = np.zeros((copies, agents), bool)
        self._reward = np.zeros((copies, agents), np.float32)
        self._total_reward = np.zeros((copies, agents))
        self._steps = np.zeros(copies)

    def _actions_by_agent(self, actions: Array) -> list[Array]:
        """Each agent's actions [copies, ...] as its space has them. HOLD is the first allowed choice."""
        by_agent = []
        groups = zip(agent_slices(self.spec), self.spec.groups, split_actions(self.spec, actions), strict=True)
        for members, group, own in groups:
            if not group.continuous and (own == HOLD).any():
                own = np.where(own == HOLD, _first_allowed(group, self._status.allowed[:, members]), own)
            for place, space in enumerate(self._team.action_spaces[members]):
                by_agent.append(space.convert(own[:, place]))
        return by_agent

    def _check_arrays(self) -> None:
        names = self._team.names
        if not np.isfinite(self._reward).all():
            copy, agent = np.argwhere(~np.isfinite(self._reward))[0]
            raise bad_reward(names[agent], self._reward[copy, agent].item())
        if not np.isfinite(self._observation).all():
            agent = np.argwhere(~np.isfinite(self._observation))[0, 1]
            raise CoveyError(f"The observation of {names[agent]} holds NaN or infinity.")
        is_on_map = np.abs(self._positions) <= MAX_COORDINATE
        if not is_on_map.all():
            copy, agent, _ = np.argwhere(~is_on_map)[0]
            raise bad_position(names[agent], self._positions[copy, agent])

    def _update_links(self, linked: Flags | bool = True) -> None:
        """Link the active agents that are `linked` [copies, agents, agents] and, if there is a range, within it."""
        active = self._status.active
        self._neighbours[:] = linked & active[:, :, None] & active[:, None]
        if self._r_com is not None:
            distance = np.zeros(self._neighbours.shape)
            for along_axis in np.moveaxis(self._positions, -1, 0):
                np.hypot(distance, along_axis[:, :, None] - along_axis[:, None], out=distance)
            self._neighbours &= distance <= self._r_com
        self._neighbours |= np.eye(self.spec.agents, dtype=bool)

    def _mean_reward(self, members: slice) -> Array:
        """Each copy's total reward for the mean of those members that took part in its episode."""
        took_part = self._started[:, members].sum(1)
        return np.asarray(self._total_reward[:, members].sum(1) / np.maximum(took_part, 1))


def bad_reward(agent: Any, reward: Any) -> CoveyError:
    return CoveyError(f"The reward of {agent} is {reward!r}. A reward must be one finite number.")


def bad_position(agent: Any, position: Array) -> CoveyError:
    return CoveyError(
        f"The position of {agent} is {position.tolist()}. A position must be a finite (x, y) or (x, y, z), "
        "with no more axes than at the episode's start."
    )


def _first_allowed(group: Group, allowed: Flags) -> Array:
    """allowed [copies, agents, actions] -> an action for each agent."""
    parts = [allowed[..., part].argmax(-1) for part in part_slices(group)]
    return np.stack(parts, -1) if group.action_counts else np.asarray(parts[0])
