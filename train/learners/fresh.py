"""Learning from fresh episodes: play many at once, take λ-returns, and use every step once."""

import math
from collections.abc import Callable

import numpy as np
from torch import Tensor

from ...worlds import SettingValues
from ...worlds.contract import OTHER_TEAMS, World
from ..settings import Settings
from . import losses
from .experience import Experience, broadcastable, side_by_side
from .swarm import SwarmLearner

EPSILON_START = 0.3
EPSILON_END = 0.02
LARGEST_OTHER_TEAM = 200

ResizedWorld = Callable[[int, SettingValues], World]
"""Makes the same world for another number of agents, with some settings on top."""


class FreshLearner(SwarmLearner):
    def __init__(self, world: World, settings: Settings, resized_world: ResizedWorld) -> None:
        super().__init__(world, settings)
        self._resized_world = resized_world

    def _round(self, random: np.random.Generator) -> None:
        played = self.collect(self._episode_counts(random), self._epsilon(), random)
        played.columns["target"] = self._targets(played)

        settings = self.settings.optimiser
        length = min(settings.sequence, played.live_steps())
        windows = [team.steps(start, start + length) for team in played.teams() for start in _starts(team, length)]
        agent_steps = length * sum(len(window.group) for window in windows)
        updates = max(settings.round_updates, round(agent_steps / self.world.spec.agents / settings.batch))
        for picks in np.array_split(random.permutation(len(windows)), min(updates, len(windows))):
            self._update(side_by_side([windows[pick] for pick in picks]))

    def _epsilon(self) -> float:
        """The share of random actions. A stochastic policy explores by itself."""
        if self.settings.objective != "greedy-q":
            return 0.0
        return max(EPSILON_END, EPSILON_START * (1 - 2 * self.done))

    def _targets(self, played: Experience) -> Tensor:
        """The λ-returns [steps, agents]. Under MRF they have a last axis of heads, as the values do."""
        value = played.zero_if_terminated(played["value"])
        alpha = 0 if self.settings.objective == "greedy-q" else self.progress.alpha
        entropy_bonus = broadcastable(played["log_played"] * -alpha, value)
        active = broadcastable(played["active"], value) if "active" in played.columns else None
        settings = self.settings.learner
        return losses.returns(self._rewards(played)[:-1], value, entropy_bonus, settings.gamma, settings.trace, active)

    def _rewards(self, played: Experience) -> Tensor:
        return played["reward"]

    def _episode_counts(self, random: np.random.Generator) -> list[tuple[World, int]]:
        """The run's own world, and for a share of the agents, one with another team size at the same density."""
        agents = self.world.spec.agents
        episodes = self.parallel_episodes
        if self.settings.budget.episodes:
            episodes = min(episodes, self.settings.budget.episodes - self.progress.episodes)
        replaced = int(episodes * self.settings.learner.other_teams)
        if not replaced:
            return [(self.world, episodes)]
        least, most = self.hints.other_teams if self.hints else OTHER_TEAMS
        other_settings = self.hints.other_settings if self.hints else None
        team_size = round(agents * math.exp(random.uniform(math.log(least), math.log(most))))
        team_size = min(max(team_size, len(self.world.spec.groups)), max(agents, LARGEST_OTHER_TEAM))
        other_episodes = max(1, round(replaced * agents / team_size))
        return [(self.world, episodes - replaced), (self._resized_world(team_size, other_settings), other_episodes)]


def _starts(team: Experience, length: int) -> list[int]:
    """The first steps of the windows that cover an episode, with as little overlap as may be."""
    steps = team.live_steps()
    return [round(start) for start in np.linspace(0, max(0, steps - length), math.ceil(steps / length))]
