"""From a trained network to a policy file that is known to compute the same."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from ..onboard.errors import CoveyError
from ..onboard.policy.choice import Choice
from ..onboard.policy.loading import Policy
from ..onboard.policy.manifest import Precision
from ..onboard.policy.policy_file import PolicyFile
from ..onboard.radio.model import Radio
from ..sim_bridge.episodes import world_for
from ..sim_bridge.scoring import play_episodes
from ..worlds import is_own
from ..worlds.contract import World
from ..worlds.summary import Estimate, estimate
from .noise import Noise
from .quantise import quantise_stages
from .sources import Trained
from .stages import export_stages, network_trial
from .verify import LIMIT, Stages, Verified, describe, pack_verified

HARMLESS = 0.01
"""int8 is refused when the whole 95% interval shows it to lose more than this share of the score."""
EFFECT_SEED = 1 << 34
EFFECT_EPISODES = 16, 400
EFFECT_WORK = 1e11
"""Weights times agent-steps that each side of that comparison may take, within those numbers of episodes."""


@dataclass(frozen=True)
class Effect:
    """What int8 does to the world's headline score, over the same episodes."""

    score: str
    episodes: int
    fp32: float
    change: Estimate


@dataclass(frozen=True)
class Exported:
    file: PolicyFile
    gap: float
    """The largest difference between separate pilots and the torch network."""
    effect: Effect | None = None
    on_noise: bool = False


def build(trained: Trained, precision: Precision = "fp32", world: str | Callable[[], World] | None = None) -> Exported:
    """A user's own world is imported only if it is named here. int8 needs it; fp32 is checked on noise without it."""
    network = trained.network
    choice = _choice(trained)
    temperature = trained.temperature or 1.0
    stages = export_stages(network)
    new_world = world if callable(world) else partial(world_for, describe(trained.world, stages, choice=choice), world)
    on_noise = world is None and is_own(trained.world.name) and precision == "fp32"
    if on_noise:
        new_world = partial(Noise, trained.world)

    def verify(stages: Stages, precision: Precision, limit: float) -> Verified:
        return pack_verified(
            trained.world,
            stages,
            [network_trial(network, new_world(), choice, temperature)],
            choice=choice,
            temperature=temperature,
            precision=precision,
            origin=trained.origin,
            limit=limit,
        )

    exact = verify(stages, "fp32", LIMIT)
    if precision == "fp32":
        return Exported(exact.file, exact.gap, on_noise=on_noise)
    small = verify(quantise_stages(stages, exact.messages, network.shape), "int8", math.inf)
    weights = sum(tensor.numel() for tensor in network.group(0).parameters())
    return Exported(small.file, small.gap, _effect(Policy(exact.file), Policy(small.file), new_world, weights))


def _choice(trained: Trained) -> Choice:
    if trained.world.continuous:
        return "continuous"
    return "sample" if trained.temperature else "greedy"


def _effect(exact: Policy, small: Policy, new_world: Callable[[], World], weights: int) -> Effect:
    world = new_world()
    affordable = int(EFFECT_WORK / (weights * world.spec.agents * world.spec.steps))
    episodes = min(max(affordable, EFFECT_EPISODES[0]), EFFECT_EPISODES[1])
    before, after = (
        play_episodes(p, new_world, episodes, Radio(seed=EFFECT_SEED))[world.headline] for p in (exact, small)
    )
    effect = Effect(world.headline, episodes, float(before.mean()), estimate(after - before))
    if effect.change.mean + (effect.change.margin or 0) < -HARMLESS * abs(effect.fp32):
        raise CoveyError(
            f"int8 harms this policy: its {effect.score} of {effect.fp32:.4f} changes by {effect.change} over "
            f"{episodes} paired episodes, so nothing was written. Export it as fp32."
        )
    return effect
