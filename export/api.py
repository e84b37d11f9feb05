"""`export_run` and `export_module`, which `covey export` calls, and `export_benchmarl`."""

import math
import os
import sys
from collections.abc import Callable, Mapping, Sequence
from numbers import Real
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, get_args

from ..onboard.errors import CoveyError, require, unknown
from ..onboard.files.writing import check_writable, write_atomically
from .reports import ModuleExport, RunExport

if TYPE_CHECKING:
    from torch import nn

    from ..onboard.policy.choice import Choice
    from ..onboard.policy.manifest import Precision
    from ..worlds import WorldSource

Progress = Callable[[float, float], object]
"""Hears how much of the work is done, and how much there is."""
MessageBits = Literal[8, 32]


def export_run(
    source: str | os.PathLike[str],
    out: str | os.PathLike[str],
    *,
    precision: "Precision" = "fp32",
    message_bits: MessageBits | None = None,
    world: "WorldSource | None" = None,
    force: bool = False,
    progress: Progress | None = None,
) -> RunExport:
    """Write a policy file of a trained network, once separate pilots have matched it over an episode.

    Args:
        source: A run's folder, which gives its best checkpoint; one of its checkpoints; or a Soft-DRGN checkpoint.
            With message_bits=8 it may also be a policy file.
        out: The policy file to write.
        precision: "fp32", or "int8" for 8-bit weights and messages. int8 must show that it loses little.
        message_bits: 8 or 32 for each number in a message. By default the folder of a run of the `fast` preset gives
            8, if that is shown to change little, and any other source gives 32, which is exact.
        world: Your own world, as "MODULE:FACTORY" or the factory itself. Without it, a network that was trained in
            your own world is checked on random observations, and cannot be exported as int8.
        force: Replace `out` if it exists.
        progress: Called with (done, total) as the work goes on. What it raises ends the export.

    Returns:
        What was written, from which checkpoint, and how it was checked. `str()` of it is a summary.

    Raises:
        CoveyError: The weights are untrained, a value is wrong, or a check failed. Nothing is written then.
    """
    from ..onboard.policy.manifest import Precision

    source = _path("source", source)
    out = _path("out", out)
    report_share = _share_reporter(progress)
    _check_among("precision", precision, get_args(Precision))
    if message_bits is not None:
        _check_among("message_bits", message_bits, get_args(MessageBits))
    if precision == "int8" and message_bits == 32:
        raise CoveyError("An int8 policy always sends 8-bit messages. Leave out --message-bits 32.")
    require("train")
    check_writable(out, force, [source, *source.glob("*.safetensors"), *source.glob("run.json")])

    from .run import RunOptions, build_run, round_policy

    make = round_policy if source.suffix == ".covey" and not source.is_dir() else build_run
    file, report = make(source, RunOptions(precision, message_bits, world), out, report_share)
    write_atomically(out, file.content)
    return report


