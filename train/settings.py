"""A run's settings. Each is a flag of `covey train` and a key of its TOML file; the defaults are the `fast` preset."""

import re
from collections.abc import Mapping
from typing import TYPE_CHECKING, Annotated, Any, Literal

from msgspec import Meta, Struct

from ..onboard.errors import CoveyError, unknown
from ..onboard.files.settings import parse_settings
from ..worlds import is_own
from .presets import ALGORITHMS, PRESETS, WORLD_PRESETS, Loss

if TYPE_CHECKING:
    from ..onboard.policy.world_spec import WorldSpec

BUDGETS = "minutes", "episodes", "total_steps"
MOST_ATTENTION_WEIGHTS = 1 << 22
"""In each of a layer's four matrices. That is 16 times the paper's."""
MOST_AGENT_STEPS = 2_000_000


def _doc(description: str, **limits: Any) -> Meta:
    return Meta(description=description, **limits)


class Settings(Struct, frozen=True):
    algo: Annotated[str, _doc(f"the learner: {', '.join(ALGORITHMS)}")] = "soft-hgrn"
    preset: Annotated[str, _doc("fast (ours) or paper (Table S1); other settings go on top")] = "fast"
    minutes: Annotated[float, _doc("stop after this much training; 0 for no limit", ge=0, le=1e7)] = 30
    episodes: Annotated[int, _doc("stop after this many episodes; 0 for no limit", ge=0)] = 0
    total_steps: Annotated[int, _doc("stop after this many of the world's steps; 0 for no limit", ge=0)] = 0
    seed: Annotated[int, _doc("seeds the weights, the episodes and the radio", ge=0, lt=1 << 32)] = 0
    device: Annotated[str, _doc("cpu, cuda or cuda:N")] = "cpu"
    threads: Annotated[int, _doc("torch's threads; 0 for one a core, up to four", ge=0, le=256)] = 0
    precision: Annotated[Literal["auto", "fp32"], _doc("fp32, or auto: bf16 products where the hardware can")] = "auto"

    width: Annotated[int, _doc("units in each hidden layer", ge=1, le=4096)] = 64
    heads: Annotated[int, _doc("attention heads", ge=1, le=64)] = 4
    head_width: Annotated[int, _doc("units in each head", ge=1, le=4096)] = 8
    exchanges: Annotated[int, _doc("HGAT layers, each one radio exchange", ge=0, le=8)] = 2
    skip: Annotated[bool, _doc("the GRU reads every layer, not only the last")] = True
    hierarchy: Annotated[bool, _doc("attend to each group of neighbours apart")] = True
    gru: Annotated[bool, _doc("keep a GRU state")] = True
    deep: Annotated[bool, _doc("two layers in the encoder and in the head")] = True
    aids: Annotated[bool, _doc("use the world's first map, belief loss and privileged baseline")] = True
    note: Annotated[int, _doc("numbers in a message that are filed by the sender's position", ge=0, le=256)] = 32
    symmetry: Annotated[bool, _doc("tie weights across the map's eight symmetries")] = True
    central_critic: Annotated[bool, _doc("an actor-critic's critic attends to all agents")] = False

    credit: Annotated[bool, _doc("learn from each agent's share in the score, not the world's reward")] = True
    reward_scale: Annotated[float, _doc("multiplies every reward; 0 to measure what suits", ge=0, le=1e6)] = 0.03
    gamma: Annotated[float, _doc("the discount", ge=0, lt=1)] = 0.97
    trace: Annotated[float, _doc("lambda of the returns, without replay", ge=0, le=1)] = 0.85
    belief: Annotated[float, _doc("the belief loss's weight", ge=0, le=1e6)] = 1.0
    alpha: Annotated[float, _doc("the temperature at the start", gt=0, le=1e6)] = 0.005
    alpha_rate: Annotated[float, _doc("how fast the temperature is tuned; 0 keeps it fixed", ge=0, le=1)] = 0.02
    entropy: Annotated[float, _doc("discrete actions' entropy target at the start, as a share", ge=0, le=1)] = 0.45
    final_entropy: Annotated[float, _doc("the entropy target at the end", ge=0, le=1)] = 0.1
    delayed: Annotated[bool, _doc("update an actor once for every two updates of its critic")] = True
    optimizer: Annotated[Literal["adam", "muon"], _doc("adam, or muon for the hidden layers")] = "muon"
    learning_rate: Annotated[float, _doc("the optimizer's step", gt=0, le=1e30)] = 5e-3
    decay: Annotated[bool, _doc("let the learning rate fall to zero over the budget")] = True
    clip: Annotated[float, _doc("the largest gradient norm; 0 for no limit", ge=0)] = 10.0
    worlds: Annotated[int, _doc("episodes played at once, except into a replay buffer", ge=1, le=4096)] = 48
    validation: Annotated[int, _doc("episodes that pick the best checkpoint", ge=1, le=100_000)] = 144
    sequence: Annotated[int, _doc("consecutive steps that the GRU learns over", ge=1, le=100_000)] = 20
    batch: Annotated[int, _doc("world steps in each update", ge=1, le=1_000_000)] = 240
    loss: Annotated[float, _doc("the most message loss to train under", ge=0, le=1)] = 0.3
    other_teams: Annotated[float, _doc("the share of play with 1/4 to 5 times the agents", ge=0, lt=1)] = 0.2

    replay: Annotated[int, _doc("steps in the replay buffer; 0 learns from fresh episodes", ge=0, le=10**7)] = 0
    burn_in: Annotated[int, _doc("steps replayed to rebuild the GRU state", ge=0, le=100_000)] = 4
    updates: Annotated[int, _doc("updates after every 100 steps, with replay", ge=1, le=10_000)] = 4
    target_interval: Annotated[int, _doc("steps between copies to the target network", ge=1)] = 500
    epsilon_hold: Annotated[int, _doc("episodes before epsilon starts to fall, with replay", ge=0)] = 500

    shaping: Annotated[bool, _doc("add the sum of the shaping terms to the reward, except under mrf")] = False
    regulariser: Annotated[float, _doc("the weight of mrf's similarity regulariser; 0 for none", ge=0, le=1e6)] = 0.1
    second_term: Annotated[bool, _doc("mrf's output policy learns from both terms of equation 14")] = True
    centred: Annotated[bool, _doc("in the second, teachers count from the mean action, within a limit")] = True
    warm_up: Annotated[int, _doc("steps of random actions at the start, on a continuous task", ge=0)] = 10_000
    persistence: Annotated[int, _doc("steps that each of those actions lasts, on average", ge=1)] = 1
    tau: Annotated[float, _doc("how fast the target critics follow, on a continuous task", gt=0, le=1)] = 0.005
    update_every: Annotated[int, _doc("steps between updates, on a continuous task", ge=1)] = 1

    world: Annotated[dict[str, Any], _doc("the world's own settings")] = {}

    @property
    def objective(self) -> Loss:
        return ALGORITHMS[self.algo][0]


