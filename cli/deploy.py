"""`deploy`, which is also `covey deploy`."""

import argparse
import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..onboard.command_line import Commands, Handler, Parser, add_command, run, whole
from ..onboard.errors import CoveyError
from ..onboard.files.writing import check_new_folder, check_writable, write_atomically
from . import fleet_tables as tables
from . import output
from .options import add_assume_disarmed, add_json

if TYPE_CHECKING:
    from ..deploy.crew import Crew
    from ..deploy.fleet import Fleet

SUMMARY = "Install a policy on a fleet of UAVs over SSH."


def main(arguments: Sequence[str] | None = None) -> int:
    parser = Parser(prog="deploy", description=SUMMARY, epilog="example:\n  deploy flash --target jetson")
    _add_commands(parser)
    return run(parser, arguments)


def add(commands: Commands) -> None:
    _add_commands(add_command(commands, "deploy", SUMMARY, "covey deploy flash --target jetson", _needs_command))


def _needs_command(options: argparse.Namespace) -> int:
    options.parser.print_help()
    return 2


def _add_commands(deploy: Parser) -> None:
    commands = deploy.add_subparsers(metavar="COMMAND", dest="command")

    def command(name: str, summary: str, flags: str, handler: Handler) -> Parser:
        parser = add_command(commands, name, summary, f"deploy {name} {flags}", handler)
        if name != "pack":
            parser.add_argument(
                "--fleet", type=Path, default=Path("fleet.toml"), metavar="FILE", help="default: fleet.toml"
            )
        if name not in ("init", "pack"):
            parser.add_argument("--skip", action="append", default=[], metavar="NAME", help="leave it out; may repeat")
        if name in ("pack", "flash"):
            parser.add_argument(
                "policy", metavar="POLICY", nargs="?", help="a file or a shipped policy (default: uav-mbs)"
            )
            parser.add_argument("--target", choices=["jetson", "linux"], required=True)
        if name in ("flash", "rollback", "bench"):
            add_assume_disarmed(parser)
        add_json(parser)
        return parser

    command("init", "Write a fleet file to fill in.", "--fleet lab.toml", _init)
    add = command(
        "pack", "Build a payload for flashing with no internet.", "--target jetson --jetpack 6 --out payload.tar", _pack
    ).add_argument
    add("--jetpack", type=whole(4, 7), metavar="N", help="for jetson: 6 or 7 (default: 6)")
    add("--machine", choices=["aarch64", "x86_64"], help="for linux (default: aarch64)")
    add("--python", choices=[f"3.{minor}" for minor in range(10, 15)], help="for linux (default: 3.10)")
    add("--out", type=Path, required=True, metavar="FILE.tar", help="the payload to write")
    add("--force", action="store_true", help="replace the file if it exists")
    add = command(
        "flash", "Install a policy on every vehicle, or on none.", "first.covey --target jetson", _flash
    ).add_argument
    add("--payload", type=Path, metavar="FILE.tar", help="from `deploy pack`; a POLICY goes in place of its own")
    add("--dry-run", action="store_true", help="only probe, and say what would be sent")
    command("status", "Say what each vehicle runs. Exits with 1 on a no-go.", "--fleet lab.toml", _status)
    command("rollback", "Go back to the previous release.", "--skip uav3", _rollback)
    command("start", "Hand the airborne fleet to its policy.", "--fleet lab.toml", _order)
    command("hold", "Stop every vehicle where it is.", "--fleet lab.toml", _order)
    command("land", "Land every vehicle where it is.", "--fleet lab.toml", _order)
    parser = command("logs", "Fetch each vehicle's log and flight records.", "--out logs", _logs)
    parser.add_argument("--out", type=Path, default=Path("logs"), metavar="FOLDER", help="a new folder (default: logs)")
    command("bench", "Run `covey bench` on every vehicle.", "--fleet lab.toml", _bench)


@contextlib.contextmanager
def _connected(options: argparse.Namespace) -> Iterator[tuple["Crew", "Fleet", set[str]]]:
    from ..deploy.crew import connect
    from ..deploy.fleet import read_fleet

    fleet = read_fleet(options.fleet)
    assumed, vehicles = fleet.named(getattr(options, "assume_disarmed", [])), fleet.without(options.skip)
    with (
        output.progress("Connecting", 1) as bar,
        connect(vehicles, lambda step, share: bar.update(description=step, completed=share)) as crew,
    ):
        yield crew, fleet, assumed


def _init(options: argparse.Namespace) -> None:
    from ..deploy.fleet import TEMPLATE

    if options.fleet.exists():
        raise CoveyError(f"{options.fleet} already exists, and Covey will not write over it. Choose another --fleet.")
    check_writable(options.fleet, replace=False)
    write_atomically(options.fleet, TEMPLATE.encode())
    following = f"list your vehicles in it, then: deploy flash POLICY --target jetson --fleet {options.fleet}"
    output.show(options.json, {"fleet": str(options.fleet)}, f"Wrote {options.fleet}", [("next", following)])


