"""Covey's worlds as PettingZoo parallel environments."""

import secrets
from typing import Any, ClassVar

import numpy as np

from ..onboard.errors import require, unknown
from ..onboard.policy.world_spec import HOLD
from . import NAMES, make_world

require("pettingzoo")

from gymnasium import spaces  # noqa: E402
from pettingzoo import ParallelEnv  # noqa: E402

ByAgent = dict[str, Any]


class CoveyEnv(ParallelEnv):  # type: ignore[misc]
    """`reset(seed=S)` starts the first episode of `covey eval --seed S`, and each plain `reset()` the next."""

    metadata: ClassVar[dict[str, Any]] = {"name": "covey", "render_modes": []}
    render_mode = None

    def __init__(self, world: str, **settings: Any) -> None:
        if world not in NAMES:  # or a setting in a policy file could name a module
            raise unknown("world", world, NAMES)
        self.world = make_world(world, settings)
        spec = self.world.spec
        self.groups = {group.name: [f"{group.name}_{n}" for n in range(group.agents)] for group in spec.groups}
        self._group = {agent: group for group in spec.groups for agent in self.groups[group.name]}
        self.possible_agents, self.max_cycles = list(self._group), spec.steps
        self.agents: list[str] = []
        self.observation_spaces = {a: spaces.Box(-np.inf, np.inf, (g.inputs,)) for a, g in self._group.items()}
        self.action_spaces = {agent: spaces.Discrete[np.int64](group.actions) for agent, group in self._group.items()}
        self._seed, self._episode, self._steps = secrets.randbits(32), -1, 0

    def observation_space(self, agent: str) -> spaces.Box:
        return self.observation_spaces[agent]

    def action_space(self, agent: str) -> Any:
        return self.action_spaces[agent]

    def reset(self, seed: int | None = None, options: Any = None) -> tuple[ByAgent, ByAgent]:
        self._seed, self._episode = (self._seed, self._episode + 1) if seed is None else (seed, 0)
        self.world.reset(self._seed, [self._episode])
        self.agents, self._steps = self.possible_agents[:], 0
        return self._observe(), {agent: {} for agent in self.agents}

    def step(self, actions: ByAgent) -> tuple[ByAgent, ByAgent, ByAgent, ByAgent, ByAgent]:
        """An agent that is given no action holds. The last step's infos have the episode's scores."""
        agents = self.agents
        if not agents:
            return {}, {}, {}, {}, {}
        rewards = self.world.step(np.array([[actions.get(agent, HOLD) for agent in agents]], np.int64))[0].tolist()
        self._steps += 1
        over = self._steps == self.max_cycles
        scores = {name: float(values[0]) for name, values in self.world.scores().items()} if over else {}
        self.agents = [] if over else agents
        ends = dict.fromkeys(agents, False), dict.fromkeys(agents, over)
        return (
            self._observe(),
            dict(zip(agents, rewards, strict=True)),
            *ends,
            {agent: dict(scores) for agent in agents},
        )

    def positions(self) -> ByAgent:
        return dict(zip(self.possible_agents, self.world.positions()[0].tolist(), strict=True))

    def neighbours(self) -> dict[str, list[str]]:
        names, rows = self.possible_agents, self.world.neighbours()[0]
        return {names[n]: [names[other] for other in np.flatnonzero(row) if other != n] for n, row in enumerate(rows)}

    def _observe(self) -> ByAgent:
        rows = zip(self._group.items(), self.world.observe()[0], strict=True)
        return {agent: row[: group.inputs].copy() for (agent, group), row in rows}


def parallel_env(world: str = "uav-mbs", **settings: Any) -> CoveyEnv:
    return CoveyEnv(world, **settings)
