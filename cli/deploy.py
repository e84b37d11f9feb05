"""`deploy`, which is also `covey deploy`."""

import argparse
import contextlib
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from ..onboard.command_line import Commands, Handler, Parser, add_command, run, whole
from . import fleet_tables, output
from .options import add_assume_disarmed, add_json, announce_sites

SUMMARY = "Install a policy on a fleet of UAVs over SSH, and give it orders by radio."
SSH_FIRST = "SSH, and the radio where that fails"
RADIO_FIRST = "the radio, and SSH where that fails"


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

    def command(name: str, summary: str, example_flags: str, handler: Handler) -> Parser:
        parser = add_command(commands, name, summary, f"deploy {name} {example_flags}", handler)
        add_json(parser)
        return parser

    def fleet_command(name: str, summary: str, example_flags: str, handler: Handler) -> Parser:
        parser = command(name, summary, example_flags, handler)
        _add_fleet(parser)
        _add_names(parser, "--skip", "leave this vehicle out")
        return parser

    def radio_command(name: str, summary: str, default_link: str, handler: Handler) -> Parser:
        parser = fleet_command(name, summary, "--fleet lab.toml", handler)
        meaning = f"how to reach the vehicles (default: auto, which is {default_link})"
        parser.add_argument("--link", choices=["auto", "radio", "ssh"], default="auto", help=meaning)
        return parser

    _add_fleet(command("init", "Write a fleet file to fill in.", "--fleet lab.toml", _init))

    example = "--target jetson --jetpack 6 --out payload.tar"
    pack = command("pack", "Build a payload for flashing with no internet.", example, _pack)
    _add_policy_and_target(pack)
    pack.add_argument("--jetpack", type=whole(4, 7), metavar="N", help="for jetson: 6 or 7 (default: 6)")
    pack.add_argument("--machine", choices=["aarch64", "x86_64"], help="for linux (default: aarch64)")
    pack.add_argument("--python", choices=[f"3.{minor}" for minor in range(10, 15)], help="for linux (default: 3.10)")
    pack.add_argument("--out", type=Path, required=True, metavar="FILE.tar", help="the payload to write")
    pack.add_argument("--force", action="store_true", help="replace the file if it exists")

    example = "first.covey --target jetson"
    flash = fleet_command("flash", "Install a policy on every vehicle, or on none.", example, _flash)
    _add_policy_and_target(flash)
    add_assume_disarmed(flash)
    flash.add_argument("--payload", type=Path, metavar="FILE.tar", help="from `deploy pack`; a POLICY replaces its own")
    flash.add_argument("--dry-run", action="store_true", help="only probe, and say what would be sent")

    radio_command("status", "Say whether the fleet is fit to fly. Exits with 1 on a no-go.", SSH_FIRST, _status)
    add_assume_disarmed(fleet_command("rollback", "Go back to the previous release.", "--skip uav3", _rollback))
    radio_command("start", "Hand the airborne fleet to its policy.", SSH_FIRST, _start)
    radio_command("hold", "Stop every vehicle where it is.", RADIO_FIRST, _hold)

    land = radio_command("land", "Land every vehicle where it is.", RADIO_FIRST, _land)
    _add_names(land, "--assume-clear", "land although this UAV is silent, since you see that it is beneath no other")

    logs = fleet_command("logs", "Fetch each vehicle's log and flight records.", "--out logs", _logs)
    logs.add_argument("--out", type=Path, default=Path("logs"), metavar="FOLDER", help="a new folder (default: logs)")

    add_assume_disarmed(fleet_command("bench", "Run `covey bench` on every vehicle.", "--fleet lab.toml", _bench))


def _add_fleet(parser: Parser) -> None:
    parser.add_argument("--fleet", type=Path, default=Path("fleet.toml"), metavar="FILE", help="default: fleet.toml")


def _add_names(parser: Parser, flag: str, meaning: str) -> None:
    parser.add_argument(flag, action="append", default=[], metavar="NAME", help=f"{meaning}; may repeat")


