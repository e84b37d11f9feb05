"""A flight: the world played, step by step, for real node processes."""

import contextlib
import time
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path

import msgspec
import numpy as np

from ..onboard.files.writing import check_new_folder, write_atomically
from ..onboard.node.swarm_file import FORMAT, Swarm
from ..onboard.node.vehicle import Health, Sensing
from ..onboard.policy.loading import Policy
from ..onboard.policy.world_spec import HOLD, Action, WorldSpec
from ..onboard.radio.model import Radio
from ..onboard.radio.sockets import Sockets
from ..onboard.record.recorder import Recorder
from ..onboard.record.schema import POLICY_FILE, WORLD_FOLDER, WorldHeader, WorldRecord
from ..worlds.contract import Array, Scores, World, is_over, join_scores
from .bridge import Bridge
from .episodes import PAUSE_TICKS, first_tick
from .launcher import Remote, prepare_nodes

Advance = Callable[[str], None]
"""Hears "node" as each one is ready, and "tick" after each of the world's steps."""


@dataclass(frozen=True)
class Flight:
    scores: Scores
    ticks: int
    ticks_per_s: float
    lost: list[int]
    holds: int
    """Steps, summed over UAVs, in which the world had no action to apply."""
    health: Health
    """Summed over the nodes."""
    safety: dict[str, int] = field(default_factory=dict)
    """What a flight on autopilots counts besides."""


class WorldLog:
    """The world's part of a flight record, if the swarm keeps one."""

    def __init__(self, swarm: Swarm, world: World) -> None:
        self._world, self._recorder = world, None
        if swarm.record:
            header = WorldHeader(world.spec, swarm.radio, swarm.rate_hz)
            self._recorder = Recorder(Path(swarm.record) / WORLD_FOLDER, header, swarm.record_mb << 20)

    @property
    def unrecorded(self) -> int:
        return self._recorder.unrecorded if self._recorder else 0

    def before_step(self) -> None:
        if self._recorder:
            self._positions = self._world.positions()[0].tolist()
            self._scene = {kind: things.astype("<i2").tobytes() for kind, things in self._world.scene().items()}

    def after_step(self, tick: int, episode: int, actions: list[Action], rewards: list[float]) -> None:
        if self._recorder:
            so_far = {name: float(values[0]) for name, values in self._world.scores().items()}
            self._recorder.add(WorldRecord(tick, episode, self._positions, actions, rewards, so_far, self._scene))

    def close(self) -> None:
        if self._recorder:
            self._recorder.close()


def new_swarm(policy: Policy, world: World, radio: Radio, rate_hz: float | None, out: Path | None) -> Swarm:
    """With no members yet. This begins the flight's folder."""
    if out:
        check_new_folder(out, "Choose another --out.")
        write_atomically(out / POLICY_FILE, policy.file.content)
    record, backend = str(out.resolve()) if out else None, policy.backend.name
    return Swarm(
        FORMAT, POLICY_FILE, rate_hz=rate_hz, radio=radio, record=record, backend=backend, r_com=world.spec.r_com
    )


def fly(
    policy: Policy,
    world: World,
    episodes: int,
    radio: Radio,
    rate_hz: float | None = None,
    out: Path | None = None,
    advance: Advance = lambda what: None,
    remote: Remote | None = None,
) -> Flight:
    """Start a node for each agent that `remote` does not fly, and fly episodes 0, 1, ... of the radio's seed."""
    swarm = new_swarm(policy, world, radio, rate_hz, out)
    with contextlib.ExitStack() as stack:
        nodes = stack.enter_context(prepare_nodes(policy.file, world.spec.membership().tolist(), swarm, remote))
        sockets = stack.enter_context(
            contextlib.closing(Sockets(nodes.swarm, nodes.swarm.everyone[0], nodes.bridge_key))
        )
        bridge = Bridge(sockets, nodes.swarm, policy.id, nodes.trouble)
        nodes.start()
        return conduct(bridge, nodes.swarm, world, episodes, advance)


def conduct(bridge: Bridge, swarm: Swarm, world: World, episodes: int, advance: Advance = lambda what: None) -> Flight:
    """Play the world for a swarm's nodes, wherever they run."""
    spec, seed = world.spec, swarm.radio.seed
    world.reset(seed, [0])
    world.observe()
    world.step(_as_array(spec, [HOLD] * spec.agents))  # the kernels load while the nodes start
    bridge.greet(lambda: advance("node"))
    with contextlib.ExitStack() as stack:
        stack.callback(bridge.dismiss)
        log = stack.enter_context(contextlib.closing(WorldLog(swarm, world)))
        scores, ticks, holds, flown_s = [], 0, 0, 0.0
        for episode in range(episodes):
            world.reset(seed, [episode])
            first = first_tick(episode, spec.steps)
            for tick in range(first - PAUSE_TICKS, first) if swarm.rate_hz else ():
                bridge.tick([Sensing(episode, tick, (x, y), None) for x, y in world.positions()[0].tolist()])
            began_s = time.monotonic()
            for tick in range(first, first + spec.steps):
                sensings = _sense(world, episode, tick, lockstep=not swarm.rate_hz)
                log.before_step()
                actions = bridge.tick(sensings)
                rewards = world.step(_as_array(spec, actions))[0]
                ticks += 1
                holds += actions.count(HOLD) - sum(sensing.observation is None for sensing in sensings)
                log.after_step(tick, episode, actions, rewards.tolist())
                advance("tick")
                if is_over(world):
                    break
            flown_s += time.monotonic() - began_s
            scores.append(world.scores())
    health = total_health(bridge.health.values())
    health.unrecorded += log.unrecorded
    return Flight(join_scores(scores), ticks, ticks / flown_s, sorted(bridge.lost), holds, health)


def _as_array(spec: WorldSpec, actions: list[Action]) -> Array:
    """With continuous actions, to hold is the middle of their range."""
    middle = [0.0] * spec.groups[0].actions
    return np.array([[middle if spec.continuous and action == HOLD else action for action in actions]])


def _sense(world: World, episode: int, tick: int, lockstep: bool) -> list[Sensing]:
    """An agent that has finished gets no observation, so its node holds."""
    spec, observations, status = world.spec, world.observe()[0], world.agent_status()
    told = lockstep or spec.metric == "given"
    neighbours: list[list[int]] = [[] for _ in range(spec.agents)]
    for agent, other in np.argwhere(world.neighbours()[0]).tolist() if told else ():
        if other != agent:
            neighbours[agent].append(other)
    groups = (group for group in spec.groups for _ in range(group.agents))
    sensings = []
    for agent, ((x, y), group) in enumerate(zip(world.positions()[0].tolist(), groups, strict=True)):
        active = status is None or status.active[0, agent]
        observation = observations[agent, : group.inputs].tobytes() if active else None
        allowed = status.allowed[0, agent, : group.actions].tolist() if status and not spec.continuous else None
        sensings.append(Sensing(episode, tick, (x, y), observation, neighbours[agent] if told else None, allowed))
    return sensings


def total_health(healths: Iterable[Health]) -> Health:
    total = Health()
    for health in healths:
        for name, more in msgspec.structs.asdict(health).items():
            so_far = getattr(total, name)
            if isinstance(more, dict):
                setattr(total, name, dict(sorted((Counter(so_far) + Counter(more)).items())))
            else:
                setattr(total, name, so_far + more)
    return total
