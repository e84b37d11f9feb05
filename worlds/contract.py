"""What the other rooms may ask of a world."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol, runtime_checkable

import numpy as np
from numpy.typing import NDArray

from ..onboard.policy.world_spec import HOLD, WorldSpec
from ..onboard.policy.world_spec import Array as Array
from .layout import Layout

Floats = NDArray[np.float32]
Flags = NDArray[np.bool_]
Scores = dict[str, NDArray[np.float64]]
"""Each score's value in each episode."""


class AgentStatus(NamedTuple):
    """Who may still do what; each [copies, agents, ...]."""

    active: Flags
    """An agent that is not active has no neighbours, and its action is ignored. It never comes back."""
    terminated: Flags
    """It has nothing more to earn, unlike one that was merely cut short."""
    allowed: Flags
    """[..., actions]. An active agent has one action at least."""


class World(Protocol):
    """Many copies of one task, stepped together. An episode ends after `spec.steps` steps, or when no agent is active.

    Arrays that a world hands out are its own buffers, valid until the next `step` or `reset`.
    """

    spec: WorldSpec
    reward_names: tuple[str, ...] = ("reward",)
    shaping_names: tuple[str, ...] = ()
    """Of the extra rewards that MRF may learn from."""
    headline: str = "reward"
    """The score that ranks policies."""
    threads: bool = True
    """Whether several of these may be played at once."""

    def reset(self, seed: int, episodes: Sequence[int]) -> None:
        """Start one copy for each episode number. An episode depends only on the seed and its number."""

    def step(self, actions: Array) -> Floats:
        """actions (or HOLD) [copies, agents] -> rewards [copies, agents]. Continuous ones have a last axis."""

    def observe(self) -> Floats:
        """[copies, agents, inputs], padded with zeros to the widest group's."""

    def positions(self) -> Array:
        """[copies, agents, 2], in the unit of R_com."""

    def neighbours(self) -> Flags:
        """[copies, agents, agents]. An agent is its own neighbour."""

    def agent_status(self) -> AgentStatus | None:
        """None in a world whose agents may take every action until the time limit."""
        return None

    def scene(self) -> dict[str, Array]:
        """What is on the first copy's map besides the agents, by kind: rows of x, y and an amount."""
        return {}

    def reward_parts(self) -> Floats:
        """The last step's rewards by name [copies, agents, parts]; they sum to the reward."""

    def shaping(self) -> Floats:
        """The last step's shaping terms [copies, agents, terms]. In our swarm worlds, the reward's parts."""
        return self.reward_parts()[..., : len(self.shaping_names)]

    def scores(self) -> Scores:
        """Each copy's scores so far, `reward` among them."""

    def scripted(self) -> Array:
        """The hand-written baseline's actions [copies, agents]."""


@dataclass(frozen=True)
class TrainingHints:
    """A square world's hints to the `fast` preset. Tuples have an entry for each group."""

    feature_weights: tuple[Floats, ...]
    """[inputs, features + 2]: a fixed linear map to the features, then to the position in the unit of R_com."""
    feature_biases: tuple[Floats, ...]
    features: Layout
    actions: tuple[Layout, ...]
    belief: Layout
    """What an agent should learn to predict: the first values of `privileged`."""
    privileged: Layout


@runtime_checkable
class HintedWorld(World, Protocol):
    """A world that helps training with more than its rules."""

    def training_hints(self) -> TrainingHints: ...

    def features(self, of: TrainingHints) -> Floats:
        """Each agent's observation through its group's first map."""

    def privileged(self) -> Floats:
        """Facts about the true map [copies, agents, privileged], for the losses and the critic only."""

    def credit(self) -> Floats:
        """Each agent's share [copies, agents] in what the last step did to the headline score."""


def things_at(cells: Array) -> Array:
    """cells [n, (x, y, ...)] -> rows for a scene."""
    return np.column_stack([cells[:, :2], np.ones(len(cells))])


def things_on(field: Array) -> Array:
    """amounts [x, y] -> rows for a scene."""
    return np.column_stack([np.argwhere(field > 0), field[field > 0]])


def is_over(world: World) -> bool:
    """Whether every copy has ended before its time limit."""
    status = world.agent_status()
    return status is not None and not status.active.any()


def episode_random(seed: int, episode: int) -> np.random.Generator:
    high, low = divmod(seed, 1 << 32)  # numpy would split a large seed into what reads as a seed and an episode
    return np.random.default_rng([low, episode, high])


def check_actions(actions: Array, copies: int, counts: Array) -> None:
    """`counts` has each agent's number of actions. The kernels would read past their tables."""
    if actions.shape != (copies, len(counts)) or actions.min() < HOLD or (actions >= counts).any():
        raise ValueError(f"Expected HOLD or actions below {counts.max()}, of shape {(copies, len(counts))}")


def join_scores(parts: Sequence[Scores]) -> Scores:
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
