"""Single-agent tasks with a vector of shaping rewards, as a swarm of one."""

from collections.abc import Mapping
from functools import partial
from typing import TYPE_CHECKING, Any

from msgspec import Struct, structs

from ...onboard.errors import CoveyError, require
from ...onboard.files.settings import parse_settings

if TYPE_CHECKING:
    from ...onboard.policy.world_spec import WorldSpec
    from ..contract import World

_GYM_CLASSES = {
    "mountain-car": "MountainCar",
    "lunar-lander": "LunarLander",
    "hopper": "Hopper",
    "pendulum": "Pendulum",
}
"""Each task's class in gym.py, which is imported on use."""
TASKS = ("random-walk", *_GYM_CLASSES)


class RandomWalkSettings(Struct, frozen=True):
    misleading: bool = False
    """Add a shaping term that leads away from the goal."""


def is_continuous_task(spec: "WorldSpec") -> bool:
    """Whether this is one agent with continuous actions within ±1. A swarm's continuous actions have their bounds."""
    return spec.agents == 1 and spec.groups[0].continuous and not spec.groups[0].action_bounds


def make_task(name: str, settings: Mapping[str, Any]) -> "World":
    from .world import TaskWorld

    if settings.get("agents", 1) != 1:
        raise CoveyError(f"{name} has one agent, not {settings['agents']}. Leave out --agents.")
    given = {key: value for key, value in settings.items() if key != "agents"}
    if name == "random-walk":
        from .random_walk import RandomWalk

        parsed = parse_settings(RandomWalkSettings, given)
        return TaskWorld(name, structs.asdict(parsed), partial(RandomWalk, parsed.misleading))
    if given:
        raise CoveyError(f"{name} has no settings, so it cannot take {next(iter(given))}.")
    require("gym")
    from . import gym

    return TaskWorld(name, {}, getattr(gym, _GYM_CLASSES[name]))
