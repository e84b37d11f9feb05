"""PettingZoo environments as a user might write them."""

import numpy as np
from gymnasium import spaces
from pettingzoo import ParallelEnv


class Exits(ParallelEnv):
    """Each step an agent may wait (0), for 0.1, or leave by the one door of two (1, 2) that its mask allows, for its
    prize, which is 0 or 4. It sees the prize, and not the door. The first agent is cut short after three steps.

    With γ = 0.9, waiting for ever is worth 1. So the best is to leave if the prize is 4, and to wait otherwise.
    """

    max_cycles = 8

    def __init__(self, agents=3):
        self.possible_agents = [f"walker_{n}" for n in range(agents)]

    def observation_space(self, agent):
        return spaces.Dict({"observation": spaces.Discrete(2), "action_mask": spaces.MultiBinary(3)})

    def action_space(self, agent):
        return spaces.Discrete(3)

    def reset(self, seed=None, options=None):
        self.random = np.random.default_rng(seed)
        self.agents = self.possible_agents[:]
        self.now = 0
        self.prize = {agent: int(self.random.integers(2)) for agent in self.agents}
        return self.look(), {agent: {} for agent in self.agents}

    def look(self):
        self.door = {agent: int(self.random.integers(1, 3)) for agent in self.agents}
        masks = {agent: np.array([1, door == 1, door == 2], np.int8) for agent, door in self.door.items()}
        return {agent: {"observation": self.prize[agent], "action_mask": masks[agent]} for agent in self.agents}

    def step(self, actions):
        assert list(actions) == self.agents and all(actions[agent] in (0, self.door[agent]) for agent in actions)
        print("a step")
        self.now += 1
        rewards = {agent: 4 * self.prize[agent] if action else 0.1 for agent, action in actions.items()}
        left = {agent: action > 0 for agent, action in actions.items()}
        cut = {agent: self.now >= (3 if agent == "walker_0" else self.max_cycles) for agent in actions}
        observations = self.look()
        self.agents = [agent for agent in self.agents if not (left[agent] or cut[agent])]
        return observations, rewards, left, cut, {agent: {} for agent in actions}

    def neighbours(self):
        return dict.fromkeys(self.agents, self.possible_agents)


def broken(fault):
    env = Exits(12)
    step = env.step
    reset = env.reset

    def altered(part, change):
        def new_step(actions):
            parts = list(step(actions))
            parts[part] = {agent: change(value) for agent, value in parts[part].items()}
            return tuple(parts)

        return {"step": new_step}

    def rejoin(actions):
        result = step(actions)
        env.agents.append("walker_11")
        return result

    faults = {
        "deaf": {"neighbours": None},
        "no range": {"neighbours": None, "positions": dict},
        "lost": {"positions": dict},
        "4d": {"neighbours": None, "r_com": 1, "positions": lambda: dict.fromkeys(env.agents, (1, 2, 3, 4))},
        "one way": {"neighbours": lambda: {agent: ["walker_0"] for agent in env.agents}},
        "stranger": {"neighbours": lambda: {agent: ["ghost"] for agent in env.agents}},
        "endless": {"max_cycles": None},
        "groups": {"groups": {"a": ["walker_0"]}},
        "uneven": {"action_space": lambda agent: spaces.Discrete(3 + (agent == "walker_2"))},
        "masked box": {"action_space": lambda agent: spaces.Box(0, 1)},
        "shape": {"observation_space": lambda agent: spaces.Box(0, 1, (7,))},
        "aec": {"agent_iter": None},
        "old reset": {"reset": lambda seed: reset(seed)[0]},
        "unseeded": {"reset": lambda seed: reset(id(env))},
        "nan": altered(1, lambda reward: np.nan),
        "no action": altered(0, lambda seen: seen | {"action_mask": np.zeros(3)}),
        "joins": {"step": rejoin, "reset": lambda seed: (reset(seed), env.agents.pop())[0]},
        "raises": {"step": lambda actions: 1 / 0},
    }
    vars(env).update(faults[fault])
    return env
