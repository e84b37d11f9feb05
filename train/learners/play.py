"""Plays whole episodes with a model, under the radio model."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import cast

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from ...onboard.radio.model import Radio, Reception
from ...worlds.contract import AgentStatus, Floats, HintedWorld, TrainingHints, World, is_over
from ..network.hgrn import NO_ACTION
from ..network.routing import TickRouter
from . import losses
from .experience import Experience
from .model import Model


@dataclass(frozen=True)
class Batch:
    """Copies of one world."""

    world: World
    episodes: range
    radio: Radio


@torch.no_grad()
def play(
    model: Model,
    batches: Sequence[Batch],
    aids: TrainingHints | None,
    credit: bool,
    alpha: float,
    epsilon: float,
    random: np.random.Generator,
    shaping: bool = False,
) -> Experience:
    """Every column has an entry for the state after the last step, too; its reward is 0.

    A world with a `AgentStatus` adds its three columns. If all its episodes end early, the rest is zeros.
    """
    policy = model.networks["policy"].shape
    device = next(model.parameters()).device
    steps, groups = batches[0].world.spec.steps, policy.pools

    def gather(parts: Sequence[NDArray[np.generic]]) -> Tensor:
        """Each batch's [copies, agents, ...] -> [all agents, ...]."""
        rows = [part.reshape(part.shape[0] * part.shape[1], *part.shape[2:]) for part in parts]
        return torch.from_numpy(np.concatenate(rows)).to(device)

    receptions = []
    for batch in batches:
        batch.world.reset(batch.radio.seed, batch.episodes)
        receptions.append(Reception(batch.radio, policy.exchanges, np.array(batch.episodes) * (steps + 1)))
    worlds = [batch.world for batch in batches]
    group = gather([np.tile(batch.world.spec.membership(), (len(batch.episodes), 1)) for batch in batches])
    cuts = np.cumsum([len(batch.episodes) * batch.world.spec.agents for batch in batches])[:-1]
    posts = {name: TickRouter(group, groups) for name in model.networks}
    states = {name: torch.zeros(1, len(group), net.shape.state, device=device) for name, net in model.networks.items()}
    columns: dict[str, Tensor] = {}
    heard = []

    for step in range(steps + 1):
        sensed, privileged = zip(*(_sense(world, aids) for world in worlds), strict=True)
        seen = {"sensed": gather(sensed)[None], "privileged": gather(privileged)[None], **states}
        if statuses := [status for world in worlds if (status := world.agent_status())]:
            seen |= {name: gather(parts)[None] for name, *parts in zip(AgentStatus._fields, *statuses, strict=True)}
        going_on = step < steps and not all(map(is_over, worlds))
        heard.append([reception.advance(w.neighbours()) for reception, w in zip(receptions, worlds, strict=True)])
        for name, post in posts.items():
            central = name == "critic" and model.central_critic
            post.advance([np.zeros((2, *ages.shape[1:]), np.int8) for ages in heard[-1]] if central else heard[-1])
        verdict = model(seen, group, posts, alpha)
        states = {name: output.state for name, output in verdict.outputs.items()}

        actions = _choose(verdict.log_policy[0], verdict.outputs["policy"].scores[0], epsilon, random)
        seen["action"] = torch.from_numpy(actions).to(device)[None]
        seen["value"], seen["log_played"] = verdict.value, losses.taken(verdict.log_policy, seen["action"])
        if going_on:
            pairs = zip(worlds, np.split(actions, cuts), strict=True)
            seen["reward"] = gather([_step(world, chosen, credit) for world, chosen in pairs])[None]
            if shaping:
                seen["shaping"] = gather([world.shaping() for world in worlds])[None]
        for name, value in seen.items():
            if name not in columns:
                dtype = states[name].dtype if name in states else value.dtype
                columns[name] = value.new_zeros(steps + 1, *value.shape[1:], dtype=dtype)
            columns[name][step] = value[0]
        if not going_on:
            break
    heard += heard[-1:] * (steps + 1 - len(heard))
    by_batch = [np.stack(ages) for ages in zip(*heard, strict=True)]
    return Experience(columns, [ages[:, :, copy] for ages in by_batch for copy in range(ages.shape[2])], group)


def _sense(world: World, aids: TrainingHints | None) -> tuple[Floats, Floats]:
    if aids is None:
        observation = world.observe()
        return observation, observation[..., :0]
    return cast(HintedWorld, world).features(aids), cast(HintedWorld, world).privileged()


def _step(world: World, actions: NDArray[np.int64], credit: bool) -> Floats:
    reward = world.step(actions.reshape(-1, world.spec.agents))
    return cast(HintedWorld, world).credit() if credit else reward


def _choose(log_policy: Tensor, scores: Tensor, epsilon: float, random: np.random.Generator) -> NDArray[np.int64]:
    """Sample the policy, or with chance `epsilon` any action that the agent has."""
    weights = log_policy.exp()
    if epsilon:
        allowed = scores > NO_ACTION
        weights = (1 - epsilon) * weights + epsilon * allowed / allowed.sum(-1, keepdim=True)
    totals = weights.cumsum(-1).cpu().numpy()
    return np.asarray((totals < random.random((len(totals), 1)) * totals[:, -1:]).sum(-1))