def resolve(given: Mapping[str, Any], world: "WorldSpec | None" = None) -> Settings:
    """The preset for this world, then the learner's own settings, then what the user gave."""
    chosen, kind = parse_settings(Settings, given), _kind(world)
    if chosen.algo not in ALGORITHMS:
        raise unknown("learner", chosen.algo, ALGORITHMS)
    if chosen.preset not in PRESETS:
        raise unknown("preset", chosen.preset, PRESETS)
    budget = dict.fromkeys(BUDGETS, 0) if given.keys() & BUDGETS else {}
    preset = PRESETS[chosen.preset] | WORLD_PRESETS.get(kind, {}).get(chosen.preset, {})
    preset |= WORLD_PRESETS.get(world.name if world else kind, {}).get(chosen.preset, {})
    settings = parse_settings(Settings, {**preset, **ALGORITHMS[chosen.algo][1], **budget, **given})
    _check(settings, kind, world)
    return settings


def _check(settings: Settings, kind: str, world: "WorldSpec | None") -> None:
    if not any(getattr(settings, name) for name in BUDGETS):
        raise CoveyError("The run has no budget: give minutes, episodes or total_steps above 0.")
    if kind == "continuous" and (settings.algo not in ("mrf", "sac") or not settings.replay):
        raise CoveyError(
            f"Continuous actions need mrf or sac with replay, not {settings.algo} with replay = {settings.replay}."
        )
    if kind == "continuous" and not settings.reward_scale:
        raise CoveyError("reward_scale = 0 measures the scale only with discrete actions. Give a number, such as 1.")
    if world and kind != "continuous" and settings.replay and settings.objective == "mrf":
        raise CoveyError(
            f"With discrete actions mrf needs fresh episodes, not replay = {settings.replay}. Use --replay 0."
        )
    if settings.replay and settings.aids:
        raise CoveyError(f"replay = {settings.replay} does not work with the world's aids. Add --no-aids.")
    if settings.replay and settings.objective == "ppo":
        raise CoveyError(
            f"replay = {settings.replay} does not work with ppo, which needs fresh episodes. Leave it out."
        )
    if not re.fullmatch(r"cpu|cuda(:\d+)?", settings.device, re.ASCII):
        raise CoveyError(f"Unknown device {settings.device!r}. Use cpu, cuda or cuda:N.")
    if (weights := settings.width * settings.heads * settings.head_width) > MOST_ATTENTION_WEIGHTS:
        raise CoveyError(f"width × heads × head_width is {weights:,}, and may be {MOST_ATTENTION_WEIGHTS:,} at most.")
    if world and world.agents * world.steps > MOST_AGENT_STEPS:
        raise CoveyError(
            f"An episode has {world.agents:,} agents × {world.steps:,} steps, and training holds {MOST_AGENT_STEPS:,} "
            "at most. Train on shorter ones: a policy flies for any number of steps."
        )
    if settings.aids and settings.symmetry:
        for name in ("width", "head_width", "note"):
            if (size := getattr(settings, name)) % 8:
                raise CoveyError(
                    f"{name} = {size} must be a multiple of 8 for symmetry. Change it, or add --no-symmetry."
                )


def _kind(world: "WorldSpec | None") -> str:
    if world is None:
        return "uav-mbs"
    return "continuous" if world.continuous else "own" if is_own(world.name) else world.name
