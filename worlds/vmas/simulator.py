"""One of VMAS's batched simulators, with random numbers of its own, and numpy arrays in and out."""

import contextlib
import inspect
import random
import re
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import torch
import vmas
from gymnasium import spaces
from msgspec import Meta, Struct
from vmas.scenarios import load
from vmas.simulator.environment import Environment

from ...onboard.errors import CoveyError, unknown
from ...onboard.files.settings import parse_settings
from ..contract import Array
from ..own.environment import LARGEST_NUMBER

_UNUSED_ARGUMENTS = r"Scenario kwargs: (.*) passed but not used"
"""VMAS only warns of these, and would run a misspelt setting's default."""


class VmasSettings(Struct, frozen=True):
    """The settings that are not the scenario's own."""

    max_steps: Annotated[int, Meta(ge=1, le=LARGEST_NUMBER)] = 100
    r_com: Annotated[float, Meta(ge=0, le=LARGEST_NUMBER)] | None = None
    """With none, everyone hears everyone."""
    continuous_actions: bool = True
    multidiscrete_actions: bool = False


class Recipe:
    """How to make a simulator: a scenario, and the settings sorted into VMAS's and the scenario's."""

    def __init__(
        self, make_scenario: Callable[[], Any], settings: Mapping[str, Any], factory_arguments: Mapping[str, Any]
    ) -> None:
        self.make_scenario = make_scenario
        self.settings = dict(settings)
        if "agents" in settings and "agents" not in factory_arguments:
            self.settings["n_agents"] = self.settings.pop("agents")
        ours = {name: value for name, value in settings.items() if name in VmasSettings.__struct_fields__}
        if ours.get("multidiscrete_actions"):
            ours.setdefault("continuous_actions", False)
        self.vmas = parse_settings(VmasSettings, ours)
        if self.vmas.continuous_actions and self.vmas.multidiscrete_actions:
            raise CoveyError("continuous_actions and multidiscrete_actions are both true. Choose one.")
        taken = {*ours, *factory_arguments}
        self.scenario_arguments = {name: value for name, value in self.settings.items() if name not in taken}
        if fixed := self.scenario_arguments.keys() & inspect.signature(Environment).parameters.keys():
            raise CoveyError(f"Covey sets VMAS's {min(fixed)} itself, so it is no setting. Leave it out.")


def stock_scenario(name: str) -> Callable[[], Any]:
    """The class of a scenario that comes with VMAS."""
    files = Path(vmas.__file__).with_name("scenarios").rglob("[a-z]*.py")
    names = {file.stem for file in files}
    if name not in names:
        raise unknown("world", f"vmas/{name}", [f"vmas/{each}" for each in names])
    scenario: Callable[[], Any] = load(f"{name}.py").Scenario
    return scenario


class Simulator:
    """Plays one episode in each of its copies. Arrays have the copies along their first axis."""

    def __init__(self, recipe: Recipe, copies: int, seed: int) -> None:
        self.copies = copies
        self._random_state = _random_state(seed)
        with self._running(), _refusing_unused_arguments():
            self._env = Environment(
                recipe.make_scenario(),
                num_envs=copies,
                continuous_actions=recipe.vmas.continuous_actions,
                multidiscrete_actions=recipe.vmas.multidiscrete_actions,
                **recipe.scenario_arguments,
            )
        self.names: list[str] = [agent.name for agent in self._env.agents]
        self._random_state = _random_state(seed)  # so the episode is that of VMAS's reset(seed)
        with self._running():
            self._observations = dict(zip(self.names, self._env.reset(), strict=True))
        if len(self._observations) < len(self.names):
            raise CoveyError(f"The scenario's agents are named {self.names}. Give each a name of its own.")

    def observation_space(self, agent: str) -> spaces.Space[Any]:
        return _as_gymnasium(self._env.observation_space[self.names.index(agent)])

    def action_space(self, agent: str) -> spaces.Space[Any]:
        return _as_gymnasium(self._env.action_space[self.names.index(agent)])

    def observation(self, agent: str, path: Sequence[Any]) -> Array:
        """The part [copies, length] of an agent's observation that these keys lead to."""
        part = self._observations[agent]
        for key in path:
            part = part[key]
        return np.asarray(part.numpy().reshape(self.copies, -1))

    def positions(self) -> dict[str, Array]:
        return {agent.name: agent.state.pos.numpy() for agent in self._env.agents}

    def step(self, actions: Mapping[str, Array]) -> tuple[dict[str, Array], Array]:
        """Returns each agent's rewards, and for each copy whether the scenario says that it is done."""
        with self._running():
            observations, rewards, done, _ = self._env.step([torch.tensor(actions[name]) for name in self.names])
        self._observations = dict(zip(self.names, observations, strict=True))
        by_agent = {name: reward.numpy().reshape(self.copies) for name, reward in zip(self.names, rewards, strict=True)}
        return by_agent, done.numpy().reshape(self.copies)

    @contextlib.contextmanager
    def _running(self) -> Iterator[None]:
        """VMAS keeps one random state for all its simulators, so this one's is swapped in."""
        shared = Environment.vmas_random_state
        others = shared[:]
        shared[:] = self._random_state
        try:
            with torch.inference_mode():
                yield
        finally:
            self._random_state = shared[:]
            shared[:] = others


def _random_state(seed: int) -> list[Any]:
    """The states of torch's, numpy's and Python's generators, in the order in which VMAS keeps them."""
    torch_state = torch.Generator().manual_seed(seed).get_state()
    return [torch_state, np.random.RandomState(seed).get_state(), random.Random(seed).getstate()]


@contextlib.contextmanager
def _refusing_unused_arguments() -> Iterator[None]:
    with warnings.catch_warnings():
        warnings.filterwarnings("error", _UNUSED_ARGUMENTS)
        try:
            yield
        except UserWarning as warning:
            unused = re.match(_UNUSED_ARGUMENTS, str(warning))
            if not unused:
                raise
            raise CoveyError(
                f"The scenario does not take the settings {unused[1]}. Its make_world() names those that it does."
            ) from None


def _as_gymnasium(space: Any) -> spaces.Space[Any]:
    """VMAS describes its spaces with the old package gym."""
    if hasattr(space, "spaces"):
        return spaces.Dict({key: _as_gymnasium(inner) for key, inner in space.spaces.items()})
    if hasattr(space, "nvec"):
        return spaces.MultiDiscrete(space.nvec)
    return spaces.Discrete(space.n) if hasattr(space, "n") else spaces.Box(space.low, space.high)