def export_module(
    network: "nn.Module",
    out: str | os.PathLike[str],
    *,
    example: Sequence[Any],
    choice: "Choice" = "direct",
    r_com: float | None = None,
    layers: Sequence[Callable[..., Any]] = (),
    temperature: float = 1.0,
    message_bits: MessageBits = 32,
    world: "WorldSource | None" = None,
    set: Mapping[str, Any] | None = None,
    force: bool = False,
    progress: Progress | None = None,
) -> ModuleExport:
    """Cut a torch module over all agents wherever it reads a neighbour, and write the policy that each agent runs.

    The module is left as it is. Before the file is written, separate pilots fly beside it in swarms of many sizes.

    Args:
        network: `forward(observation, graph) -> output`, or `forward(observation, graph, state) -> (output, state)`.
        out: The policy file to write.
        example: Arguments that the network takes. The observation is [agents, inputs]. The graph is PyG's edge_index
            [2, links] or a bool matrix [agents, agents], and shows whether an agent is linked to itself. The state
            is a tensor, or tuples, lists or dicts of them, and starts at zero whatever the example holds.
        choice: How an agent's row of the output becomes its action. "direct": the output is the action. "greedy":
            the index of the largest. "sample": drawn from its softmax. "continuous": the output is means, then log
            standard deviations, and the action is the tanh of a normal draw.
        r_com: The radio range, in the unit of the agents' positions. Without it, the world names the neighbours.
        layers: The modules or methods that read neighbours. PyG's MessagePassing layers are found without this.
        temperature: With choice="sample", the output is divided by this before the softmax.
        message_bits: 32 sends exact messages. 8 rounds each number to a byte, and must show that this changes little.
        world: A world's name, "MODULE:FACTORY" or a factory. The policy then records that world's observation layout,
            actions and range. Without it, the policy runs in any world of the network's sizes.
        set: That world's settings.
        force: Replace `out` if it exists.
        progress: Called with (done, total) as the work goes on. What it raises ends the export.

    Returns:
        The exchanges, each message's bytes, the state's size and how it was checked. `str()` of it is a summary.

    Raises:
        CoveyError: A value is wrong, or separate pilots cannot compute exactly what the network does. The message
            names the layer and the operation. Nothing is written then.
    """
    from ..onboard.policy.choice import Choice

    out = _path("out", out)
    report_share = _share_reporter(progress)
    _check_among("choice", choice, get_args(Choice))
    _check_among("message_bits", message_bits, get_args(MessageBits))
    temperature = _positive("temperature", temperature)
    if temperature != 1 and choice != "sample":
        raise CoveyError(f'The temperature {temperature} has no effect with the choice "{choice}". Leave it out.')
    if set is not None and (world is None or not isinstance(set, Mapping)):
        raise CoveyError(f"`set` cannot be {set!r} here. It is a dict of settings for the `world` that you name.")
    r_com = None if r_com is None else _positive("r_com", r_com)
    require("train")
    check_writable(out, force)

    from .cutting.interface import read_example
    from .module import Deployment, build_module

    interface = read_example(network, example, layers)
    deployment = Deployment(choice, temperature, r_com, world, dict(set or {}), message_bits)
    file, report = build_module(interface, deployment, out, report_share)
    write_atomically(out, file.content)
    return report


def export_benchmarl(
    experiment: Any,
    out: str | os.PathLike[str],
    *,
    message_bits: MessageBits = 32,
    force: bool = False,
    progress: Progress | None = None,
) -> ModuleExport:
    """Write the policy of a BenchMARL experiment on a VMAS task. It acts as BenchMARL does when it evaluates.

    The policy records the scenario and its settings, so `evaluate` and `fly` need nothing but the file.

    Args:
        experiment: A `benchmarl.experiment.Experiment`, whose agents share an actor of Mlp, Gru, Lstm or Gnn models.
        out: The policy file to write. The other arguments, and the result, are those of `export_module`.

    Raises:
        CoveyError: The experiment is of another kind, or a check failed. Nothing is written then.
    """
    if "benchmarl.experiment" not in sys.modules:
        raise CoveyError(f"The experiment is a {type(experiment).__name__}. Give a benchmarl.experiment.Experiment.")
    from .benchmarl import module_arguments

    arguments = module_arguments(experiment)
    return export_module(out=out, message_bits=message_bits, force=force, progress=progress, **arguments)


def _path(name: str, value: str | os.PathLike[str]) -> Path:
    if not isinstance(value, str | os.PathLike):
        raise CoveyError(f"`{name}` must be a path, as text or a Path, and not a {type(value).__name__}.")
    return Path(value)


def _check_among(name: str, value: object, known: Sequence[object]) -> None:
    if value not in known:
        raise unknown(name, str(value), [str(each) for each in known])


def _positive(name: str, value: float) -> float:
    if isinstance(value, bool) or not isinstance(value, Real) or not 0 < float(value) < math.inf:
        raise CoveyError(f"`{name}` must be a finite number above 0, not {value!r}.")
    return float(value)


def _share_reporter(progress: Progress | None) -> Callable[[float], object]:
    if progress is None:
        return lambda share: None
    if not callable(progress):
        raise CoveyError(f"progress cannot be {progress!r}. Give a function that takes (done, total).")
    return lambda share: progress(share, 1.0)
