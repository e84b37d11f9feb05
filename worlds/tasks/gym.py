"""A Gymnasium environment as a task, and the MRF appendix's three with their reward vectors."""

import math
from collections.abc import Mapping
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from ...onboard.errors import CoveyError
from ...onboard.policy.world_spec import Group
from ..contract import Array
from .world import Outcome


class GymTask:
    """Its reward vector is `info["shaping"]`, a dictionary of numbers, and `info["is_success"]` marks its goal."""

    def __init__(self, env: Any) -> None:
        self.env, self._seen, self._actions = env, env.observation_space, env.action_space
        continuous = isinstance(self._actions, spaces.Box) and self._actions.is_bounded()
        if not (continuous or isinstance(self._actions, spaces.Discrete)):
            raise CoveyError(f"It has the actions {self._actions}. They must be a bounded Box, or Discrete.")
        if not self._seen.is_np_flattenable:
            raise CoveyError(f"It observes {self._seen}, which has no fixed size. Use a Box, or a Dict of them.")
        layout = (("observation", spaces.flatdim(self._seen)),)
        self.group = Group("agent", 1, layout, spaces.flatdim(self._actions), continuous)
        while not hasattr(env, "_max_episode_steps") and hasattr(env, "env"):
            env = env.env
        if not hasattr(env, "_max_episode_steps"):
            raise CoveyError("It has no time limit. Wrap it in gymnasium.wrappers.TimeLimit.")
        self.steps = int(env._max_episode_steps)

    def reset(self, seed: int) -> Array:
        return np.asarray(spaces.flatten(self._seen, self.env.reset(seed=seed)[0]))

    def step(self, action: Array) -> Outcome:
        space = self._actions
        if self.group.continuous:
            scaled = (space.low + (action.reshape(space.shape) + 1) / 2 * (space.high - space.low)).astype(space.dtype)
        else:
            scaled = int(space.start) + max(0, int(action))
        observation, reward, terminated, truncated, info = self.env.step(scaled)
        if not isinstance(shaping := info.get("shaping", {}), Mapping):
            raise CoveyError(f'info["shaping"] is {shaping!r:.80}. It must be a dictionary of each term by name.')
        flat = np.asarray(spaces.flatten(self._seen, observation))
        terms = {str(name): float(term) for name, term in shaping.items()}
        return self._shape(Outcome(flat, float(reward), terminated, truncated, terms, info.get("is_success")), info)

    def _shape(self, outcome: Outcome, info: dict[str, Any]) -> Outcome:
        return outcome


class MountainCar(GymTask):
    """Equation 15, with the goal and the leftmost state at rest. The observation is rescaled to [−1, 1]."""

    def __init__(self) -> None:
        car = gymnasium.make("MountainCarContinuous-v0")
        super().__init__(gymnasium.wrappers.RescaleObservation(car, np.float32(-1), np.float32(1)))

    def _shape(self, outcome: Outcome, info: dict[str, Any]) -> Outcome:
        car = self.env.unwrapped
        to_goal, to_left = (math.dist(car.state, (place, 0)) for place in (car.goal_position, car.min_position))
        return outcome._replace(shaping={"near_goal": -to_goal, "far_from_left": to_left}, goal=outcome.terminated)


class LunarLander(GymTask):
    """Equation 17. Its own reward is what Gymnasium's leaves without equation 16: the fuel, and ±100 at the end."""

    def __init__(self) -> None:
        super().__init__(gymnasium.make("LunarLander-v3", continuous=True))

    def step(self, action: Array) -> Outcome:
        self.env.unwrapped.prev_shaping = None  # with none, the environment adds no shaping of its own
        return super().step(action)

    def _shape(self, outcome: Outcome, info: dict[str, Any]) -> Outcome:
        x, y, vx, vy, angle, _, left, right = outcome.observation.tolist()
        shaping = {"distance": -math.hypot(x, y), "speed": -math.hypot(vx, vy), "angle": -abs(angle)}
        landed = outcome.terminated and outcome.reward > 0
        return outcome._replace(shaping=shaping | {"left_leg": left, "right_leg": right}, goal=landed)


class Hopper(GymTask):
    """Equation 19."""

    def __init__(self) -> None:
        super().__init__(gymnasium.make("Hopper-v5"))

    def _shape(self, outcome: Outcome, info: dict[str, Any]) -> Outcome:
        parts = {"forward": "reward_forward", "healthy": "reward_survive", "energy": "reward_ctrl"}
        return outcome._replace(shaping={name: float(info[key]) for name, key in parts.items()})


class Pendulum(GymTask):
    """It has no shaping. It is here to check SAC against other implementations."""

    def __init__(self) -> None:
        super().__init__(gymnasium.make("Pendulum-v1"))
