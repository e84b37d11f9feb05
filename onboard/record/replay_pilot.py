"""Keeps a pilot in step with one node's record."""

from ..policy.loading import Policy
from ..policy.pilot import Pilot, PilotState
from .reader import NodeTick


class ReplayPilot:
    """Starts its pilot afresh wherever the node's was: at each boot, and at each new episode.

    The record's snapshots are of the policy that flew, so another policy must not use them.
    """

    def __init__(self, policy: Policy, use_snapshots: bool) -> None:
        self.policy = policy
        self._use_snapshots = use_snapshots
        self._pilot: Pilot | None = None
        self._boot: int | None = None
        self._episode: int | None = None

    def before(self, step: NodeTick) -> Pilot:
        """The pilot, ready to take this tick. Call it for the ticks in their order."""
        header, snapshot, record = step
        if self._pilot is None or header.boot != self._boot:
            self._pilot = self.policy.pilot(header.agent, header.seed, header.group)
            self._boot = header.boot
        if record.episode != self._episode:
            self._pilot.reset()
            self._episode = record.episode
        if self._use_snapshots and snapshot is not None:
            self._pilot.restore(PilotState(record.tick, snapshot))
        self._pilot.tick = record.tick
        return self._pilot
