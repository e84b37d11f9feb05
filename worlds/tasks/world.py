"""Copies of a task behind the world contract."""

import contextlib
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from ...onboard.errors import CoveyError
from ...onboard.policy.world_spec import Group, WorldSpec
from ..contract import AgentStatus, Array, Flags, Floats, Scores, World, episode_random


class Outcome(NamedTuple):
    observation: Array
    reward: float
    terminated: bool
    truncated: bool
    shaping: Mapping[str, float]
    goal: bool | None = None
    """Whether it has been reached, in a task that has one."""


class Task(Protocol):
    group: Group
    steps: int

    def reset(self, seed: int) -> Array: ...

    def step(self, action: Array) -> Outcome:
        """Each dimension of a continuous action is in [−1, 1]."""


class TaskWorld(World):
    threads = False

    def __init__(
        self,
        name: str,
        settings: Mapping[str, Any],
        make: Callable[[], Task],
        guard: Callable[[], contextlib.AbstractContextManager[None]] = contextlib.nullcontext,
    ) -> None:
        """`guard` surrounds each use of a task."""
        self._make, self._guard = make, guard
        with guard():
            self._tasks = [task := make()]
            task.reset(0)
            for _ in range(task.steps):  # a whole episode, since some speak of their goal only at the end
                last = task.step(np.zeros(task.group.actions if task.group.continuous else ()))
                if last.terminated or last.truncated:
                    break
        self.spec = WorldSpec(name, dict(settings), (task.group,), task.steps, 0, "given", 1)
        self.shaping_names, self._has_goal = tuple(last.shaping), last.goal is not None

    def reset(self, seed: int, episodes: Sequence[int]) -> None:
        copies, group = len(episodes), self.spec.groups[0]
        self._observation = np.zeros((copies, 1, group.inputs), np.float32)
        self._rewards = np.zeros((copies, 1, 1 + len(self.shaping_names)), np.float32)
        self._status = AgentStatus(
            np.ones((copies, 1), bool), np.zeros((copies, 1), bool), np.ones((copies, 1, group.actions), bool)
        )
        self._totals = {name: np.zeros(copies) for name in ("reward", "steps", "goal")[: 2 + self._has_goal]}
        with self._guard():
            self._tasks += [self._make() for _ in range(copies - len(self._tasks))]
            for copy, episode in enumerate(episodes):
                self._observation[copy] = self._tasks[copy].reset(int(episode_random(seed, episode).integers(1 << 31)))

    def step(self, actions: Array) -> Floats:
        (active, terminated, _), totals = self._status, self._totals
        self._rewards[:] = 0
        with self._guard():
            for copy in active.nonzero()[0].tolist():
                outcome = self._tasks[copy].step(actions[copy, 0])
                if outcome.shaping.keys() != set(self.shaping_names):
                    raise CoveyError(
                        f"Its shaping had {list(self.shaping_names)}, and now has {list(outcome.shaping)}."
                    )
                rewards = [outcome.reward, *(outcome.shaping[name] for name in self.shaping_names)]
                if not math.isfinite(sum(rewards) + outcome.observation.sum()):
                    raise CoveyError(f"Its observation or its rewards {rewards} hold NaN or infinity.")
                self._observation[copy], self._rewards[copy] = outcome.observation, rewards
                terminated[copy], active[copy] = outcome.terminated, not (outcome.terminated or outcome.truncated)
                totals["reward"][copy] += outcome.reward
                totals["steps"][copy] += 1
                if self._has_goal and outcome.goal:
                    totals["goal"][copy] = 1
        return self._rewards[..., 0]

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
