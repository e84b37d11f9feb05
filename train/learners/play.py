"""Plays whole episodes with a model, under the radio model."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import cast

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from ...onboard.policy.world_spec import Array, WorldSpec
from ...onboard.radio.model import Radio, Reception
from ...worlds.actions import join_actions, split_actions, stretch
from ...worlds.contract import AgentStatus, HintedWorld, TrainingHints, World, is_over
from ..network.routing import Ages, TickRouter
from .experience import Experience
from .model import CENTRAL_CRITIC_EXCHANGES, Model


@dataclass(frozen=True)
class Episodes:
    """Episodes of one world, which are played at once."""

    world: World
    numbers: range
    radio: Radio


class _Worlds:
    """Several worlds stepped together, with all their agents along one axis. Tensors are [1 step, agents, ...]."""

    def __init__(self, episodes: Sequence[Episodes], exchanges: int, device: torch.device) -> None:
        self._device = device
        self._worlds = [each.world for each in episodes]
        self._receptions = []
        memberships = []
        for each in episodes:
            each.world.reset_as_batch(each.radio.seed, each.numbers)
            first_ticks = np.array(each.numbers) * (each.world.spec.steps + 1)
            self._receptions.append(Reception(each.radio, exchanges, first_ticks))
            memberships.append(np.tile(each.world.spec.membership(), (len(each.numbers), 1)))
        self.group = self._join(memberships)[0]
        self._boundaries = np.cumsum([membership.size for membership in memberships])[:-1]

    def observe(self, hints: TrainingHints | None) -> dict[str, Tensor]:
        if hints is None:
            inputs = self._join([world.observe() for world in self._worlds])
            columns = {"inputs": inputs, "privileged": inputs[..., :0]}
        else:
            hinted = cast(list[HintedWorld], self._worlds)
            columns = {
                "inputs": self._join([world.features(hints) for world in hinted]),
                "privileged": self._join([world.privileged() for world in hinted]),
            }
        statuses = [status for world in self._worlds if (status := world.agent_status())]
        if statuses:
            for name in AgentStatus._fields:
                columns[name] = self._join([getattr(status, name) for status in statuses])
        return columns

    def advance_radio(self) -> list[Ages]:
        """Each world's ages of messages in this step."""
        pairs = zip(self._receptions, self._worlds, strict=True)
        return [reception.advance(world.neighbours()) for reception, world in pairs]

    def step(self, actions: Tensor, credit: bool) -> Tensor:
        rewards = []
        for world, drawn in zip(self._worlds, np.split(actions[0].cpu().numpy(), self._boundaries), strict=True):
            reward = world.step(_within_bounds(world.spec, drawn.reshape(-1, world.spec.agents, *drawn.shape[1:])))
            rewards.append(cast(HintedWorld, world).credit() if credit else reward)
        return self._join(rewards)

    def shaping(self) -> Tensor:
        return self._join([world.shaping() for world in self._worlds])

    def are_over(self) -> bool:
        return all(is_over(world) for world in self._worlds)

    def _join(self, parts: Sequence[NDArray[np.generic]]) -> Tensor:
        """Each world's [copies, agents, ...] -> [1, all agents, ...]."""
        rows = [part.reshape(part.shape[0] * part.shape[1], *part.shape[2:]) for part in parts]
        return torch.from_numpy(np.concatenate(rows)).to(self._device)[None]


@torch.no_grad()
def play(
    model: Model,
    episodes: Sequence[Episodes],
    hints: TrainingHints | None,
    alpha: float,
    random: np.random.Generator,
    *,
    epsilon: float = 0.0,
    credit: bool = False,
    shaping: bool = False,
) -> Experience:
    """Play the episodes to their end.

    The result's columns are `inputs`, `privileged`, `action`, `log_played` (the log probability of that action),
    `value`, `reward`, each network's GRU state under its name, `shaping` if it is asked for, and the three of an
    `AgentStatus` if the world has one. Each has an entry for the state after the last step too, whose reward is 0.
    If all episodes end early, the rest is zeros.
    """
    shape = model.networks["policy"].shape
    device = next(model.parameters()).device
    steps = episodes[0].world.spec.steps
    worlds = _Worlds(episodes, shape.exchanges, device)
    routers = {name: TickRouter(worlds.group, shape.attention_groups) for name in model.networks}
    states = {
        name: torch.zeros(1, len(worlds.group), network.shape.state_size, device=device)
        for name, network in model.networks.items()
    }
    columns: dict[str, Tensor] = {}
    ages_by_step = []

    for step in range(steps + 1):
        row = worlds.observe(hints) | states
        ended = step == steps or worlds.are_over()
        ages = worlds.advance_radio()
        ages_by_step.append(ages)
        for name, router in routers.items():
            router.advance(_all_linked(ages) if name == "critic" and model.central_critic else ages)
        prediction = model(row, worlds.group, routers, alpha)
        states = {name: output.state for name, output in prediction.outputs.items()}

        row["action"] = prediction.policy.sample(epsilon, random)
        row["value"] = prediction.value
        row["log_played"] = prediction.policy.log_probability(row["action"])
        if not ended:
            row["reward"] = worlds.step(row["action"], credit)
            if shaping:
                row["shaping"] = worlds.shaping()

        for name, value in row.items():
            if name not in columns:
                dtype = states[name].dtype if name in states else value.dtype  # states may be bf16 after the first
                columns[name] = value.new_zeros(steps + 1, *value.shape[1:], dtype=dtype)
            columns[name][step] = value[0]
        if ended:
            break

    ages_by_step += [ages_by_step[-1]] * (steps + 1 - len(ages_by_step))
    ages_by_world = [np.stack(each) for each in zip(*ages_by_step, strict=True)]
    ages_by_team = [each[:, :, copy] for each in ages_by_world for copy in range(each.shape[2])]
    return Experience(columns, ages_by_team, worlds.group)


def _within_bounds(spec: WorldSpec, drawn: Array) -> Array:
    """The policy's draws [copies, agents, ...] as the world takes them."""
    if not spec.has_vector_actions:
        return drawn
    pairs = zip(spec.groups, split_actions(spec, drawn), strict=True)
    return join_actions(spec, [stretch(group, np.tanh(own)) if group.continuous else own for group, own in pairs])


def _all_linked(ages: Sequence[Ages]) -> list[Ages]:
    """What a central critic receives: a fresh message from every agent."""
    return [np.zeros((CENTRAL_CRITIC_EXCHANGES, *each.shape[1:]), np.int8) for each in ages]
