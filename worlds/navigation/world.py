"""Navigation behind the world contract."""

from collections.abc import Sequence

import numpy as np

from ..contract import Array, Flags, Floats, HintedWorld, Scores, TrainingHints, episode_random, scene_from_cells
from . import rules
from .hints import PRIVILEGED, make_hints, privileged
from .settings import ARRIVAL_M, STEP_S, TOP_SPEED_MPS, NavigationSettings
from .start import Start, draw_start

SCRIPTED_GAIN_PER_S = 1.5
"""The scripted UAV slows down in proportion to the distance that is left, and so does not overshoot."""


class Navigation(HintedWorld):
    reward_names = rules.REWARD_NAMES
    shaping_names = reward_names
    in_metres = True

    def __init__(self, settings: NavigationSettings) -> None:
        self.settings = settings
        self.spec = settings.spec()

    def reset(self, seed: int, episodes: Sequence[int]) -> None:
        randoms = [episode_random(seed, episode) for episode in episodes]
        starts = [draw_start(self.settings, random) for random in randoms]
        self.place(starts, noise_seeds=[int(random.integers(1 << 63)) for random in randoms])

    def place(self, starts: Sequence[Start], noise_seeds: Sequence[int]) -> None:
        """Start one episode from each of these starts."""
        position = np.stack([start.positions for start in starts], dtype=np.float64)
        goal = np.stack([start.goals for start in starts], dtype=np.float64)
        each_uav = position.shape[:2]
        self.state = rules.State(
            position=position,
            previous=position.copy(),
            velocity=np.zeros_like(position),
            goal=goal,
            response=1 - np.exp(-STEP_S / np.array([start.lag_s for start in starts])),
            rng=np.array(noise_seeds, np.uint64),
            observation=np.zeros((*each_uav, self.spec.groups[0].inputs), np.float32),
            neighbours=np.zeros((*each_uav, self.settings.agents), bool),
            collided=np.zeros(each_uav, bool),
            steps_to_arrive=np.zeros(each_uav, np.int64),
            at_goal=np.linalg.norm(goal - position, axis=-1) <= ARRIVAL_M,
            reward_parts=np.zeros((*each_uav, len(self.reward_names)), np.float32),
        )
        self._steps = 0
        self._total_reward = np.zeros(each_uav)
        rules.sense(self.state, self.settings.r_com)

    def step(self, actions: Array) -> Floats:
        wanted_mps = np.ascontiguousarray(actions, np.float64)
        if wanted_mps.shape != self.state.velocity.shape or not np.isfinite(wanted_mps).all():
            raise ValueError(f"Expected finite velocities of shape {self.state.velocity.shape}")
        self._steps += 1
        rules.step(self.state, wanted_mps, self.settings.size, self.settings.r_com, self._steps)
        reward = self.credit()
        self._total_reward += reward
        return reward

    def observe(self) -> Floats:
        return self.state.observation

    def positions(self) -> Array:
        return self.state.position

    def neighbours(self) -> Flags:
        return self.state.neighbours

    def scene(self) -> dict[str, Array]:
        goals = self.state.goal[0]
        reached = self.state.at_goal[0]
        return {"reached goals": scene_from_cells(goals[reached]), "open goals": scene_from_cells(goals[~reached])}

    def reward_parts(self) -> Floats:
        return self.state.reward_parts

    def scores(self) -> Scores:
        """In `time_s`, a UAV that is not at its goal counts with all the time that has passed."""
        return {
            "reward": self._total_reward.mean(axis=1),
            "arrived": self.state.at_goal.mean(axis=1),
            "collided": self.state.collided.mean(axis=1),
            "time_s": self.state.steps_to_arrive.mean(axis=1) * STEP_S,
        }

    def scripted(self) -> Array:
        """Straight to the goal, by the UAV's own observation."""
        wanted_mps = SCRIPTED_GAIN_PER_S * self.state.observation[..., -2:].astype(np.float64)
        speed_mps = np.linalg.norm(wanted_mps, axis=-1, keepdims=True)
        return np.asarray(wanted_mps / np.maximum(1, speed_mps / TOP_SPEED_MPS))

    def training_hints(self) -> TrainingHints:
        return make_hints(self.settings)

    def features(self, hints: TrainingHints) -> Floats:
        return self.state.observation @ hints.feature_weights[0] + hints.feature_biases[0]

    def privileged(self) -> Floats:
        out = np.zeros((*self.state.collided.shape, PRIVILEGED.size), np.float32)
        privileged(self.state, out)
        return out

    def credit(self) -> Floats:
        """Each UAV's reward is its own doing already."""
        reward: Floats = np.einsum("cap->ca", self.state.reward_parts)  # faster than sum() over so short an axis
        return reward
