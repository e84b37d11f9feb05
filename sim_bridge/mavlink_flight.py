"""A flight on stand-in autopilots. The bridge plays the earth, each UAV's sensor process, and the operator."""

import contextlib
import socket
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

import msgspec
import numpy as np

from ..onboard.errors import CoveyError
from ..onboard.node.service import ask
from ..onboard.node.swarm_file import sensor_socket
from ..onboard.node.vehicle import Health
from ..onboard.policy.loading import Policy
from ..onboard.radio.model import Radio
from ..onboard.safety.airspace import Airspace, check_flyable
from ..onboard.tasks.ground_users import MAX_USERS, Report
from ..worlds.contract import World, episode_random, join_scores
from ..worlds.uav_mbs.world import UavMbs
from .airfield import Airfield, simulated_airspace
from .airframes import Airframes, Conditions
from .episodes import PAUSE_TICKS, first_tick
from .flight import Advance, Flight, WorldLog, new_swarm, total_health
from .launcher import Nodes, prepare_nodes
from .simulated_autopilot import SimulatedAutopilot

DEFAULT_SCALE = 5
"""Simulated seconds in each real one, unless a rate is given."""
PATIENCE_S = 120


@dataclass(frozen=True)
class Setup:
    conditions: Conditions
    autopilot: str = "px4"
    tick_s: float = 2.0
    separation_m: float = 3.0


def fly_mavlink(
    policy: Policy,
    world: World,
    episodes: int,
    radio: Radio,
    setup: Setup,
    rate_hz: float | None = None,
    out: Path | None = None,
    advance: Advance = lambda what: None,
) -> Flight:
    check_flyable(world.spec)
    uavs, rate_hz, conditions = cast(UavMbs, world), rate_hz or DEFAULT_SCALE / setup.tick_s, setup.conditions
    limits = {"tick_s": setup.tick_s, "separation_m": setup.separation_m}
    space = simulated_airspace(uavs.settings.size, uavs.settings.cell_m, conditions.noise_m, conditions.lag_s, **limits)
    swarm = msgspec.structs.replace(new_swarm(policy, world, radio, rate_hz, out), map=space)
    with contextlib.ExitStack() as stack:
        autopilots = [
            SimulatedAutopilot(setup.autopilot, agent % 250 + 1, space.frame) for agent in range(world.spec.agents)
        ]
        frames = _place(uavs, space, conditions, radio.seed, 0)
        uavs.follow(uavs.state.position, frames.flown_m[None])  # compiling would stall the autopilots
        field = stack.enter_context(contextlib.closing(Airfield(autopilots, frames, rate_hz * space.tick_s)))
        addresses = [autopilot.address for autopilot in autopilots]
        nodes = stack.enter_context(prepare_nodes(policy.file, [0] * len(addresses), swarm, None, addresses))
        operator = stack.enter_context(contextlib.closing(_Operator(nodes, field, uavs)))
        log = stack.enter_context(contextlib.closing(WorldLog(nodes.swarm, world)))
        nodes.start()
        operator.greet(lambda: advance("node"))
        scores, flown_s, holds, safety = [], 0.0, 0, dict.fromkeys(("fence_breaches", "separation_breaches"), 0)
        for episode in range(episodes):
            first = first_tick(episode, world.spec.steps)
            operator.begin(_place(uavs, space, conditions, radio.seed, episode), first)
            began_s = time.monotonic()
            for step in range(world.spec.steps):
                log.before_step()
                rewards, held = operator.fly_tick(first + step, began_s + (step + 1) / rate_hz)
                holds += held
                log.after_step(first + step, episode, [], rewards)
                advance("tick")
            flown_s += time.monotonic() - began_s
            scores.append(world.scores())
            safety = {name: count + getattr(field.frames, name) for name, count in safety.items()}
            operator.order_all("hold")
        healths = [report.get("health") for report in operator.order_all("")]
    lost = [agent for agent, health in enumerate(healths) if health is None]
    health = total_health(msgspec.convert(health, Health) for health in healths if health)
    health.unrecorded += log.unrecorded
    ticks, safety["restarts"] = episodes * world.spec.steps, operator.restarts
    return Flight(join_scores(scores), ticks, ticks / flown_s, lost, holds, health, safety)


