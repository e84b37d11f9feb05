"""From a run or a checkpoint to a policy file that computes the same, or that is shown to lose little."""

from collections.abc import Callable
from pathlib import Path

from ..onboard.policy.loading import Policy
from ..onboard.policy.manifest import Precision
from ..onboard.policy.policy_file import PolicyFile
from ..worlds import WorldSource
from .build import build
from .int8_gate import check_int8
from .reports import RunExport
from .sources import read_trained


def build_run(
    source: Path, out: Path, precision: Precision, world: WorldSource | None, progress: Callable[[float], object]
) -> tuple[PolicyFile, RunExport]:
    """`progress` hears of the share that is done. `out` is only reported."""
    trained = read_trained(source)
    assert trained.checkpoint is not None
    build_share = 1 if precision == "fp32" else 0.5
    built = build(trained, precision, named_world=world, progress=lambda share: progress(share * build_share))
    effect = None
    if precision == "int8":
        weights = sum(tensor.numel() for tensor in trained.network.group(0).parameters())
        effect = check_int8(Policy(built.exact), Policy(built.file), built.new_world, weights)
        progress(1)
    return built.file, RunExport(
        out=str(out),
        policy=built.file.id,
        world=trained.world.name,
        bytes=len(built.file.content),
        gap=built.gap,
        agents=trained.world.agents,
        on_noise=built.on_noise,
        checkpoint=trained.checkpoint,
        int8=effect,
    )
