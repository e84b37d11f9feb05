"""Turns the keywords that `evaluate` and `fly` share into a policy's name, a world and a radio model."""

import numbers
import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from ..onboard.errors import CoveyError, unknown
from ..worlds import NAMES, SettingValues, WorldSource, is_own, is_vmas, make_world, world_name
from ..worlds.config import read_config
from ..worlds.single_agent import TASKS

if TYPE_CHECKING:  # the command line reads this module's limits, and must start quickly
    from ..onboard.policy.manifest import Manifest
    from ..onboard.radio.model import Radio
    from ..worlds.contract import World

BASELINES = "random", "scripted"
DEFAULT_WORLD = "uav-mbs"
LIMITS = {"agents": (1, 1000), "episodes": (1, 10**7), "seed": (0, 2**32 - 1), "burst": (1, 1 << 20)}
"""The least and the most of each whole number."""

PathLike = str | os.PathLike[str]


@dataclass(frozen=True)
class Scenario:
    """What to play, where, how often, and under which radio faults."""

    policy: str | Path
    """A policy file, a shipped policy's name, or a baseline's."""
    world: WorldSource | None
    """None stands for the policy's own."""
    agents: int | None
    settings: SettingValues
    """The config file's [world] table, which `agents` resizes."""
    fixed: SettingValues
    """The settings that were given one by one, which go on top."""
    episodes: int
    radio: "Radio"

    @property
    def is_baseline(self) -> bool:
        return self.policy in BASELINES

    def make_world(self, manifest: "Manifest | None" = None) -> "World":
        """A new world for the policy with this manifest, or for a baseline."""
        from .episodes import world_for

        if manifest is None:
            world = DEFAULT_WORLD if self.world is None else self.world
            return make_world(world, self.settings, self.agents, self.fixed)
        return world_for(manifest, self.world, self.agents, self.settings, self.fixed)


def make_scenario(
    policy: PathLike | None = None,
    *,
    world: WorldSource | None = None,
    agents: int | None = None,
    config: PathLike | None = None,
    set: SettingValues = None,
    episodes: int = 1,
    seed: int = 0,
    loss: float = 0.0,
    burst: int = 1,
    delay: float = 0.0,
    partition: float = 0.0,
) -> Scenario:
    """Check every value as its flag would. `evaluate` documents them."""
    from ..onboard.radio.model import Radio

    radio = Radio(
        loss=_probability("loss", loss),
        burst=_whole("burst", burst),
        delay=_probability("delay", delay),
        partition=_probability("partition", partition),
        seed=_whole("seed", seed),
    )
    if radio.burst > 1 and not radio.loss:
        raise CoveyError(f"--burst {burst} only says how losses bunch. Add --loss for their rate.")
    return Scenario(
        policy=_policy_name(policy, world),
        world=world,
        agents=None if agents is None else _whole("agents", agents),
        settings=read_config(config).get("world"),
        fixed=_checked_settings(set),
        episodes=_whole("episodes", episodes),
        radio=radio,
    )


def check_number(name: str, value: object, low: float, high: float, whole: bool = False) -> Any:
    """The value as a plain int or float, if it is a number within these limits."""
    kind = numbers.Integral if whole else numbers.Real
    if isinstance(value, bool) or not isinstance(value, kind) or not low <= cast(float, value) <= high:
        raise CoveyError(
            f"{name} cannot be {value!r}. Give a {'whole number' if whole else 'number'} from {low} to {high}."
        )
    return int(float(value)) if whole else float(value)


def _whole(name: str, value: object) -> int:
    return int(check_number(name, value, *LIMITS[name], whole=True))


def _probability(name: str, value: object) -> float:
    try:
        return float(check_number(name, value, 0, 1))
    except CoveyError as error:
        raise CoveyError(f"{error} Write 0.3 for 30%.") from None


def _policy_name(policy: object, world: WorldSource | None) -> str | Path:
    """With no policy given, a built-in world is played by the shipped policy of its own name."""
    name = DEFAULT_WORLD if world is None else world_name(world)
    if isinstance(policy, str):
        return policy
    if isinstance(policy, os.PathLike):
        return Path(policy)
    if policy is not None:
        raise CoveyError(f"The policy cannot be a {type(policy).__name__}. Give a policy file's path, or a name.")
    if name in NAMES:
        return name
    if is_own(name) or is_vmas(name) or name in TASKS:
        raise CoveyError(f"Covey ships no policy for {name}. Name the file that `covey export` made.")
    raise unknown("world", name, [*NAMES, *TASKS])


def _checked_settings(settings: object) -> dict[str, Any]:
    if settings is None:
        return {}
    if not isinstance(settings, Mapping) or not all(isinstance(name, str) for name in settings):
        raise CoveyError(f'set cannot be {settings!r}. Give a dictionary of settings by name, such as {{"r_com": 25}}.')
    return dict(settings)
