"""A flight on simulated autopilots. The bridge plays the earth, each UAV's sensor process, and the operator."""

import contextlib
import socket
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import cast

import msgspec
import numpy as np

from ..onboard.node.swarm_file import sensor_socket
from ..onboard.policy.loading import Policy
from ..onboard.radio.model import Radio
from ..onboard.safety.airspace import Airspace, check_flyable
from ..onboard.tasks.ground_users import MAX_USERS, GroundUserReport
from ..worlds.contract import World, episode_random
from ..worlds.uav_mbs.world import UavMbs
from .airfield import Airfield, simulated_airspace
from .airframes import Airframes, Conditions
from .episodes import PAUSE_TICKS
from .flight_loop import (
    AutopilotCounts,
    EventListener,
    FleetOutcome,
    Flight,
    SimulatedFleet,
    Step,
    begin_flight,
    fly_episodes,
    ignore_event,
)
from .launcher import AutopilotAddress, Link, Nodes, prepare_nodes
from .simulated_autopilot import SimulatedAutopilot
from .simulated_operator import SimulatedOperator

DEFAULT_TIME_SCALE = 5
"""Simulated seconds in each real one, unless a rate is given."""
START_PATIENCE_TICKS = 10
START_PATIENCE_S = 10
"""An episode begins without the nodes that have not started after both of these, in simulated time."""
MAX_SYSTEM_ID = 250


@dataclass(frozen=True)
class AutopilotSetup:
    conditions: Conditions
    autopilot: str = "px4"
    tick_s: float = 2.0
    separation_m: float = 3.0


def fly_on_autopilots(
    policy: Policy,
    world: World,
    episodes: int,
    radio: Radio,
    setup: AutopilotSetup,
    rate_hz: float | None = None,
    out: Path | None = None,
    on_event: EventListener = ignore_event,
    link: Link = "local",
) -> Flight:
    """Start a node and a simulated autopilot for each UAV, and fly episodes 0, 1, ... of the radio's seed."""
    check_flyable(world.spec)
    uav_mbs = cast(UavMbs, world)
    rate_hz = rate_hz or DEFAULT_TIME_SCALE / setup.tick_s
    airspace = simulated_airspace(
        uav_mbs.settings.size,
        uav_mbs.settings.cell_m,
        setup.conditions.noise_m,
        setup.conditions.lag_s,
        tick_s=setup.tick_s,
        separation_m=setup.separation_m,
    )
    swarm = msgspec.structs.replace(begin_flight(policy, world, radio, rate_hz, out), map=airspace)
    autopilots = []
    addresses = []
    for agent in range(world.spec.agents):
        system_id = agent % MAX_SYSTEM_ID + 1
        autopilots.append(SimulatedAutopilot(setup.autopilot, system_id, airspace.frame))
        addresses.append(AutopilotAddress(autopilots[-1].address, system_id))
    airframes = place_airframes(uav_mbs, airspace, setup.conditions, radio.seed, episode=0)
    uav_mbs.follow(uav_mbs.state.position, airframes.flown_m[None])  # compiling this later would stall the autopilots
    with (
        contextlib.closing(Airfield(autopilots, airframes, rate_hz * airspace.tick_s)) as airfield,
        prepare_nodes(policy.file, world.spec.membership().tolist(), swarm, autopilots=addresses, link=link) as nodes,
        contextlib.closing(AutopilotFleet(nodes, airfield, uav_mbs, setup.conditions)) as fleet,
    ):
        nodes.start()
        return fly_episodes(fleet, nodes.swarm, world, episodes, on_event)


