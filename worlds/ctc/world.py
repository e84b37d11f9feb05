"""CTC behind the world contract."""

from collections.abc import Sequence

import numpy as np

from ..contract import Array, Floats, Scores, TrainingHints, scene_from_cells, scene_from_field
from ..grid import MOVES, GridWorld, feeling, first_map, new_points
from ..layout import RING, SCALAR, bumps, pattern, picks, square
from . import rules
from .rules import BANKS, CARRIED, TREASURE
from .scripted import scripted
from .settings import BANK_CHANNELS, BITS, HUNTER_CHANNELS, CtcSettings

_FAR = feeling((6, 2.5, 1))
_FELT = {TREASURE: 0.15, TREASURE + 1: 0.15, BANKS: 0.8, BANKS + 1: 0.8, CARRIED: 0.2, CARRIED + 1: 0.2}
"""The chart's channels that the privileged facts sum, and their weights."""


class Ctc(GridWorld):
    reward_names = shaping_names = ("time", "pick", "deposit")

    def __init__(self, settings: CtcSettings) -> None:
        super().__init__(settings.spec())
        self.settings = settings

    def _start(self, randoms: Sequence[np.random.Generator]) -> None:
        settings, copies = self.settings, len(randoms)
        wall, size, side = settings.r_obs, settings.size, settings.size + 2 * settings.r_obs
        self.cell[:] = [random.integers(wall, wall + size, self.cell.shape[1:]) for random in randoms]
        points = np.array([[new_points(random, settings.resources, wall, size) for _ in "rb"] for random in randoms])
        carried, treasure = np.zeros((copies, settings.hunters, 2), np.int64), np.zeros((copies, 2, side, side), "i4")
        self.state = rules.State(self.cell, self._group, carried, treasure, points, np.zeros(copies))
        self._chart = np.zeros((copies, side, side, CARRIED + 2), np.float32)
        self._memory = np.full((copies, self.spec.agents, 3, 2), -1)
        rules.draw_chart(self.state, self._chart)

    def _advance(self, actions: Array, parts: Floats) -> None:
        rules.step(self.state, actions, self.settings.r_obs, self._dice, parts)
        rules.draw_chart(self.state, self._chart)

    def _look(self, observation: Floats) -> None:
        rules.observe(self.state, self._chart, self.settings.r_obs, observation)

    def scores(self) -> Scores:
        return super().scores() | {"deposited": self.state.deposited.copy()}

    def scene(self) -> dict[str, Array]:
        scene = {}
        for colour, name in enumerate(("red", "blue")):
            scene[f"{name} treasure"] = scene_from_field(self.state.treasure[0, colour])
            scene[f"{name} points"] = scene_from_cells(self.state.points[0, colour])
        return scene

    def scripted(self) -> Array:
        actions = np.empty(self.cell.shape[:2], np.int64)
        scripted(self.state, self._chart, self.settings.r_obs, self._memory, self._whims, actions)
        return actions

    def training_hints(self) -> TrainingHints:
        """Each kind of thing in view gives its 3 × 3 cells and a ring. Banks see fewer kinds, and get zeros."""
        radius, size = self.settings.r_obs, self.settings.size
        view, close = square(radius), square(1)
        outer = np.abs(view).max(1, keepdims=True) > 1
        each = np.concatenate([picks(view, close), outer * bumps(view, 0.8 * radius, 0.4 * radius)], 1)
        hunter = np.diag([0.7, 1.5, 1.5, 1, 1, 0.7, 0.7])
        bank = np.eye(BANK_CHANNELS, HUNTER_CHANNELS) * [0.7, 1, 1, 0.5, 0.6, 0, 0]
        maps = []
        for group, kinds in zip(self.spec.groups, (hunter, bank, bank), strict=True):
            seen = np.einsum("cf,kj->ckjf", each, kinds).reshape(len(view) * len(kinds), -1)
            carried = ("carried", 0.5 * np.eye(2)) if kinds is hunter else ("x", np.zeros((BITS, 2)))
            maps.append(first_map(group, [("view", seen), carried], radius + (size - 1) / 2, size))
        weights, biases = zip(*maps, strict=True)
        features = (pattern(close) + RING) * HUNTER_CHANNELS + SCALAR * 2 + RING
        actions = tuple(pattern(MOVES) + SCALAR * (group.actions - len(MOVES)) for group in self.spec.groups)
        return TrainingHints(weights, biases, features, actions, RING * len(_FELT), RING * len(_FELT))

    def privileged(self) -> Floats:
        felt = [weight * self._feel(self._chart[..., channel], _FAR) for channel, weight in _FELT.items()]
        return np.concatenate(felt, -1)