def _pack(options: argparse.Namespace) -> None:
    from ..deploy.payload import pack
    from ..deploy.targets import Platform, jetson
    from ..onboard.policy import policy_file

    for flag, target in {"jetpack": "jetson", "machine": "linux", "python": "linux"}.items():
        if getattr(options, flag) and options.target != target:
            raise CoveyError(f"--{flag} is for --target {target}, not {options.target}. Leave it out.")
    linux = Platform(options.machine or "aarch64", options.python or "3.10")
    platform = jetson(options.jetpack or 6) if options.target == "jetson" else linux
    policy = policy_file.read(source := policy_file.locate(options.policy or "uav-mbs"))
    check_writable(options.out, options.force, [source])
    with output.progress("Packing", None):
        content = pack(platform, policy).to_tar()
    write_atomically(options.out, content)
    result = {"out": str(options.out), "for": str(platform), "policy": policy.id, "bytes": len(content)}
    name = f"{options.policy or 'the shipped uav-mbs'} ({policy.id})"
    rows = [("for", platform), ("policy", name), ("size", f"{len(content) / 1e6:.0f} MB")]
    output.show(options.json, result, f"Wrote {options.out}", rows)


def _flash(options: argparse.Namespace) -> int:
    from ..deploy import flash
    from ..deploy.payload import pack, read_payload
    from ..onboard.policy import policy_file

    given = read_payload(options.payload) if options.payload else None
    policy = given.policy if given and not options.policy else policy_file.read(options.policy or "uav-mbs")
    payloads: flash.Payloads = lambda platform: replace(given, policy=policy) if given else pack(platform, policy)  # noqa: E731
    with _connected(options) as (crew, fleet, assumed):
        plans = flash.plan(crew, fleet, options.target, payloads, assumed, lock=not options.dry_run)
        rows = [] if options.dry_run else flash.flash(crew, fleet, plans, assumed)
    sent = {link.vehicle.name: sum(len(part.content) for part in plan.missing) for link, plan in plans.items()}
    if options.dry_run:
        return tables.planned(options.json, policy.id, list(plans.values()), sent)
    return tables.go_or_not(options.json, rows, sent_bytes=sent)


def _status(options: argparse.Namespace) -> int:
    from ..deploy.status import survey

    with _connected(options) as (crew, fleet, _):
        rows = survey(crew, fleet)
    return tables.go_or_not(options.json, rows)


def _rollback(options: argparse.Namespace) -> int:
    from ..deploy.flash import rollback

    with _connected(options) as connection:
        rows = rollback(*connection)
    return tables.go_or_not(options.json, rows)


def _order(options: argparse.Namespace) -> int:
    from ..deploy import orders

    with _connected(options) as (crew, fleet, _):
        answers = orders.start(crew, fleet) if options.command == "start" else orders.give(crew, options.command)
    done = sum(answer.done for answer in answers.values())
    result = {"done": done == len(answers), "vehicles": {name: answer._asdict() for name, answer in answers.items()}}
    table = [(name, "yes" if answer.done else "NO", answer.words) for name, answer in answers.items()]
    output.show(options.json, result, f"{done} of {len(answers)} took the order to {options.command}", table)
    return int(done < len(answers))


def _logs(options: argparse.Namespace) -> int:
    from ..deploy.logs import fetch_logs

    check_new_folder(options.out, "Choose another --out.")
    with _connected(options) as (crew, _, _):
        found = crew.attempt("Fetching", lambda link: fetch_logs(link, options.out))
    title = f"Wrote {options.out}" if options.out.exists() else "Nothing was fetched"
    return tables.each(options.json, found, title, ["record segments"], lambda count: [count])


def _bench(options: argparse.Namespace) -> int:
    from ..deploy.flash import take
    from ..deploy.status import paced_tick

    def bench(link: Any) -> Any:
        take(link, assumed)
        return link.call("bench", flags=["--rate", str(fleet.rate_hz)])

    def cells(report: dict[str, Any]) -> list[object]:
        timing = paced_tick(report, report["fastest"]) or {}
        return [report["board"], report["fastest"], *timing["tick"].values(), timing["max_rate_hz"]]

    with _connected(options) as (crew, fleet, assumed):
        found = crew.attempt("Timing", bench)
    title = f"One tick with 4 neighbours, paced at {fleet.rate_hz:g} Hz"
    return tables.each(
        options.json, found, title, ["board", "back end", "median µs", "p99 µs", "worst µs", "max Hz"], cells
    )