def _place(world: UavMbs, space: Airspace, conditions: Conditions, seed: int, episode: int) -> Airframes:
    """Each UAV in the air, on its layer, where the episode starts it."""
    world.reset(seed, [episode])
    heights = [space.layer_m(agent) for agent in range(world.spec.agents)]
    places = np.column_stack([(world.state.position[0] - 0.5) * 2 * space.half_width_m, heights])
    return Airframes(space, places, conditions, episode_random(seed, episode).spawn(1)[0])


class _Operator:
    def __init__(self, nodes: Nodes, field: Airfield, world: UavMbs) -> None:
        assert nodes.swarm.map and nodes.swarm.rate_hz
        self._nodes, self._field, self._world = nodes, field, world
        self._space, self._period_s = nodes.swarm.map, 1 / nodes.swarm.rate_hz
        self._agents = range(world.spec.agents)
        self._pool = ThreadPoolExecutor(len(self._agents))
        self._sensor = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
        self._sensor.setblocking(False)
        self._starting: dict[int, Future[dict[str, Any]]] = {}
        self.restarts = 0
        """Times that a node had given up its vehicle, as when this machine stalled it, and was started again."""

    def order_all(self, order: str) -> list[dict[str, Any]]:
        return list(self._pool.map(lambda agent: ask(self._nodes.control(agent), order), self._agents))

    def greet(self, advance: Callable[[], None]) -> None:
        deadline_s = time.monotonic() + PATIENCE_S
        for agent in self._agents:
            while not ask(self._nodes.control(agent)):
                if trouble := self._nodes.trouble(agent) or (time.monotonic() > deadline_s and "does not answer"):
                    raise CoveyError(f"The flight has ended, because node {agent} failed before it began. It {trouble}")
                time.sleep(0.05)
            advance()

    def begin(self, frames: Airframes, tick: int) -> None:
        """Arm, wait for the nodes to hear where everyone now is, and start them."""
        world, space = self._world, self._space
        self._users = world.state.poi[0].T
        places = (self._users - world.settings.r_obs + 0.5 - space.size / 2) * space.cell_m
        self._degrees = np.column_stack(space.frame.to_earth(*places.T))
        with self._field.lock:
            self._field.frames = frames
            for autopilot in self._field.autopilots:
                autopilot.armed = True
        for _ in range(PAUSE_TICKS):
            self._sense(tick)
            time.sleep(self._period_s)
        for _ in range(round(max(20, 20 / space.tick_s))):
            self._sense(tick)
            if not self._start_idle():
                break
            time.sleep(self._period_s / 2)
        else:
            answers = [started.result() for started in self._starting.values()]
            if not any(answer.get("done") for answer in answers):
                why = answers[0].get("words", "It does not answer.")
                raise CoveyError(f"No node would start. Node 0 says: {why} If this machine is too slow, lower --rate.")
        self._starting.clear()
        frames.flown_m[:] = 0

    def fly_tick(self, tick: int, ends_s: float) -> tuple[list[float], int]:
        """Returns each UAV's reward, and how many no node had."""
        self._sense(tick)
        time.sleep(max(0, ends_s - time.monotonic()))
        with self._field.lock:
            frames = self._field.frames
            places, flown_m = frames.place[None, :, :2] / (2 * self._space.half_width_m) + 0.5, frames.flown_m.copy()
            frames.flown_m[:] = 0
        before = dict(self._starting)
        idle = self._start_idle()
        self.restarts += sum(self._starting[agent] is not before.get(agent) for agent in idle)
        return self._world.follow(places, flown_m[None] / self._space.cell_m)[0].tolist(), len(idle)

    def _start_idle(self) -> list[int]:
        """Order each node to start that is not flying its vehicle, and has no such order yet."""
        idle = [agent for agent, autopilot in enumerate(self._field.autopilots) if not autopilot.following]
        for agent in idle:
            if (agent not in self._starting or self._starting[agent].done()) and not self._nodes.trouble(agent):
                self._starting[agent] = self._pool.submit(ask, self._nodes.control(agent), "start")
        return idle

    def _sense(self, tick: int) -> None:
        """Tell each node of the users that it could see by its next tick."""
        reach = self._world.settings.r_obs + 2 * self._world.spec.top_speed
        for agent, cell in enumerate(self._world.positions()[0]):
            near = self._degrees[np.abs(self._users - cell).max(1) <= reach][:MAX_USERS].round(7).tolist()
            with contextlib.suppress(OSError):
                address = str(sensor_socket(self._nodes.control(agent)))
                self._sensor.sendto(msgspec.json.encode(Report(near, tick)), address)

    def close(self) -> None:
        self._pool.shutdown(wait=False, cancel_futures=True)
        self._sensor.close()
