"""Surviving behind the world contract."""

from collections.abc import Sequence

import numpy as np

from ..contract import Array, Floats, TrainingHints, scene_from_cells, scene_from_field
from ..grid import MOVES, GridWorld, feeling, first_map, new_points
from ..layout import RING, SCALAR, pattern, square
from . import rules
from .settings import SurvivingSettings

_FOOD, _POINTS = feeling((2, 0.9, 0.15), (4.5, 1.7, 0.06)), feeling((2, 1.5, 1.5), (6, 3, 1.5))
_CROWD = feeling((2, 1.2, 0.25), (6, 2.5, 0.08))
WASTE_COST = 0.3
"""A unit of food is worth 0.6 to whoever is starving, and about half of what is left lying would be eaten."""


class Surviving(GridWorld):
    reward_names = shaping_names = ("fed", "starving")

    def __init__(self, settings: SurvivingSettings) -> None:
        super().__init__(settings.spec())
        self.settings = settings

    def _start(self, randoms: Sequence[np.random.Generator]) -> None:
        wall, size, team = self.settings.r_obs, self.settings.size, self.cell.shape[:2]
        self.cell[:] = [random.integers(wall, wall + size, self.cell.shape[1:]) for random in randoms]
        food = np.full((len(randoms), size + 2 * wall, size + 2 * wall), -1, np.int32)
        food[:, wall:-wall, wall:-wall] = 0
        points = np.stack([new_points(random, self.settings.resources, wall, size) for random in randoms])
        self.state = rules.State(self.cell, np.full(team, rules.FULL), np.zeros(team, np.float32), food, points)
        self._memory = np.full((*team, 5), -1)

    def _advance(self, actions: Array, parts: Floats) -> None:
        rules.step(self.state, actions, self.settings.r_obs, self._dice, parts)

    def _look(self, observation: Floats) -> None:
        rules.observe(self.state, self.settings.r_obs, self.settings.bits, observation)

    def scene(self) -> dict[str, Array]:
        return {"food": scene_from_field(self.state.food[0]), "resource points": scene_from_cells(self.state.points[0])}

    def scripted(self) -> Array:
        actions = np.empty(self.cell.shape[:2], np.int64)
        rules.scripted(self.state, self.settings.r_obs, self._memory, self._whims, actions)
        return actions

    def training_hints(self) -> TrainingHints:
        radius, size = self.settings.r_obs, self.settings.size
        view = square(radius)
        blocks = [("food", 0.6 * np.eye(len(view))), ("agents", np.eye(len(view))), ("carried", np.array([[0.25]]))]
        weights, bias = first_map(self.spec.groups[0], blocks, radius + (size - 1) / 2, size)
        features, actions = pattern(view) * 2 + SCALAR + RING, pattern(MOVES) + SCALAR
        return TrainingHints((weights,), (bias,), features, (actions,), RING * 4, RING * 6)

    def privileged(self) -> Floats:
        shape = self.state.food.shape
        fields = self.state.food, self._count(self.state.points, shape), self._count(self.cell, shape)
        return np.concatenate(list(map(self._feel, fields, (_FOOD, _POINTS, _CROWD))), -1)

    def credit(self) -> Floats:
        return np.asarray(super().credit() - WASTE_COST * self.state.wasted, np.float32)
