"""`covey export`."""

import argparse
from pathlib import Path

from ..onboard.command_line import Commands, add_command
from ..onboard.errors import require
from ..onboard.files.writing import check_writable, write_atomically
from . import output
from .options import add_json


def add(commands: Commands) -> None:
    summary = "Make a checked policy file of a run, or of a Soft-DRGN checkpoint."
    parser = add_command(commands, "export", summary, "covey export runs/first --out first.covey", _export)
    parser.add_argument("source", metavar="RUN_OR_CHECKPOINT", type=Path, help="a run gives its best checkpoint")
    parser.add_argument("--out", type=Path, required=True, metavar="FILE.covey", help="the policy file to write")
    parser.add_argument("--precision", choices=["fp32", "int8"], default="fp32", help="of the weights and messages")
    parser.add_argument("--world", metavar="MODULE:FACTORY", help="your own world, to check in; int8 needs it")
    parser.add_argument("--force", action="store_true", help="replace the file if it exists")
    add_json(parser)


def _export(options: argparse.Namespace) -> None:
    require("train")
    check_writable(options.out, options.force, [options.source, *options.source.glob("*.safetensors")])
    with output.progress("Exporting and checking", None):
        from ..export.build import build
        from ..export.sources import read_trained

        exported = build(read_trained(options.source), options.precision, options.world)
    file = exported.file
    write_atomically(options.out, file.content)
    world, size = file.manifest.world, len(file.content)
    result = {"out": str(options.out), "policy": file.id, "world": world.name, "bytes": size, "gap": exported.gap}
    where = "on random observations, without --world" if exported.on_noise else "over an episode"
    checked = f"{output.count(world.agents, 'pilot')} within {exported.gap:.1g} of torch {where}"
    rows = [("id", file.id), ("world", world.name), ("size", f"{size / 1e6:.2f} MB"), ("checked", checked)]
    if effect := exported.effect:
        result["int8"] = vars(effect) | {"change": effect.change.mean, "ci95": effect.change.margin}
        rows.append(
            ("int8", f"{effect.score} {effect.fp32:.4f} changes by {effect.change} ({effect.episodes} paired episodes)")
        )
    output.show(options.json, result, f"Wrote {options.out}", rows)
