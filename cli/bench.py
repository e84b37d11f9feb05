"""`covey bench`."""

import argparse
from typing import TYPE_CHECKING

import msgspec

from ..onboard.command_line import Commands
from ..onboard.commands import add_bench
from . import output

if TYPE_CHECKING:
    from ..onboard.policy.bench import BackendTimings, BenchReport


def add(commands: Commands) -> None:
    add_bench(commands, _bench)


def _bench(options: argparse.Namespace) -> None:
    from ..onboard.policy.bench import bench

    with output.progress("Timing", 1) as bar:
        report = bench(
            options.policy, options.backend, options.rate, options.ticks, lambda done: bar.update(completed=done)
        )
    title = f"Policy {report.policy}, {report.precision}"
    output.show(options.json, msgspec.to_builtins(report), title, _summary_rows(report))
    if not options.json:
        for result in report.results:
            _show_timings(result, report.rate_hz)


def _summary_rows(report: "BenchReport") -> list[tuple[str, str]]:
    versions = ", ".join(f"{name} {version}" for name, version in report.versions.items())
    airtime = report.airtime
    to_each_neighbour = f"{airtime['kbit_per_s']:.1f} kbit/s to each neighbour at {report.rate_hz:g} Hz"
    rows = [
        ("board", report.board),
        ("versions", versions),
        ("airtime", f"{to_each_neighbour}, with IP and UDP headers"),
        ("datagrams", f"{airtime['datagrams']} a tick, of {airtime['largest_datagram_bytes']} bytes at most"),
    ]
    backends_by_reason: dict[str, list[str]] = {}
    for backend, reason in report.unavailable.items():
        backends_by_reason.setdefault(reason, []).append(backend)
    for reason, backends in backends_by_reason.items():
        rows.append((", ".join(backends), f"Not timed. {reason}"))
    rows.append(("fastest", report.fastest))
    rows.append(("a flash would choose", report.chosen))
    return rows


def _show_timings(result: "BackendTimings", rate_hz: float) -> None:
    rows = []
    for timing in result.timings:
        pace = f"{rate_hz:g} Hz" if timing.paced else "back to back"
        latencies = [*timing.stages.values(), timing.tick]
        cells = [f"{each.median_us:.0f}/{each.p99_us:.0f}/{each.worst_us:.0f}" for each in latencies]
        rows.append((pace, timing.neighbours, *cells, timing.max_rate_hz))
    title = f"\n{result.backend} {result.version}, {result.memory_mb:.0f} MB resident; median/p99/worst in µs"
    header = ("pace", "neighbours", *result.timings[0].stages, "tick", "max Hz")
    output.show(False, {}, title, rows, header)
