"""A user's PettingZoo or Gymnasium environment, or VMAS scenario, as a world."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import gymnasium
import msgspec

from ...onboard.policy.world_fit import brought_range, check_fit
from ...onboard.policy.world_spec import Group, WorldSpec
from .. import WorldSource, is_own, world_name
from ..contract import World
from ..factory import check_arguments, check_storable, import_factory, named_arguments, users_code
from ..single_agent.gym import GymTask
from ..single_agent.world import TaskWorld
from ..vmas import is_scenario, make_vmas_world
from .environment import Environment
from .trial import play_trial
from .world import OwnWorld


def make_own_world(source: WorldSource, settings: Mapping[str, Any], trained: WorldSpec | None = None) -> World:
    """Wrap the environments that a factory makes, and try them out. See `make_world` for `trained`."""
    name = world_name(source)
    with users_code(name):
        factory = import_factory(source) if isinstance(source, str) else source
        arguments = named_arguments(factory, settings)
        check_arguments(factory, arguments)
        check_storable(settings)
        first = factory(**arguments)
    if is_scenario(first):
        world = make_vmas_world(name, settings, trained, partial(factory, **arguments), arguments)
    else:
        world = _wrap_environment(name, factory, settings, first, trained)
    play_trial(world)
    return world


def _wrap_environment(
    name: str, factory: Callable[..., Any], settings: Mapping[str, Any], first: Any, trained: WorldSpec | None
) -> World:
    """`first` is an environment that the factory has made."""
    with users_code(name):
        check_arguments(factory, settings)
        if trained and is_own(trained.name) and not trained.groups[0].observation_spaces:
            trained_settings = trained.settings if trained.name == name else settings
            trained = _with_layout(trained, factory(**trained_settings))
    unused = [first]

    def make_env() -> Any:
        return unused.pop() if unused else factory(**settings)

    like = trained.groups if trained else ()
    world: World
    if isinstance(first, gymnasium.Env):
        world = TaskWorld(name, settings, lambda: GymTask(make_env(), like), partial(users_code, name))
    else:
        world = OwnWorld(name, settings, make_env, like, None if "r_com" in settings else brought_range(trained))
    if trained:
        check_fit(trained, world.spec)
    return world


def _with_layout(trained: WorldSpec, env: Any) -> WorldSpec:
    """Format 1 recorded only an observation's size. The layout is read off an environment like the training's."""
    if isinstance(env, gymnasium.Env):
        groups: tuple[Group, ...] = (GymTask(env).group,)
    else:
        team = Environment(env).team
        for flattener in team.flatteners:
            flattener.arrange_as_format_1()
        groups = team.describe_groups()
    if _sizes(groups) != _sizes(trained.groups):
        return trained
    return msgspec.structs.replace(trained, groups=groups)


def _sizes(groups: tuple[Group, ...]) -> list[tuple[str, int, int, bool]]:
    return [(group.name, group.inputs, group.actions, group.continuous) for group in groups]
