"""Small PettingZoo environments whose best score is known, each with one trait of users' real ones."""

import numpy as np
from gymnasium import spaces
from pettingzoo import ParallelEnv

CUES = 3


def one_hot(cue):
    return np.eye(CUES, dtype=np.float32)[cue]


class Cue(ParallelEnv):
    """Each of two agents sees one of three cues, and earns 1 for naming it. The best score is 10, and chance 3.3."""

    max_cycles = 10
    r_com = 5.0

    def __init__(self):
        self.possible_agents = ["uav_0", "uav_1"]

    def observation_space(self, agent):
        return spaces.Box(0, 1, (CUES,))

    def action_space(self, agent):
        return spaces.Discrete(CUES)

    def positions(self):
        return {agent: (float(number), 0.0) for number, agent in enumerate(self.possible_agents)}

    def observe(self, agent):
        return one_hot(self.cues[agent])

    def reward(self, agent, action):
        return float(action == self.cues[agent])

    def draw_cues(self):
        self.cues = {agent: int(self.random.integers(CUES)) for agent in self.agents}
        return {agent: self.observe(agent) for agent in self.agents}

    def reset(self, seed=None, options=None):
        self.random = np.random.default_rng(seed)
        self.steps = 0
        self.agents = list(self.possible_agents)
        return self.draw_cues(), {agent: {} for agent in self.agents}

    def step(self, actions):
        acting = self.agents
        rewards = {agent: self.reward(agent, actions[agent]) for agent in acting}
        observations = self.draw_cues()
        self.steps += 1
        over = self.steps == self.max_cycles
        if over:
            self.agents = []
        infos = {agent: {} for agent in acting}
        return observations, rewards, dict.fromkeys(acting, False), dict.fromkeys(acting, over), infos


class InMetres(Cue):
    """The cue is followed by a position of up to 400 m that says nothing about it."""

    def observation_space(self, agent):
        return spaces.Box(0, 400, (CUES + 2,))

    def observe(self, agent):
        position_m = self.random.uniform(0, 400, 2)
        return np.concatenate([super().observe(agent), position_m], dtype=np.float32)


class Keys(Cue):
    """The observation is a dictionary of the cue (`target`) and a decoy, in this order, perhaps with an action mask."""

    def __init__(self, order="target,decoy", mask=False):
        super().__init__()
        self.order = order.split(",")
        self.mask = mask

    def observation_space(self, agent):
        parts = [(key, spaces.Box(0, 1, (CUES,))) for key in self.order]
        if self.mask:
            parts.append(("action_mask", spaces.MultiBinary(CUES)))
        return spaces.Dict(parts)

    def observe(self, agent):
        decoy = one_hot(self.random.integers(CUES))
        observation = dict.fromkeys(self.order, decoy) | {"target": super().observe(agent)}
        if self.mask:
            observation["action_mask"] = np.ones(CUES, np.int8)
        return observation


class LateBonus(Cue):
    """uav_1 leaves after three steps. The only reward is a bonus of 50 at the end, which both agents get."""

    def reward(self, agent, action):
        return 0.0

    def step(self, actions):
        observations, rewards, terminations, truncations, infos = super().step(actions)
        if self.steps == 3:
            terminations["uav_1"] = True
            self.agents = ["uav_0"]
        if self.steps == self.max_cycles:
            rewards = dict.fromkeys(self.possible_agents, 50.0)
        return observations, rewards, terminations, truncations, infos


class Remembers(Cue):
    """The rewards grow with the number of episodes played, so a seed does not fix an episode."""

    episodes = 0

    def reset(self, seed=None, options=None):
        self.episodes += 1
        return super().reset(seed, options)

    def reward(self, agent, action):
        return self.episodes * super().reward(agent, action)


class Offset(Cue):
    """The actions count from `start`."""

    def __init__(self, start=-1):
        super().__init__()
        self.start = start

    def action_space(self, agent):
        return spaces.Discrete(CUES, start=self.start)

    def reward(self, agent, action):
        assert self.action_space(agent).contains(action)
        return super().reward(agent, action - self.start)


class Latecomer(Cue):
    """uav_1 joins late in a long episode."""

    max_cycles = 300

    def reset(self, seed=None, options=None):
        result = super().reset(seed, options)
        self.agents = ["uav_0"]
        return result

    def step(self, actions):
        result = super().step(actions)
        if self.steps == 250:
            self.agents = list(self.possible_agents)
        return result
