"""`fly`, which flies a policy as one real process for each UAV. `covey hil` calls it.

The command line reads this module's limits and must start quickly, so whatever needs numpy is imported on use.
"""

import contextlib
import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from ..onboard.errors import CoveyError, unknown
from ..onboard.files.writing import check_new_folder
from ..onboard.policy import backends
from ..worlds import WorldSource
from .scenario import PathLike, Scenario, check_number, make_scenario

if TYPE_CHECKING:
    from .flight_loop import EventListener, Flight
    from .launcher import RemoteNodes
    from .mavlink_flight import AutopilotSetup

VEHICLES = ("bridge", "mavlink")
LINKS = ("local", "udp")
AUTOPILOTS = ("px4", "ardupilot")
LIMITS = {
    "rate": (0.01, 1000),
    "tick_s": (0.1, 5),
    "separation": (0.5, 100),
    "lag": (0, 3),
    "wind": (0, 20),
    "noise": (0, 10),
}
"""The least and the most of each number."""

ConnectBoards = Callable[[str], contextlib.AbstractContextManager["RemoteNodes"]]
"""Takes a policy's id, and connects to the boards that will fly it."""


def fly(
    policy: PathLike | None = None,
    *,
    episodes: int = 1,
    seed: int = 0,
    world: WorldSource | None = None,
    agents: int | None = None,
    config: PathLike | None = None,
    set: Mapping[str, Any] | None = None,
    loss: float = 0.0,
    burst: int = 1,
    delay: float = 0.0,
    partition: float = 0.0,
    backend: str = backends.FASTEST,
    rate: float | None = None,
    out: PathLike | None = None,
    link: Literal["local", "udp"] = "local",
    fleet: ConnectBoards | None = None,
    vehicle: Literal["bridge", "mavlink"] = "bridge",
    autopilot: Literal["px4", "ardupilot"] | None = None,
    tick_s: float | None = None,
    separation: float | None = None,
    lag: float | None = None,
    wind: float | None = None,
    noise: float | None = None,
    progress: Callable[[float, float], object] | None = None,
) -> dict[str, Any]:
    """Fly a policy as one process for each UAV against a simulated world, and return what `covey hil --json` prints.

    The keywords from `episodes` to `partition` are those of `evaluate`, and give the same episodes. The world runs in
    the calling thread, which may be any. However the flight ends, no node is left running.

    Args:
        policy: A policy file, or a shipped policy's name. By default, the world's shipped policy.
        backend: The back end that the nodes run the policy on.
        rate: Ticks a second. By default the flight is in lockstep, or on autopilots five times as fast as real time.
        out: A new folder in which to record the flight.
        link: With "udp", the nodes talk as a fleet's do, in sealed datagrams over loopback.
        fleet: Lets flashed boards fly as the first agents:
            `lambda policy_id: covey.deploy.boards.connect_boards("fleet.toml", policy_id)`.
        vehicle: With "mavlink", each node flies a simulated autopilot. The keywords below are for that case only.
        autopilot: The firmware to simulate. The default is "px4".
        tick_s: Simulated seconds in a tick. The default is 2.
        separation: The metres that UAVs must keep apart. The default is 3.
        lag: The seconds by which a UAV's velocity trails its setpoint. The default is 0.3.
        wind: In metres a second. The default is 3.
        noise: The standard deviation of a reported position, in metres. The default is 0.5.
        progress: Called with the ticks flown so far and their total, and with 0 as each node becomes ready. What it
            raises ends the flight.

    Returns:
        What `evaluate` returns, and the flight's own figures, such as `ticks_per_s`, `missed_deadlines` and `lost`.
        docs/flying.md lists them.

    Raises:
        CoveyError: A value is wrong, the policy cannot run in this world, or a node that the flight needs has failed.
    """
    from ..onboard.policy.fastest import load_for_flight
    from .bridge_flight import fly_on_bridge
    from .launcher import check_memory

    scenario = make_scenario(
        policy,
        world=world,
        agents=agents,
        config=config,
        set=set,
        episodes=episodes,
        seed=seed,
        loss=loss,
        burst=burst,
        delay=delay,
        partition=partition,
    )
    if scenario.is_baseline:
        raise CoveyError(f"{policy} is a baseline, which no node can fly. Use `covey eval {policy}`.")
    _check_choice("back end", backend, [backends.FASTEST, *backends.NAMES])
    _check_choice("link", link, LINKS)
    _check_functions(fleet, progress)
    rate_hz = None if rate is None else check_number("rate", rate, *LIMITS["rate"])
    folder = _new_folder(out)
    setup = _autopilot_setup(vehicle, autopilot, tick_s=tick_s, separation=separation, lag=lag, wind=wind, noise=noise)
    if setup and fleet:
        raise CoveyError("Simulated autopilots listen only on this machine. Leave out --fleet or --vehicle mavlink.")

    loaded = load_for_flight(scenario.policy, backend)
    played = scenario.make_world(loaded.manifest)
    check_memory(played.spec.agents)
    total_ticks = scenario.episodes * played.spec.steps
    on_event = _count_ticks(progress, total_ticks)
    if setup:
        from .mavlink_flight import fly_on_autopilots  # only this needs pymavlink

        flight = fly_on_autopilots(
            loaded, played, scenario.episodes, scenario.radio, setup, rate_hz, folder, on_event, link
        )
    else:
        with fleet(loaded.id) if fleet else contextlib.nullcontext() as boards:
            flight = fly_on_bridge(
                loaded, played, scenario.episodes, scenario.radio, rate_hz, folder, on_event, boards, link
            )
    if progress and flight.ticks < total_ticks:  # some episodes ended early
        progress(total_ticks, total_ticks)
    return _result(flight, scenario, {"policy": loaded.id, "world": played.spec.name, "agents": played.spec.agents})


