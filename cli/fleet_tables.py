"""What `deploy` prints of a fleet. Each `show_` function returns the command's exit code."""

import sys
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

from . import output

if TYPE_CHECKING:
    from ..deploy.flash import FlashResult
    from ..deploy.fleet_connection import StepResults
    from ..deploy.orders import OrderOutcome
    from ..deploy.status import FleetStatus, LinkStatus, VehicleStatus

MAX_NAMED_PEERS = 3
OBEYED = {True: "yes", False: "NO", None: "UNKNOWN"}


def show_flash(as_json: bool, result: "FlashResult") -> int:
    sizes = {name: plan.bytes_to_send for name, plan in result.plans.items()}
    if result.new_keys:
        print(f"Made the fleet's keys in {result.new_keys}. Keep that folder beside the fleet file.", file=sys.stderr)
    if result.status:
        return show_status(as_json, result.status, sent_bytes=sizes)

    rows = []
    for name, plan in result.plans.items():
        free = f"{plan.board.free_bytes / 1e9:.1f} GB"
        rows.append((name, plan.board.model, plan.payload.platform, free, f"{sizes[name] / 1e6:.1f} MB"))
    title = f"Every vehicle passed the probe for policy {result.policy_id}. Nothing was changed."
    header = ["vehicle", "board", "system", "free", "to send"]
    output.show(as_json, {"policy": result.policy_id, "to_send_bytes": sizes}, title, rows, header)
    return 0


def show_status(as_json: bool, status: "FleetStatus", **more_json: Any) -> int:
    vehicles = [asdict(vehicle) | {"go": vehicle.go} for vehicle in status.vehicles]
    result = {"go": status.go, "vehicles": vehicles, "left_out": status.left_out, **more_json}

    has_autopilots = any(vehicle.autopilot for vehicle in status.vehicles)
    header = ["vehicle", "release", "policy", "back end", "p99 tick", "hears"]
    if has_autopilots:
        header += ["autopilot", "fix", "failsafe"]
    rows = []
    for vehicle in status.vehicles:
        cells = _node_cells(vehicle, peers=len(status.vehicles) - 1)
        if has_autopilots:
            cells += _autopilot_cells(vehicle.autopilot)
        rows.append([*cells, _verdict(vehicle)])
    for name in status.left_out:
        blanks = ["-"] * (len(header) - 1)
        rows.append([name, *blanks, "NO-GO The vehicle was left out, and may be on another release."])
    output.show(as_json, result, "GO" if status.go else "NO-GO", rows, [*header, ""])
    link_rows = [
        [vehicle.name, ", ".join(map(_link_cell, vehicle.links))] for vehicle in status.vehicles if vehicle.links
    ]
    if link_rows and not as_json:
        output.show(False, {}, "Each link's loss and delay", link_rows, ["at", "from"])
    return 0 if status.go else 1


def _link_cell(link: "LinkStatus") -> str:
    loss = "-" if link.loss is None else f"{link.loss:.0%}"
    delay = "-" if link.delay_ms is None else f"{link.delay_ms:.1f} ms"
    return f"{link.peer} {loss} {delay}"


def _node_cells(vehicle: "VehicleStatus", peers: int) -> list[str]:
    tick = f"{vehicle.p99_us:.0f} µs" if vehicle.p99_us else None
    hears = f"all {peers}" if len(vehicle.hears) == peers > MAX_NAMED_PEERS else ", ".join(vehicle.hears)
    return [cell or "-" for cell in (vehicle.name, vehicle.release, vehicle.policy, vehicle.backend, tick, hears)]


def _autopilot_cells(autopilot: dict[str, Any] | None) -> list[str]:
    if not autopilot or autopilot["link"]:
        return ["-", "-", "-"]
    return [
        f"{autopilot['firmware']} {autopilot['mode']}, {autopilot['state']}",
        "NO" if autopilot["fix"] else "ok",
        "NO" if autopilot["failsafe"] else "ok",
    ]


def _verdict(vehicle: "VehicleStatus") -> str:
    words = ["GO" if vehicle.go else "NO-GO"]
    if vehicle.armed:
        words.append("(armed)")
    return " ".join([*words, *vehicle.problems, *vehicle.notes])


def show_order(as_json: bool, order: str, outcomes: dict[str, "OrderOutcome"]) -> int:
    obeyed = [name for name, outcome in outcomes.items() if outcome.done]
    unknown = [name for name, outcome in outcomes.items() if outcome.done is None]
    all_obeyed = len(obeyed) == len(outcomes)
    result = {"done": all_obeyed, "vehicles": {name: asdict(outcome) for name, outcome in outcomes.items()}}
    title = f"{len(obeyed)} of {len(outcomes)} took the order to {order}"
    if unknown:
        title = f"The {order} failed, and {', '.join(unknown)} may be flying"
    rows = [(name, OBEYED[outcome.done], outcome.words) for name, outcome in outcomes.items()]
    output.show(as_json, result, title, rows)
    return 0 if all_obeyed else 1


def show_logs(as_json: bool, out: Path, fetched: "StepResults[int]") -> int:
    title = f"Wrote {out}" if out.exists() else "Nothing was fetched"
    return _show_each(as_json, fetched, title, ["record segments"], lambda segments: [segments])


def show_bench(as_json: bool, rate_hz: float, reports: "StepResults[dict[str, Any]]") -> int:
    from ..deploy.bench import NEIGHBOURS, paced_timing

    def cells(report: dict[str, Any]) -> list[object]:
        timing = paced_timing(report, report["fastest"])
        assert timing
        return [report["board"], report["fastest"], *timing["tick"].values(), timing["max_rate_hz"]]

    title = f"One tick with {NEIGHBOURS} neighbours, paced at {rate_hz:g} Hz"
    return _show_each(
        as_json, reports, title, ["board", "back end", "median µs", "p99 µs", "worst µs", "max Hz"], cells
    )


def _show_each(
    as_json: bool, found: "StepResults[Any]", title: str, header: list[str], cells: Callable[[Any], list[Any]]
) -> int:
    """One row for each vehicle. One that failed has the cause in place of its results."""
    errors = {name: str(error) for name, error in found.errors.items()}
    rows = [[name, *cells(result)] for name, result in found.results.items()]
    rows += [[name, error] for name, error in errors.items()]
    output.show(as_json, {"vehicles": found.results, "errors": errors}, title, rows, ["vehicle", *header])
    return 1 if errors else 0
