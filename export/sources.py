"""Reads a trained network from one of our runs or from a checkpoint of Soft-DRGN, the code of HGRN's authors."""

import hashlib
import math
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from ..onboard.errors import CoveyError
from ..onboard.policy.policy_file import is_safetensors
from ..onboard.policy.world_spec import WorldSpec
from ..train import checkpoint
from ..train.network.hgrn import Hgrn
from ..train.network.shape import Shape
from ..worlds import NAMES, world_settings
from .reports import CheckpointReport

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
    """What the policy file records of where it came from."""
    checkpoint: CheckpointReport | None = None
    """None for a network that was not read from a file."""
    message_bits: int = 32
    """Of each number in a message, unless the user says otherwise."""


def read_trained(path: Path) -> Trained:
    """A run's folder gives its best checkpoint. Weights that never learned are refused."""
    if not path.is_dir() and not path.is_file():
        raise CoveyError(f"There is no run or checkpoint at {path}. Give a folder that `covey train` made, or a file.")
    if path.is_dir():
        return _read_ours(path)
    if path.suffix == ".py":
        raise CoveyError(f"{path} is Python code. Name the function that makes the network, as in {path.stem}:make.")
    with path.open("rb") as file:
        is_ours = path.suffix == ".safetensors" or is_safetensors(file.read(10))
    return _read_ours(path) if is_ours else _read_authors(path)


def _read_ours(path: Path) -> Trained:
    chosen = checkpoint.load_trained(path)
    header = chosen.header
    progress = header.progress
    origin = {"settings": header.settings, "episodes": progress.episodes, "minutes": round(progress.seconds / 60, 1)}
    report = CheckpointReport(
        path=str(chosen.path),
        summary=chosen.describe(),
        episodes=progress.episodes,
        updates=progress.updates,
        score_name=header.score.name if header.score else None,
        score=header.score.value if header.score else None,
    )
    network = checkpoint.policy_network(header, chosen.tensors)
    is_new_fast_run = path.is_dir() and header.format > 1 and header.settings.get("preset") == "fast"
    return Trained(network, header.world, header.temperature, origin, report, 8 if is_new_fast_run else 32)


def _read_authors(path: Path) -> Trained:
    refusal = f"{path} is not a Covey run, nor a whole Soft-DRGN checkpoint of tensors"
    own_network = "For a network of your own, use `covey export MODULE:FACTORY`."
    try:
        saved = torch.load(path, map_location="cpu", weights_only=True)
    except Exception:  # torch.load can raise anything, and says little that would help
        raise CoveyError(f"{refusal}. Check the path, or copy it again. {own_network}") from None
    try:
        agent = saved["agent"]
        actor_weights = checkpoint.part(agent, "actor_learned_model.")
        network = _authors_network(actor_weights or checkpoint.part(agent, "learned_model."))
        temperature = 1.0 if actor_weights else float(agent.get("alpha", 0))
    except KeyError as error:
        raise CoveyError(f"{refusal}: it has no {error}. {own_network}") from None
    except Exception as error:  # the file may hold anything
        first_sentence = re.split(r"\. |\n", str(error))[0]
        raise CoveyError(f"{refusal}: {first_sentence}. {own_network}") from None
    if not 0 <= temperature < math.inf:
        raise CoveyError(f"{path} has the temperature alpha = {temperature}, which must be positive.")
    origin = {"checkpoint": "Soft-DRGN", "sha256": hashlib.sha256(path.read_bytes()).hexdigest()}
    report = CheckpointReport(str(path), f"{path.name}, from Soft-DRGN, which stores no score")
    return Trained(network, _world_for(network.shape, path), temperature, origin, report)


def _authors_network(their_weights: dict[str, Tensor]) -> Hgrn:
    """The checkpoint does not describe its network, so that is read off the weights' shapes."""
    weights = {_our_name(name): tensor for name, tensor in their_weights.items()}
    width, inputs = weights["encoder.0.weight"].shape
    after_exchanges = weights.get("gru.from_input.weight", weights["head.weight"])
    shape = Shape(
        inputs=(inputs,),
        outputs=(len(weights["head.bias"]),),
        width=width,
        heads=len(weights["exchanges.0.hgat.query.bias"]) // width,
        head_width=width,
        exchanges=sum(name.endswith("query.bias") for name in weights),
        gru="gru.from_input.weight" in weights,
        skip=after_exchanges.shape[1] > width,
    )
    network = Hgrn(shape)
    network.group(0).load_state_dict(weights)
    return network


def _our_name(name: str) -> str:
    for pattern, our_start in _RENAMES.items():
        if match := re.match(pattern, name):
            exchange_numbers = [int(number) - 1 for number in match.groups()]
            weight_or_bias = name[match.end() :].split("_")[0]
            return our_start.format(*exchange_numbers) + weight_or_bias
    raise ValueError(f"it has the unknown weights {name}")


def _world_for(shape: Shape, path: Path) -> WorldSpec:
    """The authors' checkpoints do not name their world, so it is found by its sizes."""
    (inputs,) = shape.inputs
    (actions,) = shape.outputs
    specs: list[WorldSpec] = [world_settings(name).spec() for name in NAMES]
    for spec in specs:
        if [(group.inputs, group.actions) for group in spec.groups] == [(inputs, actions)]:
            return spec
    known = "; ".join(f"{spec.name} has {spec.groups[0].inputs} and {spec.groups[0].actions}" for spec in specs)
    raise CoveyError(f"{path} has {inputs} inputs and {actions} actions, which fit no world: {known}.")
