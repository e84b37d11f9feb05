"""`covey hil`."""

import argparse
import contextlib
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..onboard.command_line import Commands, add_command, number, rate
from ..onboard.errors import CoveyError
from ..onboard.files.writing import check_new_folder
from ..onboard.policy.backends import FASTEST, NAMES
from . import options as shared
from . import output

if TYPE_CHECKING:
    from ..sim_bridge.flight import Flight
    from ..sim_bridge.launcher import Remote
    from ..sim_bridge.mavlink_flight import Setup

_FLIGHT_NUMBERS = {
    "tick_s": (0.1, 5, "simulated seconds in a tick (default: 2)"),
    "separation": (0.5, 100, "metres that UAVs must keep apart (default: 3)"),
    "lag": (0, 3, "seconds by which velocity trails its setpoint (default: 0.3)"),
    "wind": (0, 20, "metres a second (default: 3)"),
    "noise": (0, 10, "the position's standard deviation in metres (default: 0.5)"),
}


def add(commands: Commands) -> None:
    summary = "Fly a policy as one real process for each UAV, against a simulated world."
    parser = add_command(commands, "hil", summary, "covey hil --rate 20 --loss 0.3 --out flight", _hil)
    what = "a file or a shipped policy (default: the world's shipped policy)"
    parser.add_argument("policy", metavar="POLICY", nargs="?", help=what)
    shared.add_episodes(parser, 1)
    parser.add_argument("--backend", choices=[FASTEST, *NAMES], default=FASTEST, help="the nodes' (default: fastest)")
    parser.add_argument("--rate", type=rate, metavar="HZ", help="ticks a second (default: lockstep; for mavlink 2.5)")
    parser.add_argument("--fleet", type=Path, metavar="FILE", help="fly its flashed boards as the first agents")
    shared.add_assume_disarmed(parser)
    parser.add_argument("--out", type=Path, metavar="FLIGHT", help="record the flight in this new folder")
    parser.add_argument("--watch", action="store_true", help="serve a live view of it, on this machine only")
    add = parser.add_argument_group("stand-in autopilots").add_argument
    add("--vehicle", choices=["bridge", "mavlink"], default="bridge", help="mavlink flies them (default: bridge)")
    add("--autopilot", choices=["px4", "ardupilot"], help="which they stand in for (default: px4)")
    for flag, (low, high, words) in _FLIGHT_NUMBERS.items():
        add(_flag(flag), type=number(float, low, high, "a number"), metavar="X", help=words)


def _hil(options: argparse.Namespace) -> None:
    if options.policy in shared.BASELINES:
        raise CoveyError(f"{options.policy} is a baseline, which no node can fly. Use `covey eval {options.policy}`.")
    if options.out:
        check_new_folder(options.out, "Choose another --out.")
    if not options.watch:
        return _fly(options, options.out)
    from ..viewer.live import watch

    with tempfile.TemporaryDirectory(prefix="covey-watch-") as scratch:
        out = options.out or Path(scratch, "flight")
        with watch(out) as address:
            print(f"Watch at {address}", file=sys.stderr, flush=True)
            _fly(options, out)
            if sys.stdin.isatty() and not options.json:
                with contextlib.suppress(EOFError, KeyboardInterrupt):
                    input("The view stays up until you press Enter. ")


def _fly(options: argparse.Namespace, out: Path | None) -> None:
    from ..onboard.policy.bench import load_for_flight
    from ..sim_bridge.episodes import world_for
    from ..sim_bridge.flight import fly
    from ..sim_bridge.launcher import check_memory

    name, setup = shared.policy_name(options), _setup(options)
    policy = load_for_flight(name, options.backend)
    world = world_for(
        policy.manifest, options.world, options.agents, shared.read_config(options).get("world"), dict(options.set)
    )
    agents, ticks = world.spec.agents, options.episodes * world.spec.steps
    check_memory(agents)
    with (
        output.progress(f"Starting {output.count(agents, 'node')}", agents + ticks) as bar,
        _boards(options, policy.id) as boards,
    ):

        def advance(what: str) -> None:
            bar.update(advance=1, description="Flying" if what == "tick" else None)

        what = policy, world, options.episodes, shared.radio(options)
        if setup:
            from ..sim_bridge.mavlink_flight import fly_mavlink

            flight = fly_mavlink(*what, setup, options.rate, out, advance)
        else:
            flight = fly(*what, options.rate, out, advance, boards)

    pace = f"at {options.rate:g} Hz" if options.rate else "in lockstep"
    pace = f"on stand-ins for {setup.autopilot}" if setup else pace
    title = f"{name}: {output.count(agents, 'node')} {pace}, {output.count(options.episodes, 'episode')}"
    title += ", 95% intervals" * (options.episodes > 1)
    _report(options, flight, title, {"policy": policy.id, "world": world.spec.name, "agents": agents})


