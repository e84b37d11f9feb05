"""Many runs on Ray. Workers send each checkpoint back, so the cluster needs no shared disk."""

import contextlib
import itertools
import logging
import os
import re
import socket
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec

from ..onboard.errors import CoveyError
from ..onboard.files.writing import check_new_folder, write_atomically
from ..onboard.policy.world_spec import WorldSpec
from . import folder
from .folder import SCORES
from .presets import ALGORITHMS
from .settings import Settings, resolve

TEST_SEED = 0
ATTEMPTS = 4
CONNECT_TIMEOUT_S = 5

Variants = dict[str, dict[str, Any]]
Files = dict[str, bytes]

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
    variant: str
    folder: Path
    settings: Settings


def grid(variants: Variants, varied: Mapping[str, Sequence[str]]) -> Variants:
    """Each variant with every combination of the varied settings' values."""
    crossed = {}
    for (name, settings), values in itertools.product(variants.items(), itertools.product(*varied.values())):
        chosen = dict(zip(varied, values, strict=True))
        label = ", ".join(filter(None, [name, *(f"{key}={value}" for key, value in chosen.items())]))
        crossed[label or "default"] = settings | chosen
    return crossed


def plan(out: Path, world: WorldSpec, given: dict[str, Any], variants: Variants, seeds: int) -> list[Trial]:
    """Check every run's settings, then make the folders that are not there yet."""
    if not any(out.glob(f"*/seed-*/{folder.RECORD}")):
        check_new_folder(out, "Choose another --out, or that of a sweep to go on with.")
    trials = []
    for name, settings in variants.items():
        first = resolve({"threads": 1} | given | settings, world)
        for seed in range(first.seed, first.seed + seeds):
            place = out / re.sub(r"[^\w=.+-]+", "_", name) / f"seed-{seed}"
            trials.append(Trial(name, place, msgspec.structs.replace(first, seed=seed)))
    started = {trial.folder for trial in trials if (trial.folder / folder.RECORD).exists()}
    for trial in sorted(trials, key=lambda trial: trial.folder not in started):
        if trial.folder in started:
            folder.check_same(trial.folder, world.name, msgspec.structs.asdict(trial.settings))
        else:
            folder.create(trial.folder, world.name, trial.settings)
    return trials


def run_all(trials: Sequence[Trial], episodes: int, address: str | None, report: Callable[[float], None]) -> None:
    """Finish every trial, and score it over so many episodes. `report` hears how many trials' worth is done."""
    done = {trial.folder: float(len(read_scores(trial.folder).get("reward", ())) == episodes) for trial in trials}
    if all(done.values()):
        return
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    if address is None:  # despite its name, this is how to keep Ray's ports on loopback
        os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"
    import ray

    _connect(address)
    losses: Counter[Path] = Counter()
    failures = []

    def submit(trial: Trial) -> Any:
        cpus, gpus = trial.settings.threads or 1, int(trial.settings.device != "cpu")
        present = ray.cluster_resources()
        if not address and (cpus > present.get("CPU", 0) or gpus > present.get("GPU", 0)):
            raise CoveyError(
                f"Each run needs {cpus} cores and {gpus} GPUs, which this machine does not have. "
                "Lower --threads, or use the cpu."
            )
        work = ray.remote(_work).options(max_retries=0, num_cpus=cpus, num_gpus=gpus)
        return work.remote(_gather(trial.folder), trial.settings, episodes)

    try:
        running = {submit(trial): trial for trial in trials if not done[trial.folder]}
        while running:
            ready: list[Any] = ray.wait(list(running), timeout=0.5)[0]
            for stream in ready:
                trial = running[stream]
                try:
                    done[trial.folder], files = ray.get(next(stream))
                    _scatter(trial.folder, files)
                except StopIteration:
                    del running[stream]
                except ray.exceptions.RayError as error:
                    del running[stream]
                    losses[trial.folder] += 1
                    if isinstance(error, ray.exceptions.RayTaskError):
                        failures.append(f"{trial.folder}: {error.cause}")
                    elif losses[trial.folder] == ATTEMPTS:
                        failures.append(f"{trial.folder}: its worker was lost {ATTEMPTS} times.")
                    else:
                        running[submit(trial)] = trial
            report(sum(done.values()))
    finally:
        ray.shutdown()
    if failures:
        raise CoveyError("\n".join([f"{len(failures)} of {len(trials)} runs failed; the rest are kept.", *failures]))


def read_scores(run: Path) -> dict[str, list[float]]:
    """Empty if the run has yet to be scored, or if that file was cut off."""
    with contextlib.suppress(FileNotFoundError, msgspec.DecodeError):
        return msgspec.json.decode((run / SCORES).read_bytes(), type=dict[str, list[float]])
    return {}


def check_cluster(address: str) -> None:
    """Ray itself would retry for minutes."""
    try:
        if match := re.fullmatch(r"(?:ray://)?(.+):(\d+)", address):
            socket.create_connection((match[1], int(match[2])), CONNECT_TIMEOUT_S).close()
    except (OSError, OverflowError) as error:
        raise _no_cluster(address, error) from None


def _no_cluster(address: str, error: Exception) -> CoveyError:
    return CoveyError(f"No Ray cluster answers at {address}: {error}. Check the head's HOST:PORT.")


def _connect(address: str | None) -> None:
    import ray

    options: dict[str, Any] = {"logging_level": logging.ERROR, "log_to_driver": False}
    if address is None:
        ray.init("local", include_dashboard=False, object_store_memory=1 << 29, **options)
        return
    try:
        ray.init(address, **options)
    except (OSError, ValueError) as error:
        raise _no_cluster(address, error) from None


def _work(files: Files, settings: Settings, episodes: int) -> Iterator[tuple[float, Files]]:
    """On a worker: go on with a run, and yield the share done and, after each checkpoint, its folder."""
    from .run import Run, make_learner

    with tempfile.TemporaryDirectory(prefix="covey-") as scratch:
        place = Path(scratch)
        _scatter(place, files)
        run, sent = Run(place, make_learner(folder.describe(place)[0].world, settings)), 1
        for _ in run.train():
            yield 0.99 * run.learner.done, _gather(place) if run.saves > sent else {}
            sent = run.saves
        run.restore(folder.BEST)
        scores = {name: values.tolist() for name, values in run.learner.evaluate(TEST_SEED, episodes).items()}
        yield 1.0, _gather(place) | {SCORES: msgspec.json.encode(scores)}


def _gather(place: Path) -> Files:
    """The last checkpoint comes last, so that a copy that is cut short is never ahead of its figures."""
    paths = sorted((path for path in place.rglob("*") if path.is_file()), key=lambda path: path.name == folder.LAST)
    return {str(path.relative_to(place)): path.read_bytes() for path in paths}


def _scatter(place: Path, files: Files) -> None:
    for name, content in files.items():
        write_atomically(place / name, content)
