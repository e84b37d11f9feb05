"""Reads a trained network from one of our runs or from a checkpoint of Soft-DRGN, the authors' code."""

import hashlib
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from ..onboard.errors import CoveyError
from ..onboard.policy.policy_file import is_safetensors
from ..onboard.policy.world_spec import WorldSpec
from ..train import checkpoint, folder
from ..train.network.hgrn import Hgrn
from ..train.network.shape import Shape
from ..worlds import NAMES, world_settings

_RENAMES = {
    r"encoder\.": "encoder.0.",
    r"\w+\.att_(\d)\.fc_q\.": "exchanges.{}.hgat.query.",
    r"\w+\.att_(\d)\.fc_k\.": "exchanges.{}.hgat.key.",
    r"\w+\.att_(\d)\.fc_v\.": "exchanges.{}.hgat.value.",
    r"\w+\.att_(\d)\.fc_out\.": "exchanges.{}.hgat.outs.0.",
    r"\w+\.recurrent_layer\.(?=\w+_ih)": "gru.from_input.",
    r"\w+\.recurrent_layer\.(?=\w+_hh)": "gru.from_state.",
    r"\w+\.linear\.": "head.",
}
"""The start of each of the authors' names, and ours for it."""


@dataclass(frozen=True)
class Trained:
    network: Hgrn
    world: WorldSpec
    temperature: float
    """0 stands for the best score alone."""
    origin: dict[str, Any]


def read_trained(path: Path) -> Trained:
    """A run gives its best checkpoint, or its last if it has not been validated yet."""
    if path.is_dir():
        folder.describe(path)
        path /= folder.BEST if (path / folder.BEST).exists() else folder.LAST
    if not path.is_file():
        raise CoveyError(f"There is no run or checkpoint at {path}. Give a folder that `covey train` made, or a file.")
    if path.suffix == ".covey":
        raise CoveyError(f"{path} is a policy already. To export it anew, give the run that it was made from.")
    with path.open("rb") as file:
        if path.suffix != ".safetensors" and not is_safetensors(file.read(10)):
            return _read_authors(path)
    header, tensors = checkpoint.load(path)
    progress = header.progress
    origin = {"settings": header.settings, "episodes": progress.episodes, "minutes": round(progress.seconds / 60, 1)}
    return Trained(checkpoint.policy_network(header, tensors), header.world, header.temperature, origin)


def _read_authors(path: Path) -> Trained:
    refusal = f"{path} is not a Covey run, nor a whole Soft-DRGN checkpoint of tensors"
    try:
        saved = torch.load(path, map_location="cpu", weights_only=True)
    except Exception:  # it can raise anything, and says little that would help
        raise CoveyError(f"{refusal}. Check the path, or copy it again.") from None
    try:
        agent = saved["agent"]
        logits = checkpoint.part(agent, "actor_learned_model.")
        theirs = logits or checkpoint.part(agent, "learned_model.")
        weights = {_rename(name): tensor for name, tensor in theirs.items()}
        width, inputs = weights["encoder.0.weight"].shape
        shape = Shape(
            inputs=(inputs,),
            outputs=(len(weights["head.bias"]),),
            width=width,
            heads=len(weights["exchanges.0.hgat.query.bias"]) // width,
            head_width=width,
            exchanges=sum(name.endswith("query.bias") for name in weights),
            gru="gru.from_input.weight" in weights,
            skip=weights.get("gru.from_input.weight", weights["head.weight"]).shape[1] > width,
        )
        network = Hgrn(shape)
        network.member(0).load_state_dict(weights)
        temperature = 1.0 if logits else float(agent.get("alpha", 0))
    except Exception as error:  # as can a stranger's dictionary
        cause = f"it has no {error}" if isinstance(error, KeyError) else str(error).split(". ")[0].split("\n")[0]
        raise CoveyError(f"{refusal}: {cause}.") from None
    if not 0 <= temperature < float("inf"):
        raise CoveyError(f"{path} has the temperature alpha = {temperature}, which must be positive.")
    origin = {"checkpoint": "Soft-DRGN", "sha256": hashlib.sha256(path.read_bytes()).hexdigest()}
    return Trained(network, _world_for(shape, path), temperature, origin)


def _rename(name: str) -> str:
    for pattern, ours in _RENAMES.items():
        if match := re.match(pattern, name):
            return ours.format(*(int(number) - 1 for number in match.groups())) + name[match.end() :].split("_")[0]
    raise ValueError(f"it has the unknown weights {name}")


def _world_for(shape: Shape, path: Path) -> WorldSpec:
    """The authors' checkpoints don't name their world."""
    specs: list[WorldSpec] = [world_settings(name).spec() for name in NAMES]
    for spec in specs:
        if [(group.inputs, group.actions) for group in spec.groups] == [(*shape.inputs, *shape.outputs)]:
            return spec
    known = "; ".join(f"{s.name} has {s.groups[0].inputs} and {s.groups[0].actions}" for s in specs)
    raise CoveyError(
        f"{path} has {shape.inputs[0]} inputs and {shape.outputs[0]} actions, which fit no world: {known}."
    )
