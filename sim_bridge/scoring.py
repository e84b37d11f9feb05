"""Plays many episodes with a policy or a baseline, in batches and on every core."""

import os
import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Literal

import numpy as np

from ..onboard.policy.choice import agent_key
from ..onboard.policy.keyed_random import uniform
from ..onboard.policy.loading import Policy
from ..onboard.radio.model import Radio
from ..worlds.actions import random_actions
from ..worlds.contract import Array, Scores, World, is_over, join_scores
from .batched import BatchedSwarm
from .episodes import first_tick

Baseline = Literal["random", "scripted"]
BATCH_AGENTS = 240
"""A batch has about this many agents, which keeps its tensors in the cache."""
MOST_PYTHON_COPIES = 32
"""A batch has at most this many copies of an environment in Python, each of which may be slow to make."""
MOST_THREADS = 8


def play_episodes(
    player: Policy | Baseline,
    new_world: Callable[[], World],
    episodes: int,
    radio: Radio,
    advance: Callable[[float], None] = lambda episodes: None,
) -> Scores:
    """Play episodes 0, 1, ... of the radio's seed, and return each one's scores.

    After each step the thread that played it calls `advance` with the share of an episode that it amounts to.
    """
    first_world = new_world()
    idle_worlds = deque([first_world])
    batch_size = max(1, BATCH_AGENTS // first_world.spec.agents)
    threads = min(len(os.sched_getaffinity(0)), MOST_THREADS)
    if not first_world.thread_safe:
        batch_size = min(batch_size, MOST_PYTHON_COPIES)
        threads = 1
    stop = threading.Event()

    def play_batch(first_episode: int) -> Scores:
        batch = range(first_episode, min(first_episode + batch_size, episodes))
        try:
            world = idle_worlds.pop()
        except IndexError:
            world = new_world()
        world.reset(radio.seed, batch)
        act = _actor(player, world, batch, radio)
        for _ in range(world.spec.steps):
            if stop.is_set():
                return {}
            if not is_over(world):
                world.step(act())
            advance(len(batch) / world.spec.steps)
        scores = world.scores()
        idle_worlds.append(world)
        return scores

    with ThreadPoolExecutor(threads) as pool:
        try:
            return join_scores(list(pool.map(play_batch, range(0, episodes, batch_size))))
        finally:
            stop.set()
            pool.shutdown(cancel_futures=True)


def _actor(player: Policy | Baseline, world: World, batch: range, radio: Radio) -> Callable[[], Array]:
    """A function that gives the next step's actions, in a world that has just been reset to this batch."""
    if isinstance(player, Policy):
        return BatchedSwarm(player, world, batch, radio).act
    if player == "scripted":
        return world.scripted
    return _RandomSwarm(world, batch, radio.seed).act


class _RandomSwarm:
    """Takes uniform actions that depend only on the seed, the agent and the tick, however episodes are batched."""

    def __init__(self, world: World, batch: range, seed: int) -> None:
        spec = world.spec
        self._world = world
        self._keys = agent_key(seed, np.arange(spec.agents, dtype=np.uint64))
        self._ticks = first_tick(np.array(batch, np.uint64), spec.steps)[:, None]

    def act(self) -> Array:
        draws = uniform(self._keys, self._ticks)
        self._ticks += np.uint64(1)
        status = self._world.agent_status()
        return random_actions(self._world.spec, draws, status.allowed if status else None)