def _add_policy_and_target(parser: Parser) -> None:
    parser.add_argument("policy", metavar="POLICY", nargs="?", help="a file or a shipped policy (default: uav-mbs)")
    parser.add_argument("--target", choices=["jetson", "linux"], required=True, help="what the boards run")


@contextlib.contextmanager
def _progress() -> Iterator[Callable[[str, float], None]]:
    announce_sites()
    with output.progress("Connecting", 1) as bar:
        yield lambda step, share: bar.update(description=step, completed=share)


def _init(options: argparse.Namespace) -> None:
    from ..deploy.fleet import write_template

    write_template(options.fleet)
    next_step = f"list your vehicles in it, then: deploy flash POLICY --target jetson --fleet {options.fleet}"
    output.show(options.json, {"fleet": str(options.fleet)}, f"Wrote {options.fleet}", [("next", next_step)])


def _pack(options: argparse.Namespace) -> None:
    from ..deploy.payload import pack
    from ..deploy.targets import choose_platform

    platform = choose_platform(options.target, options.jetpack, options.machine, options.python)
    with output.progress("Packing", None):
        payload = pack(platform, options.policy, options.out, options.force)
    size = options.out.stat().st_size
    result = {"out": str(options.out), "for": str(platform), "policy": payload.policy.id, "bytes": size}
    rows = [
        ("for", platform),
        ("policy", f"{options.policy or 'the shipped uav-mbs'} ({payload.policy.id})"),
        ("size", f"{size / 1e6:.0f} MB"),
    ]
    output.show(options.json, result, f"Wrote {options.out}", rows)


def _flash(options: argparse.Namespace) -> int:
    from ..deploy.flash import flash

    with _progress() as progress:
        result = flash(
            options.fleet,
            options.policy,
            target=options.target,
            payload=options.payload,
            skip=options.skip,
            assume_disarmed=options.assume_disarmed,
            dry_run=options.dry_run,
            progress=progress,
        )
    return fleet_tables.show_flash(options.json, result)


def _status(options: argparse.Namespace) -> int:
    from ..deploy.status import status

    with _progress() as progress:
        found = status(options.fleet, skip=options.skip, link=options.link, progress=progress)
    return fleet_tables.show_status(options.json, found)


def _rollback(options: argparse.Namespace) -> int:
    from ..deploy.rollback import rollback

    with _progress() as progress:
        found = rollback(options.fleet, skip=options.skip, assume_disarmed=options.assume_disarmed, progress=progress)
    return fleet_tables.show_status(options.json, found)


def _start(options: argparse.Namespace) -> int:
    from ..deploy.start import start

    with _progress() as progress:
        outcomes = start(options.fleet, skip=options.skip, link=options.link, progress=progress)
    return fleet_tables.show_order(options.json, "start", outcomes)


def _hold(options: argparse.Namespace) -> int:
    from ..deploy.orders import hold

    with _progress() as progress:
        outcomes = hold(options.fleet, skip=options.skip, link=options.link, progress=progress)
    return fleet_tables.show_order(options.json, "hold", outcomes)


def _land(options: argparse.Namespace) -> int:
    from ..deploy.orders import land

    with _progress() as progress:
        outcomes = land(
            options.fleet, skip=options.skip, assume_clear=options.assume_clear, link=options.link, progress=progress
        )
    return fleet_tables.show_order(options.json, "land", outcomes)


def _logs(options: argparse.Namespace) -> int:
    from ..deploy.logs import fetch_logs

    with _progress() as progress:
        fetched = fetch_logs(options.fleet, options.out, skip=options.skip, progress=progress)
    return fleet_tables.show_logs(options.json, options.out, fetched)


def _bench(options: argparse.Namespace) -> int:
    from ..deploy.bench import bench
    from ..deploy.fleet import read_fleet

    fleet = read_fleet(options.fleet)
    with _progress() as progress:
        reports = bench(fleet, skip=options.skip, assume_disarmed=options.assume_disarmed, progress=progress)
    return fleet_tables.show_bench(options.json, fleet.rate_hz, reports)
