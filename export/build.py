"""From a trained network to a policy file that is known to compute the same."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from importlib.metadata import version

import msgspec

from ..onboard.errors import CoveyError
from ..onboard.policy.loading import Policy, checked
from ..onboard.policy.policy_file import Manifest, PolicyFile, Precision, pack
from ..onboard.radio.model import Radio
from ..sim_bridge.episodes import world_for
from ..sim_bridge.evaluate import evaluate
from ..worlds import is_own
from ..worlds.contract import World
from ..worlds.summary import Estimate, estimate
from .noise import Noise
from .quantise import Code, quantise
from .sources import Trained
from .stages import export_stage
from .verify import compare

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
    manifest, network, shape = _describe(trained), trained.network, trained.network.shape
    new_world = world if callable(world) else partial(world_for, manifest, world)
    if on_noise := world is None and is_own(trained.world.name) and precision == "fp32":
        new_world = partial(Noise, trained.world)
    groups, numbers = range(len(trained.world.groups)), range(shape.exchanges + 1)
    stages = [[export_stage(network, manifest, group, number) for number in numbers] for group in groups]
    exact = Policy(PolicyFile("fp32", manifest, stages, [], b""))
    comparison, effect = compare(exact, network, new_world()), None
    if precision == "int8":
        codes = [Code.fit(messages, bool(shape.note)) for messages in comparison.messages]
        stages = [[quantise(stage, codes, bool(shape.features)) for stage in models] for models in stages]
        manifest = msgspec.structs.replace(manifest, precision="int8", messages=tuple(len(c.step) for c in codes))
        small = Policy(PolicyFile("int8", manifest, stages, [], b""))
        comparison = compare(small, network, new_world(), limit=math.inf)
        effect = _effect(exact, small, new_world, sum(weights.numel() for weights in network.member(0).parameters()))
    file = pack(manifest, stages, comparison.vectors)
    checked(Policy(file))
    return Exported(file, comparison.gap, effect, on_noise)


def _describe(trained: Trained) -> Manifest:
    shape = trained.network.shape
    return Manifest(
        world=trained.world,
        messages=(shape.message,) * shape.exchanges,
        width=shape.width,
        state=shape.state,
        heads=shape.heads,
        head_width=shape.head_width,
        choice="continuous" if trained.world.continuous else "sample" if trained.temperature else "greedy",
        temperature=trained.temperature or 1.0,
        precision="fp32",
        origin=trained.origin | {"covey": version("covey")},
    )


def _effect(exact: Policy, small: Policy, new_world: Callable[[], World], weights: int) -> Effect:
    world = new_world()
    affordable = int(EFFECT_WORK / (weights * world.spec.agents * world.spec.steps))
    episodes = min(max(affordable, EFFECT_EPISODES[0]), EFFECT_EPISODES[1])
    before, after = (evaluate(p, new_world, episodes, Radio(seed=EFFECT_SEED))[world.headline] for p in (exact, small))
    effect = Effect(world.headline, episodes, float(before.mean()), estimate(after - before))
    if effect.change.mean + (effect.change.margin or 0) < -HARMLESS * abs(effect.fp32):
        raise CoveyError(
            f"int8 harms this policy: its {effect.score} of {effect.fp32:.4f} changes by {effect.change} over "
            f"{episodes} paired episodes, so nothing was written. Export it as fp32."
        )
    return effect
