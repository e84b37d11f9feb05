"""From a trained HGRN to a policy file that is known to compute the same."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from ..onboard.policy.choice import Choice
from ..onboard.policy.manifest import Precision
from ..onboard.policy.policy_file import PolicyFile
from ..sim_bridge.episodes import world_for
from ..worlds import WorldSource, is_own
from ..worlds.contract import World
from .message_code import round_messages
from .noise import NoiseWorld
from .quantise import quantise_weights
from .sources import Trained
from .stages import export_stages, network_trial
from .verify import LIMIT, Stages, Verified, describe, pack_verified


@dataclass(frozen=True)
class Built:
    file: PolicyFile
    gap: float
    """The largest difference between separate pilots and the torch network."""
    exact: PolicyFile
    """The same policy with nothing rounded."""
    new_world: Callable[[], World]
    """Makes the world in which it was checked."""
    on_noise: bool


def build(
    trained: Trained,
    precision: Precision = "fp32",
    new_world: Callable[[], World] | None = None,
    *,
    named_world: WorldSource | None = None,
    progress: Callable[[float], object] = lambda share: None,
) -> Built:
    """Check the policy in the worlds that `new_world` makes, or by default in those like the training's.

    A user's own world is imported only if it is the `named_world`. int8 needs it, and fp32 is checked on noise
    without it. `progress` hears of the share that is done.
    """
    network = trained.network
    choices = _choices(trained)
    temperature = trained.temperature or 1.0
    stages = export_stages(network)
    progress(0.5)
    on_noise = new_world is None and named_world is None and is_own(trained.world.name) and precision == "fp32"
    if on_noise:
        make_world: Callable[[], World] = partial(NoiseWorld.like_training, trained.world, network)
    else:
        make_world = new_world or partial(world_for, describe(trained.world, stages, choice=choices), named_world)

    def verify(stages: Stages, precision: Precision, limit: float) -> Verified:
        return pack_verified(
            trained.world,
            stages,
            [network_trial(network, make_world(), choices, temperature)],
            choice=choices,
            temperature=temperature,
            precision=precision,
            origin=trained.origin,
            limit=limit,
        )

    exact = verify(stages, "fp32", LIMIT)
    result = exact
    if precision == "int8":
        result = verify(quantise_weights(round_messages(exact.file, exact.messages), network.shape), "int8", math.inf)
    progress(1)
    return Built(result.file, result.gap, exact.file, make_world, on_noise)


def _choices(trained: Trained) -> list[Choice]:
    """One for each group."""
    discrete: Choice = "sample" if trained.temperature else "greedy"
    return ["continuous" if group.continuous else discrete for group in trained.world.groups]
