"""Makes the folder that `deploy logs` would fetch, from pilots that fly in this process, and looks at flights."""

import numpy as np
from shell import covey_json

from covey.onboard.node.vehicle import Health, Sensing
from covey.onboard.policy.in_process import fly_tick
from covey.onboard.record.recorder import Recorder
from covey.onboard.record.schema import NodeHeader, TickRecord, node_folder

AGENTS = 3


class RecordedFleet:
    """Three vehicles that all hear each other, and observe random numbers."""

    def __init__(self, logs, limit_bytes=1 << 30):
        self.logs = logs
        self.limit_bytes = limit_bytes
        self.decisions = []
        """For each tick that was flown, each pilot's decision."""
        self.vehicle_names = [f"uav{agent}" for agent in range(AGENTS)]
        """In the order of the agents."""
        self._random = np.random.default_rng(0)
        self._last_boot = 0

    def vehicle(self, agent):
        return self.logs / self.vehicle_names[agent]

    def fly(self, policy, ticks, keep_policy=True):
        """Start each node on this policy. Ticks that begin at 0 are a new power-up, and later ones follow a restart.

        Nodes of the first release did not keep their policy.
        """
        pilots = [policy.pilot(agent, seed=7, group=0) for agent in range(AGENTS)]
        recorders = [self._start_recorder(policy, agent, keep_policy) for agent in range(AGENTS)]
        boots = list(range(self._last_boot - AGENTS + 1, self._last_boot + 1))
        for count, tick in enumerate(ticks, start=1):
            observations = (self._random.random((AGENTS, pilots[0].inputs)) < 0.3).astype("<f4")
            snapshots = [pilot.save().memory for pilot in pilots]
            for pilot in pilots:
                pilot.tick = tick
            decisions, heard = fly_tick(pilots, observations, _all_but_own)
            self.decisions.append(decisions)
            for agent, recorder in enumerate(recorders):
                sensing = Sensing(1, 0, (20.0 + agent, 30.0), observations[agent].tobytes())
                met = boots[:agent] + boots[agent + 1 :] if count == 1 else []
                record = TickRecord.of(tick, 1, sensing, heard[agent], decisions[agent], 0.001, Health(count), met)
                recorder.add(record, snapshots[agent])
        for agent, recorder in enumerate(recorders):
            recorder.close()
            (self.vehicle(agent) / "node.log").touch()
            (self.vehicle(agent) / "policy.covey").write_bytes(policy.file.content)
        return self

    def _start_recorder(self, policy, agent, keep_policy):
        self._last_boot += 1
        header = NodeHeader(
            policy.id, policy.backend.name, "fp32", agent, group=0, seed=7, boot=self._last_boot, rate_hz=10
        )
        folder = node_folder(self.vehicle(agent), agent)
        return Recorder(folder, header, self.limit_bytes, policy.file if keep_policy else None)


def _all_but_own(receiver, exchange, sent):
    return [message for message in sent if message.sender != receiver]


def viewed(folder, window=None, sortie=1):
    """The data of a flight's page. The viewer is imported here, because a vehicle's tests run without it."""
    from covey.viewer.flight_folder import FlightFolder
    from covey.viewer.flight_view import FlightView
    from covey.viewer.timeline import Timeline

    flight_view = FlightView(Timeline(FlightFolder(folder), sortie), window)
    flight_view.read()
    return flight_view


def view(folder, out, *flags):
    covey_json("view", folder, "--out", out, *flags)
    return out


def cells(page, table):
    """The text of a table's body. It takes one call, because between two the page may draw its rows anew."""
    rows = page.evaluate(f"[...document.querySelectorAll('#{table} tbody tr')].map((row) => row.innerText)")
    return [row.split("\t") for row in rows]
