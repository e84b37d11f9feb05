"""The bridge's end of each node's vehicle link: sensings out, commands back. It never sees a policy's message."""

import contextlib
import statistics
import time
from collections.abc import Callable, Sequence
from pathlib import Path

from ..onboard.errors import CoveyError
from ..onboard.node.bridge_link import Command, Hello, decode_from_node, encode
from ..onboard.node.bridge_sockets import listen_as_bridge
from ..onboard.node.loop import BEACON_DEADLINE
from ..onboard.node.swarm_file import Swarm
from ..onboard.node.vehicle import Health, Sensing
from ..onboard.policy.world_spec import HOLD, Action
from ..onboard.radio.identity import swarm_fingerprint
from ..onboard.radio.keys import own_keys
from .node_fault import NodeFault

POLL_S = 0.1
STUCK_POLLS = 40
"""Lockstep gives up after this many polls with no answer. Counting them leaves out time spent suspended."""
FROZEN_POLLS = 20
"""A frozen node has this many polls in which to thaw."""
START_POLLS = 1200
SILENCE_TICKS = 3
"""In real time, a node that misses this many ticks is not waited for."""
SILENCE_S = 1.0
"""A node that has been silent for this long too is lost."""


class Bridge:
    def __init__(
        self,
        swarm: Swarm,
        policy_id: str,
        key_file: Path | None = None,
        find_faults: Callable[[], dict[int, NodeFault]] = dict,
    ) -> None:
        """`find_faults` says which nodes' processes have failed, where that can be known."""
        self.health: dict[tuple[int, int], Health] = {}
        """Each node's latest totals, by agent and boot id."""
        self.lost: set[int] = set()
        assert swarm.bridge
        with contextlib.ExitStack() as stack:
            self._socket = listen_as_bridge(stack, swarm, own_keys(swarm, swarm.bridge, key_file))
            self._cleanup = stack.pop_all()
        self._policy_id = policy_id
        self._fingerprint = swarm_fingerprint(swarm)
        self._find_faults = find_faults
        self._rate_hz = swarm.rate_hz
        self._agents = range(len(swarm.members))
        self._silent_ticks = dict.fromkeys(self._agents, 0)
        self._tick_ends_s = 0.0
        """When the nodes' present tick ends, on this machine's monotonic clock."""

    def wait_for_nodes(self, on_ready: Callable[[], None]) -> None:
        """Wait until every node has loaded the policy. `on_ready` is called for each."""
        waiting = set(self._agents)
        while waiting:
            agent, reply = self._wait_for_any(waiting, START_POLLS, "before the flight began")
            if isinstance(reply, Hello):
                self._check_hello(agent, reply)
            if agent in waiting:
                waiting.remove(agent)
                on_ready()

    def _check_hello(self, agent: int, hello: Hello) -> None:
        if hello.policy != self._policy_id:
            raise CoveyError(
                f"Node {agent} has the policy {hello.policy}, not {self._policy_id}. Give it the same file."
            )
        if hello.fingerprint is None:
            raise CoveyError(f"Node {agent} runs an older Covey, whose messages the others ignore. Flash it again.")
        if hello.fingerprint != self._fingerprint:
            raise CoveyError(
                f"Node {agent} has other members, another rate or another map in its swarm file than the bridge has. "
                "Give it the same file."
            )

    def tick(self, sensings: Sequence[Sensing]) -> list[Action]:
        """Give each node its sensing, and return each UAV's action or HOLD."""
        tick = sensings[0].tick
        if self._rate_hz:
            # Sent any sooner, a sensing could be taken by a node that is still waiting for the present tick's.
            earliest_s = self._tick_ends_s - (1 - BEACON_DEADLINE) / self._rate_hz
            time.sleep(max(0.0, earliest_s - time.monotonic()))
            self._send_to_each(sensings)
            actions = self._collect_in_real_time(tick, 1 / self._rate_hz)
            self._count_silence(actions, self._rate_hz)
        else:
            self._send_to_each(sensings)
            actions = self._collect_in_lockstep(tick)
        return [actions.get(agent, HOLD) for agent in self._agents]

    def end_flight(self) -> None:
        self.lost |= {agent for agent, ticks in self._silent_ticks.items() if ticks >= SILENCE_TICKS}
        self._send_to_each([None] * len(self._agents))

    def close(self) -> None:
        self._cleanup.close()

    def _collect_in_lockstep(self, tick: int) -> dict[int, Action]:
        actions = {}
        waiting = set(self._agents)
        when = f"at tick {tick}, and lockstep cannot go on without it"
        while waiting:
            agent, reply = self._wait_for_any(waiting, STUCK_POLLS, when)
            if isinstance(reply, Command) and reply.sensed_tick == tick:
                actions[agent] = reply.action
                waiting.discard(agent)
        return actions

    def _collect_in_real_time(self, tick: int, period_s: float) -> dict[int, Action]:
        """The world waits for no node. Each command says when its tick ends, so the bridge keeps the nodes' phase."""
        actions: dict[int, Action] = {}
        waiting = {agent for agent, ticks in self._silent_ticks.items() if ticks < SILENCE_TICKS} or set(self._agents)
        deadline_s = max(self._tick_ends_s, time.monotonic()) + period_s
        expected_end_s = deadline_s
        latest_deadline_s = deadline_s + period_s
        reported_ends_s: list[float] = []
        while received := self._receive(deadline_s - time.monotonic() if waiting else 0):
            agent, reply = received
            if not isinstance(reply, Command):
                continue
            self._silent_ticks[agent] = 0
            ends_s = time.monotonic() + min(reply.time_left_s, period_s)
            if reply.sensed_tick == tick:
                actions.setdefault(agent, reply.action)
                waiting.discard(agent)
                reported_ends_s.append(ends_s)
                deadline_s = min(max(expected_end_s, *reported_ends_s), latest_deadline_s)
            elif not reported_ends_s:  # the sensing may have come too late for this tick, and will be used in the next
                deadline_s = min(max(deadline_s, ends_s + period_s), latest_deadline_s)
        self._tick_ends_s = statistics.median(reported_ends_s) if reported_ends_s else deadline_s
        return actions

    def _count_silence(self, actions: dict[int, Action], rate_hz: float) -> None:
        for agent in self._agents:
            if agent not in actions:
                self._silent_ticks[agent] += 1
                if self._silent_ticks[agent] >= max(SILENCE_TICKS, SILENCE_S * rate_hz):
                    self.lost.add(agent)

    def _wait_for_any(self, waiting: set[int], polls: int, when: str) -> tuple[int, Hello | Command | None]:
        """The next reply from any node. `waiting` and `when` only go into the error if none comes."""
        for poll in range(polls):
            if received := self._receive(POLL_S):
                return received
            for agent, fault in sorted(self._find_faults().items()):
                if not fault.frozen or poll >= FROZEN_POLLS:
                    raise fault.as_error(agent, when)
        names = ", ".join(map(str, sorted(waiting)))
        raise CoveyError(f"The flight has ended: no answer came for {polls * POLL_S:.0f} s from node {names} {when}.")

    def _receive(self, timeout_s: float) -> tuple[int, Hello | Command | None] | None:
        """An agent and its reply, (-1, None) for a frame that no node would send, or None if nothing comes in time."""
        received = self._socket.receive(timeout_s)
        if received is None:
            return None
        agent, frame = received
        try:
            reply = decode_from_node(frame)
        except ValueError:
            return -1, None
        if agent not in self._agents:
            return -1, None
        if isinstance(reply, Command):
            self.health[agent, reply.boot] = reply.health
        return agent, reply

    def _send_to_each(self, sensings: Sequence[Sensing | None]) -> None:
        """None ends a node's flight."""
        for agent, sensing in zip(self._agents, sensings, strict=True):
            self._socket.send(agent, encode(sensing))
