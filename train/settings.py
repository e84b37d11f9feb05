"""A run's settings, in groups.

Users never see the groups: each setting is a flag of `covey train`, a key of its TOML file and a keyword of `train`,
all by the name that it has here. The defaults are the `fast` preset's for UAV-MBS. `presets.py` has the others.
"""

from collections.abc import Mapping
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct, field
from msgspec.structs import asdict

from ..onboard.errors import unknown
from ..onboard.files.settings import parse_settings
from .algorithms import ALGORITHMS, Objective


def _help(description: str, **limits: Any) -> Meta:
    return Meta(description=description, **limits)


class RunSettings(Struct, frozen=True):
    """What is trained, and on which hardware."""

    algo: Annotated[str, _help(f"the learner: {', '.join(ALGORITHMS)}; by default ppo if actions are vectors")] = (
        "soft-hgrn"
    )
    preset: Annotated[str, _help("fast (Covey's recipe) or paper (the published one); flags go on top")] = "fast"
    seed: Annotated[int, _help("seeds the weights, the episodes and the radio model", ge=0, lt=1 << 32)] = 0
    device: Annotated[str, _help("cpu, cuda or cuda:N")] = "cpu"
    threads: Annotated[int, _help("torch's threads; 0 for one on each core, up to four", ge=0, le=256)] = 0
    precision: Annotated[
        Literal["auto", "fp32"], _help("fp32, or auto to multiply matrices in bf16 where the hardware can")
    ] = "auto"


class BudgetSettings(Struct, frozen=True):
    """Training ends at the first limit that it reaches."""

    minutes: Annotated[float, _help("stop after this much training; 0 for no limit", ge=0, le=1e7)] = 30
    episodes: Annotated[int, _help("stop after this many episodes; 0 for no limit", ge=0)] = 0
    total_steps: Annotated[int, _help("stop after this many of the world's steps; 0 for no limit", ge=0)] = 0


class NetworkSettings(Struct, frozen=True):
    """The size and the parts of the network."""

    width: Annotated[int, _help("units in each hidden layer", ge=1, le=4096)] = 64
    heads: Annotated[int, _help("attention heads", ge=1, le=64)] = 4
    head_width: Annotated[int, _help("units in each attention head", ge=1, le=4096)] = 8
    exchanges: Annotated[int, _help("graph attention layers, each of which costs one radio exchange", ge=0, le=8)] = 2
    skip: Annotated[bool, _help("skip connections: the GRU reads every layer, not only the last")] = True
    hierarchy: Annotated[bool, _help("attend to each group of neighbours apart")] = True
    gru: Annotated[bool, _help("keep a recurrent state in a GRU")] = True
    deep: Annotated[bool, _help("two layers in the encoder and in the head, not one")] = True
    normalise: Annotated[
        bool, _help("shift and scale each raw input by its statistics in training; on in your own world")
    ] = False
    aids: Annotated[
        bool,
        _help(
            "use a built-in world's training hints: hand-made input features, the belief loss, and a value "
            "baseline that sees the true map"
        ),
    ] = True
    note: Annotated[
        int,
        _help(
            "with aids, the length of a message's spatial part, which its receiver sums by where the sender is",
            ge=0,
            le=256,
        ),
    ] = 32
    symmetry: Annotated[bool, _help("with aids, share weights across the map's rotations and reflections")] = True
    central_critic: Annotated[bool, _help("an actor-critic's critic attends to all agents, in range or not")] = False


class OptimiserSettings(Struct, frozen=True):
    """How a loss becomes a step of the weights."""

    optimizer: Annotated[
        Literal["adam", "muon"], _help("adam, or muon for the hidden layers and adam for the rest")
    ] = "muon"
    learning_rate: Annotated[float, _help("the size of the optimiser's step", gt=0, le=1e30)] = 5e-3
    decay: Annotated[bool, _help("let the learning rate fall to zero over the budget")] = True
    full_rate_updates: Annotated[
        int, _help("with decay, after so many updates the rate also falls with their square root", ge=1)
    ] = 1500
    clip: Annotated[float, _help("the largest gradient norm; 0 for no limit", ge=0)] = 10.0
    batch: Annotated[int, _help("steps of the world in each update", ge=1, le=1_000_000)] = 240
    round_updates: Annotated[
        int, _help("the fewest updates from one round of fresh episodes; batches shrink to give them", ge=1)
    ] = 1
    sequence: Annotated[int, _help("consecutive steps that the GRU learns over", ge=1, le=100_000)] = 20


