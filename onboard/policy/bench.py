"""What `covey bench` reports: a policy's timings on each back end that works on this machine."""

import contextlib
import os
import platform
import re
import resource
import subprocess
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
from msgspec import Struct

from ..errors import CoveyError
from ..radio.airtime import airtime
from . import backends, policy_file
from .loading import Policy, SelfTestFailed, checked
from .timing import TimedPilot, Timing, measure

USUAL_NEIGHBOURS = 4
"""Back ends are compared with so many."""
NEIGHBOURS = (0, USUAL_NEIGHBOURS, 16, 64)
BACK_TO_BACK_TICKS = 60
"""A run that is not paced has so many ticks for each tick of a paced one."""


class BackendTimings(Struct, frozen=True):
    backend: str
    version: str
    memory_mb: float
    """The process's resident memory, once this back end has run."""
    timings: list[Timing]

    def usual_tick_us(self) -> float:
        """The median of a paced tick with the usual number of neighbours."""
        return next(each.tick.median_us for each in self.timings if each.paced and each.neighbours == USUAL_NEIGHBOURS)


class BenchReport(Struct, frozen=True):
    policy: str
    precision: str
    board: str
    versions: dict[str, str]
    rate_hz: float
    message_bytes: list[int]
    """For each exchange, as `Message.to_bytes` gives it."""
    airtime: dict[str, float]
    """What Covey's own radio sends each neighbour at `rate_hz`. The keys are those of `Airtime`."""
    results: list[BackendTimings]
    unavailable: dict[str, str]
    """Why each of the other back ends does not work here."""
    fastest: str
    chosen: str
    """What a node flies on, if this is a flash's report. It has the policy's own precision, if any does."""


def bench(
    policy: str | Path, backend: str | None, rate_hz: float, ticks: int, progress: Callable[[float], None]
) -> BenchReport:
    """`ticks` is the length of each paced run, and `progress` is called with the share that is done."""
    working, failures = _load_on_each(policy_file.locate(policy), [backend] if backend else backends.NAMES)
    results = []
    for index, loaded in enumerate(working):
        timings = [measure(loaded, neighbours, BACK_TO_BACK_TICKS * ticks) for neighbours in NEIGHBOURS]
        for done, neighbours in enumerate(NEIGHBOURS):
            progress((index + done / len(NEIGHBOURS)) / len(working))
            timings.append(measure(loaded, neighbours, ticks, rate_hz))
        results.append(BackendTimings(loaded.backend.name, loaded.backend.version, _memory_mb(), timings))
    return BenchReport(
        policy=working[0].id,
        precision=working[0].manifest.precision,
        board=_board(),
        versions={"python": platform.python_version(), "numpy": np.__version__, "kernel": platform.release()},
        rate_hz=rate_hz,
        message_bytes=TimedPilot(working[0], neighbours=0).message_bytes,
        airtime=airtime(working[0].manifest.message_bytes, rate_hz)._asdict(),
        results=results,
        unavailable=failures,
        fastest=min(results, key=BackendTimings.usual_tick_us).backend,
        chosen=choose(results),
    )


def choose(results: Sequence[BackendTimings]) -> str:
    """On the CPU a node flies what `covey eval` runs, so that the two agree. Of the rest, the fastest wins."""
    exact = [result for result in results if result.backend in backends.EXACT]
    if any(result.backend == backends.COMPILED for result in exact):
        exact = [result for result in exact if result.backend != backends.REFERENCE]
    return min(exact or results, key=BackendTimings.usual_tick_us).backend


def _load_on_each(path: Path, names: Sequence[str]) -> tuple[list[Policy], dict[str, str]]:
    """The policy on each of these back ends that passes its self-test here, and why each of the others does not."""
    file = policy_file.read(path)
    working = []
    errors: dict[str, CoveyError] = {}
    for name in names:
        try:
            if name == backends.REFERENCE and len(names) > 1:
                _check_for_a_crash(path, name)
            working.append(checked(Policy(file, name)))
        except CoveyError as error:
            errors[name] = error
    if working:
        return working, {name: str(error) for name, error in errors.items()}
    if isinstance(errors.get(backends.REFERENCE), SelfTestFailed):  # The fault is then the policy's own.
        raise errors[backends.REFERENCE]
    raise CoveyError(" ".join(dict.fromkeys(str(errors[name]) for name in names[:2])))


def _check_for_a_crash(path: Path, backend: str) -> None:
    """ONNX Runtime aborts on some boards, which can still fly on another back end. So a child tries it first."""
    program = "import sys, covey.onboard as onboard; onboard.load_policy(*sys.argv[1:])"
    trial = subprocess.run([sys.executable, "-c", program, str(path.resolve()), backend], capture_output=True)
    if trial.returncode not in (0, 1):  # An error is raised again in this process, with its own words.
        raise CoveyError(f"ONNX Runtime crashes on this machine (exit code {trial.returncode}).")


def _board() -> str:
    """An Arm board names itself in its device tree. Elsewhere the processor's name must do."""
    name = platform.processor()
    with contextlib.suppress(OSError):
        if found := re.search(r"model name\s*: (.+)", Path("/proc/cpuinfo").read_text()):
            name = found[1]
        name = Path("/proc/device-tree/model").read_text().rstrip("\0")
    return f"{name} ({platform.machine()}, {os.cpu_count()} cores)".strip()


def _memory_mb() -> float:
    resident_pages = int(Path("/proc/self/statm").read_text().split()[1])
    return round(resident_pages * resource.getpagesize() / 1e6, 1)
