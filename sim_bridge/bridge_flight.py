"""A flight in which the bridge is each node's vehicle: it sends the world's observations, and applies the actions."""

import contextlib
from collections.abc import Callable
from pathlib import Path

import numpy as np

from ..onboard.node.swarm_file import Swarm
from ..onboard.node.vehicle import Sensing
from ..onboard.policy.loading import Policy
from ..onboard.policy.world_spec import HOLD
from ..onboard.radio.model import Radio
from ..worlds.actions import actions_of_one_copy
from ..worlds.contract import World
from .bridge import Bridge
from .episodes import PAUSE_TICKS
from .flight_loop import (
    EventListener,
    FleetOutcome,
    Flight,
    SimulatedFleet,
    Step,
    begin_flight,
    fly_episodes,
    ignore_event,
)
from .launcher import Link, RemoteNodes, prepare_nodes


def fly_on_bridge(
    policy: Policy,
    world: World,
    episodes: int,
    radio: Radio,
    rate_hz: float | None = None,
    out: Path | None = None,
    on_event: EventListener = ignore_event,
    remote: RemoteNodes | None = None,
    link: Link = "local",
) -> Flight:
    """Start a node for each agent that `remote` does not fly, and fly episodes 0, 1, ... of the radio's seed."""
    swarm = begin_flight(policy, world, radio, rate_hz, out)
    with prepare_nodes(policy.file, world.spec.membership().tolist(), swarm, remote, link=link) as nodes:
        swarm = nodes.swarm
        with contextlib.closing(Bridge(swarm, policy.id, nodes.bridge_key, nodes.faults)) as bridge:
            nodes.start()
            return play_world(bridge, swarm, world, episodes, on_event)


def play_world(
    bridge: Bridge, swarm: Swarm, world: World, episodes: int, on_event: EventListener = ignore_event
) -> Flight:
    """Fly with nodes that someone else has started. However the flight ends, they are told."""
    try:
        return fly_episodes(BridgeFleet(bridge, swarm, world), swarm, world, episodes, on_event)
    except BaseException:
        bridge.end_flight()
        raise


class BridgeFleet(SimulatedFleet):
    def __init__(self, bridge: Bridge, swarm: Swarm, world: World) -> None:
        self._bridge = bridge
        self._world = world
        self._seed = swarm.radio.seed
        self._real_time = bool(swarm.rate_hz)
        self._groups = [world.spec.groups[group] for group in world.spec.membership()]
        """Each agent's."""
        self._inputs = [group.inputs for group in self._groups]

    def wait_for_nodes(self, on_ready: Callable[[], None]) -> None:
        # A step that is thrown away loads the world's compiled kernels while the nodes start.
        self._world.reset(self._seed, [0])
        self._world.observe()
        self._world.step(actions_of_one_copy(self._world.spec, [HOLD] * len(self._groups)))
        self._bridge.wait_for_nodes(on_ready)

    def begin_episode(self, episode: int, first_tick: int) -> None:
        self._world.reset(self._seed, [episode])
        if self._real_time:  # the UAVs hold while their nodes find the neighbours
            positions = self._world.positions()[0, :, :2].tolist()
            for tick in range(first_tick - PAUSE_TICKS, first_tick):
                self._bridge.tick([Sensing(episode, tick, (x, y), None) for x, y in positions])

    def step(self, episode: int, tick: int) -> Step:
        sensings = self._sense(episode, tick)
        actions = self._bridge.tick(sensings)
        rewards = self._world.step(actions_of_one_copy(self._world.spec, actions))[0]
        finished = sum(sensing.observation is None for sensing in sensings)
        return Step(actions, rewards.tolist(), holds=actions.count(HOLD) - finished)

    def end_episode(self) -> None:
        """The next episode's first sensing tells the nodes."""

    def end_flight(self) -> FleetOutcome:
        self._bridge.end_flight()
        return FleetOutcome(sorted(self._bridge.lost), list(self._bridge.health.values()))

    def _sense(self, episode: int, tick: int) -> list[Sensing]:
        """An agent that has finished gets no observation, so its node holds."""
        observations = self._world.observe()[0]
        status = self._world.agent_status()
        positions = self._world.positions()[0, :, :2].tolist()
        neighbours = self._named_neighbours()
        sensings = []
        for agent, group in enumerate(self._groups):
            observation = None
            if status is None or status.active[0, agent]:
                observation = observations[agent, : self._inputs[agent]].tobytes()
            allowed = None
            if status and not group.continuous:
                allowed = status.allowed[0, agent, : group.actions].tolist()
            x, y = positions[agent]
            sensings.append(Sensing(episode, tick, (x, y), observation, neighbours.get(agent), allowed))
        return sensings

    def _named_neighbours(self) -> dict[int, list[int]]:
        """Each agent's neighbours, unless the nodes find them by beacons."""
        if self._real_time and self._world.spec.metric != "given":
            return {}
        neighbours: dict[int, list[int]] = {agent: [] for agent in range(len(self._groups))}
        for link in np.flatnonzero(self._world.neighbours()[0]).tolist():
            agent, other = divmod(link, len(self._groups))
            if other != agent:
                neighbours[agent].append(other)
        return neighbours
