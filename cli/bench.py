"""`covey bench`."""

import argparse

import msgspec

from ..onboard.command_line import Commands
from ..onboard.commands import add_bench
from . import output


def add(commands: Commands) -> None:
    add_bench(commands, _bench)


def _bench(options: argparse.Namespace) -> None:
    from ..onboard.policy.bench import Spread, bench

    with output.progress("Timing", 1) as bar:
        report = bench(
            options.policy, options.backend, options.rate, options.ticks, lambda done: bar.update(completed=done)
        )
    versions = ", ".join(f"{name} {version}" for name, version in report.versions.items())
    facts = [("board", report.board), ("versions", versions)]
    facts.append(("messages", f"{' + '.join(map(str, report.message_bytes)) or 0} bytes a tick to each neighbour"))
    for why in dict.fromkeys(report.unavailable.values()):
        facts.append((", ".join(name for name, its in report.unavailable.items() if its == why), f"Not timed. {why}"))
    facts.append(("fastest", report.fastest))
    output.show(options.json, msgspec.to_builtins(report), f"Policy {report.policy}, {report.precision}", facts)

    def cell(spread: Spread) -> str:
        return f"{spread.median_us:.0f}/{spread.p99_us:.0f}/{spread.worst_us:.0f}"

    for result in () if options.json else report.results:
        rows = [
            (
                f"{report.rate_hz:g} Hz" if t.paced else "back to back",
                t.neighbours,
                *map(cell, [*t.stages.values(), t.tick]),
                t.max_rate_hz,
            )
            for t in result.timings
        ]
        title = f"\n{result.backend} {result.version}, {result.memory_mb:.0f} MB resident; median/p99/worst in µs"
        output.show(False, {}, title, rows, ("pace", "neighbours", *result.timings[0].stages, "tick", "max Hz"))
