"""Gymnasium's spaces as flat vectors: observations, with a record of what lies where, and actions."""

import itertools
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from ..onboard.errors import CoveyError
from ..onboard.policy.world_spec import Group
from .contract import Array

MASK_KEY = "action_mask"
WHOLE = "observation"
"""The name of the one part of an observation that has no keys."""


class Part(NamedTuple):
    """A piece of an observation that has no keys inside it."""

    path: tuple[Any, ...]
    """The keys and tuple indices that lead to it."""
    space: spaces.Space[Any]
    length: int

    @property
    def name(self) -> str:
        return ".".join(map(str, self.path)) or WHOLE

    @property
    def kind(self) -> str:
        """All that decides what each of the part's numbers means. A Box's bounds do not: they grow with a map."""
        if isinstance(self.space, spaces.Discrete | spaces.MultiDiscrete):
            counts = self.space.n if isinstance(self.space, spaces.Discrete) else self.space.nvec
            start = f", start={self.space.start.tolist()}" if np.any(self.space.start) else ""
            return f"{type(self.space).__name__}({counts.tolist()}{start})"
        shape = (self.length,) if self.space.shape is None else self.space.shape
        return f"{type(self.space).__name__}({', '.join(map(str, shape))})"

    def flatten(self, observation: Any) -> Array:
        for key in self.path:
            observation = observation[key]
        if isinstance(self.space, spaces.Box):
            return np.asarray(observation).ravel()
        return np.asarray(spaces.flatten(self.space, observation))


class Flattener:
    """Flattens one agent's observations as `gymnasium.spaces.flatten` does, or with their keys in another order."""

    def __init__(self, space: Any, agent: str, without_mask: bool = False) -> None:
        refuse_legacy_gym(space, f"The observation space of {agent}")
        if not (isinstance(space, spaces.Space) and space.is_np_flattenable):
            raise CoveyError(f"{agent} observes {space}, which has no fixed size. Use a Box, or a Dict of them.")
        self._space = space
        self._agent = agent
        self._drops_mask = without_mask and isinstance(space, spaces.Dict) and MASK_KEY in space.spaces
        self.parts = [part for part in _parts_of(space) if not (self._drops_mask and part.path[:1] == (MASK_KEY,))]

    @property
    def size(self) -> int:
        return sum(part.length for part in self.parts)

    @property
    def layout(self) -> tuple[tuple[str, int], ...]:
        return tuple((part.name, part.length) for part in self.parts)

    @property
    def kinds(self) -> tuple[str, ...]:
        return tuple(part.kind for part in self.parts)

    def arrange(self, names: Sequence[str]) -> None:
        """Put the parts in this order, if these are their names."""
        if sorted(names) == sorted(part.name for part in self.parts):
            self.parts.sort(key=lambda part: names.index(part.name))

    def arrange_as_format_1(self) -> None:
        """Policies and runs that record no keys were trained on sorted ones, if the dictionary had an action mask."""
        if self._drops_mask and all(isinstance(part.path[0], str) for part in self.parts):
            self.parts.sort(key=lambda part: part.path[0])

    def flatten(self, observation: Any, out: Array) -> None:
        """Write the observation at the start of `out`."""
        start = 0
        for part in self.parts:
            try:
                values = part.flatten(observation)
            except (ValueError, KeyError, TypeError, IndexError):
                raise self._misfit(observation) from None
            if values.size != part.length or values.dtype.kind not in "biuf":
                raise self._misfit(observation)
            out[start : start + part.length] = values
            start += part.length

    def _misfit(self, observation: Any) -> CoveyError:
        return CoveyError(
            f"The observation of {self._agent} does not fit its space, {self._space}: {observation!r:.80}."
        )


def _parts_of(space: spaces.Space[Any], path: tuple[Any, ...] = ()) -> Iterator[Part]:
    if isinstance(space, spaces.Dict):
        for key, inner in space.spaces.items():
            yield from _parts_of(inner, (*path, key))
    elif isinstance(space, spaces.Tuple):
        for index, inner in enumerate(space.spaces):
            yield from _parts_of(inner, (*path, index))
    elif length := spaces.flatdim(space):
        yield Part(path, space, length)


