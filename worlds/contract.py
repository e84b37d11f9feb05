"""What the other packages may ask of a world."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol, runtime_checkable

import numpy as np
from numpy.typing import NDArray

from ..onboard.policy.world_spec import HOLD, WorldSpec
from ..onboard.policy.world_spec import Array as Array
from .layout import Layout

Floats = NDArray[np.float32]
Flags = NDArray[np.bool_]
Scores = dict[str, NDArray[np.float64]]
"""Each score's value in each episode."""

OTHER_TEAMS = (1 / 4, 5.0)


class AgentStatus(NamedTuple):
    """Which agents may still act, and how. Each array is [copies, agents, ...]."""

    active: Flags
    """An agent that is not active has no neighbours, and its action is ignored. It never comes back."""
    terminated: Flags
    """The agent's episode has truly ended, so its last state has no value, unlike that of a truncated agent."""
    allowed: Flags
    """The action mask [..., actions]. An active agent has a choice in each part of a discrete action."""


class World(Protocol):
    """Many copies of one task, stepped together. An episode ends after `spec.steps` steps, or when no agent is active.

    Arrays that a world hands out are its own buffers, valid until the next `step` or `reset`.
    """

    spec: WorldSpec
    reward_names: tuple[str, ...] = ("reward",)
    """The names of the parts that the reward is the sum of."""
    shaping_names: tuple[str, ...] = ()
    """The names of the extra rewards that multi-reward fusion (MRF) may learn from."""
    headline: str = "reward"
    """The name of the score that ranks policies."""
    in_metres: bool = False
    """Whether the scene is in metres. If not, it is in whole cells."""
    thread_safe: bool = True
    """Whether several worlds of this kind may be played at once, each in its own thread."""
    stretches_actions: bool = False
    """Whether continuous actions are stretched from [−1, 1] to other bounds before the environment gets them."""

    def reset(self, seed: int, episodes: Sequence[int]) -> None:
        """Start one copy for each episode number. An episode depends only on the seed and its number."""

    def reset_as_batch(self, seed: int, episodes: Sequence[int]) -> None:
        """As `reset`, but an episode may depend on the others too, if that is faster. Training starts them so."""
        self.reset(seed, episodes)

    def step(self, actions: Array) -> Floats:
        """actions [copies, agents, ...], laid out as `actions.py` says -> rewards [copies, agents].

        A discrete action counts from 0, or is HOLD. A continuous one lies in its group's bounds, or else in [−1, 1].
        An agent that is no longer active may still get a reward.
        """

    def observe(self) -> Floats:
        """The observations [copies, agents, inputs], padded with zeros to the widest group's."""

    def positions(self) -> Array:
        """The agents' positions [copies, agents, 2 or 3], in the unit of R_com."""

    def neighbours(self) -> Flags:
        """Who hears whom [copies, agents, agents]. An agent is its own neighbour."""

    def agent_status(self) -> AgentStatus | None:
        """None in a world whose agents may take every action until the time limit."""
        return None

    def scene(self) -> dict[str, Array]:
        """What is on the first copy's map besides the agents, by kind: rows of x, y and an amount."""
        return {}

    def reward_parts(self) -> Floats:
        """The last step's rewards by name [copies, agents, parts]; they sum to the reward."""

    def shaping(self) -> Floats:
        """The last step's shaping terms [copies, agents, terms]. In a built-in swarm they are the reward's parts."""
        return self.reward_parts()[..., : len(self.shaping_names)]

    def scores(self) -> Scores:
        """Each copy's scores so far, `reward` among them."""

    def scripted(self) -> Array:
        """The hand-written baseline's actions [copies, agents]."""


@dataclass(frozen=True)
class TrainingHints:
    """Hand-made knowledge of a square world, which the `fast` preset trains with. Tuples have one entry a group.

    Each `Layout` says which way the values of a vector point on the map, so that a network can share weights across
    the map's rotations and reflections.
    """

    feature_weights: tuple[Floats, ...]
    """[inputs, features + 2]: a fixed linear map from the observation to input features, then the agent's (x, y)."""
    feature_biases: tuple[Floats, ...]
    features: Layout
    actions: tuple[Layout, ...]
    """A continuous action must be a vector (x, y) on the map, and its entry is not read."""
    belief: Layout
    """The target of an auxiliary loss: the first values of `privileged`, which an agent learns to predict."""
    privileged: Layout
    """The facts about the true map that only training may see."""
    bin_reach: float | None = None
    """How far from an agent the network's spatial bins lie, if they should be nearer than R_com."""
    mirrored: bool = True
    """Whether reflections share weights too. A policy that is its own mirror image can never learn to keep right."""
    other_teams: tuple[float, float] = OTHER_TEAMS
    """The range of the other team sizes that are trained on, as multiples of the world's own."""
    other_settings: Mapping[str, Any] = field(default_factory=dict)
    """The world's settings that differ for those teams."""
    always_lossy: bool = False
    """Whether every round of training, and validation too, loses messages. Otherwise half of the rounds do."""


@runtime_checkable
class HintedWorld(World, Protocol):
    """A world that helps training with more than its rules."""

    def training_hints(self) -> TrainingHints: ...

    def features(self, hints: TrainingHints) -> Floats:
        """Each agent's input features and position [copies, agents, features + 2], by the hints' linear map."""

    def privileged(self) -> Floats:
        """Facts about the true map [copies, agents, privileged], for the losses and the critic only."""

    def credit(self) -> Floats:
        """Each agent's share [copies, agents] in what the last step did to the headline score."""


def scene_from_cells(cells: Array) -> Array:
    """Cells or points [n, (x, y, ...)] -> a scene's rows, each with the amount 1."""
    return np.column_stack([cells[:, :2], np.ones(len(cells))])


def scene_from_field(amounts: Array) -> Array:
    """amounts [x, y] -> a scene's rows, for the cells that hold something."""
    return np.column_stack([np.argwhere(amounts > 0), amounts[amounts > 0]])


def is_over(world: World) -> bool:
    """Whether every copy has ended before its time limit."""
    status = world.agent_status()
    return status is not None and not status.active.any()


def episode_random(seed: int, episode: int) -> np.random.Generator:
    """The generator from which everything in one episode is drawn."""
    high, low = divmod(seed, 1 << 32)  # numpy would split a large seed into what reads as a seed and an episode
    return np.random.default_rng([low, episode, high])


def episode_seed(seed: int, episode: int) -> int:
    """The seed for one episode of an environment that makes its own generator."""
    return int(episode_random(seed, episode).integers(1 << 31))


def action_counts(spec: WorldSpec) -> Array:
    """Each agent's number of actions [agents]."""
    return np.array([group.actions for group in spec.groups])[spec.membership()]


def check_actions(actions: Array, copies: int, counts: Array) -> None:
    """Refuse actions with which a kernel would read past its tables. `counts` has each agent's number of actions."""
    if actions.shape != (copies, len(counts)) or actions.min() < HOLD or (actions >= counts).any():
        raise ValueError(f"Expected HOLD or actions below {counts.max()}, of shape {(copies, len(counts))}")


def join_scores(parts: Sequence[Scores]) -> Scores:
    """The scores of several batches of episodes, one after another."""
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
