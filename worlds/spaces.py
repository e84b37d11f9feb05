"""Flattens the observations of a Gymnasium space, and records what lies where in the flat vector."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from ..onboard.errors import CoveyError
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
            return np.ravel(observation)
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


def action_starts(space: spaces.Space[Any]) -> tuple[int, ...]:
    """What a policy's group records of a space's first action: nothing, unless it is Discrete(n, start=...)."""
    return (int(space.start),) if isinstance(space, spaces.Discrete) and space.start else ()


def refuse_legacy_gym(thing: object, subject: str) -> None:
    """The spaces and environments of the old `gym` package print just as Gymnasium's do, but are other classes."""
    for kind in type(thing).__mro__:
        if kind.__module__.partition(".")[0] == "gym":
            raise CoveyError(
                f"{subject} is a {kind.__name__} of the old package gym, and Covey needs gymnasium's. "
                "Import it from gymnasium instead, or wrap the environment with shimmy."
            )
