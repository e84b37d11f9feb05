"""UAV-MBS behind the world contract."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from ...onboard.tasks.uav_mbs import TOP_SPEED_CELLS, new_listing, visible_slots
from ..contract import (
    Array,
    Floats,
    HintedWorld,
    TrainingHints,
    action_counts,
    check_actions,
    episode_random,
    scene_from_cells,
)
from . import rules
from .features import apply_feature_map, make_hints
from .privileged import PRIVILEGED, credit, privileged, ring_tables
from .scripted import scripted
from .settings import UavMbsSettings
from .start import draw_start


class UavMbs(HintedWorld):
    reward_names = ("own", "team", "border")
    shaping_names = reward_names
    headline = "cfe"

    def __init__(self, settings: UavMbsSettings) -> None:
        self.settings = settings
        self.spec = settings.spec()
        self._ranges = rules.Ranges(settings.size, settings.r_cov, settings.r_obs, settings.r_com)
        self._visible_slots = visible_slots(settings.r_obs)
        self._site = np.array(settings.users) / settings.size
        self._action_counts = action_counts(self.spec)
        self._allocate(0)

    def _allocate(self, copies: int) -> None:
        uavs = self.settings.agents
        pois = self.settings.pois
        self.state = rules.State(
            position=np.zeros((copies, uavs, 2)),
            velocity=np.zeros((copies, uavs, 2)),
            cell=np.zeros((copies, uavs, 2), np.int64),
            energy=np.ones((copies, uavs)),
            neighbours=np.zeros((copies, uavs, uavs), bool),
            poi=np.zeros((copies, 2, pois), np.int32),
            near=np.zeros((copies, uavs, pois), np.int32),
            near_count=np.zeros((copies, uavs), np.int32),
            cover=np.zeros((copies, pois), np.int32),
            covered_steps=np.zeros((copies, pois), np.int32),
            reward_parts=np.zeros((copies, uavs, len(self.reward_names)), np.float32),
        )
        self._sparse_observation = new_listing(copies, uavs, uavs + pois, self._visible_slots)
        self._observation = np.zeros((copies, uavs, self.spec.groups[0].inputs), np.float32)

    def reset(self, seed: int, episodes: Sequence[int]) -> None:
        starts = [draw_start(self.settings, episode_random(seed, episode)) for episode in episodes]
        pois = np.stack([self._site if self.settings.users else start.pois for start in starts])
        self._scripted_headings = np.stack([start.headings for start in starts])
        self.place(pois, np.stack([start.uavs for start in starts]))

    def place(self, pois: Array, uavs: Array, velocity: Array | float = 0.0) -> None:
        """Start episodes from given positions in [0, 1]²: pois [copies, pois, 2] and uavs [copies, uavs, 2]."""
        if len(uavs) != len(self.state.position):
            self._allocate(len(uavs))
        state = self.state
        size = self.settings.size
        wall = self.settings.r_obs
        state.position[:] = uavs
        state.velocity[:] = velocity
        state.covered_steps[:] = 0
        state.poi[:] = np.clip((pois * size + wall).astype(int), wall, size + wall - 1).transpose(0, 2, 1)
        self._steps = 0
        self._total_energy = np.zeros(state.energy.shape)
        self._total_reward = np.zeros(state.energy.shape)
        rules.locate(state, self._ranges)

    def step(self, actions: NDArray[np.int64]) -> Floats:
        check_actions(actions, len(self.state.energy), self._action_counts)
        rules.move(self.state, self._ranges, actions)
        return self._finish_step()

    def follow(self, places: Array, flown_cells: Array) -> Floats:
        """In place of `step`, for UAVs that something else has moved: to places in [0, 1]², along paths so long."""
        self.state.position[:] = places.clip(0, 1)
        self.state.energy[:] = rules.energy_at(flown_cells / TOP_SPEED_CELLS)
        return self._finish_step()

    def _finish_step(self) -> Floats:
        rules.locate(self.state, self._ranges)
        rules.reward(self.state, self._ranges)
        reward: Floats = np.einsum("cap->ca", self.state.reward_parts)  # faster than sum() over so short an axis
        self._steps += 1
        self._total_energy += self.state.energy
        self._total_reward += reward
        return reward

    def observe(self) -> Floats:
        rules.to_dense(*self._observe_sparsely(), self._observation)
        return self._observation

    def _observe_sparsely(self) -> tuple[Array, Array, Array]:
        state = self.state
        size = self.settings.size
        first_uav = 0
        uavs = state.cell, state.velocity, TOP_SPEED_CELLS / size, first_uav
        pois = state.poi, state.near, state.near_count
        rules.list_observations(uavs, pois, size, self._visible_slots, self._sparse_observation)
        return self._sparse_observation

    def positions(self) -> NDArray[np.int64]:
        return self.state.cell

    def neighbours(self) -> NDArray[np.bool_]:
        return self.state.neighbours

    def scene(self) -> dict[str, Array]:
        users = self.state.poi[0].T
        served = self.state.cover[0] > 0
        return {"served users": scene_from_cells(users[served]), "unserved users": scene_from_cells(users[~served])}

    def reward_parts(self) -> Floats:
        return self.state.reward_parts

    def scores(self) -> dict[str, NDArray[np.float64]]:
        """CFE is coverage × fairness / energy. Fairness is Jain's index of each PoI's share of covered steps."""
        share = self.state.covered_steps / self._steps
        coverage = share.mean(axis=1)
        fairness = coverage**2 / np.maximum((share**2).mean(axis=1), 1e-300)
        energy = self._total_energy.mean(axis=1) / self._steps
        return {
            "cfe": coverage * fairness / energy,
            "coverage": coverage,
            "fairness": fairness,
            "energy": energy,
            "reward": self._total_reward.mean(axis=1) / self._steps,
        }

    def scripted(self) -> NDArray[np.int64]:
        actions = np.empty(self.state.energy.shape, np.int64)
        scripted(self.state, self._ranges, self._scripted_headings, actions)
        return actions

    def training_hints(self) -> TrainingHints:
        return make_hints(self.settings.r_cov, self.settings.r_obs, self.settings.size)

    def features(self, hints: TrainingHints) -> Floats:
        out = self._empty_for_each_uav(len(hints.feature_biases[0]))
        apply_feature_map(*self._observe_sparsely(), hints.feature_weights[0], hints.feature_biases[0], out)
        return out

    def privileged(self) -> Floats:
        out = self._empty_for_each_uav(PRIVILEGED.size)
        tables = ring_tables(self.settings.r_cov)
        privileged(self.state, self._ranges, self.spec.steps, tables, out)
        out[..., -1] = self._steps / self.spec.steps
        return out

    def credit(self) -> Floats:
        out = self._empty_for_each_uav()
        credit(self.state, self._ranges, self.spec.steps, out)
        return out

    def _empty_for_each_uav(self, *shape: int) -> Floats:
        return np.empty((*self.state.energy.shape, *shape), np.float32)
