"""The bridge's end of each node's vehicle link: sensings out, commands back. It never sees an HGAT message."""

import contextlib
import math
import statistics
import time
from collections.abc import Callable, Sequence

import zmq

from ..onboard.errors import CoveyError
from ..onboard.node.bridge_link import Command, Hello, decode_from_node, encode, node_name
from ..onboard.node.loop import BEACON_DEADLINE
from ..onboard.node.swarm_file import Swarm
from ..onboard.node.vehicle import Health, Sensing
from ..onboard.policy.world_spec import HOLD, Action
from ..onboard.radio.sockets import Sockets

POLL_S = 0.1
STUCK_POLLS = 40
"""Lockstep gives up after this many with no answer. Counting them leaves out time spent suspended."""
START_POLLS = 1200
SILENCE_S, SILENCE_TICKS = 1.0, 3
"""A node that misses this many ticks is not waited for; one that is silent for both is lost."""

Trouble = Callable[[int], str | None]


class Bridge:
    def __init__(self, sockets: Sockets, swarm: Swarm, policy: str, trouble: Trouble = lambda agent: None) -> None:
        """`trouble` says how an agent's process has died, if that is known."""
        self._socket = sockets.listen(zmq.ROUTER)
        self._socket.linger, self._socket.rcvtimeo = 200, round(POLL_S * 1000)
        self._policy, self._trouble, self._rate_hz = policy, trouble, swarm.rate_hz
        self._agents = {node_name(agent): agent for agent in range(len(swarm.members))}
        self._silent_ticks = dict.fromkeys(self._agents.values(), 0)
        self._ends_s = 0.0
        self.health: dict[tuple[int, int], Health] = {}
        """By agent and boot id."""
        self.lost: set[int] = set()

    def greet(self, advance: Callable[[], None]) -> None:
        """Wait until every node has loaded the policy."""
        waiting = set(self._agents.values())
        while waiting:
            agent, said = self._await_any(waiting, START_POLLS, "before the flight began")
            if isinstance(said, Hello) and said.policy != self._policy:
                raise CoveyError(
                    f"Node {agent} has the policy {said.policy}, not {self._policy}. Give it the same file."
                )
            if agent in waiting:
                waiting.remove(agent)
                advance()

    def tick(self, sensings: Sequence[Sensing]) -> list[Action]:
        """Give each node its sensing, and return each UAV's action or HOLD."""
        if self._rate_hz:  # sent sooner, it could be taken by a node that is still waiting for this tick's
            time.sleep(max(0.0, self._ends_s - (1 - BEACON_DEADLINE) / self._rate_hz - time.monotonic()))
        for name, sensing in zip(self._agents, sensings, strict=True):
            self._send(name, sensing)
        tick = sensings[0].tick
        commands = self._collect_in_time(tick, self._rate_hz) if self._rate_hz else self._collect_all(tick)
        return [commands.get(agent, HOLD) for agent in self._agents.values()]

    def dismiss(self) -> None:
        self.lost |= {agent for agent, ticks in self._silent_ticks.items() if ticks >= SILENCE_TICKS}
        for name in self._agents:
            self._send(name, None)

    def _collect_all(self, tick: int) -> dict[int, Action]:
        commands, waiting = {}, set(self._agents.values())
        while waiting:
            agent, said = self._await_any(waiting, STUCK_POLLS, f"at tick {tick}, and lockstep cannot go on without it")
            if isinstance(said, Command) and said.answers == tick:
                commands[agent] = said.action
                waiting.discard(agent)
        return commands

    def _collect_in_time(self, tick: int, rate_hz: float) -> dict[int, Action]:
        """The world waits for no one. It takes the time from the nodes' commands, so it keeps their phase."""
        commands: dict[int, Action] = {}
        waiting = {agent for agent, ticks in self._silent_ticks.items() if ticks < SILENCE_TICKS}
        waiting = waiting or set(self._agents.values())
        period_s = 1 / rate_hz
        expected_s = deadline_s = max(self._ends_s, time.monotonic()) + period_s
        reported: list[float] = []
        while self._socket.poll(max(0, math.ceil((deadline_s - time.monotonic()) * 1000)) if waiting else 0):
            agent, said = self._receive()
            if not isinstance(said, Command):
                continue
            self._silent_ticks[agent] = 0
            ends_s = time.monotonic() + min(said.time_left_s, period_s)
            if said.answers == tick:
                commands.setdefault(agent, said.action)
                waiting.discard(agent)
                reported.append(ends_s)
                deadline_s = min(max(expected_s, *reported), expected_s + period_s)
            elif not reported:  # the sensing may have come too late for this tick, and will be used in the next
                deadline_s = min(max(deadline_s, ends_s + period_s), expected_s + period_s)
        self._ends_s = statistics.median(reported) if reported else deadline_s
        for agent in self._agents.values() - commands.keys():
            self._silent_ticks[agent] += 1
            if self._silent_ticks[agent] >= max(SILENCE_TICKS, SILENCE_S * rate_hz):
                self.lost.add(agent)
        return commands

    def _await_any(self, waiting: set[int], polls: int, when: str) -> tuple[int, Hello | Command | None]:
        for poll in range(polls):
            with contextlib.suppress(zmq.Again):
                return self._receive()
            for agent in self._agents.values():
                trouble = self._trouble(agent)
                if trouble and (trouble != "is frozen" or poll >= STUCK_POLLS // 2):
                    raise CoveyError(f"The flight has ended, because node {agent} failed {when}. It {trouble}")
        names = ", ".join(map(str, sorted(waiting)))
        raise CoveyError(f"The flight has ended: no answer came for {polls * POLL_S:.0f} s from node {names} {when}.")

    def _receive(self) -> tuple[int, Hello | Command | None]:
        name, *frames = self._socket.recv_multipart()
        try:
            agent, said = self._agents[name], decode_from_node(frames[0])
        except (KeyError, ValueError):
            return -1, None
        if isinstance(said, Command):
            self.health[agent, said.boot] = said.health
        return agent, said

    def _send(self, name: bytes, sensing: Sensing | None) -> None:
        """A ROUTER never blocks: it drops what a dead or frozen node does not take."""
        self._socket.send(name, zmq.SNDMORE)
        self._socket.send(encode(sensing))
