"""A policy file, opened on a back end and checked there."""

import contextlib
import math
from pathlib import Path

import numpy as np

from ..errors import CoveyError, unknown
from . import policy_file
from .backends import COMPILED, FASTEST, REFERENCE, open_backend
from .backends.contract import BatchRunner
from .choice import Chooser
from .message import Message
from .pilot import Pilot, whole_number
from .policy_file import PolicyFile, TestVector
from .world_spec import Array

TOLERANCE = {"fp32": 1e-4, "fp16": 2e-2, "int8": 5e-2}
"""How far scores may differ between machines and back ends, as a share of the largest (or of 1, if that is more)."""


class SelfTestFailed(CoveyError):
    """A back end does not give a policy's test vectors."""


class Policy:
    def __init__(self, file: PolicyFile, backend: str | None = None) -> None:
        """By default the back end is `compiled`, or `onnxruntime` for a policy that the compiler does not cover."""
        self.file = file
        self.id = file.id
        self.manifest = file.manifest
        self.exchanges = file.manifest.exchanges
        try:
            self.backend = open_backend(backend or COMPILED, file)
        except CoveyError:
            if backend:
                raise
            self.backend = open_backend(REFERENCE, file)

    def pilot(self, agent: int = 0, seed: int = 0, group: int | str | None = None) -> Pilot:
        """A pilot with a fresh recurrent state. Its group, if not given, follows from the agent's number."""
        agent = whole_number("agent", agent, 1 << 32)
        seed = whole_number("seed", seed, 1 << 64)
        return Pilot(self, agent, self._group_number(agent, group), seed)

    def chooser(self, group: int) -> Chooser:
        """What turns this group's scores into actions."""
        return self.manifest.chooser(group)

    def runner(self, group: int, agents: int) -> BatchRunner:
        """What runs this group's stages for so many agents at once."""
        return self.backend.batch_runner(group, agents)

    def self_test(self, group: int) -> None:
        """Run the file's test vectors for one group."""
        pilot = self.pilot(group=group)
        try:
            for vector in self.file.vectors[group]:
                self._check_vector(pilot, vector)
        except Exception as error:  # a back end's own errors share no base class
            backend = f"{self.backend.name} {self.backend.version}"
            words = f"Policy {self.id} fails its self-test on {backend}, and must not fly: {error}"
            raise SelfTestFailed(words) from None

    def _check_vector(self, pilot: Pilot, vector: TestVector) -> None:
        heard = [
            [Message(self.id, sender, group, 0, exchange, payload) for sender, (group, payload) in enumerate(sent, 1)]
            for exchange, sent in enumerate(vector.heard)
        ]
        scores = pilot.run_tick(np.frombuffer(vector.observation, "<f4"), heard).scores
        gap = difference(scores, np.frombuffer(vector.scores, "<f4"))
        if gap > TOLERANCE[self.backend.precision]:
            raise CoveyError(f"its scores are off by {gap:.2g}")

    def _group_number(self, agent: int, group: int | str | None) -> int:
        world = self.manifest.world
        names = [each.name for each in world.groups]
        if isinstance(group, str):
            if group not in names:
                raise unknown("group", group, names)
            return names.index(group)
        if group is not None:
            return whole_number("group", group, len(names))
        if len(names) == 1:
            return 0
        if agent >= world.agents:
            raise CoveyError(f"Agent {agent} is past this policy's {world.agents}, so name its group: {names}.")
        return int(world.membership()[agent])


def difference(scores: Array, expected: Array) -> float:
    """The largest gap, in the measure of TOLERANCE. It is infinite for NaN, and for arrays of different sizes."""
    if np.size(scores) != np.size(expected):
        return math.inf
    gap = float(np.abs(scores - expected).max() / max(1.0, np.abs(expected).max()))
    return math.inf if math.isnan(gap) else gap


def load_policy(policy: str | Path = "uav-mbs", backend: str | None = None) -> Policy:
    """Open a policy file or a shipped policy, check its checksums, and run its test vectors on the back end."""
    file = policy_file.read(policy)
    return load_default(file) if backend in (None, FASTEST) else checked(Policy(file, backend))


def load_default(file: PolicyFile, group: int | None = None) -> Policy:
    """On `compiled` if that covers the policy and passes its test vectors, and otherwise on `onnxruntime`."""
    with contextlib.suppress(CoveyError):
        return checked(Policy(file, COMPILED), group)
    return checked(Policy(file, REFERENCE), group)


def checked(policy: Policy, group: int | None = None) -> Policy:
    """Test one group's stages, or all."""
    groups = range(len(policy.manifest.world.groups)) if group is None else [group]
    for number in groups:
        policy.self_test(number)
    return policy
