"""`covey hil`."""

import argparse
import contextlib
import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ..onboard.command_line import Commands, add_command, number, rate
from ..onboard.files.writing import check_new_folder
from ..onboard.policy.backends import FASTEST, NAMES
from ..sim_bridge.hil import AUTOPILOTS, LIMITS, LINKS, VEHICLES, ConnectBoards, fly
from . import output
from .options import add_assume_disarmed, add_episodes, scenario_keywords

AUTOPILOT_NUMBERS = {
    "tick_s": "simulated seconds in a tick (default: 2)",
    "separation": "metres that UAVs must keep apart (default: 3)",
    "lag": "seconds by which velocity trails its setpoint (default: 0.3)",
    "wind": "metres a second (default: 3)",
    "noise": "the position's standard deviation in metres (default: 0.5)",
}

Row = tuple[str, object]


def add(commands: Commands) -> None:
    summary = "Fly a policy as one real process for each UAV, against a simulated world."
    parser = add_command(commands, "hil", summary, "covey hil --rate 20 --loss 0.3 --out flight", _hil)
    parser.add_argument(
        "policy", metavar="POLICY", nargs="?", help="a file or a shipped policy (default: the world's shipped policy)"
    )
    add_episodes(parser, 1)
    parser.add_argument(
        "--backend", choices=[FASTEST, *NAMES], default=FASTEST, help="what runs the nodes' policy (default: fastest)"
    )
    parser.add_argument("--rate", type=rate, metavar="HZ", help="ticks a second (default: lockstep; for mavlink 2.5)")
    parser.add_argument(
        "--link",
        choices=LINKS,
        default="local",
        help="udp: the nodes talk as a fleet's do, over loopback (default: local)",
    )
    parser.add_argument("--fleet", type=Path, metavar="FILE", help="fly the fleet's flashed boards as the first agents")
    add_assume_disarmed(parser)
    parser.add_argument("--out", type=Path, metavar="FLIGHT", help="record the flight in this new folder")
    parser.add_argument("--watch", action="store_true", help="serve a live view of the flight, on this machine only")
    group = parser.add_argument_group("simulated autopilots")
    group.add_argument(
        "--vehicle", choices=VEHICLES, default="bridge", help="mavlink flies simulated autopilots (default: bridge)"
    )
    group.add_argument("--autopilot", choices=AUTOPILOTS, help="the firmware to simulate (default: px4)")
    for name, help_text in AUTOPILOT_NUMBERS.items():
        flag = "--" + name.replace("_", "-")
        group.add_argument(flag, type=number(float, *LIMITS[name], "a number"), metavar="X", help=help_text)


def _hil(options: argparse.Namespace) -> None:
    if not options.watch:
        _fly_and_report(options, options.out)
        return
    from ..viewer.live import watch

    if options.out:  # or the page would show the flight that is already there
        check_new_folder(options.out, "Choose another --out.")
    with tempfile.TemporaryDirectory(prefix="covey-watch-") as scratch:
        out = options.out or Path(scratch, "flight")
        with watch(out) as address:
            print(f"Watch at {address}", file=sys.stderr, flush=True)
            _fly_and_report(options, out)
            if sys.stdin.isatty() and not options.json:
                with contextlib.suppress(EOFError, KeyboardInterrupt):
                    input("The view stays up until you press Enter. ")


def _fly_and_report(options: argparse.Namespace, out: Path | None) -> None:
    with output.progress("Starting the nodes", None) as bar:

        def show_progress(ticks: float, total_ticks: float) -> None:
            if ticks:
                bar.update(description="Flying", completed=ticks, total=total_ticks)

        result = fly(
            **scenario_keywords(options),
            backend=options.backend,
            rate=options.rate,
            out=out,
            link=options.link,
            fleet=_boards(options),
            vehicle=options.vehicle,
            autopilot=options.autopilot,
            **{name: getattr(options, name) for name in AUTOPILOT_NUMBERS},
            progress=show_progress,
        )
    output.show(options.json, result, _title(options, result), _rows(options, result))


def _boards(options: argparse.Namespace) -> ConnectBoards | None:
    if options.fleet is None:
        return None
    from ..deploy.boards import connect_boards

    return lambda policy_id: connect_boards(options.fleet, policy_id, options.assume_disarmed)


def _title(options: argparse.Namespace, result: dict[str, Any]) -> str:
    if options.vehicle == "mavlink":
        pace = f"on simulated {options.autopilot or AUTOPILOTS[0]} autopilots"
    elif options.rate:
        pace = f"at {options.rate:g} Hz"
    else:
        pace = "in lockstep"
    name = options.policy or result["world"]
    title = f"{name}: {output.count(result['agents'], 'node')} {pace}, {output.count(options.episodes, 'episode')}"
    if options.episodes > 1:
        title += ", 95% intervals"
    return title


def _rows(options: argparse.Namespace, result: dict[str, Any]) -> list[Row]:
    from ..worlds.summary import estimates_in

    on_autopilots = options.vehicle == "mavlink"
    real_time = on_autopilots or options.rate is not None
    rows: list[Row] = [(output.score_name(score), value) for score, value in estimates_in(result).items()]
    rows.append(("ticks", f"{result['ticks']:,} at {result['ticks_per_s']:.1f} a second"))
    rows += _radio_rows(result, real_time)
    if on_autopilots:
        rows += _autopilot_rows(result)
    if real_time:
        rows.append(("missed deadlines", f"{result['missed_deadlines']:,}"))
        rows.append(("holds", f"{result['holds']:,}"))
        rows.append(("lost nodes", ", ".join(map(str, result["lost"])) or "none"))
    if options.out:
        record = str(options.out)
        if result["unrecorded"]:
            record += f", less {output.count(result['unrecorded'], 'tick')} that the disk did not take"
        rows.append(("record", record))
    return rows


def _radio_rows(result: dict[str, Any], real_time: bool) -> list[Row]:
    rows: list[Row] = [("radio", f"{result['bytes_per_node_tick']:,.0f} bytes a node and tick")]
    if result["messages_used"]:
        rows.append(("messages", f"{result['messages_used']:,} used, {result['fresh_messages']:.1%} in their own tick"))
    if result["dropped"]:
        words = {"radio": "by the radio model"}
        drops = _listed({words.get(cause, cause): total for cause, total in result["dropped"].items()})
        if real_time:
            drops += " (beacons count too)"
        rows.append(("dropped", drops))
    return rows


def _autopilot_rows(result: dict[str, Any]) -> list[Row]:
    restarts = f"{result['restarts']:,}"
    if result["restarts"]:
        restarts += f" ({_listed(result['restart_causes'])})"
    return [
        ("fence breaches", result["fence_breaches"]),
        ("separation breaches", result["separation_breaches"]),
        ("restarts", restarts),
        ("interventions", _listed(result["interventions"]) or "none"),
    ]


def _listed(totals: Mapping[str, int]) -> str:
    return ", ".join(f"{total:,} {name}" for name, total in totals.items())