def _report(options: argparse.Namespace, flight: "Flight", title: str, facts: dict[str, Any]) -> None:
    health = flight.health
    result, rows = output.scores(flight.scores)
    result |= facts | {
        "episodes": options.episodes,
        "seed": options.seed,
        "ticks": flight.ticks,
        "ticks_per_s": flight.ticks_per_s,
        "lost": flight.lost,
        "bytes_per_node_tick": health.bytes_sent / max(1, health.ticks),
        "missed_deadlines": health.missed_deadlines,
        "holds": flight.holds,
        "fresh_messages": health.messages_fresh / health.messages_used if health.messages_used else None,
        "dropped": health.dropped,
        "unrecorded": health.unrecorded,
    }
    rows.append(("ticks", f"{flight.ticks:,} at {flight.ticks_per_s:.1f} a second"))
    rows.append(("radio", f"{result['bytes_per_node_tick']:,.0f} bytes a node and tick"))
    if health.messages_used:
        rows.append(("messages", f"{health.messages_used:,} used, {result['fresh_messages']:.1%} in their own tick"))
    if health.dropped:
        causes = {"radio": "by the radio model"}
        drops = ", ".join(f"{total:,} {causes.get(cause, cause)}" for cause, total in health.dropped.items())
        rows.append(("dropped", drops + " (beacons count too)" * bool(options.rate or flight.safety)))
    if flight.safety:
        result |= flight.safety | {"interventions": health.interventions}
        rows += [(name.replace("_", " "), count) for name, count in flight.safety.items()]
        stepped_in = ", ".join(f"{total:,} {reason}" for reason, total in health.interventions.items())
        rows.append(("interventions", stepped_in or "none"))
    if options.rate or flight.safety:
        rows.append(("missed deadlines", f"{health.missed_deadlines:,}"))
        rows.append(("holds", f"{flight.holds:,}"))
        rows.append(("lost nodes", ", ".join(map(str, flight.lost)) or "none"))
    if options.out:
        gaps = f", less {output.count(health.unrecorded, 'tick')} that the disk did not take" * bool(health.unrecorded)
        rows.append(("record", f"{options.out}{gaps}"))
    output.show(options.json, result, title, rows)


def _flag(name: str) -> str:
    return f"--{name.replace('_', '-')}"


def _setup(options: argparse.Namespace) -> "Setup | None":
    given = {flag: value for flag in ["autopilot", *_FLIGHT_NUMBERS] if (value := getattr(options, flag)) is not None}
    if options.vehicle != "mavlink":
        if given:
            raise CoveyError(f"{_flag(next(iter(given)))} is for stand-in autopilots. Add --vehicle mavlink.")
        return None
    if options.fleet:
        raise CoveyError("The stand-in autopilots listen only on this machine. Leave out --fleet or --vehicle mavlink.")
    from ..sim_bridge.airframes import Conditions
    from ..sim_bridge.mavlink_flight import Setup

    def pick(**flags: str) -> dict[str, Any]:
        return {name: given[flag] for name, flag in flags.items() if flag in given}

    conditions = Conditions(**pick(lag_s="lag", wind_mps="wind", noise_m="noise"))
    return Setup(conditions=conditions, **pick(autopilot="autopilot", tick_s="tick_s", separation_m="separation"))


@contextlib.contextmanager
def _boards(options: argparse.Namespace, policy: str) -> Iterator["Remote | None"]:
    if options.fleet is None:
        yield None
        return
    from ..deploy.boards import Boards
    from ..deploy.crew import connect
    from ..deploy.fleet import read_fleet

    fleet = read_fleet(options.fleet)
    with connect(fleet.vehicles) as crew:
        yield Boards(crew, fleet, policy, fleet.named(options.assume_disarmed))