class ActionSpace:
    """One agent's actions: a Discrete, a MultiDiscrete, or a Box of floats with finite bounds."""

    def __init__(self, space: Any, agent: Any) -> None:
        refuse_legacy_gym(space, f"The action space of {agent}")
        if problem := _action_problem(space):
            raise CoveyError(f"The action space of {agent} is {space!s:.200}, {problem}")
        self._space = space
        self._agent = agent
        self.continuous = isinstance(space, spaces.Box)
        self._counts: list[int] = []
        if not self.continuous:
            self._counts = np.ravel(space.n if isinstance(space, spaces.Discrete) else space.nvec).tolist()

    def describe(self, name: str, agents: int, flattener: Flattener) -> Group:
        """A group of agents with these actions and this observation."""
        space = self._space
        group = partial(Group, name, agents, flattener.layout, observation_spaces=flattener.kinds)
        if self.continuous:
            bounds = tuple(zip(space.low.ravel().tolist(), space.high.ravel().tolist(), strict=True))
            return group(actions=len(bounds), continuous=True, action_bounds=bounds)
        return group(
            actions=sum(self._counts),
            action_counts=tuple(self._counts) if isinstance(space, spaces.MultiDiscrete) else (),
            action_starts=tuple(np.ravel(space.start).tolist()) if np.any(space.start) else (),
        )

    def convert(self, actions: Array) -> Array:
        """Actions [copies, ...] as a world takes them -> the same as members of the space [copies, *its shape]."""
        space = self._space
        shaped = actions.reshape(len(actions), *space.shape)
        within = shaped.clip(space.low, space.high) if self.continuous else shaped + space.start
        return np.asarray(within, space.dtype)

    def flatten_mask(self, mask: Any) -> Array:
        """A MultiDiscrete's mask is one for each part, as Gymnasium has it, or those one after another."""
        if self.continuous:
            raise CoveyError(f"{self._agent} has an action_mask, but continuous actions take none. Leave it out.")
        is_nested = isinstance(mask, tuple | list) and any(np.ndim(part) for part in mask)
        allowed = np.concatenate([np.ravel(part) for part in mask]) if is_nested else np.ravel(mask)
        starts = [0, *itertools.accumulate(self._counts[:-1])]
        fits = len(allowed) == sum(self._counts) and (not is_nested or list(map(np.size, mask)) == self._counts)
        if not (fits and np.logical_or.reduceat(allowed.astype(bool), starts).all()):
            counts = " and one of ".join(map(str, self._counts))
            raise CoveyError(
                f"The action_mask of {self._agent} is {mask!r}. The mask must allow one of {counts} actions at least."
            )
        return allowed


def _action_problem(space: Any) -> str | None:
    """Why Covey cannot take this action space, and the cure."""
    if not isinstance(space, spaces.Discrete | spaces.MultiDiscrete | spaces.Box):
        return f"and Covey takes no {type(space).__name__}. Use Discrete, MultiDiscrete or Box."
    if 0 in (space.shape or ()):
        return "which is empty. Leave an agent that has nothing to choose out of possible_agents."
    if isinstance(space, spaces.Box) and not np.issubdtype(space.dtype, np.floating):
        return "whose values are whole numbers. Use MultiDiscrete, or a Box of floats."
    if isinstance(space, spaces.Box) and not space.is_bounded():
        return "which is not bounded. Give the Box a finite low and high."
    return None


def refuse_legacy_gym(thing: object, subject: str) -> None:
    """The spaces and environments of the old `gym` package print just as Gymnasium's do, but are other classes."""
    for kind in type(thing).__mro__:
        if kind.__module__.partition(".")[0] == "gym":
            raise CoveyError(
                f"{subject} is a {kind.__name__} of the old package gym, and Covey needs gymnasium's. "
                "Import it from gymnasium instead, or wrap the environment with shimmy."
            )