class AutopilotFleet(SimulatedFleet):
    """The UAVs move by themselves, on the airfield's thread. At each tick the world scores where they have got to."""

    def __init__(self, nodes: Nodes, airfield: Airfield, world: UavMbs, conditions: Conditions) -> None:
        assert nodes.swarm.map and nodes.swarm.rate_hz
        self._airspace = nodes.swarm.map
        self._period_s = 1 / nodes.swarm.rate_hz
        self._seed = nodes.swarm.radio.seed
        self._airfield = airfield
        self._world = world
        self._conditions = conditions
        self._operator = SimulatedOperator(nodes, airfield.autopilots)
        self._sensors = _GroundUserSensors(nodes, world, self._airspace)
        self._tick_ends_s = 0.0
        self._fence_breaches = 0
        self._separation_breaches = 0

    def wait_for_nodes(self, on_ready: Callable[[], None]) -> None:
        self._operator.wait_for_nodes(on_ready)

    def begin_episode(self, episode: int, first_tick: int) -> None:
        """Put the UAVs in the air, wait for the nodes to hear where everyone now is, and start them."""
        airframes = place_airframes(self._world, self._airspace, self._conditions, self._seed, episode)
        self._sensors.locate_users()
        with self._airfield.lock:
            self._airfield.frames = airframes
            for autopilot in self._airfield.autopilots:
                autopilot.armed = True

        def wait(ticks: float) -> None:
            self._sensors.report(first_tick)
            time.sleep(ticks * self._period_s)

        for _ in range(PAUSE_TICKS):
            wait(ticks=1)
        patience_ticks = max(START_PATIENCE_TICKS, START_PATIENCE_S / self._airspace.tick_s)
        self._operator.start_all(patience_ticks * self._period_s, pause=lambda: wait(ticks=0.5))
        airframes.flown_m[:] = 0
        self._tick_ends_s = time.monotonic()

    def step(self, episode: int, tick: int) -> Step:
        self._sensors.report(tick)
        self._tick_ends_s += self._period_s
        time.sleep(max(0, self._tick_ends_s - time.monotonic()))
        with self._airfield.lock:
            airframes = self._airfield.frames
            positions = airframes.place[None, :, :2] / (2 * self._airspace.half_width_m) + 0.5  # as shares of the map
            flown_cells = airframes.flown_m[None] / self._airspace.cell_m
            airframes.flown_m[:] = 0
        holds = len(self._operator.idle_agents())
        self._operator.restart_idle_nodes()
        rewards = self._world.follow(positions, flown_cells)[0]
        return Step(actions=[], rewards=rewards.tolist(), holds=holds)

    def end_episode(self) -> None:
        self._fence_breaches += self._airfield.frames.fence_breaches
        self._separation_breaches += self._airfield.frames.separation_breaches
        self._operator.hold_all()

    def end_flight(self) -> FleetOutcome:
        healths = self._operator.read_healths()
        lost = [agent for agent in range(self._world.spec.agents) if agent not in healths]
        counts = AutopilotCounts(self._fence_breaches, self._separation_breaches, self._operator.restart_causes())
        return FleetOutcome(lost, list(healths.values()), counts)

    def close(self) -> None:
        self._operator.close()
        self._sensors.close()


class _GroundUserSensors:
    """Plays each UAV's sensor process, which tells the node where ground users are."""

    def __init__(self, nodes: Nodes, world: UavMbs, airspace: Airspace) -> None:
        self._world = world
        self._airspace = airspace
        self._addresses = [str(sensor_socket(nodes.control_socket(agent))) for agent in range(world.spec.agents)]
        self._socket = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
        self._socket.setblocking(False)

    def locate_users(self) -> None:
        """Call this after each reset of the world."""
        airspace = self._airspace
        self._user_cells = self._world.state.poi[0].T  # on the world's grid, which has a margin of R_obs
        from_centre_m = (self._user_cells - self._world.settings.r_obs + 0.5 - airspace.size / 2) * airspace.cell_m
        self._user_degrees = np.column_stack(airspace.frame.to_earth(*from_centre_m.T))

    def report(self, tick: int) -> None:
        """Tell each node of the users that it could see by its next tick."""
        reach_cells = self._world.settings.r_obs + 2 * self._world.spec.top_speed
        for address, cell in zip(self._addresses, self._world.positions()[0], strict=True):
            in_reach = np.abs(self._user_cells - cell).max(1) <= reach_cells
            users = self._user_degrees[in_reach][:MAX_USERS].round(7).tolist()
            with contextlib.suppress(OSError):  # the node may be dead or frozen
                self._socket.sendto(msgspec.json.encode(GroundUserReport(users, tick)), address)

    def close(self) -> None:
        self._socket.close()


def place_airframes(world: UavMbs, airspace: Airspace, conditions: Conditions, seed: int, episode: int) -> Airframes:
    """Reset the world, and put each UAV in the air, on its layer, where the episode starts it."""
    world.reset(seed, [episode])
    from_centre_m = (world.state.position[0] - 0.5) * 2 * airspace.half_width_m
    heights_m = [airspace.layer_m(agent) for agent in range(world.spec.agents)]
    random = episode_random(seed, episode).spawn(1)[0]
    return Airframes(airspace, np.column_stack([from_centre_m, heights_m]), conditions, random)
