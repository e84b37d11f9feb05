"""Picks the learner for a world and its settings."""

import os
from functools import partial

import torch

from ...onboard.errors import CoveyError
from ...worlds import WorldSource, make_world
from ...worlds.contract import World
from ...worlds.single_agent import is_continuous_task
from ..settings import Settings
from .continuous import ContinuousSac
from .fresh import FreshLearner
from .learner import Learner
from .replay import ReplayLearner


def make_learner(source: WorldSource, settings: Settings, world: World | None = None) -> Learner:
    """`world` is that source's under these settings, if the caller has made it already."""
    torch.set_num_threads(settings.run.threads or min(len(os.sched_getaffinity(0)), 4))
    world = world or make_world(source, settings.world)
    resized_world = partial(make_world, source, settings.world)
    if settings.objective == "mrf":
        if not world.shaping_names:
            raise CoveyError(f"{world.spec.name} has no shaping rewards for MRF to fuse. Use --algo sac.")
        from ..fusion.continuous import ContinuousFusion  # these import torchjd, which is slow
        from ..fusion.discrete import DiscreteFusion

        if is_continuous_task(world.spec):
            return ContinuousFusion(world, settings)
        return DiscreteFusion(world, settings, resized_world)
    if is_continuous_task(world.spec):
        return ContinuousSac(world, settings)
    if settings.replay.replay:
        return ReplayLearner(world, settings)
    return FreshLearner(world, settings, resized_world)
