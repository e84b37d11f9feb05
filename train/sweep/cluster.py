"""Runs a sweep's trials on Ray, on this machine or on a cluster."""

import logging
import os
import re
import socket
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from ...onboard.errors import CoveyError
from .trials import Trial
from .worker import read_files, train_trial, write_files

ATTEMPTS = 4
CONNECT_TIMEOUT_S = 5


def run_all(
    trials: Sequence[Trial], test_episodes: int, address: str | None, report: Callable[[float], object]
) -> None:
    """Finish every trial, and score it over so many episodes. `report` is told how many trials' worth is done."""
    done = {trial.folder: float(len(trial.scores().get("reward", ())) == test_episodes) for trial in trials}
    if all(done.values()):
        return
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    if address is None:  # despite its name, this is how to keep Ray's ports on loopback
        os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"
    import ray

    _connect(address)
    lost_workers: Counter[Path] = Counter()
    failures = []
    try:
        running = {_submit(trial, test_episodes, address): trial for trial in trials if not done[trial.folder]}
        while running:
            ready: list[Any] = ray.wait(list(running), timeout=0.5)[0]
            for stream in ready:
                trial = running[stream]
                try:
                    done[trial.folder], files = ray.get(next(stream))
                    write_files(trial.folder, files)
                except StopIteration:
                    del running[stream]
                except ray.exceptions.RayTaskError as error:
                    del running[stream]
                    failures.append(f"{trial.folder}: {error.cause}")
                except ray.exceptions.RayError:
                    del running[stream]
                    lost_workers[trial.folder] += 1
                    if lost_workers[trial.folder] < ATTEMPTS:
                        running[_submit(trial, test_episodes, address)] = trial
                    else:
                        failures.append(f"{trial.folder}: its worker was lost {ATTEMPTS} times.")
            report(sum(done.values()))
    finally:
        ray.shutdown()
    if failures:
        raise CoveyError("\n".join([f"{len(failures)} of {len(trials)} runs failed; the rest are kept.", *failures]))


def check_reachable(address: str) -> None:
    """Refuse at once an address where nothing listens. Ray itself would retry for minutes."""
    try:
        if match := re.fullmatch(r"(?:ray://)?(.+):(\d+)", address):
            socket.create_connection((match[1], int(match[2])), CONNECT_TIMEOUT_S).close()
    except (OSError, OverflowError) as error:
        raise _no_cluster(address, error) from None


def _submit(trial: Trial, test_episodes: int, address: str | None) -> Any:
    """Start a trial from the files that it has, and return the stream of its results."""
    import ray

    cpus = trial.settings.run.threads or 1
    gpus = 0 if trial.settings.run.device == "cpu" else 1
    present = ray.cluster_resources()
    if not address and (cpus > present.get("CPU", 0) or gpus > present.get("GPU", 0)):
        raise CoveyError(
            f"Each run needs {cpus} cores and {gpus} GPUs, which this machine does not have. "
            "Lower --threads, or use the cpu."
        )
    task = ray.remote(train_trial).options(max_retries=0, num_cpus=cpus, num_gpus=gpus)
    return task.remote(read_files(trial.folder), trial.settings, test_episodes)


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
