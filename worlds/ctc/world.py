"""CTC behind the world contract."""

from collections.abc import Sequence

import numpy as np

from ...onboard.policy.world_spec import Group
from ..contract import Array, Floats, Scores, TrainingHints, scene_from_cells, scene_from_field
from ..grid import MOVES, new_resource_points
from ..grid_hints import Ring, feature_map, filter_around, ring_filter
from ..grid_world import GridWorld
from ..layout import RING, SCALAR, bumps, pattern, picks, square
from . import rules
from .rules import BANKS, CARRIED, TREASURE
from .scripted import MEMORY_CELLS, scripted
from .settings import BANK_CHANNELS, BITS, HUNTER_CHANNELS, CtcSettings

COLOURS = "red", "blue"
_FAR_FILTER = ring_filter(Ring(radius=6, sigma=2.5, weight=1))
_PRIVILEGED_CHANNELS = {TREASURE: 0.15, TREASURE + 1: 0.15, BANKS: 0.8, BANKS + 1: 0.8, CARRIED: 0.2, CARRIED + 1: 0.2}
"""The channels that each give a ring of privileged facts, and their weights."""
_HUNTER_CHANNEL_WEIGHTS = np.diag([0.7, 1.5, 1.5, 1, 1, 0.7, 0.7])
_BANK_CHANNEL_WEIGHTS = np.eye(BANK_CHANNELS, HUNTER_CHANNELS) * [0.7, 1, 1, 0.5, 0.6, 0, 0]
"""From the channels that a group sees to those of the features. A bank sees fewer, and gets zeros for the rest."""


class Ctc(GridWorld):
    reward_names = ("time", "pick", "deposit")
    shaping_names = reward_names

    def __init__(self, settings: CtcSettings) -> None:
        super().__init__(settings.spec())
        self.settings = settings

    def _start_episodes(self, randoms: Sequence[np.random.Generator]) -> None:
        settings = self.settings
        wall = settings.r_obs
        side = settings.cells_across
        copies, agents = self.cell.shape[:2]
        self.cell[:] = [random.integers(wall, wall + settings.size, (agents, 2)) for random in randoms]
        points = [
            [new_resource_points(random, settings.resources, wall, settings.size) for _ in COLOURS]
            for random in randoms
        ]
        self.state = rules.State(
            cell=self.cell,
            group=self.spec.membership(),
            carried=np.zeros((copies, settings.hunters, len(COLOURS)), np.int64),
            treasure=np.zeros((copies, len(COLOURS), side, side), np.int32),
            points=np.array(points),
            deposited=np.zeros(copies),
        )
        self._contents = np.zeros((copies, side, side, rules.CHANNELS), np.float32)
        self._scripted_memories = np.full((copies, agents, MEMORY_CELLS, 2), -1)
        rules.count_contents(self.state, self._contents)

    def _apply_actions(self, actions: Array, reward_parts: Floats) -> None:
        rules.step(self.state, actions, self.settings.r_obs, self._rng, reward_parts)
        rules.count_contents(self.state, self._contents)

    def _write_observations(self, out: Floats) -> None:
        rules.observe(self.state, self._contents, self.settings.r_obs, out)

    def scores(self) -> Scores:
        return super().scores() | {"deposited": self.state.deposited.copy()}

    def scene(self) -> dict[str, Array]:
        scene = {}
        for colour, name in enumerate(COLOURS):
            scene[f"{name} treasure"] = scene_from_field(self.state.treasure[0, colour])
            scene[f"{name} points"] = scene_from_cells(self.state.points[0, colour])
        return scene

    def scripted(self) -> Array:
        actions = np.empty(self.cell.shape[:2], np.int64)
        scripted(self.state, self._contents, self.settings.r_obs, self._scripted_memories, self._scripted_rng, actions)
        return actions

    def training_hints(self) -> TrainingHints:
        """Each channel in view gives its nearest 3 × 3 cells as features, and a ring for the cells beyond."""
        groups = self.spec.groups
        weights, biases = zip(*map(self._feature_map, groups), strict=True)
        return TrainingHints(
            feature_weights=weights,
            feature_biases=biases,
            features=(pattern(square(1)) + RING) * HUNTER_CHANNELS + SCALAR * 2 + RING,
            actions=tuple(pattern(MOVES) + SCALAR * (group.actions - len(MOVES)) for group in groups),
            belief=RING * len(_PRIVILEGED_CHANNELS),
            privileged=RING * len(_PRIVILEGED_CHANNELS),
        )

    def _feature_map(self, group: Group) -> tuple[Floats, Floats]:
        radius = self.settings.r_obs
        size = self.settings.size
        view = square(radius)
        is_beyond_3x3 = np.abs(view).max(1, keepdims=True) > 1
        outer_ring = is_beyond_3x3 * bumps(view, 0.8 * radius, 0.4 * radius)
        cell_weights = np.concatenate([picks(view, square(1)), outer_ring], 1)
        if group.name == "hunter":
            channel_weights = _HUNTER_CHANNEL_WEIGHTS
            carried = "carried", 0.5 * np.eye(2)
        else:
            channel_weights = _BANK_CHANNEL_WEIGHTS
            carried = "x", np.zeros((BITS, 2))  # a bank carries nothing, and gets two zeros
        # [cell, feature] and [channel seen, channel out] -> [cell, channel seen, channel out, feature]
        view_weights = np.einsum("cf,so->csof", cell_weights, channel_weights)
        blocks = [("view", view_weights.reshape(len(view) * len(channel_weights), -1)), carried]
        return feature_map(group, blocks, radius + (size - 1) / 2, size)

    def privileged(self) -> Floats:
        rings = [
            weight * filter_around(self.cell, self._contents[..., channel], _FAR_FILTER)
            for channel, weight in _PRIVILEGED_CHANNELS.items()
        ]
        return np.concatenate(rings, -1)