class LearnerSettings(Struct, frozen=True):
    """The episodes, the rewards and the losses."""

    worlds: Annotated[int, _help("episodes played at once, in a round or a validation", ge=1, le=4096)] = 48
    validation: Annotated[int, _help("fixed episodes that pick the best checkpoint", ge=1, le=100_000)] = 144
    loss: Annotated[float, _help("the largest share of radio messages that is lost in training", ge=0, le=1)] = 0.3
    other_teams: Annotated[
        float, _help("the share of training with another team size, of up to 5 times the agents", ge=0, lt=1)
    ] = 0.2
    credit: Annotated[bool, _help("in a built-in world, reward each agent for its own share in the team's score")] = (
        True
    )
    reward_scale: Annotated[float, _help("multiplies every reward; 0 to measure what suits", ge=0, le=1e6)] = 0.03
    gamma: Annotated[float, _help("the discount factor", ge=0, lt=1)] = 0.97
    trace: Annotated[float, _help("the lambda of the lambda-returns, without replay", ge=0, le=1)] = 0.85
    trust: Annotated[
        float, _help("how far one round may push an action's probability, as a ratio: PPO's clip range", gt=0, le=1)
    ] = 0.2
    belief: Annotated[
        float, _help("with aids, the weight of a loss for predicting the true map from the GRU state", ge=0, le=1e6)
    ] = 1.0
    alpha: Annotated[float, _help("the entropy temperature at the start", gt=0, le=1e6)] = 0.005
    alpha_rate: Annotated[float, _help("how fast the temperature is tuned; 0 keeps it fixed", ge=0, le=1)] = 0.02
    entropy: Annotated[
        float, _help("a swarm's entropy target at the start, as a share of the largest entropy", ge=0, le=1)
    ] = 0.45
    final_entropy: Annotated[float, _help("that share at the end of the budget", ge=0, le=1)] = 0.1
    log_spread: Annotated[
        float, _help("the log standard deviation that a swarm's continuous actions start with", ge=-5, le=2)
    ] = -0.5
    delayed: Annotated[bool, _help("update a swarm's actor once for every two updates of its critic")] = True


class ReplaySettings(Struct, frozen=True):
    """Learning from a replay buffer, as the paper preset and all continuous tasks do."""

    replay: Annotated[int, _help("steps in the replay buffer; 0 learns from fresh episodes", ge=0, le=10**7)] = 0
    burn_in: Annotated[int, _help("steps replayed before a sequence, to rebuild the GRU state", ge=0, le=100_000)] = 4
    updates: Annotated[int, _help("in a swarm, updates after every 100 steps", ge=1, le=10_000)] = 4
    target_interval: Annotated[int, _help("in a swarm, steps between copies to the target network", ge=1)] = 500
    epsilon_hold: Annotated[int, _help("episodes before the share of random actions starts to fall", ge=0)] = 500
    warm_up: Annotated[int, _help("in a continuous task, steps of random actions at the start", ge=0)] = 10_000
    persistence: Annotated[int, _help("steps that each of those random actions lasts, on average", ge=1)] = 1
    tau: Annotated[float, _help("in a continuous task, how fast the target critics follow", gt=0, le=1)] = 0.005
    update_every: Annotated[int, _help("in a continuous task, steps between updates", ge=1)] = 1


class FusionSettings(Struct, frozen=True):
    """Shaping rewards and multi-reward fusion (mrf). docs/fusion.md has the method."""

    shaping: Annotated[bool, _help("add the sum of the shaping terms to the reward, except under mrf")] = False
    regulariser: Annotated[
        float, _help("how strongly to trust the rewards whose Q is like the task's own; 0 for not at all", ge=0, le=1e6)
    ] = 0.1
    second_term: Annotated[
        bool, _help("the output policy learns from the teachers' Q as well as from their actions (equation 14)")
    ] = True
    centred: Annotated[
        bool, _help("in that second term, measure each teacher from the mean action, and limit its pull")
    ] = True


GROUPS: dict[str, type[Struct]] = {
    "run": RunSettings,
    "budget": BudgetSettings,
    "network": NetworkSettings,
    "optimiser": OptimiserSettings,
    "learner": LearnerSettings,
    "replay": ReplaySettings,
    "fusion": FusionSettings,
}
SETTING_NAMES = (*(name for group in GROUPS.values() for name in group.__struct_fields__), "world")
BUDGETS = BudgetSettings.__struct_fields__


class _WorldTable(Struct):
    world: dict[str, Any] = {}


class Settings(Struct, frozen=True):
    run: RunSettings
    budget: BudgetSettings
    network: NetworkSettings
    optimiser: OptimiserSettings
    learner: LearnerSettings
    replay: ReplaySettings
    fusion: FusionSettings
    world: dict[str, Any] = field(default_factory=dict)
    """The world's own settings."""

    @property
    def objective(self) -> Objective:
        return ALGORITHMS[self.run.algo].objective

    @classmethod
    def from_flat(cls, values: Mapping[str, Any]) -> "Settings":
        """Check TOML values or flags' text, and sort them into the groups."""
        for name in values:
            if name not in SETTING_NAMES:
                raise unknown("setting", name, SETTING_NAMES)

        def parse(group: type[Struct]) -> Any:
            return parse_settings(group, {name: values[name] for name in group.__struct_fields__ if name in values})

        return cls(**{name: parse(group) for name, group in GROUPS.items()}, world=parse(_WorldTable).world)

    def flat(self) -> dict[str, Any]:
        """Every setting by its name, as files store them."""
        values: dict[str, Any] = {}
        for group in GROUPS:
            values |= asdict(getattr(self, group))
        return values | {"world": self.world}
