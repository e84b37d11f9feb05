"""Which runs a sweep has, and their folders."""

import contextlib
import itertools
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec

from ...onboard.files.writing import check_new_folder
from ...onboard.policy.world_spec import WorldSpec
from ...worlds.single_agent import is_continuous_task
from .. import folder
from ..algorithms import ALGORITHMS, FOR_VECTOR_ACTIONS
from ..resolve import resolve
from ..settings import Settings

Variants = dict[str, dict[str, Any]]
"""The settings that make each variant, by its name."""

COMPARISON: Variants = {name: {"algo": name} for name in ALGORITHMS if name not in ("mrf", "sac")} | {
    "soft-hgrn, one hop": {"exchanges": 1, "skip": False},
    "soft-hgrn, no skip": {"skip": False},
    "soft-hgrn, no GRU": {"gru": False},
    "soft-hgrn, fixed alpha": {"alpha_rate": 0},
    "sac-hgrn, no delay": {"algo": "sac-hgrn", "delayed": False},
}
"""The supplement's learners and ablations, and PPO."""
FUSION: Variants = {
    "mrf": {"algo": "mrf"},
    "sac": {"algo": "sac"},
    "sac, summed shaping": {"algo": "sac", "shaping": True},
}
"""MRF and its baselines."""


@dataclass(frozen=True)
class Trial:
    """One run of a sweep."""

    variant: str
    folder: Path
    settings: Settings

    def scores(self) -> dict[str, list[float]]:
        """Each score in each test episode. Empty if the run has yet to be scored, or if that file was cut off."""
        with contextlib.suppress(FileNotFoundError, msgspec.DecodeError):
            return msgspec.json.decode((self.folder / folder.SCORES).read_bytes(), type=dict[str, list[float]])
        return {}


def comparison(world: WorldSpec, given: Mapping[str, Any]) -> Variants:
    """What `--compare` tries in this world."""
    if is_continuous_task(world) or given.get("algo") == "mrf":
        return FUSION
    if world.has_vector_actions:
        return {name: variant for name, variant in COMPARISON.items() if variant.get("algo") in FOR_VECTOR_ACTIONS}
    return COMPARISON


def grid(variants: Variants, varied: Mapping[str, Sequence[Any]]) -> Variants:
    """Each variant with every combination of the varied settings' values."""
    crossed = {}
    for name, settings in variants.items():
        for values in itertools.product(*varied.values()):
            chosen = dict(zip(varied, values, strict=True))
            words = [name, *(f"{key}={value}" for key, value in chosen.items())]
            crossed[", ".join(filter(None, words)) or "default"] = settings | chosen
    return crossed


def plan(out: Path, world: WorldSpec, given: dict[str, Any], variants: Variants, seeds: int) -> list[Trial]:
    """Check every run's settings, then make the folders that are not there yet."""
    started = sorted(record.parent for record in out.glob(f"*/seed-*/{folder.RECORD}"))
    if not started:
        check_new_folder(out, "Choose another --out, or that of a sweep to go on with.")
    trials = []
    for name, variant in variants.items():
        variant_folder = out / re.sub(r"[^\w=.+-]+", "_", name)
        asked = {"threads": 1} | given | variant
        settings = resolve(asked, world)
        values = settings.flat()
        earlier = [run for run in started if run.parent == variant_folder]
        if earlier:
            values |= _kept_from(earlier[0], asked)
        for seed in range(settings.run.seed, settings.run.seed + seeds):
            trials.append(Trial(name, variant_folder / f"seed-{seed}", Settings.from_flat(values | {"seed": seed})))
    for trial in trials:
        if trial.folder in started:
            folder.settings_to_resume(trial.folder, world.name, trial.settings.flat())
    for trial in trials:
        if trial.folder not in started:
            folder.create(trial.folder, world.name, trial.settings)
    return trials


def _kept_from(run: Path, asked: Mapping[str, Any]) -> dict[str, Any]:
    """A started variant keeps the defaults that it was started with, though a newer Covey may have others."""
    _, settings = folder.describe(run)
    return {name: value for name, value in settings.flat().items() if name not in (*asked, *folder.HARDWARE_SETTINGS)}