def _check_choice(kind: str, value: object, choices: Sequence[str]) -> None:
    if value not in choices:
        raise unknown(kind, str(value), choices)


def _check_functions(fleet: object, progress: object) -> None:
    if progress is not None and not callable(progress):
        raise CoveyError(f"progress cannot be {progress!r}. Give a function that takes (done, total).")
    if fleet is not None and not callable(fleet):
        raise CoveyError(
            f"fleet cannot be {fleet!r}. Give a function that connects to the boards: "
            f"lambda policy_id: covey.deploy.boards.connect_boards({str(fleet)!r}, policy_id)."
        )


def _new_folder(out: object) -> Path | None:
    if out is None:
        return None
    if not isinstance(out, str | os.PathLike):
        raise CoveyError(f"out cannot be {out!r}. Give the path of a new folder.")
    check_new_folder(Path(out), "Choose another --out.")
    return Path(out)


def _autopilot_setup(vehicle: str, autopilot: str | None, **numbers: float | None) -> "AutopilotSetup | None":
    """The simulated autopilots' checked settings, or None if the bridge is the vehicle."""
    _check_choice("vehicle", vehicle, VEHICLES)
    given: dict[str, Any] = {}
    if autopilot is not None:
        _check_choice("autopilot", autopilot, AUTOPILOTS)
        given["autopilot"] = autopilot
    for name, value in numbers.items():
        if value is not None:
            given[name] = check_number(name, value, *LIMITS[name])
    if vehicle != "mavlink":
        if given:
            flag = next(iter(given)).replace("_", "-")
            raise CoveyError(f"--{flag} is for simulated autopilots. Add --vehicle mavlink.")
        return None

    from .airframes import Conditions
    from .mavlink_flight import AutopilotSetup

    def pick(**keyword_of_field: str) -> dict[str, Any]:
        return {field: given[keyword] for field, keyword in keyword_of_field.items() if keyword in given}

    conditions = Conditions(**pick(lag_s="lag", wind_mps="wind", noise_m="noise"))
    return AutopilotSetup(conditions, **pick(autopilot="autopilot", tick_s="tick_s", separation_m="separation"))


def _count_ticks(progress: Callable[[float, float], object] | None, total_ticks: int) -> "EventListener":
    from .flight_loop import FlightEvent

    ticks = 0

    def on_event(event: FlightEvent) -> None:
        nonlocal ticks
        if event is FlightEvent.TICK:
            ticks += 1
        if progress:
            progress(ticks, total_ticks)

    return on_event


def _result(flight: "Flight", scenario: Scenario, what_flew: dict[str, Any]) -> dict[str, Any]:
    from ..worlds.summary import summarise

    health = flight.health
    result = summarise(flight.scores) | what_flew
    result |= {
        "episodes": scenario.episodes,
        "seed": scenario.radio.seed,
        "ticks": flight.ticks,
        "ticks_per_s": flight.ticks_per_s,
        "lost": flight.lost,
        "bytes_per_node_tick": health.bytes_sent / max(1, health.ticks),
        "missed_deadlines": health.missed_deadlines,
        "holds": flight.holds,
        "messages_used": health.messages_used,
        "fresh_messages": health.messages_fresh / health.messages_used if health.messages_used else None,
        "dropped": health.dropped,
        "unrecorded": health.unrecorded,
    }
    if counts := flight.autopilots:
        result |= {
            "fence_breaches": counts.fence_breaches,
            "separation_breaches": counts.separation_breaches,
            "restarts": sum(counts.restart_causes.values()),
            "restart_causes": counts.restart_causes,
            "interventions": health.interventions,
        }
    return result
