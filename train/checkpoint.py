"""Checkpoints: safetensors files, so that loading one runs no code."""

import zlib
from dataclasses import dataclass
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
from . import folder
from .network.hgrn import Hgrn
from .network.shape import Shape
from .progress import Progress

FORMAT = 2
_RENAMED_IN_FORMAT_2 = {"members": "groups", "first_map": "feature_weights", "first_bias": "feature_bias"}


class Score(Struct, frozen=True):
    name: str
    value: float
    episodes: int
    validated: bool
    """The score is a validation of exactly these weights. Otherwise it is that of the latest training episodes."""


class Header(Struct, frozen=True):
    world: WorldSpec
    settings: dict[str, Any]
    shape: Shape
    temperature: float
    """The policy is softmax(scores / temperature); 0 stands for the best score alone."""
    progress: Progress
    score: Score | None = None
    """None before the first round, and in format 1."""
    format: int = FORMAT


@dataclass(frozen=True)
class Checkpoint:
    path: Path
    header: Header
    tensors: dict[str, Tensor]

    def describe(self) -> str:
        """Which file this is, how far it was trained, and its score."""
        progress = self.header.progress
        words = f"{self.path.name}, after {progress.episodes:,} episodes in {progress.seconds / 60:.1f} minutes"
        score = self.header.score
        if score is None:
            return f"{words}, with no stored score"
        kind = "validation" if score.validated else "training"
        return f"{words}, with {score.name} {score.value:.4g} over {score.episodes:,} {kind} episodes"


def save(path: Path, header: Header, tensors: dict[str, Tensor]) -> None:
    on_cpu = {name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}
    current = msgspec.structs.replace(header, format=FORMAT)
    metadata = {"covey": msgspec.json.encode(current).decode(), "crc32": _checksum(on_cpu)}
    write_atomically(path, safetensors.torch.save(on_cpu, metadata))


def load(path: Path) -> tuple[Header, dict[str, Tensor]]:
    try:
        with safetensors.safe_open(path, "pt") as file:
            metadata = file.metadata() or {}
            if "covey" not in metadata:
                raise CoveyError(
                    f"{path} holds tensors that `covey train` did not write, so Covey does not know their network. "
                    "Load them into your torch module, and give that to covey.export.export_module."
                )
            header = decode_versioned(metadata["covey"], Header, FORMAT, path)
            tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    except (safetensors.SafetensorError, msgspec.DecodeError) as error:
        raise CoveyError(f"{path} is cut off, or is not a Covey checkpoint ({error}). Copy it again.") from None
    if metadata.get("crc32") not in (None, _checksum(tensors)):
        raise CoveyError(f"{path} is damaged: its weights do not match their checksum. Copy it again.")
    return _from_format_1(header, tensors) if header.format == 1 else (header, tensors)


def load_trained(path: Path) -> Checkpoint:
    """A checkpoint file, or the best weights that a run's folder holds. Weights that never learned are refused."""
    chosen = _best_of_run(path) if path.is_dir() else Checkpoint(path, *load(path))
    progress = chosen.header.progress
    if not progress.updates:
        raise CoveyError(
            f"{chosen.path} holds untrained weights: it was saved after {progress.episodes:,} episodes, before the "
            "first update. Train the run on with --resume, and with a larger budget if its own is spent."
        )
    return chosen


def part(tensors: dict[str, Tensor], prefix: str) -> dict[str, Tensor]:
    """The tensors whose names start with `prefix`, without it."""
    return {name.removeprefix(prefix): tensor for name, tensor in tensors.items() if name.startswith(prefix)}


def policy_network(header: Header, tensors: dict[str, Tensor]) -> Hgrn:
    network = Hgrn(header.shape)
    network.load_state_dict(part(tensors, "model.policy."))
    return network


def _best_of_run(run: Path) -> Checkpoint:
    folder.describe(run)
    found = [Checkpoint(path, *load(path)) for path in (run / folder.BEST, run / folder.LAST) if path.exists()]
    if not found:
        raise CoveyError(f"{run} has no checkpoint, so nothing in it is trained. Train it with --resume.")
    return found[-1] if _has_overtaken(found[-1].header.progress, found[0].header.progress) else found[0]


def _has_overtaken(last: Progress, best: Progress) -> bool:
    """Whether a run that stopped between two validations has better weights than its best validated ones."""
    if not best.updates:
        return True
    if last.updates == last.validated or last.training_score is None or best.training_score is None:
        return False
    return last.training_score > best.training_score


def _from_format_1(header: Header, tensors: dict[str, Tensor]) -> tuple[Header, dict[str, Tensor]]:
    """Format 1 had other names for some tensors, and no score but the run's best."""
    renamed = {
        ".".join(_RENAMED_IN_FORMAT_2.get(word, word) for word in name.split(".")): tensor
        for name, tensor in tensors.items()
    }
    was_best = not part(tensors, "optimiser.")  # whatever the file is called now
    if was_best and header.progress.best is not None and "validation" in header.settings:
        name = "cfe" if header.world.name == "uav-mbs" else "reward"
        score = Score(name, header.progress.best, header.settings["validation"], validated=True)
        header = msgspec.structs.replace(header, score=score)
    return header, renamed


def _checksum(tensors: dict[str, Tensor]) -> str:
    total = 0
    for name in sorted(tensors):
        total = zlib.crc32(tensors[name].numpy().tobytes(), total)
    return f"{total:08x}"
