"""From a run or a checkpoint to a policy file that computes the same, or that is shown to lose little."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from ..onboard.errors import CoveyError
from ..onboard.policy.loading import Policy, load_policy
from ..onboard.policy.manifest import Precision
from ..onboard.policy.policy_file import PolicyFile
from ..sim_bridge.episodes import world_for
from ..worlds import WorldSource
from .build import build
from .loss_gate import check_int8
from .reports import CheckpointReport, RunExport, describe_file
from .rounding import round_if_harmless
from .sources import read_trained

BUILD_SHARE = 0.7
"""Of the time that an export takes, roughly, if something is rounded afterwards."""


@dataclass(frozen=True)
class RunOptions:
    """`export_run` describes each."""

    precision: Precision
    message_bits: int | None
    world: WorldSource | None


def build_run(
    source: Path, options: RunOptions, out: Path, progress: Callable[[float], object]
) -> tuple[PolicyFile, RunExport]:
    """`progress` hears of the share that is done. `out` is only reported."""
    trained = read_trained(source)
    assert trained.checkpoint is not None
    built = build(
        trained, options.precision, named_world=options.world, progress=lambda share: progress(share * BUILD_SHARE)
    )
    file = built.file
    int8 = None
    rounding = None
    if options.precision == "int8":
        weights = sum(tensor.numel() for tensor in trained.network.group(0).parameters())
        int8 = check_int8(Policy(built.exact), Policy(file), built.new_world, weights)
    elif (options.message_bits or trained.message_bits) == 8:
        file, rounding = round_if_harmless(file, built.new_world, required=options.message_bits == 8)
    progress(1)
    return file, RunExport(
        **describe_file(file, out),
        gap=built.gap,
        rounding=rounding,
        agents=trained.world.agents,
        on_noise=built.on_noise,
        checkpoint=trained.checkpoint,
        int8=int8,
    )


def round_policy(
    source: Path, options: RunOptions, out: Path, progress: Callable[[float], object]
) -> tuple[PolicyFile, RunExport]:
    """A policy file has no torch network any more, so its messages are all that an export can change."""
    if options.message_bits != 8 or options.precision != "fp32":
        raise CoveyError(
            f"{source} is a policy already. To export it anew, give the run that it was made from. To only round its "
            "messages, give --message-bits 8."
        )
    exact = load_policy(source).file
    if not any(dtype.kind == "f" for dtype in exact.manifest.message_types):
        raise CoveyError(f"{source} sends no 32-bit messages, so there is nothing to round. Use it as it is.")
    file, rounding = round_if_harmless(exact, partial(world_for, exact.manifest, options.world), required=True)
    progress(1)
    return file, RunExport(
        **describe_file(file, out),
        gap=None,
        rounding=rounding,
        agents=exact.manifest.world.agents,
        on_noise=False,
        checkpoint=CheckpointReport(str(source), f"{source.name}, which is the policy {exact.id}"),
    )
