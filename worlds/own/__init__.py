"""A user's PettingZoo or Gymnasium environment as a world."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import gymnasium
import msgspec

from ...onboard.policy.world_fit import MODULE_WORLD, check_fit
from ...onboard.policy.world_spec import Group, WorldSpec
from .. import WorldSource, is_own, world_name
from ..contract import World
from ..factory import check_arguments, import_factory, users_code
from ..tasks.gym import GymTask
from ..tasks.world import TaskWorld
from .environment import Environment
from .trial import play_trial
from .world import OwnWorld


def make_own_world(source: WorldSource, settings: Mapping[str, Any], trained: WorldSpec | None = None) -> World:
    """Wrap the environments that a factory makes, and try them out. See `make_world` for `trained`."""
    name = world_name(source)
    with users_code(name):
        factory = import_factory(source) if isinstance(source, str) else source
        check_arguments(factory, settings)
        unused = [factory(**settings)]
        if trained and is_own(trained.name) and not trained.groups[0].observation_spaces:
            trained_settings = trained.settings if trained.name == name else settings
            trained = _with_layout(trained, factory(**trained_settings))

    def make_env() -> Any:
        return unused.pop() if unused else factory(**settings)

    like = trained.groups if trained else ()
    world: World
    if isinstance(unused[0], gymnasium.Env):
        world = TaskWorld(name, settings, lambda: GymTask(make_env(), like), partial(users_code, name))
    else:
        world = OwnWorld(name, settings, make_env, like, _policys_range(trained, settings))
    if trained:
        check_fit(trained, world.spec)
    play_trial(world)
    return world


def _with_layout(trained: WorldSpec, env: Any) -> WorldSpec:
    """Format 1 recorded only an observation's size. The layout is read off an environment like the training's."""
    if isinstance(env, gymnasium.Env):
        groups: tuple[Group, ...] = (GymTask(env).group,)
    else:
        environment = Environment(env)
        for flattener in environment.flatteners:
            flattener.arrange_as_format_1()
        groups = environment.describe_groups()
    if _sizes(groups) != _sizes(trained.groups):
        return trained
    return msgspec.structs.replace(trained, groups=groups)


def _sizes(groups: tuple[Group, ...]) -> list[tuple[str, int, int, bool]]:
    return [(group.name, group.inputs, group.actions, group.continuous) for group in groups]


def _policys_range(trained: WorldSpec | None, settings: Mapping[str, Any]) -> float | None:
    """A policy with no world of its own brings the radio range that it will fly with, unless the user sets one."""
    if trained and trained.name == MODULE_WORLD and trained.metric != "given" and "r_com" not in settings:
        return trained.r_com
    return None
