"""Packs stages into a policy file, once separate pilots have been shown to compute what the whole network does."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from importlib.metadata import version
from typing import Any, NamedTuple

import numpy as np
from msgspec.structs import replace

from ..onboard.errors import CoveyError, NotFinite
from ..onboard.policy.choice import Choice
from ..onboard.policy.in_process import fly_tick
from ..onboard.policy.loading import Policy, checked, difference
from ..onboard.policy.manifest import Manifest, Network, Precision, Stage
from ..onboard.policy.manifest_check import check_manifest
from ..onboard.policy.message import Message
from ..onboard.policy.onnx_ports import read_ports
from ..onboard.policy.policy_file import PolicyFile, TestVector, pack
from ..onboard.policy.world_spec import Array, WorldSpec

LIMIT = 1e-4
"""The largest difference in scores that is allowed, in the measure of `difference`."""
VECTOR_TICKS = 8
MOST_TRIAL_TICKS = 500

Stages = list[list[bytes]]
"""For each group, its ONNX models in the order in which they run."""


class TrialTick(NamedTuple):
    observations: Sequence[Array] | Array
    """One row for each agent."""
    neighbours: Array
    """[agents, agents], true where the row's agent hears the column's. The diagonal is ignored."""
    scores: Sequence[Array] | Array
    """One row for each agent, as the whole network gave it."""


class TrialFlight(NamedTuple):
    """What the whole network computed over some ticks, from a recurrent state of zeros."""

    groups: Sequence[int]
    """Each agent's group. There may be more agents or fewer than the world has."""
    ticks: Iterable[TrialTick]


class Mismatch(CoveyError):
    """A pilot's scores are not the whole network's."""

    def __init__(self, trial: int, tick: int, agent: int, gap: float, limit: float) -> None:
        super().__init__(
            f"Agent {agent}'s pilot differs from the torch network by {gap:.2g} at tick {tick}, where {limit} is "
            "allowed, so nothing was written."
        )
        self.trial = trial
        self.tick = tick
        self.agent = agent
        self.gap = gap


@dataclass(frozen=True)
class Verified:
    file: PolicyFile
    gap: float
    """The largest difference between the pilots' scores and the whole network's."""
    messages: list[Array]
    """All that were sent in each exchange [samples, length]."""


def pack_verified(
    world: WorldSpec,
    stages: Stages,
    trials: Iterable[TrialFlight],
    *,
    choice: Choice | Sequence[Choice],
    temperature: float = 1.0,
    precision: Precision = "fp32",
    origin: dict[str, Any] | None = None,
    limit: float = LIMIT,
) -> Verified:
    """Fly separate pilots through each trial, and pack the stages. Raises Mismatch at the first score that differs."""
    manifest = describe(world, stages, choice=choice, temperature=temperature, precision=precision, origin=origin)
    return _fly_and_pack(manifest, stages, trials, limit)


def repack(file: PolicyFile, stages: Stages, trial: TrialFlight, **origin: str) -> Verified:
    """The same policy on other stages, whose scores may differ by any amount. `origin` is added to the file's."""
    networks = tuple(
        replace(network, stages=_list_stages(models))
        for network, models in zip(file.manifest.networks, stages, strict=True)
    )
    manifest = replace(file.manifest, networks=networks, origin=file.manifest.origin | origin)
    check_manifest(manifest, stages)
    return _fly_and_pack(manifest, stages, [trial], math.inf)


def _fly_and_pack(manifest: Manifest, stages: Stages, trials: Iterable[TrialFlight], limit: float) -> Verified:
    comparison = _Comparison(unverified(manifest, stages), limit)
    for number, trial in enumerate(trials):
        comparison.fly(number, trial)
    file = pack(manifest, stages, comparison.test_vectors())
    checked(Policy(file, "onnxruntime"))
    return Verified(file, comparison.gap, comparison.messages())


def describe(
    world: WorldSpec,
    stages: Stages,
    *,
    choice: Choice | Sequence[Choice],
    temperature: float = 1.0,
    precision: Precision = "fp32",
    origin: dict[str, Any] | None = None,
) -> Manifest:
    """The manifest of these models. `choice` is that of all groups, or one for each."""
    choices = [choice] * len(stages) if isinstance(choice, str) else choice
    networks = []
    for models, group_choice in zip(stages, choices, strict=True):
        networks.append(Network(_list_stages(models), group_choice, temperature))
    manifest = Manifest(world, tuple(networks), precision, (origin or {}) | {"covey": version("covey")})
    check_manifest(manifest, stages)
    return manifest


def _list_stages(models: Sequence[bytes]) -> tuple[Stage, ...]:
    return tuple(read_ports(model).as_stage() for model in models)


def unverified(manifest: Manifest, stages: Stages) -> Policy:
    """A policy that gives pilots, but has no test vectors and no content to write."""
    return Policy(PolicyFile("unverified", manifest, stages, [], b""))


class _Comparison:
    """Flies pilots beside trials. The pilots keep their own recurrent states, so that an error in one adds up."""

    def __init__(self, policy: Policy, limit: float) -> None:
        self.gap = 0.0
        self._policy = policy
        self._limit = limit
        self._payloads: list[list[bytes]] = [[] for _ in range(policy.exchanges)]
        self._first_ticks: list[list[list[TestVector]]] = [[] for _ in policy.manifest.world.groups]
        """For each group, and each of its agents in any trial."""

    def fly(self, trial_number: int, trial: TrialFlight) -> None:
        pilots = [self._policy.pilot(agent, group=int(group)) for agent, group in enumerate(trial.groups)]
        logs: list[list[TestVector]] = [[] for _ in pilots]
        for tick, expected in enumerate(trial.ticks):
            observations = [np.asarray(row, "<f4") for row in expected.observations]
            try:
                decisions, heard = fly_tick(pilots, observations, partial(self._deliver, expected.neighbours))
            except NotFinite:
                raise CoveyError(
                    f"The network's scores are not finite at tick {tick}, so nothing was written."
                ) from None
            for agent, decision in enumerate(decisions):
                gap = difference(decision.scores, np.ravel(expected.scores[agent]))
                if gap > self._limit:
                    raise Mismatch(trial_number, tick, agent, gap, self._limit)
                self.gap = max(self.gap, gap)
                if tick < VECTOR_TICKS:
                    messages = [[(each.group, each.payload) for each in exchange] for exchange in heard[agent]]
                    logs[agent].append(TestVector(observations[agent].tobytes(), messages, decision.scores.tobytes()))
        for pilot, log in zip(pilots, logs, strict=True):
            if log:
                self._first_ticks[pilot.group].append(log)

    def test_vectors(self) -> list[list[TestVector]]:
        """For each group, the first ticks of the agent that heard the most."""
        for group, logs in zip(self._policy.manifest.world.groups, self._first_ticks, strict=True):
            if not logs:
                raise CoveyError(f"No trial has an agent of the group {group.name}, so its stages cannot be checked.")
        return [max(logs, key=_messages_heard) for logs in self._first_ticks]

    def messages(self) -> list[Array]:
        types = self._policy.manifest.message_types
        return [
            np.frombuffer(b"".join(payloads), dtype).reshape(len(payloads), -1)
            for payloads, dtype in zip(self._payloads, types, strict=True)
        ]

    def _deliver(self, neighbours: Array, agent: int, exchange: int, sent: list[Message]) -> list[Message]:
        self._payloads[exchange].append(sent[agent].payload)
        return [sent[other] for other in np.flatnonzero(neighbours[agent]) if other != agent]


def _messages_heard(log: list[TestVector]) -> int:
    return sum(len(messages) for vector in log for messages in vector.heard)
