"""A Gymnasium environment as a task, and the three tasks of multi-reward fusion (MRF) with their reward vectors.

The equations' numbers are those of the MRF paper's appendix.
"""

import math
from collections.abc import Mapping
from typing import Any

import gymnasium
import numpy as np
from msgspec.structs import replace

from ...onboard.errors import CoveyError
from ...onboard.policy.world_spec import Group
from ..actions import stretch
from ..contract import Array
from ..spaces import ActionSpace, Flattener
from .world import Outcome


class GymTask:
    """The reward vector is `info["shaping"]`, a dictionary of numbers, and `info["is_success"]` marks the goal."""

    def __init__(self, env: Any, like: tuple[Group, ...] = ()) -> None:
        """The observation's keys are ordered as in the first of the groups `like`."""
        self.env = env
        self._actions = ActionSpace(env.action_space, "the task")
        self._flattener = Flattener(env.observation_space, "the task")
        if like:
            self._flattener.arrange([key for key, _ in like[0].observation])
        self._described = self._actions.describe("agent", 1, self._flattener)
        self.group = replace(self._described, action_bounds=())  # a task's policy acts within ±1
        self.stretches_actions = any(bounds != (-1, 1) for bounds in self._described.action_bounds)
        self._inputs = self.group.inputs
        self.steps = _time_limit(env)

    def reset(self, seed: int) -> Array:
        observation, _ = self.env.reset(seed=seed)
        return self._flat(observation)

    def step(self, action: Array) -> Outcome:
        observation, reward, terminated, truncated, info = self.env.step(self._in_action_space(action))
        shaping = info.get("shaping", {})
        if not isinstance(shaping, Mapping):
            raise CoveyError(f'info["shaping"] is {shaping!r:.80}, and must be a dictionary of each term by name.')
        terms = {str(name): float(term) for name, term in shaping.items()}
        outcome = Outcome(self._flat(observation), float(reward), terminated, truncated, terms, info.get("is_success"))
        return self._with_shaping(outcome, info)

    def _flat(self, observation: Any) -> Array:
        flat = np.empty(self._inputs)
        self._flattener.flatten(observation, flat)
        return flat

    def _in_action_space(self, action: Array) -> Any:
        """A continuous action is stretched from [−1, 1] to the space's bounds. HOLD is the first discrete action."""
        in_bounds = stretch(self._described, action) if self.group.continuous else np.maximum(action, 0)
        converted = self._actions.convert(in_bounds[None].astype(float if self.group.continuous else int))[0]
        return converted if converted.ndim else converted.item()

    def _with_shaping(self, outcome: Outcome, info: dict[str, Any]) -> Outcome:
        """A built-in task adds its shaping terms and its goal here."""
        return outcome


def _time_limit(env: Any) -> int:
    while not hasattr(env, "_max_episode_steps"):
        if not hasattr(env, "env"):
            raise CoveyError("The task has no time limit. Wrap it in gymnasium.wrappers.TimeLimit.")
        env = env.env
    return int(env._max_episode_steps)


class MountainCar(GymTask):
    """Equation 15, with the goal and the leftmost state at rest. The observation is rescaled to [−1, 1]."""

    def __init__(self) -> None:
        car = gymnasium.make("MountainCarContinuous-v0")
        super().__init__(gymnasium.wrappers.RescaleObservation(car, np.float32(-1), np.float32(1)))

    def _with_shaping(self, outcome: Outcome, info: dict[str, Any]) -> Outcome:
        car = self.env.unwrapped
        to_goal = math.dist(car.state, (car.goal_position, 0))
        to_left = math.dist(car.state, (car.min_position, 0))
        return outcome._replace(shaping={"near_goal": -to_goal, "far_from_left": to_left}, goal=outcome.terminated)


class LunarLander(GymTask):
    """Equation 17. The task's reward is Gymnasium's without its shaping (equation 16): fuel, and ±100 at the end."""

    def __init__(self) -> None:
        super().__init__(gymnasium.make("LunarLander-v3", continuous=True))

    def step(self, action: Array) -> Outcome:
        self.env.unwrapped.prev_shaping = None  # with none, the environment adds no shaping of its own
        return super().step(action)

    def _with_shaping(self, outcome: Outcome, info: dict[str, Any]) -> Outcome:
        x, y, vx, vy, angle, _, left, right = outcome.observation.tolist()
        shaping = {"distance": -math.hypot(x, y), "speed": -math.hypot(vx, vy), "angle": -abs(angle)}
        landed = outcome.terminated and outcome.reward > 0
        return outcome._replace(shaping=shaping | {"left_leg": left, "right_leg": right}, goal=landed)


class Hopper(GymTask):
    """Equation 19."""

    def __init__(self) -> None:
        super().__init__(gymnasium.make("Hopper-v5"))

    def _with_shaping(self, outcome: Outcome, info: dict[str, Any]) -> Outcome:
        parts = {"forward": "reward_forward", "healthy": "reward_survive", "energy": "reward_ctrl"}
        return outcome._replace(shaping={name: float(info[key]) for name, key in parts.items()})


class Pendulum(GymTask):
    """A task with no shaping, which is here to check SAC against other implementations."""

    def __init__(self) -> None:
        super().__init__(gymnasium.make("Pendulum-v1"))
