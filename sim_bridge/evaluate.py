"""Scores a policy or a baseline over many episodes."""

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
from ..worlds.contract import Array, Scores, World, is_over, join_scores
from .batched import BatchedSwarm
from .episodes import first_tick

Baseline = Literal["random", "scripted"]
BATCH_AGENTS = 240
"""About as many as keep a batch's tensors in the cache."""
OWN_COPIES = 32
"""Of an environment in Python, each of which may be slow to make."""


def evaluate(
    player: Policy | Baseline,
    new_world: Callable[[], World],
    episodes: int,
    radio: Radio,
    advance: Callable[[float], None] = lambda episodes: None,
) -> Scores:
    """Play episodes 0, 1, ... of the radio's seed on every core. `advance` hears of each part of one that is played."""
    spare = deque([new_world()])  # worlds that no thread is playing
    size = min(max(1, BATCH_AGENTS // spare[0].spec.agents), BATCH_AGENTS if spare[0].threads else OWN_COPIES)
    stop = threading.Event()

    def play(first: int) -> Scores:
        batch = range(first, min(first + size, episodes))
        try:
            world = spare.pop()
        except IndexError:
            world = new_world()
        world.reset(radio.seed, batch)
        act = _player(player, world, batch, radio)
        for _ in range(world.spec.steps):
            if stop.is_set():
                return {}
            if not is_over(world):
                world.step(act())
            advance(len(batch) / world.spec.steps)
        scores = world.scores()
        spare.append(world)
        return scores

    with ThreadPoolExecutor(min(len(os.sched_getaffinity(0)), 8) if spare[0].threads else 1) as pool:
        try:
            return join_scores(list(pool.map(play, range(0, episodes, size))))
        finally:
            stop.set()
            pool.shutdown(cancel_futures=True)


def _player(player: Policy | Baseline, world: World, batch: range, radio: Radio) -> Callable[[], Array]:
    if isinstance(player, Policy):
        return BatchedSwarm(player, world, batch, radio).act
    if player == "scripted":
        return world.scripted
    spec = world.spec
    counts = np.array([group.actions for group in spec.groups])[spec.membership()]
    keys = agent_key(radio.seed, np.arange(spec.agents, dtype=np.uint64))
    first = first_tick(np.array(batch, np.uint64), spec.steps)[:, None]
    draws = (uniform(keys, first + step) for step in range(spec.steps))

    def act() -> Array:
        if spec.continuous:
            dimensions = np.arange(spec.groups[0].actions, dtype=np.uint64)
            return np.asarray(2 * uniform((next(draws)[..., None] * 2**53).astype(np.uint64), dimensions) - 1)
        if (status := world.agent_status()) is None:
            return np.asarray(next(draws) * counts, np.int64)
        totals = status.allowed.cumsum(-1)
        return np.asarray((totals > next(draws)[..., None] * totals[..., -1:]).argmax(-1))

    return act
