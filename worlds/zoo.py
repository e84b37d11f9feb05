"""Covey's worlds as PettingZoo parallel environments."""

import secrets
from typing import Any, ClassVar

import numpy as np

from ..onboard.errors import CoveyError, require, unknown
from ..onboard.policy.world_spec import HOLD, Group
from . import NAMES, make_world
from .contract import Array
from .picture import draw_world

require("pettingzoo")

from gymnasium import spaces  # noqa: E402
from pettingzoo import ParallelEnv  # noqa: E402

ByAgent = dict[str, Any]


class CoveyEnv(ParallelEnv):  # type: ignore[misc]
    """`reset(seed=S)` starts the first episode of `covey eval --seed S`, and each plain `reset()` the next."""

    metadata: ClassVar[dict[str, Any]] = {"name": "covey", "render_modes": ["rgb_array"], "render_fps": 10}

    def __init__(
        self, world: str, max_cycles: int | None = None, render_mode: str | None = None, **settings: Any
    ) -> None:
        if world not in NAMES:  # or a setting in a policy file could name a module
            raise unknown("world", world, NAMES)
        if render_mode not in (None, *self.metadata["render_modes"]):
            raise unknown("render_mode", str(render_mode), self.metadata["render_modes"])
        if max_cycles is not None and settings.setdefault("steps", max_cycles) != max_cycles:
            raise CoveyError(f"max_cycles = {max_cycles} and steps = {settings['steps']} are one setting. Give one.")
        self.render_mode = render_mode
        self.world = make_world(world, settings)
        spec = self.world.spec
        self.groups = {group.name: [f"{group.name}_{n}" for n in range(group.agents)] for group in spec.groups}
        self._group_of = {agent: group for group in spec.groups for agent in self.groups[group.name]}
        self.possible_agents = list(self._group_of)
        self.agents: list[str] = []
        self.max_cycles = spec.steps
        self.observation_spaces = {agent: _unbounded(group.inputs) for agent, group in self._group_of.items()}
        self.action_spaces = {agent: _action_space(group) for agent, group in self._group_of.items()}
        self.state_space = _unbounded(sum(group.agents * group.inputs for group in spec.groups))
        self._seed = secrets.randbits(32)
        self._episode = -1
        self._steps = 0

    def observation_space(self, agent: str) -> spaces.Box:
        return self.observation_spaces[agent]

    def action_space(self, agent: str) -> Any:
        return self.action_spaces[agent]

    def reset(self, seed: int | None = None, options: Any = None) -> tuple[ByAgent, ByAgent]:
        if seed is None:
            self._episode += 1
        else:
            self._seed = seed
            self._episode = 0
        self.world.reset(self._seed, [self._episode])
        self.agents = list(self.possible_agents)
        self._steps = 0
        return self._observe(), {agent: {} for agent in self.agents}

    def step(self, actions: ByAgent) -> tuple[ByAgent, ByAgent, ByAgent, ByAgent, ByAgent]:
        """An agent that is given no action holds. The last step's infos have the episode's scores."""
        agents = self.agents
        if not agents:
            return {}, {}, {}, {}, {}
        chosen = np.array([[actions.get(agent, _holding(self._group_of[agent])) for agent in agents]])
        chosen = chosen.astype(np.float64 if self.world.spec.groups[0].continuous else np.int64)
        rewards = dict(zip(agents, self.world.step(chosen)[0].tolist(), strict=True))
        self._steps += 1
        is_last = self._steps == self.max_cycles
        scores = {}
        if is_last:
            scores = {name: float(values[0]) for name, values in self.world.scores().items()}
            self.agents = []
        terminations = dict.fromkeys(agents, False)
        truncations = dict.fromkeys(agents, is_last)
        return self._observe(), rewards, terminations, truncations, {agent: dict(scores) for agent in agents}

    def state(self) -> Array:
        """All agents' observations, one after another, for a central critic. MPE's `state()` is the same."""
        self._require_reset("state")
        return np.concatenate(list(self._observe().values()))

    def render(self) -> Array | None:
        """A picture of the map [height, width, RGB] if `render_mode` is "rgb_array"."""
        if self.render_mode is None:
            return None
        self._require_reset("render")
        return draw_world(self.world)

    def positions(self) -> ByAgent:
        return dict(zip(self.possible_agents, self.world.positions()[0].tolist(), strict=True))

    def neighbours(self) -> dict[str, list[str]]:
        names = self.possible_agents
        return {
            names[agent]: [names[other] for other in np.flatnonzero(hears) if other != agent]
            for agent, hears in enumerate(self.world.neighbours()[0])
        }

    def _observe(self) -> ByAgent:
        rows = zip(self._group_of.items(), self.world.observe()[0], strict=True)
        return {agent: row[: group.inputs].copy() for (agent, group), row in rows}

    def _require_reset(self, call: str) -> None:
        if self._episode < 0:
            raise CoveyError(f"The environment has no episode yet. Call reset() before {call}().")


def _action_space(group: Group) -> Any:
    if not group.continuous:
        return spaces.Discrete(group.actions)
    low, high = np.array(group.action_bounds, np.float32).T
    return spaces.Box(low, high)


def _holding(group: Group) -> Any:
    return np.zeros(group.actions) if group.continuous else HOLD


def _unbounded(length: int) -> spaces.Box:
    return spaces.Box(-np.inf, np.inf, (length,))


def parallel_env(
    world: str = "uav-mbs", *, max_cycles: int | None = None, render_mode: str | None = None, **settings: Any
) -> CoveyEnv:
    """A built-in world with these settings. `max_cycles` is PettingZoo's name for the setting `steps`."""
    return CoveyEnv(world, max_cycles, render_mode, **settings)
