"""Tiny worlds whose best play is known, and UAV-MBS with chosen starts."""

import numpy as np

from covey.onboard.policy.world_spec import Group, WorldSpec
from covey.worlds.contract import World
from covey.worlds.uav_mbs.settings import UavMbsSettings
from covey.worlds.uav_mbs.world import UavMbs


class Cue(World):
    """Each step, two agents each see one of three cues, and earn 1 for naming it."""

    reward_names = ("right",)
    headline = "reward"
    groups = (Group("agent", 2, (("cue", 3),), 3),)
    steps = 5

    def __init__(self):
        self.spec = WorldSpec(type(self).__name__, {}, self.groups, self.steps, 1, "chebyshev", 1)

    def reset(self, seed, episodes):
        shape = (self.steps + 1, self.spec.agents)
        self.cues = np.stack(
            [np.random.default_rng([seed, episode]).integers(3, size=shape) for episode in episodes], 1
        )
        self.now = 0
        self.total = np.zeros(len(episodes))

    def answer(self):
        return self.cues[self.now]

    def step(self, actions):
        reward = (actions == self.answer()).astype(np.float32)
        self.now += 1
        self.total += reward.mean(1)
        return reward

    def observe(self):
        return np.eye(3, dtype=np.float32)[self.cues[self.now]]

    def positions(self):
        return np.zeros((*self.cues.shape[1:], 2), np.int64)

    def neighbours(self):
        return np.ones((*self.cues.shape[1:], self.spec.agents), bool)

    def scores(self):
        return {"reward": self.total / self.now}


class Whisper(Cue):
    """Each must name the other's cue. Without messages the best score is 1/3."""

    def answer(self):
        return self.cues[self.now, :, ::-1]


class Recall(Cue):
    """The cue shows only at the first step. Without memory the best score is (1 + 4/3) / 5."""

    def answer(self):
        return self.cues[0]

    def observe(self):
        return super().observe() * (self.now == 0)


class Mixed(Cue):
    """Three groups with their own observations and actions, whose neighbours come and go."""

    groups = (Group("a", 3, (("cue", 3),), 3), Group("b", 2, (("cue", 2),), 4), Group("c", 1, (("cue", 3),), 5))
    steps = 12

    def observe(self):
        observations = super().observe()
        observations[:, 3:5, 2] = 0
        return observations

    def positions(self):
        return np.stack([self.cues[self.now]] * 2, -1)

    def neighbours(self):
        return np.abs(self.cues[self.now][:, :, None] - self.cues[self.now][:, None]) <= 1


class Placed(UavMbs):
    """Every episode starts with the UAVs at these places, in [0, 1]²."""

    def __init__(self, places, steps, **settings):
        super().__init__(UavMbsSettings(agents=len(places), steps=steps, **settings))
        self.places = np.array(places, float)

    def reset(self, seed, episodes):
        super().reset(seed, episodes)
        pois = np.random.default_rng(seed).uniform(0.3, 0.7, (self.settings.pois, 2))
        self.place(np.stack([pois] * len(episodes)), np.stack([self.places] * len(episodes)))


class Tethered(Placed):
    """The UAVs stay where they start, whatever they are told. `told` keeps the actions."""

    def step(self, actions):
        self.told.append(actions[0].tolist())
        return super().step(np.full_like(actions, 16))

    def reset(self, seed, episodes):
        super().reset(seed, episodes)
        self.told = []


def huddle(agents, steps):
    return Tethered([(0.5 + 0.01 * agent, 0.5) for agent in range(agents)], steps)
