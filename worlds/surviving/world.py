"""Surviving behind the world contract."""

from collections.abc import Sequence

import numpy as np

from ..contract import Array, Floats, TrainingHints, scene_from_cells, scene_from_field
from ..grid import MOVES, new_resource_points
from ..grid_hints import Ring, count_by_cell, feature_map, filter_around, ring_filter
from ..grid_world import GridWorld
from ..layout import RING, SCALAR, pattern, square
from . import rules
from .scripted import MEMORY_SIZE, scripted
from .settings import SurvivingSettings

_FOOD_FILTER = ring_filter(Ring(radius=2, sigma=0.9, weight=0.15), Ring(radius=4.5, sigma=1.7, weight=0.06))
_RESOURCE_FILTER = ring_filter(Ring(radius=2, sigma=1.5, weight=1.5), Ring(radius=6, sigma=3, weight=1.5))
_CROWD_FILTER = ring_filter(Ring(radius=2, sigma=1.2, weight=0.25), Ring(radius=6, sigma=2.5, weight=0.08))
WASTE_COST = 0.3
"""A unit of food is worth 0.6 to whoever is starving, and about half of what is left lying would be eaten."""


class Surviving(GridWorld):
    reward_names = ("fed", "starving")
    shaping_names = reward_names

    def __init__(self, settings: SurvivingSettings) -> None:
        super().__init__(settings.spec())
        self.settings = settings

    def _start_episodes(self, randoms: Sequence[np.random.Generator]) -> None:
        settings = self.settings
        wall = settings.r_obs
        copies, agents = self.cell.shape[:2]
        self.cell[:] = [random.integers(wall, wall + settings.size, (agents, 2)) for random in randoms]
        food = np.full((copies, settings.cells_across, settings.cells_across), -1, np.int32)
        food[:, wall:-wall, wall:-wall] = 0
        points = [new_resource_points(random, settings.resources, wall, settings.size) for random in randoms]
        self.state = rules.State(
            cell=self.cell,
            carried=np.full((copies, agents), rules.CAPACITY),
            wasted=np.zeros((copies, agents), np.float32),
            food=food,
            points=np.stack(points),
        )
        self._scripted_memories = np.full((copies, agents, MEMORY_SIZE), -1)

    def _apply_actions(self, actions: Array, reward_parts: Floats) -> None:
        rules.step(self.state, actions, self.settings.r_obs, self._rng, reward_parts)

    def _write_observations(self, out: Floats) -> None:
        rules.observe(self.state, self.settings.r_obs, self.settings.bits, out)

    def scene(self) -> dict[str, Array]:
        return {"food": scene_from_field(self.state.food[0]), "resource points": scene_from_cells(self.state.points[0])}

    def scripted(self) -> Array:
        actions = np.empty(self.cell.shape[:2], np.int64)
        scripted(self.state, self.settings.r_obs, self._scripted_memories, self._scripted_rng, actions)
        return actions

    def training_hints(self) -> TrainingHints:
        """The features are the view as it is, and what the agent carries. An agent learns to predict the food."""
        radius = self.settings.r_obs
        size = self.settings.size
        view = square(radius)
        blocks = [("food", 0.6 * np.eye(len(view))), ("agents", np.eye(len(view))), ("carried", np.array([[0.25]]))]
        weights, bias = feature_map(self.spec.groups[0], blocks, radius + (size - 1) / 2, size)
        return TrainingHints(
            feature_weights=(weights,),
            feature_biases=(bias,),
            features=pattern(view) * 2 + SCALAR + RING,
            actions=(pattern(MOVES) + SCALAR,),
            belief=RING * 4,
            privileged=RING * 6,
        )

    def privileged(self) -> Floats:
        """Two rings each for the food, the resource points and the agents around each agent."""
        food = self.state.food
        facts = [
            filter_around(self.cell, food, _FOOD_FILTER),
            filter_around(self.cell, count_by_cell(self.state.points, food.shape), _RESOURCE_FILTER),
            filter_around(self.cell, count_by_cell(self.cell, food.shape), _CROWD_FILTER),
        ]
        return np.concatenate(facts, -1)

    def credit(self) -> Floats:
        return np.asarray(super().credit() - WASTE_COST * self.state.wasted, np.float32)
