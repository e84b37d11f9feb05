"""Times one UAV's pilot on this machine, with the encoding and decoding of its messages."""

import contextlib
import itertools
import os
import platform
import re
import resource
import time
from collections.abc import Callable, Sequence
from pathlib import Path

import msgspec
import numpy as np
from msgspec import Struct

from ..errors import CoveyError
from . import backends, policy_file
from .loading import Policy, checked
from .message import Message

NEIGHBOURS = (0, 4, 16, 64)
WARM_UP_TICKS = 20
BACK_TO_BACK_TICKS, BACK_TO_BACK_S = 60, 0.5
"""Such a run has so many ticks for each of a paced one, or ends after this time."""


class Spread(Struct, frozen=True):
    median_us: float
    p99_us: float
    worst_us: float


class Timing(Struct, frozen=True):
    neighbours: int
    paced: bool
    ticks: int
    stages: dict[str, Spread]
    tick: Spread
    max_rate_hz: float
    """What the tick's p99 allows, with no time for the radio."""


class Result(Struct, frozen=True):
    backend: str
    version: str
    memory_mb: float
    """The process's, once this back end has run."""
    timings: list[Timing]


class Report(Struct, frozen=True):
    policy: str
    precision: str
    board: str
    versions: dict[str, str]
    rate_hz: float
    message_bytes: list[int]
    """For each exchange, to each neighbour."""
    results: list[Result]
    unavailable: dict[str, str]
    """Why each of the other back ends does not work here."""
    fastest: str


class Rig:
    """A pilot among neighbours, fed from the policy's test vectors."""

    def __init__(self, policy: Policy, neighbours: int, group: int = 0) -> None:
        self._pilot = policy.pilot(group=group)
        observations = [np.frombuffer(vector.observation, "<f4") for vector in policy.file.vectors[group]]
        self._observations = itertools.cycle(observations)
        sent = [self._pilot.observe(observations[0])][: policy.exchanges]
        sent += [self._pilot.relay([]) for _ in range(policy.exchanges - 1)]
        self.message_bytes = [len(message.to_bytes()) for message in sent]
        self._frames = [[msgspec.structs.replace(m, sender=n + 1).to_bytes() for n in range(neighbours)] for m in sent]
        self.stages = ["observe", *(f"relay {n}" for n in range(1, policy.exchanges)), "decide"]

    def tick(self) -> list[int]:
        """The clock before and after each stage, in ns."""
        pilot, observation, now = self._pilot, next(self._observations), time.perf_counter_ns
        marks = [now()]
        pilot.observe(observation).to_bytes()
        for frames in self._frames[:-1]:
            marks.append(now())
            pilot.relay(map(Message.from_bytes, frames)).to_bytes()
        marks.append(now())
        pilot.decide(map(Message.from_bytes, self._frames[-1]) if self._frames else [])
        return [*marks, now()]


def measure(policy: Policy, neighbours: int, ticks: int, rate_hz: float | None = None, group: int = 0) -> Timing:
    """Back to back, or paced at a rate, which lets caches and clocks go cold between ticks."""
    rig = Rig(policy, neighbours, group)
    for _ in range(WARM_UP_TICKS):
        rig.tick()
    marks, start_s = [], time.monotonic()
    for tick in range(1, ticks + 1):
        if rate_hz:
            time.sleep(max(0.0, start_s + tick / rate_hz - time.monotonic()))
        marks.append(rig.tick())
        if not rate_hz and time.monotonic() - start_s > BACK_TO_BACK_S:
            break
    micros = np.diff(marks) / 1000
    whole, *stages = (
        Spread(*np.percentile(column, [50, 99, 100]).round(1).tolist()) for column in (micros.sum(1), *micros.T)
    )
    by_stage = dict(zip(rig.stages, stages, strict=True))
    return Timing(neighbours, bool(rate_hz), len(marks), by_stage, whole, round(1e6 / whole.p99_us))


def working(policy: str | Path, names: Sequence[str], group: int | None = None) -> tuple[list[Policy], dict[str, str]]:
    """The policy on each back end that passes its self-test here, and why the others don't."""
    file, found, failures = policy_file.read(policy), [], {}
    for name in names:
        try:
            found.append(checked(Policy(file, name), group))
        except CoveyError as error:
            failures[name] = str(error)
    if not found:
        raise CoveyError(failures[names[0]])
    return found, failures


def load_for_flight(policy: str | Path, backend: str, group: int | None = None) -> Policy:
    """`load_policy`, which also takes FASTEST, and loads only one group's stages if it is given one."""
    found, _ = working(policy, backends.EXACT if backend == backends.FASTEST else [backend], group)
    if len(found) == 1:
        return found[0]
    return min(found, key=lambda candidate: measure(candidate, 4, 30, 100, group or 0).tick.median_us)


def bench(
    policy: str | Path, backend: str | None, rate_hz: float, ticks: int, report: Callable[[float], None]
) -> Report:
    """`ticks` is the length of each paced run; `report` hears the share that is done."""
    found, failures = working(policy, [backend] if backend else backends.NAMES)
    results = []
    for index, candidate in enumerate(found):
        timings = [measure(candidate, neighbours, BACK_TO_BACK_TICKS * ticks) for neighbours in NEIGHBOURS]
        for done, neighbours in enumerate(NEIGHBOURS):
            report((index + done / len(NEIGHBOURS)) / len(found))
            timings.append(measure(candidate, neighbours, ticks, rate_hz))
        results.append(Result(candidate.backend.name, candidate.backend.version, _memory_mb(), timings))
    fastest = min(results, key=lambda result: result.timings[len(NEIGHBOURS) + 1].tick.median_us).backend
    versions = {"python": platform.python_version(), "numpy": np.__version__, "kernel": platform.release()}
    first = found[0]
    sizes = Rig(first, 0).message_bytes
    return Report(first.id, first.manifest.precision, _board(), versions, rate_hz, sizes, results, failures, fastest)


def _board() -> str:
    name = platform.processor()
    with contextlib.suppress(OSError):
        name = "".join(re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())[:1]) or name
        name = Path("/proc/device-tree/model").read_text().rstrip("\0")
    return f"{name} ({platform.machine()}, {os.cpu_count()} cores)".strip()


def _memory_mb() -> float:
    return round(int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize() / 1e6, 1)
