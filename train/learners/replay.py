"""Learning from a replay buffer and a target network: the supplement's Algorithm 1, with its slips corrected."""

import copy
import math
from collections import deque

import numpy as np
import torch
from torch import Tensor, nn

from ...worlds.contract import AgentStatus, World
from ..settings import Settings
from . import losses
from .experience import Experience, side_by_side
from .model import Model
from .swarm import SwarmLearner

UPDATE_INTERVAL_STEPS = 100
EPSILON_START = 0.9
EPSILON_FALL_PER_EPISODE = 5e-4
EPSILON_GREEDY_END = 0.05


class StoredEpisode:
    """Observations are mostly 0 and 1, so each entry is kept as a bit, and only other values in full."""

    def __init__(self, episode: Experience) -> None:
        observations = episode["inputs"].cpu().numpy()
        self._shape = observations.shape[1:]
        flat = observations.reshape(len(observations), -1)
        ones = flat == 1
        self._ones = np.packbits(ones, axis=1)
        self._other_indices = np.flatnonzero((flat != 0) & ~ones)
        self._other_values = flat.reshape(-1)[self._other_indices]
        self.length = episode.live_steps()
        kept = ("action", "reward", *AgentStatus._fields)
        columns = {name: column.cpu().clone() for name, column in episode.columns.items() if name in kept}
        self._rest = Experience(columns, [episode.ages[0].copy()], episode.group)

    def steps(self, start: int, stop: int) -> Experience:
        size = math.prod(self._shape)
        flat = np.unpackbits(self._ones[start:stop], axis=1, count=size).astype(np.float32).reshape(-1)
        first, last = self._other_indices.searchsorted([start * size, stop * size])
        flat[self._other_indices[first:last] - start * size] = self._other_values[first:last]
        window = self._rest.steps(start, stop)
        columns = window.columns | {"inputs": torch.from_numpy(flat.reshape(-1, *self._shape))}
        on_device = {name: column.to(window.group.device) for name, column in columns.items()}
        return Experience(on_device, window.ages, window.group)


class ReplayLearner(SwarmLearner):
    """A round is one episode, and the updates that fall due in it."""

    def __init__(self, world: World, settings: Settings) -> None:
        super().__init__(world, settings)
        self.buffer: deque[StoredEpisode] = deque(maxlen=max(1, settings.replay.replay // world.spec.steps))
        self.target = copy.deepcopy(self.model)
        if settings.objective == "sac":  # there is no target actor
            self.target.networks["policy"] = self.target.policy = self.model.networks["policy"]

    def modules(self) -> dict[str, nn.Module]:
        modules = super().modules() | {"target": self.target.networks[self.target.q_network]}
        if self.target.baseline is not None:
            modules["target_baseline"] = self.target.baseline
        return modules

    def epsilon(self) -> float:
        """The share of random actions."""
        floor = EPSILON_GREEDY_END if self.settings.objective == "greedy-q" else 0.0
        falling_episodes = max(0, self.progress.episodes - self.settings.replay.epsilon_hold)
        return max(floor, EPSILON_START - EPSILON_FALL_PER_EPISODE * falling_episodes)

    def _round(self, random: np.random.Generator) -> None:
        self.buffer.append(StoredEpisode(self.collect([(self.world, 1)], self.epsilon(), random)))
        steps = self.world.spec.steps
        for step in range((self.progress.episodes - 1) * steps + 1, self.progress.episodes * steps + 1):
            if step % UPDATE_INTERVAL_STEPS == 0:
                for _ in range(self.settings.replay.updates):
                    self._update(self.sample(random))
            if step % self.settings.replay.target_interval == 0:
                self.target.load_state_dict(self.model.state_dict())

    @torch.no_grad()
    def sample(self, random: np.random.Generator) -> Experience:
        """Windows with their one-step targets, and with GRU states rebuilt from the steps just before them."""
        settings = self.settings
        length = min(settings.optimiser.sequence, self.world.spec.steps)
        burn_in = min(settings.replay.burn_in, self.world.spec.steps) if settings.network.gru else 0
        count = max(1, settings.optimiser.batch // length)
        episodes = [self.buffer[pick] for pick in random.integers(len(self.buffer), size=count)]
        ends = np.array([max(episode.length, length) for episode in episodes])
        starts = random.integers(1 - length // 2, ends - length // 2 + 1).clip(0, ends - length)
        starts[starts < burn_in] = 0  # where the state is known to be zero
        pairs = list(zip(episodes, starts.tolist(), strict=True))
        window = side_by_side([episode.steps(start, start + length + 1) for episode, start in pairs])
        before = side_by_side([episode.steps(max(0, start - burn_in), max(start, burn_in)) for episode, start in pairs])
        has_past = torch.from_numpy(starts > 0).to(self.device).repeat_interleave(self.world.spec.agents)

        value = self.predict(self.target, _with_states(window, self._burn_in(self.target, before, has_past))).value
        window.columns["target"] = losses.returns(
            window["reward"][:-1], window.zero_if_terminated(value), value, settings.learner.gamma, trace=0
        )
        return _with_states(window.steps(0, length), self._burn_in(self.model, before, has_past))

    def _burn_in(self, model: Model, before: Experience, has_past: Tensor) -> dict[str, Tensor]:
        """Each network's GRU state after the steps `before`, or zeros for an agent at its episode's start."""
        zeros = {
            name: torch.zeros(len(has_past), network.shape.state_size, device=self.device)
            for name, network in model.networks.items()
        }
        if not len(before["inputs"]):
            return zeros
        outputs = self.predict(model, _with_states(before, zeros)).outputs
        return {name: output.state[-1] * has_past[:, None] for name, output in outputs.items()}


def _with_states(window: Experience, states: dict[str, Tensor]) -> Experience:
    columns = {name: state.expand(len(window["inputs"]), -1, -1) for name, state in states.items()}
    return Experience(window.columns | columns, window.ages, window.group)
