"""Pursuit behind the world contract."""

from collections.abc import Sequence

import numpy as np

from ...onboard.policy.world_spec import HOLD
from ..contract import Array, Floats, Scores, TrainingHints, scene_from_cells
from ..grid import GridWorld, feeling, first_map
from ..layout import RING, bumps, pattern, picks
from .engine import Engines
from .prey import FrozenPrey
from .scripted import chase, flee
from .settings import BITS, PREDATOR_MOVES, PursuitSettings

ATTEMPT_COST = 0.2
MISS_COST, REACH_WORTH = 0.03, 0.2
"""For `credit`. At the full cost of a miss, a predator learns never to strike before it has learnt where to."""
CLOSE_CELLS = 3.6
"""Within this, the first map keeps every cell."""
_FAR = feeling((9, 4, 0.3))


class Pursuit(GridWorld):
    reward_names = shaping_names = ("hits", "attempts")

    def __init__(self, settings: PursuitSettings) -> None:
        super().__init__(settings.spec())
        self.settings = settings
        self._own = int(settings.side == "prey")
        self._side, self._other = settings.sides()[:: 1 - 2 * self._own]
        self._offsets = [side.view()[1].astype(float) for side in settings.sides()]
        self._stay = int(np.flatnonzero(~self._side.actions.any(1))[0])

    def _start(self, randoms: Sequence[np.random.Generator]) -> None:
        self.engines = Engines(self.settings, randoms)
        self.cell = self.engines.cells[self._own]
        self._theirs = np.zeros((len(randoms), self._other.agents, self._other.group().inputs), np.float32)
        self._prey = None if self._own else FrozenPrey(self._dice, self._other.agents)

    def _advance(self, actions: Array, parts: Floats) -> None:
        self.engines.observe(1 - self._own, self._theirs)
        actions = np.where(actions == HOLD, self._stay, actions)
        if self._prey:
            self.engines.step(actions, self._prey.act(self._theirs, self._steps))
            parts[..., 1] = -ATTEMPT_COST * (actions >= len(PREDATOR_MOVES))
        else:
            self.engines.step(self._chase(self._theirs, self._dice), actions)
        parts[..., 0] = np.rint(self.engines.rewards[self._own] - parts[..., 1])

    def _look(self, observation: Floats) -> None:
        self.engines.observe(self._own, observation)

    def scores(self) -> Scores:
        return {"reward": self._earned.sum(1) / self.spec.agents}

    def scene(self) -> dict[str, Array]:
        others = self.engines.cells[1 - self._own][0]
        return {
            "walls": scene_from_cells(self.engines.walls()),
            "others" if self._own else "prey": scene_from_cells(others),
        }

    def scripted(self) -> Array:
        return flee(self.observe(), self._offsets[1]) if self._own else self._chase(self.observe(), self._whims)

    def _chase(self, observation: Floats, dice: Array) -> Array:
        actions = np.empty(observation.shape[:2], np.int64)
        chase(observation, self._offsets[0], dice, actions)
        return actions

    def training_hints(self) -> TrainingHints:
        view, sight, size = self._offsets[self._own], self._side.sight, self.settings.size
        close = view[np.hypot(*view.T) <= CLOSE_CELLS]
        rings = [bumps(view, share * sight, 0.45 * share * sight) for share in (0.4, 0.8)]
        each = np.concatenate([picks(view, close), *(8 * ring / ring.sum(0) ** 0.75 / 3 for ring in rings)], 1)
        blocks = [(name, each) for name in ("walls", "team", "others")]
        weights, bias = first_map(self.spec.groups[0], blocks, (size - self._side.width) / 2, size)
        bias[:-2] -= weights[2 * BITS + len(view) :][: len(view)][np.hypot(*view.T) < 1].sum(0)[:-2]  # its own body
        features = (pattern(close) + RING * 2) * 3 + RING
        return TrainingHints((weights,), (bias,), features, (pattern(self._side.actions),), RING * 0, RING * 2)

    def privileged(self) -> Floats:
        shape = (len(self.cell), self.settings.size, self.settings.size)
        return np.concatenate([self._feel(self._count(cells, shape), _FAR) for cells in self.engines.cells], -1)

    def credit(self) -> Floats:
        if self._own:
            return super().credit()
        predators, prey = self.engines.cells
        offsets = prey[:, None] - predators[:, :, None] - 0.5
        in_reach = ((offsets**2).sum(-1) < 3).any(-1)
        hit, tried = self._parts[..., 0], self._parts[..., 1] < 0
        return np.asarray((1 - ATTEMPT_COST) * hit - MISS_COST * (tried - hit) + REACH_WORTH * in_reach, np.float32)
