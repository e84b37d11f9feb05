"""Copies of a single-agent task behind the world contract."""

import contextlib
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from ...onboard.errors import CoveyError
from ...onboard.policy.world_spec import Group, WorldSpec
from ..actions import action_size
from ..contract import AgentStatus, Array, Flags, Floats, Scores, World, episode_seed


class Outcome(NamedTuple):
    """What one step of a task gives."""

    observation: Array
    reward: float
    terminated: bool
    truncated: bool
    shaping: Mapping[str, float]
    goal: bool | None = None
    """Whether the goal has been reached, in a task that has one."""


class SingleAgentTask(Protocol):
    group: Group
    steps: int
    stretches_actions: bool

    def reset(self, seed: int) -> Array: ...

    def step(self, action: Array) -> Outcome:
        """Each dimension of a continuous action is in [−1, 1]."""


class TaskWorld(World):
    thread_safe = False

    def __init__(
        self,
        name: str,
        settings: Mapping[str, Any],
        make_task: Callable[[], SingleAgentTask],
        guard: Callable[[], contextlib.AbstractContextManager[None]] = contextlib.nullcontext,
    ) -> None:
        """`guard` surrounds each use of a task."""
        self._make_task = make_task
        self._guard = guard
        with guard():
            task = make_task()
            last = _last_outcome(task)
        self._tasks = [task]
        self.spec = WorldSpec(
            name, dict(settings), (task.group,), task.steps, r_com=0, metric="given", top_speed=1, has_positions=False
        )
        self.stretches_actions = task.stretches_actions
        self.shaping_names = tuple(last.shaping)
        self._has_goal = last.goal is not None

    def reset(self, seed: int, episodes: Sequence[int]) -> None:
        copies = len(episodes)
        group = self.spec.groups[0]
        self._observation = np.zeros((copies, 1, group.inputs), np.float32)
        self._rewards = np.zeros((copies, 1, 1 + len(self.shaping_names)), np.float32)
        """The task's own reward, then the shaping terms."""
        self._status = AgentStatus(
            active=np.ones((copies, 1), bool),
            terminated=np.zeros((copies, 1), bool),
            allowed=np.ones((copies, 1, group.actions), bool),
        )
        self._totals = {"reward": np.zeros(copies), "steps": np.zeros(copies)}
        if self._has_goal:
            self._totals["goal"] = np.zeros(copies)
        with self._guard():
            while len(self._tasks) < copies:
                self._tasks.append(self._make_task())
            for copy, episode in enumerate(episodes):
                self._observation[copy] = self._tasks[copy].reset(episode_seed(seed, episode))

    def step(self, actions: Array) -> Floats:
        self._rewards[:] = 0
        with self._guard():
            for copy in self._status.active.nonzero()[0].tolist():
                self._store(copy, self._tasks[copy].step(actions[copy, 0]))
        return self._rewards[..., 0]

    def _store(self, copy: int, outcome: Outcome) -> None:
        if outcome.shaping.keys() != set(self.shaping_names):
            raise CoveyError(f"The task's shaping had {list(self.shaping_names)}, and now has {list(outcome.shaping)}.")
        rewards = [outcome.reward, *(outcome.shaping[name] for name in self.shaping_names)]
        if not math.isfinite(sum(rewards) + outcome.observation.sum()):
            raise CoveyError(f"The task's observation or its rewards {rewards} hold NaN or infinity.")
        self._observation[copy] = outcome.observation
        self._rewards[copy] = rewards
        self._status.terminated[copy] = outcome.terminated
        self._status.active[copy] = not (outcome.terminated or outcome.truncated)
        self._totals["reward"][copy] += outcome.reward
        self._totals["steps"][copy] += 1
        if self._has_goal and outcome.goal:
            self._totals["goal"][copy] = 1

    def observe(self) -> Floats:
        return self._observation

    def positions(self) -> Array:
        return np.zeros((len(self._observation), 1, 2))

    def neighbours(self) -> Flags:
        return np.ones((len(self._observation), 1, 1), bool)

    def agent_status(self) -> AgentStatus:
        return self._status

    def reward_parts(self) -> Floats:
        return self._rewards[..., :1]

    def shaping(self) -> Floats:
        return self._rewards[..., 1:]

    def scores(self) -> Scores:
        return {name: values.copy() for name, values in self._totals.items()}

    def scripted(self) -> Array:
        raise CoveyError(f"{self.spec.name} has no scripted baseline. Compare with `covey eval random`.")


def _last_outcome(task: SingleAgentTask) -> Outcome:
    """Play a whole episode with the action zero, because some tasks report on their goal only at the end."""
    zero = np.zeros(action_size(task.group) if task.group.has_vector_action else ())
    task.reset(0)
    for _ in range(task.steps):
        outcome = task.step(zero)
        if outcome.terminated or outcome.truncated:
            break
    return outcome
