"""UAV-MBS behind the world contract."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from ...onboard.tasks.uav_mbs import TOP_SPEED_CELLS, new_listing, visible_slots
from ..contract import Array, Floats, HintedWorld, TrainingHints, check_actions, episode_random, scene_from_cells
from . import hints, rules
from .scripted import scripted
from .settings import ACTIONS, CLUSTER_GAP_CELLS, CLUSTER_SIGMA_CELLS, UavMbsSettings


class UavMbs(HintedWorld):
    reward_names = shaping_names = ("own", "team", "border")
    headline = "cfe"

    def __init__(self, settings: UavMbsSettings) -> None:
        self.settings = settings
        self.spec = settings.spec()
        self._ranges = rules.Ranges(settings.size, settings.r_cov, settings.r_obs, settings.r_com)
        self._slots = visible_slots(settings.r_obs)
        self._site = np.array(settings.users) / settings.size
        self._actions = np.full(settings.agents, ACTIONS)
        self._allocate(0)

    def _allocate(self, copies: int) -> None:
        uavs, pois = (copies, self.settings.agents), (copies, self.settings.pois)
        self.state = rules.State(
            position=np.zeros((*uavs, 2)),
            velocity=np.zeros((*uavs, 2)),
            cell=np.zeros((*uavs, 2), np.int64),
            energy=np.ones(uavs),
            neighbours=np.zeros((*uavs, uavs[1]), bool),
            poi=np.zeros((copies, 2, pois[1]), np.int32),
            near=np.zeros((*uavs, pois[1]), np.int32),
            near_count=np.zeros(uavs, np.int32),
            cover=np.zeros(pois, np.int32),
            covered_steps=np.zeros(pois, np.int32),
            parts=np.zeros((*uavs, 3), np.float32),
        )
        self._listed = new_listing(*uavs, uavs[1] + pois[1], self._slots)
        self._observation = np.zeros((*uavs, self.spec.groups[0].inputs), np.float32)

    def reset(self, seed: int, episodes: Sequence[int]) -> None:
        layouts = [self._draw(episode_random(seed, episode)) for episode in episodes]
        pois, uavs, self._heading = (np.stack(part) for part in zip(*layouts, strict=True))
        self.place(pois, uavs)

    def _draw(self, random: np.random.Generator) -> tuple[Array, Array, Array]:
        """An episode's PoIs and UAVs, and the headings on which the scripted UAVs set out."""
        settings = self.settings
        centres = random.uniform(0.15, 0.85, (settings.clusters, 2))
        for attempt in range(1000):  # a crowded map keeps its last draw
            gaps = np.linalg.norm(centres[:, None] - centres, axis=-1) * settings.size
            close = np.tril(gaps < CLUSTER_GAP_CELLS, -1).any(axis=1)
            if not close.any():
                break
            # Drawing all again is unbiased, but never ends with many clusters.
            again = close | (attempt < 30)
            centres[again] = random.uniform(0.15, 0.85, (again.sum(), 2))
        scatter = random.normal(0, CLUSTER_SIGMA_CELLS / settings.size, (settings.pois, 2))
        pois = np.clip(centres[np.arange(settings.pois) % settings.clusters] + scatter, 0, 1)
        if settings.users:
            pois = self._site
        uavs = random.uniform(0.1, 0.9, (settings.agents, 2))
        angle = random.uniform(0, 2 * np.pi, settings.agents)
        return pois, uavs, np.stack([np.cos(angle), np.sin(angle)], axis=1)

    def place(self, pois: Array, uavs: Array, velocity: Array | float = 0.0) -> None:
        """Start episodes from given positions in [0, 1]²: pois [copies, pois, 2] and uavs [copies, uavs, 2]."""
        if len(uavs) != len(self.state.position):
            self._allocate(len(uavs))
        state, size, r_obs = self.state, self.settings.size, self.settings.r_obs
        state.position[:], state.velocity[:], state.covered_steps[:] = uavs, velocity, 0
        state.poi[:] = np.clip((pois * size + r_obs).astype(int), r_obs, size + r_obs - 1).transpose(0, 2, 1)
        self._steps = 0
        self._energy = np.zeros(state.energy.shape)
        self._reward = np.zeros(state.energy.shape)
        rules.survey(state, self._ranges)

    def step(self, actions: NDArray[np.int64]) -> Floats:
        check_actions(actions, len(self.state.energy), self._actions)
        rules.move(self.state, self._ranges, actions)
        return self._settle()

    def follow(self, places: Array, flown_cells: Array) -> Floats:
        """In place of `step`, for UAVs that something else has moved: to places in [0, 1]², along paths so long."""
        self.state.position[:], self.state.energy[:] = places.clip(0, 1), rules.energy_at(flown_cells / TOP_SPEED_CELLS)
        return self._settle()

    def _settle(self) -> Floats:
        rules.survey(self.state, self._ranges)
        rules.reward(self.state, self._ranges)
        reward: Floats = np.einsum("cap->ca", self.state.parts)
        self._steps += 1
        self._energy += self.state.energy
        self._reward += reward
        return reward

    def observe(self) -> Floats:
        self._list()
        rules.spread(*self._listed, self._observation)
        return self._observation

    def _list(self) -> None:
        state, size = self.state, self.settings.size
        uavs, pois = (state.cell, state.velocity, TOP_SPEED_CELLS / size, 0), (state.poi, state.near, state.near_count)
        rules.list_observations(uavs, pois, size, self._slots, self._listed)

    def positions(self) -> NDArray[np.int64]:
        return self.state.cell

    def neighbours(self) -> NDArray[np.bool_]:
        return self.state.neighbours

    def scene(self) -> dict[str, Array]:
        users, served = self.state.poi[0].T, self.state.cover[0] > 0
        return {"served users": scene_from_cells(users[served]), "unserved users": scene_from_cells(users[~served])}

    def reward_parts(self) -> Floats:
        return self.state.parts

    def scores(self) -> dict[str, NDArray[np.float64]]:
        share = self.state.covered_steps / self._steps
        coverage = share.mean(axis=1)
        fairness = coverage**2 / np.maximum((share**2).mean(axis=1), 1e-300)
        energy = self._energy.mean(axis=1) / self._steps
        return {
            "cfe": coverage * fairness / energy,
            "coverage": coverage,
            "fairness": fairness,
            "energy": energy,
            "reward": self._reward.mean(axis=1) / self._steps,
        }

    def scripted(self) -> NDArray[np.int64]:
        actions = np.empty(self.state.energy.shape, np.int64)
        scripted(self.state, self._ranges, self._heading, actions)
        return actions

    def training_hints(self) -> TrainingHints:
        return hints.make_hints(self.settings.r_cov, self.settings.r_obs, self.settings.size)

    def features(self, of: TrainingHints) -> Floats:
        out = self._floats(len(of.feature_biases[0]))
        self._list()
        hints.apply_map(*self._listed, of.feature_weights[0], of.feature_biases[0], out)
        return out

    def privileged(self) -> Floats:
        out = self._floats(hints.PRIVILEGED.size)
        hints.privileged(self.state, self._ranges, self.spec.steps, *hints.sight_tables(self.settings.r_cov), out)
        out[..., -1] = self._steps / self.spec.steps
        return out

    def credit(self) -> Floats:
        out = self._floats()
        hints.credit(self.state, self._ranges, self.spec.steps, out)
        return out

    def _floats(self, *shape: int) -> Floats:
        return np.empty((*self.state.energy.shape, *shape), np.float32)
