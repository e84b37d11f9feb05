"""Pursuit behind the world contract. The agents are one side, and the world plays their opponents."""

from collections.abc import Sequence

import numpy as np

from ...onboard.policy.world_spec import HOLD
from ..contract import Array, Floats, Scores, TrainingHints, scene_from_cells
from ..grid_hints import Ring, count_by_cell, feature_map, filter_around, observation_slices, ring_filter
from ..grid_world import GridWorld
from ..layout import RING, Layout, bumps, pattern, picks
from .engine import Engines
from .prey import FrozenPrey
from .scripted import chase, flee
from .settings import PREDATOR_MOVES, PREDATORS, PREY, PursuitSettings

ATTEMPT_COST = 0.2
MISS_COST = 0.03
"""For `credit`. At the full cost of a miss, a predator learns never to strike before it has learnt where to."""
REACH_WORTH = 0.2
"""For `credit`: what it is worth to have a prey within reach."""
CLOSE_CELLS = 3.6
"""Within this distance, each cell is an input feature of its own."""
_FAR_FILTER = ring_filter(Ring(radius=9, sigma=4, weight=0.3))


class Pursuit(GridWorld):
    reward_names = ("hits", "attempts")
    shaping_names = reward_names

    def __init__(self, settings: PursuitSettings) -> None:
        super().__init__(settings.spec())
        self.settings = settings
        sides = settings.sides()
        self._own = settings.own_side
        self._opponents = PREY if self._own == PREDATORS else PREDATORS
        self._side = sides[self._own]
        self._opposing_side = sides[self._opponents]
        self._offsets = [side.view().offsets.astype(float) for side in sides]
        self._stay = int(np.flatnonzero(~self._side.actions.any(1))[0])

    def _start_episodes(self, randoms: Sequence[np.random.Generator]) -> None:
        self.engines = Engines(self.settings, randoms)
        self.cell = self.engines.cells[self._own]
        opponents = self._opposing_side.group()
        self._opponents_observation = np.zeros((len(randoms), opponents.agents, opponents.inputs), np.float32)
        if self._own == PREDATORS:
            self._frozen_prey = FrozenPrey(self._rng, opponents.agents)

    def _apply_actions(self, actions: Array, reward_parts: Floats) -> None:
        self.engines.observe(self._opponents, self._opponents_observation)
        actions = np.where(actions == HOLD, self._stay, actions)
        if self._own == PREDATORS:
            self.engines.step(actions, self._frozen_prey.act(self._opponents_observation, self._steps))
            is_strike = actions >= len(PREDATOR_MOVES)
            reward_parts[..., 1] = -ATTEMPT_COST * is_strike
        else:
            self.engines.step(self._chase(self._opponents_observation, self._rng), actions)
        reward_parts[..., 0] = np.rint(self.engines.rewards[self._own] - reward_parts[..., 1])

    def _write_observations(self, out: Floats) -> None:
        self.engines.observe(self._own, out)

    def scores(self) -> Scores:
        return {"reward": self._total_reward.sum(1) / self.spec.agents}

    def scene(self) -> dict[str, Array]:
        name = "prey" if self._opponents == PREY else "others"
        opponents = self.engines.cells[self._opponents][0]
        return {"walls": scene_from_cells(self.engines.walls()), name: scene_from_cells(opponents)}

    def scripted(self) -> Array:
        if self._own == PREY:
            return flee(self.observe(), self._offsets[PREY])
        return self._chase(self.observe(), self._scripted_rng)

    def _chase(self, observation: Floats, rng: Array) -> Array:
        actions = np.empty(observation.shape[:2], np.int64)
        chase(observation, self._offsets[PREDATORS], rng, actions)
        return actions

    def training_hints(self) -> TrainingHints:
        """Walls, the agent's team and its opponents each give their close cells as features, and two rings."""
        group = self.spec.groups[0]
        view = self._offsets[self._own]
        sight = self._side.sight
        size = self.settings.size
        distances = np.hypot(*view.T)
        close = view[distances <= CLOSE_CELLS]
        rings = [bumps(view, share * sight, 0.45 * share * sight) for share in (0.4, 0.8)]
        scaled_rings = [8 * ring / ring.sum(0) ** 0.75 / 3 for ring in rings]
        cell_weights = np.concatenate([picks(view, close), *scaled_rings], 1)
        blocks = [(name, cell_weights) for name in ("walls", "team", "others")]
        weights, bias = feature_map(group, blocks, (size - self._side.width) / 2, size)
        own_body = weights[observation_slices(group)["team"]][distances < 1]
        bias[:-2] -= own_body.sum(0)[:-2]  # an agent always sees itself
        return TrainingHints(
            feature_weights=(weights,),
            feature_biases=(bias,),
            features=(pattern(close) + RING * 2) * 3 + RING,
            actions=(pattern(self._side.actions),),
            belief=Layout(),
            privileged=RING * 2,
        )

    def privileged(self) -> Floats:
        """A ring for the predators around each agent, and one for the prey."""
        shape = len(self.cell), self.settings.size, self.settings.size
        rings = [filter_around(self.cell, count_by_cell(cells, shape), _FAR_FILTER) for cells in self.engines.cells]
        return np.concatenate(rings, -1)

    def credit(self) -> Floats:
        if self._own == PREY:
            return super().credit()
        predators, prey = self.engines.cells
        offsets = prey[:, None] - predators[:, :, None] - 0.5
        in_reach = ((offsets**2).sum(-1) < 3).any(-1)
        hit = self._reward_parts[..., 0]
        missed = (self._reward_parts[..., 1] < 0) - hit
        return np.asarray((1 - ATTEMPT_COST) * hit - MISS_COST * missed + REACH_WORTH * in_reach, np.float32)
