"""Checkpoints: safetensors files, so that loading one runs no code."""

import zlib
from pathlib import Path
from typing import Any

import msgspec
import safetensors
import safetensors.torch
from msgspec import Struct
from torch import Tensor

from ..onboard.errors import CoveyError
from ..onboard.files.versions import decode_versioned
from ..onboard.files.writing import write_atomically
from ..onboard.policy.world_spec import WorldSpec
from .learners.learner import Progress
from .network.hgrn import Hgrn
from .network.shape import Shape

FORMAT = 2
_RENAMED_IN_FORMAT_2 = {"members": "groups", "first_map": "feature_weights", "first_bias": "feature_bias"}


class Header(Struct, frozen=True):
    world: WorldSpec
    settings: dict[str, Any]
    shape: Shape
    temperature: float
    """The policy is softmax(scores / temperature); 0 stands for the best score alone."""
    progress: Progress
    format: int = FORMAT


def save(path: Path, header: Header, tensors: dict[str, Tensor]) -> None:
    on_cpu = {name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}
    metadata = {"covey": msgspec.json.encode(header).decode(), "crc32": _checksum(on_cpu)}
    write_atomically(path, safetensors.torch.save(on_cpu, metadata))


def load(path: Path) -> tuple[Header, dict[str, Tensor]]:
    try:
        with safetensors.safe_open(path, "pt") as file:
            metadata = file.metadata() or {}
            header = decode_versioned(metadata["covey"], Header, FORMAT, path)
            tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    except (safetensors.SafetensorError, msgspec.DecodeError, KeyError) as error:
        raise CoveyError(f"{path} is cut off, or is not a Covey checkpoint ({error}). Copy it again.") from None
    if metadata.get("crc32") not in (None, _checksum(tensors)):
        raise CoveyError(f"{path} is damaged: its weights do not match their checksum. Copy it again.")
    return header, {_current_name(name): tensor for name, tensor in tensors.items()}


def _current_name(name: str) -> str:
    return ".".join(_RENAMED_IN_FORMAT_2.get(word, word) for word in name.split("."))


def _checksum(tensors: dict[str, Tensor]) -> str:
    total = 0
    for name in sorted(tensors):
        total = zlib.crc32(tensors[name].numpy().tobytes(), total)
    return f"{total:08x}"


def part(tensors: dict[str, Tensor], prefix: str) -> dict[str, Tensor]:
    return {name.removeprefix(prefix): tensor for name, tensor in tensors.items() if name.startswith(prefix)}


def policy_network(header: Header, tensors: dict[str, Tensor]) -> Hgrn:
    network = Hgrn(header.shape)
    network.load_state_dict(part(tensors, "model.policy."))
    return network
