"""A policy file, opened on a back end and checked there."""

from pathlib import Path

import numpy as np

from ..errors import CoveyError, unknown
from . import policy_file
from .backends import open_backend
from .backends.contract import StageRunner
from .choice import Chooser
from .message import Message
from .pilot import Pilot, whole_number
from .policy_file import PolicyFile

TOLERANCE = {"fp32": 1e-4, "fp16": 2e-2, "int8": 5e-2}
"""How far scores may differ between machines and back ends, as a share of the largest (or of 1, if that is more)."""


class Policy:
    def __init__(self, file: PolicyFile, backend: str = "onnxruntime") -> None:
        self.file, self.id, self.manifest = file, file.id, file.manifest
        self.exchanges = len(file.manifest.messages)
        self.backend = open_backend(backend, file)

    def pilot(self, agent: int = 0, seed: int = 0, group: int | str | None = None) -> Pilot:
        """A pilot with a fresh GRU state. Its group, if not given, follows from the agent's number."""
        agent, seed = whole_number("agent", agent, 1 << 32), whole_number("seed", seed, 1 << 64)
        index = self._group(agent, group)
        return Pilot(self.manifest, self.id, self.runner(index, 1), self.chooser(index), agent, index, seed)

    def chooser(self, group: int) -> Chooser:
        return Chooser(self.manifest.world.groups[group], self.manifest.choice, self.manifest.temperature)

    def runner(self, group: int, agents: int) -> StageRunner:
        return self.backend.runner(group, agents)

    def _group(self, agent: int, group: int | str | None) -> int:
        world = self.manifest.world
        names = [each.name for each in world.groups]
        if isinstance(group, str):
            if group not in names:
                raise unknown("group", group, names)
            return names.index(group)
        if group is not None or len(names) == 1:
            return whole_number("group", group or 0, len(names))
        if agent >= world.agents:
            raise CoveyError(f"Agent {agent} is past this policy's {world.agents}, so name its group: {names}.")
        return int(world.membership()[agent])

    def self_test(self, group: int) -> None:
        """Run the file's test vectors for one group."""
        pilot = self.pilot(group=group)
        try:
            for vector in self.file.vectors[group]:
                heard = [
                    [Message(self.id, n + 1, theirs, 0, exchange, payload) for n, (theirs, payload) in enumerate(sent)]
                    for exchange, sent in enumerate(vector.heard)
                ]
                scores = pilot.run_tick(np.frombuffer(vector.observation, "<f4"), heard).scores
                gap = difference(scores, np.frombuffer(vector.scores, "<f4"))
                if gap > TOLERANCE[self.backend.precision]:
                    raise CoveyError(f"its scores are off by {gap:.2g}")
        except Exception as error:  # a back end's own errors share no base class
            backend = f"{self.backend.name} {self.backend.version}"
            raise CoveyError(f"Policy {self.id} fails its self-test on {backend}, and must not fly: {error}") from None


def difference(scores: np.ndarray, expected: np.ndarray) -> float:
    """The largest gap, in the measure of TOLERANCE."""
    gap = float(np.abs(scores - expected).max() / max(1.0, np.abs(expected).max()))
    return gap if gap == gap else np.inf


def load_policy(policy: str | Path = "uav-mbs", backend: str = "onnxruntime") -> Policy:
    """Open a policy file or a shipped policy, check its checksums, and run its test vectors on the back end."""
    return checked(Policy(policy_file.read(policy), backend))


def checked(policy: Policy, group: int | None = None) -> Policy:
    """Test one group's stages, or all. A back end loads only those that are used."""
    for each in range(len(policy.manifest.world.groups)) if group is None else [group]:
        policy.self_test(each)
    return policy
