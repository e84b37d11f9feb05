"""The operator of a flight on simulated autopilots, who gives the nodes the orders that `deploy` would."""

import time
from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import msgspec

from ..onboard.errors import CoveyError
from ..onboard.node.control_client import ask
from ..onboard.node.vehicle import Health
from .launcher import Nodes
from .node_fault import NodeFault
from .simulated_autopilot import SimulatedAutopilot

LOAD_PATIENCE_S = 120
POLL_S = 0.05
FLYING = "flying"
"""A status's `autopilot.state` while the node has its UAV. Any other state says why it has not."""


class SimulatedOperator:
    """Gives each node its orders from a thread of its own, so that none waits for another. Dead nodes get none."""

    def __init__(self, nodes: Nodes, autopilots: Sequence[SimulatedAutopilot]) -> None:
        self._nodes = nodes
        self._autopilots = autopilots
        self._agents = range(len(autopilots))
        self._pool = ThreadPoolExecutor(len(autopilots))
        self._restarts: dict[int, Future[None]] = {}
        """Each node's latest."""
        self._restart_causes: list[str] = []

    def wait_for_nodes(self, on_ready: Callable[[], None]) -> None:
        deadline_s = time.monotonic() + LOAD_PATIENCE_S
        for agent in self._agents:
            while not self._ask(agent):
                if fault := self._nodes.faults().get(agent):
                    raise fault.as_error(agent, "before the flight began")
                if time.monotonic() > deadline_s:
                    raise NodeFault("does not answer").as_error(agent, "before the flight began")
                time.sleep(POLL_S)
            on_ready()

    def idle_agents(self) -> list[int]:
        """The agents whose autopilots are not following their nodes' setpoints."""
        return [agent for agent, autopilot in enumerate(self._autopilots) if not autopilot.following]

    def start_all(self, patience_s: float, pause: Callable[[], None]) -> None:
        """Start every node, and try again while any refuses. The flight goes on as long as any node starts.

        A start has two phases: each node takes its UAV and keeps it still, and only then is each told to fly. The
        caller keeps the UAVs' sensors running in `pause`.
        """
        deadline_s = time.monotonic() + patience_s
        waiting = self._running(set(self._agents))
        answers: dict[int, dict[str, Any]] = {}
        while waiting:
            starts = self._submit("start", waiting)
            pause()
            while self._running({agent for agent, start in starts.items() if not start.done()}):
                pause()
            answers |= {agent: starts[agent].result() for agent in self._running(set(starts))}
            answers |= self._ask_each("confirm", {agent for agent in waiting if answers.get(agent, {}).get("done")})
            if time.monotonic() > deadline_s:
                break
            waiting = self._running({agent for agent, answer in answers.items() if not answer.get("done")})
        if not any(answer.get("done") for answer in answers.values()):
            raise self._no_start_error(answers)

    def _no_start_error(self, answers: dict[int, dict[str, Any]]) -> CoveyError:
        faults = self._nodes.faults()
        if len(faults) == len(self._agents):
            return faults[0].as_error(0, "before an episode, and no other node is left")
        for agent, answer in answers.items():
            if answer:
                return CoveyError(f"No node would start. Node {agent} says: {answer['words']}")
        return CoveyError("No node answered the order to start. If this machine is too slow, lower --rate.")

    def restart_idle_nodes(self) -> None:
        """Start again each node that has given up its UAV, without waiting for the answers."""
        for agent in self._running(set(self.idle_agents())):
            if agent not in self._restarts or self._restarts[agent].done():
                self._restarts[agent] = self._pool.submit(self._restart, agent)

    def restart_causes(self) -> dict[str, int]:
        return dict(sorted(Counter(self._restart_causes).items()))

    def hold_all(self) -> None:
        """A restart that is under way ends first, or else it would undo the hold."""
        for agent in self._running(set(self._restarts)):
            self._restarts[agent].result()
        self._ask_each("hold", set(self._agents))

    def read_healths(self) -> dict[int, Health]:
        """The totals of each node that still answers."""
        statuses = self._ask_each("", set(self._agents))
        return {agent: msgspec.convert(status["health"], Health) for agent, status in statuses.items() if status}

    def close(self) -> None:
        self._pool.shutdown(wait=False, cancel_futures=True)

    def _restart(self, agent: int) -> None:
        status = self._ask(agent)
        if not status or status["autopilot"]["state"] == FLYING:
            return  # the node has not noticed yet, and will say why at a later tick
        self._restart_causes.append(status["autopilot"]["state"])
        if self._ask(agent, "start").get("done"):
            self._ask(agent, "confirm")

    def _running(self, agents: set[int]) -> list[int]:
        """Those of these agents whose nodes have neither ended nor frozen."""
        if not agents:
            return []
        return sorted(agents - self._nodes.faults().keys())

    def _ask(self, agent: int, order: str = "") -> dict[str, Any]:
        return ask(self._nodes.control_socket(agent), order)

    def _submit(self, order: str, agents: list[int]) -> dict[int, Future[dict[str, Any]]]:
        return {agent: self._pool.submit(self._ask, agent, order) for agent in agents}

    def _ask_each(self, order: str, agents: set[int]) -> dict[int, dict[str, Any]]:
        """The answers of those of these agents whose nodes are running."""
        return {agent: answer.result() for agent, answer in self._submit(order, self._running(agents)).items()}
