"""Plays trial episodes in a user's world, so that a fault shows before any long work."""

import zlib
from itertools import zip_longest

import numpy as np

from ...onboard.errors import CoveyError
from ..actions import random_actions
from ..contract import Array, World, is_over


def play_trial(world: World) -> None:
    """Play one whole episode in two copies, and then again in the first. All three must be the same."""
    first, second = _play(world, copies=2)
    _check_same(world, first, second, "two copies of the environment")
    (again,) = _play(world, copies=1)
    _check_same(world, first, again, "an environment's first episode and its second")


def _play(world: World, copies: int) -> list[list[int]]:
    """Play episode 0 with seeded random actions. Return, for each copy, a checksum of what each step showed."""
    world.reset(0, [0] * copies)
    random = np.random.default_rng(0)
    checksums = [[_checksum(world, copy)] for copy in range(copies)]
    for _ in range(world.spec.steps):
        if is_over(world):
            break
        world.step(_random_actions(world, random))
        for copy in range(copies):
            checksums[copy].append(_checksum(world, copy))
    return checksums


def _random_actions(world: World, random: np.random.Generator) -> Array:
    """The same draw serves every copy."""
    status = world.agent_status()
    assert status is not None
    draws = np.broadcast_to(random.random(world.spec.agents), status.active.shape)
    return random_actions(world.spec, draws, status.allowed)


def _checksum(world: World, copy: int) -> int:
    shown = world.observe(), world.reward_parts(), world.shaping(), world.neighbours(), *(world.agent_status() or ())
    return zlib.crc32(b"".join(array[copy].tobytes() for array in shown))


def _check_same(world: World, one: list[int], other: list[int], which: str) -> None:
    for step, (checksum, other_checksum) in enumerate(zip_longest(one, other)):
        if checksum != other_checksum:
            raise CoveyError(
                f"{world.spec.name}: The seed does not fix the episode. With the same seed and actions, {which} differ "
                f"at step {step}. Each environment must keep its own state, carry nothing over from one episode to "
                "the next, and draw only from a generator that reset(seed=...) seeds."
            )
