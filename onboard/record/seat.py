"""Follows one node's record with a pilot."""

from ..policy.loading import Policy
from ..policy.pilot import Pilot, PilotState
from .reader import NodeTick


class Seat:
    """One node's pilot, started afresh wherever the node's was."""

    def __init__(self, policy: Policy, snapshots: bool) -> None:
        self._policy, self._snapshots = policy, snapshots
        self._pilots: dict[int, Pilot] = {}  # by boot id; only the latest is kept
        self._episode: int | None = None

    def take(self, step: NodeTick) -> Pilot:
        header, record = step.header, step.record
        if header.boot not in self._pilots:
            self._pilots = {header.boot: self._policy.pilot(header.agent, header.seed, header.group)}
        pilot = self._pilots[header.boot]
        if record.episode != self._episode:
            pilot.reset()
        self._episode = record.episode
        if self._snapshots and step.snapshot is not None:
            pilot.restore(PilotState(record.tick, step.snapshot))
        pilot.tick = record.tick
        return pilot
