"""Flies an episode with separate pilots beside the torch network."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import torch

from ..onboard.errors import CoveyError, NotFinite
from ..onboard.policy.backends.contract import Array
from ..onboard.policy.in_process import fly_tick
from ..onboard.policy.loading import Policy, difference
from ..onboard.policy.message import Message
from ..onboard.policy.policy_file import Vector
from ..onboard.radio.model import Radio, Reception
from ..train.network.hgrn import Hgrn
from ..train.network.post import TickPost
from ..worlds.contract import World

LIMIT = 1e-4
VECTOR_TICKS = 8
MOST_TICKS = 500


@dataclass(frozen=True)
class Comparison:
    gap: float
    """The largest difference in scores, in the measure of `covey.onboard.policy.TOLERANCE`."""
    vectors: list[list[Vector]]
    messages: list[Array]
    """All that were sent in each exchange [samples, length]."""


@torch.no_grad()
def compare(policy: Policy, network: Hgrn, world: World, limit: float = LIMIT) -> Comparison:
    """Raises CoveyError at the first agent and tick that differ. The two keep their own GRU states throughout."""
    spec = world.spec
    membership = spec.membership()
    group, actions = torch.from_numpy(membership), [spec.groups[its].actions for its in membership]
    pilots = [policy.pilot(agent) for agent in range(spec.agents)]
    post = TickPost(group, network.shape.pools)
    reception = Reception(Radio(), policy.exchanges, np.zeros(1, np.int64))
    state = torch.zeros(1, spec.agents, network.shape.state)
    logs: list[list[Vector]] = [[] for _ in pilots]
    worst = 0.0
    payloads: list[list[bytes]] = [[] for _ in range(policy.exchanges)]
    world.reset(0, [0])
    for tick in range(min(spec.steps, MOST_TICKS)):
        observations, neighbours, status = world.observe(), world.neighbours(), world.agent_status()
        post.advance([reception.advance(neighbours)])
        output = network(network.sense(torch.from_numpy(observations[0]), group)[None], state, group, post)
        state = output.state

        seen = [row[: spec.groups[its].inputs] for row, its in zip(observations[0], membership, strict=True)]
        others = [np.flatnonzero(row).tolist() for row in neighbours[0] & ~np.eye(spec.agents, dtype=bool)]
        masks = None
        if status and not spec.continuous:
            masks = [row[:count] for row, count in zip(status.allowed[0], actions, strict=True)]
        try:
            decisions, heard = fly_tick(pilots, seen, partial(_swap, others, payloads), masks)
        except NotFinite:
            raise CoveyError(f"The network's scores are not finite at tick {tick}, so nothing was written.") from None
        for agent, decision in enumerate(decisions):
            gap = difference(decision.scores, output.scores[0, agent, : len(decision.scores)].numpy())
            if gap > limit:
                raise CoveyError(
                    f"Agent {agent}'s pilot differs from the torch network by {gap:.2g} at tick {tick}, where "
                    f"{limit} is allowed, so nothing was written."
                )
            worst = max(worst, gap)
            if tick < VECTOR_TICKS:
                sent = [[(message.group, message.payload) for message in exchange] for exchange in heard[agent]]
                logs[agent].append(Vector(seen[agent].tobytes(), sent, decision.scores.tobytes()))
        world.step(np.array([[decision.action for decision in decisions]]))

    def busiest(its: int) -> list[Vector]:
        members = (logs[agent] for agent in np.flatnonzero(membership == its))
        return max(members, key=lambda log: sum(len(sent) for vector in log for sent in vector.heard))

    messages = [np.frombuffer(b"".join(sent), policy.manifest.message_type).reshape(len(sent), -1) for sent in payloads]
    return Comparison(worst, [busiest(its) for its in range(len(spec.groups))], messages)


def _swap(
    neighbours: list[list[int]], log: list[list[bytes]], agent: int, exchange: int, sent: list[Message]
) -> list[Message]:
    log[exchange].append(sent[agent].payload)
    return [sent[other] for other in neighbours[agent]]
