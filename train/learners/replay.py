"""Learning from a replay buffer and a target network: the supplement's Algorithm 1, with its slips corrected."""

import copy
import math
from collections import deque

import numpy as np
import torch
from torch import Tensor

from ...worlds.contract import AgentStatus, World
from ..settings import Settings
from . import losses
from .experience import Experience, side_by_side
from .model import Model
from .swarm import SwarmLearner

UPDATE_INTERVAL_STEPS = 100
EPSILON_START, EPSILON_DECAY, EPSILON_GREEDY_END = 0.9, 5e-4, 0.05


class StoredEpisode:
    """Observations are mostly 0 and 1, so each entry is kept as a bit, and only other values in full."""

    def __init__(self, episode: Experience) -> None:
        observations = episode["sensed"].cpu().numpy()
        self._shape = observations.shape[1:]
        flat = observations.reshape(len(observations), -1)
        ones = flat == 1
        self._ones = np.packbits(ones, axis=1)
        self._places = np.flatnonzero((flat != 0) & ~ones)
        self._values = flat.reshape(-1)[self._places]
        self.length = episode.live_steps()
        kept = ("action", "reward", *AgentStatus._fields)
        columns = {name: column.cpu().clone() for name, column in episode.columns.items() if name in kept}
        self._rest = Experience(columns, [episode.ages[0].copy()], episode.group)

    def steps(self, start: int, stop: int) -> Experience:
        size = math.prod(self._shape)
        flat = np.unpackbits(self._ones[start:stop], axis=1, count=size).astype(np.float32).reshape(-1)
        first, last = self._places.searchsorted([start * size, stop * size])
        flat[self._places[first:last] - start * size] = self._values[first:last]
        window = self._rest.steps(start, stop)
        columns = window.columns | {"sensed": torch.from_numpy(flat.reshape(-1, *self._shape))}
        return Experience(
            {n: column.to(window.group.device) for n, column in columns.items()}, window.ages, window.group
        )


class ReplayLearner(SwarmLearner):
    def __init__(self, world: World, settings: Settings) -> None:
        super().__init__(world, settings)
        self.buffer: deque[StoredEpisode] = deque(maxlen=max(1, settings.replay // world.spec.steps))
        self.target = copy.deepcopy(self.model)
        if settings.objective == "sac":  # there is no target actor
            self.target.networks["policy"] = self.target.policy = self.model.networks["policy"]

    def modules(self) -> dict[str, torch.nn.Module]:
        return super().modules() | {"target": self.target.networks[self.target.judge]}

    def epsilon(self) -> float:
        floor = EPSILON_GREEDY_END if self.settings.objective == "greedy-q" else 0.0
        return max(floor, EPSILON_START - EPSILON_DECAY * max(0, self.progress.episodes - self.settings.epsilon_hold))

    def _round(self, random: np.random.Generator) -> None:
        self.buffer.append(StoredEpisode(self._play([(self.world, 1)], self.epsilon(), random)))
        steps = self.world.spec.steps
        for step in range((self.progress.episodes - 1) * steps + 1, self.progress.episodes * steps + 1):
            if step % UPDATE_INTERVAL_STEPS == 0:
                for _ in range(self.settings.updates):
                    self._update(self._sample(random))
            if step % self.settings.target_interval == 0:
                self.target.load_state_dict(self.model.state_dict())

    @torch.no_grad()
    def _sample(self, random: np.random.Generator) -> Experience:
        """Windows with their one-step targets, and GRU states rebuilt from the steps just before them."""
        settings, steps = self.settings, self.world.spec.steps
        length = min(settings.sequence, steps)
        count, burn_in = max(1, settings.batch // length), min(settings.burn_in, steps) * settings.gru
        episodes = [self.buffer[pick] for pick in random.integers(len(self.buffer), size=count)]
        ends = np.array([max(episode.length, length) for episode in episodes])
        starts = random.integers(1 - length // 2, ends - length // 2 + 1).clip(0, ends - length)
        starts[starts < burn_in] = 0  # where the state is known to be zero
        pairs = list(zip(episodes, starts.tolist(), strict=True))
        window = side_by_side([episode.steps(start, start + length + 1) for episode, start in pairs])
        lead = side_by_side([episode.steps(max(0, start - burn_in), max(start, burn_in)) for episode, start in pairs])
        warm = torch.from_numpy(starts > 0).to(self.device).repeat_interleave(self.world.spec.agents)

        ahead = self._judge(self.target, self._from_state(window, self._burn_in(self.target, lead, warm))).value
        window.columns["target"] = losses.returns(
            window["reward"][:-1], window.worth(ahead), ahead, settings.gamma, trace=0
        )
        return self._from_state(window.steps(0, length), self._burn_in(self.model, lead, warm))

    def _burn_in(self, model: Model, lead: Experience, warm: Tensor) -> dict[str, Tensor]:
        zeros = {name: warm.new_zeros(len(warm), net.shape.state).float() for name, net in model.networks.items()}
        if not len(lead["sensed"]):
            return zeros
        outputs = self._judge(model, self._from_state(lead, zeros)).outputs
        return {name: output.state[-1] * warm[:, None] for name, output in outputs.items()}

    @staticmethod
    def _from_state(window: Experience, states: dict[str, Tensor]) -> Experience:
        columns = {name: state.expand(len(window["sensed"]), -1, -1) for name, state in states.items()}
        return Experience(window.columns | columns, window.ages, window.group)
