"""`covey export`."""

import argparse
import contextlib
import sys
from pathlib import Path

from ..onboard.command_line import Commands, add_command
from ..onboard.errors import CoveyError, require
from . import output
from .options import add_json

MODULE_OPTIONS = "choice", "r_com", "temperature", "layers"


def add(commands: Commands) -> None:
    summary = "Make a checked policy file of a run, a Soft-DRGN checkpoint or your own torch network."
    parser = add_command(commands, "export", summary, "covey export runs/first --out first.covey", _export)
    add = parser.add_argument
    add(
        "source",
        metavar="SOURCE",
        help="a run, which gives its best checkpoint; a checkpoint; or MODULE:FACTORY, a function of yours that "
        "returns (network, example) or a dict of export_module's arguments",
    )
    add("--out", type=Path, required=True, metavar="FILE.covey", help="the policy file to write")
    add("--precision", choices=["fp32", "int8"], default="fp32", help="of a run's weights and messages")
    add(
        "--message-bits",
        type=int,
        choices=[8, 32],
        help="for each number in a message (default: 8 for a run of the fast preset, else 32, which is exact)",
    )
    add("--world", metavar="MODULE:FACTORY", help="your own world, to check the policy in; int8 needs it")
    add("--force", action="store_true", help="replace the file if it exists")
    add_json(parser)
    add = parser.add_argument_group("your own network (these go on top of what the factory returns)").add_argument
    add(
        "--choice",
        choices=["direct", "greedy", "sample", "continuous"],
        help="how the output becomes the action (default: direct, the output is the action)",
    )
    add("--r-com", type=float, metavar="RANGE", help="the radio range, in the unit of the agents' positions")
    add("--temperature", type=float, metavar="T", help="with --choice sample, divides the output before the softmax")
    add("--layers", nargs="+", metavar="NAME", help="the layers that read neighbours, other than PyG's")


def _export(options: argparse.Namespace) -> None:
    import msgspec

    from ..export import ModuleExport, RunExport, export_module, export_run

    given = {name: value for name in MODULE_OPTIONS if (value := getattr(options, name)) is not None}
    is_module = ":" in options.source and not Path(options.source).exists()
    if is_module and options.precision != "fp32":
        raise CoveyError("Only a run or a checkpoint can be exported as int8. Leave out --precision.")
    if given and not is_module:
        flag = next(iter(given)).replace("_", "-")
        raise CoveyError(f"--{flag} is for your own network, and {options.source} is not one. Leave it out.")
    require("train")
    report: ModuleExport | RunExport
    with output.progress("Exporting and checking", 1) as bar, contextlib.redirect_stdout(sys.stderr):
        shared = {"force": options.force, "progress": lambda done, total: bar.update(completed=done, total=total)}
        shared |= {name: value for name in ("world", "message_bits") if (value := getattr(options, name))}
        if is_module:
            from ..export.model_factory import module_arguments

            arguments = module_arguments(options.source, given.pop("layers", ()))
            report = export_module(out=options.out, **arguments | given | shared)
        else:
            report = export_run(options.source, options.out, precision=options.precision, **shared)
    output.show(options.json, msgspec.to_builtins(report), f"Wrote {options.out}", report.rows())
