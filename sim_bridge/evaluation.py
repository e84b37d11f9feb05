"""`evaluate`, which scores a policy or a baseline. `covey eval` calls it."""

import threading
from collections.abc import Callable, Mapping
from typing import Any, cast

from ..onboard.errors import CoveyError
from ..onboard.policy.loading import Policy, load_policy
from ..onboard.policy.policy_file import locate
from ..worlds import WorldSource
from ..worlds.contract import World
from ..worlds.summary import summarise
from .scenario import BASELINES, PathLike, make_scenario
from .scoring import Baseline, play_episodes


def evaluate(
    policy: PathLike | None = None,
    *,
    episodes: int = 200,
    seed: int = 0,
    world: WorldSource | None = None,
    agents: int | None = None,
    config: PathLike | None = None,
    set: Mapping[str, Any] | None = None,
    loss: float = 0.0,
    burst: int = 1,
    delay: float = 0.0,
    partition: float = 0.0,
    progress: Callable[[float, float], object] | None = None,
) -> dict[str, Any]:
    """Score a policy over many episodes, in this process, and return what `covey eval --json` prints.

    Args:
        policy: A policy file, a shipped policy's name, "random" or "scripted". By default, the world's shipped policy.
        episodes: How many episodes to play.
        seed: Seeds the episodes, the actions and the radio model.
        world: A built-in world's name, "MODULE:FACTORY", or the factory itself. By default, the policy's world.
        agents: The team's size. A built-in world keeps its density.
        config: A TOML settings file, of which the [world] table is used.
        set: The world's settings by name, on top of the policy's and the file's, such as {"r_com": 25}.
        loss: The chance that a message is lost.
        burst: With `loss`, a link loses everything for this many ticks at a time.
        delay: The chance that a message is a tick late, and again for each further tick.
        partition: The share of time for which the swarm is split in two.
        progress: Called with the episodes played so far, fractions included, and their total. The calls come from
            worker threads, one at a time. What it raises ends the evaluation.

    Returns:
        Each score's mean under its name, such as `reward`; `ci95`, with half the width of each one's 95% interval
        (None for one episode); and `policy` (its id), `world`, `agents`, `episodes` and `seed`.

    Raises:
        CoveyError: A value is wrong, or the policy cannot run in this world.
    """
    if progress is not None and not callable(progress):
        raise CoveyError(f"progress cannot be {progress!r}. Give a function that takes (done, total).")
    scenario = make_scenario(
        policy,
        world=world,
        agents=agents,
        config=config,
        set=set,
        episodes=episodes,
        seed=seed,
        loss=loss,
        burst=burst,
        delay=delay,
        partition=partition,
    )
    player = (
        cast(Baseline, scenario.policy) if scenario.is_baseline else load_policy(locate(scenario.policy, BASELINES))
    )
    manifest = player.manifest if isinstance(player, Policy) else None
    unused_worlds = [scenario.make_world(manifest)]
    spec = unused_worlds[0].spec

    def new_world() -> World:
        return unused_worlds.pop() if unused_worlds else scenario.make_world(manifest)

    counter = _EpisodeCounter(scenario.episodes, progress)
    scores = play_episodes(player, new_world, scenario.episodes, scenario.radio, counter.advance)
    counter.finish()
    return summarise(scores) | {
        "policy": player.id if isinstance(player, Policy) else player,
        "world": spec.name,
        "agents": spec.agents,
        "episodes": scenario.episodes,
        "seed": scenario.radio.seed,
    }


class _EpisodeCounter:
    """Adds up what the threads have played, and tells the user's callback."""

    def __init__(self, total: int, progress: Callable[[float, float], object] | None) -> None:
        self._total = total
        self._progress = progress
        self._done = 0.0
        self._lock = threading.Lock()

    def advance(self, episodes: float) -> None:
        if self._progress:
            with self._lock:
                self._done = min(self._done + episodes, self._total)
                self._progress(self._done, self._total)

    def finish(self) -> None:
        """The sum of the fractions may fall a rounding error short of the total."""
        if self._done < self._total:
            self.advance(self._total)
