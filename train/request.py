"""What a user asked of `train` or of a sweep, before any preset fills in the rest."""

from collections.abc import Mapping
from functools import cached_property
from os import PathLike
from typing import TYPE_CHECKING, Annotated, Any

import msgspec

from ..onboard.errors import CoveyError
from ..onboard.files.settings import parse_settings
from ..worlds import WorldSource, make_world
from ..worlds.config import read_config

if TYPE_CHECKING:
    from ..worlds.contract import World


class _WorldFlags(msgspec.Struct):
    agents: Annotated[int, msgspec.Meta(ge=1, le=1000)] | None
    set: dict[str, Any] | None


class Request:
    def __init__(
        self,
        source: WorldSource,
        config: str | PathLike[str] | None,
        agents: int | None,
        world_settings: Mapping[str, Any] | None,
        settings: Mapping[str, Any],
    ) -> None:
        """A setting whose value is None counts as not given."""
        self._source = source
        flags = parse_settings(_WorldFlags, {"agents": _plain(agents), "set": world_settings})
        self._agents = flags.agents
        self._world_settings = {name: _plain(value) for name, value in (flags.set or {}).items()}
        self._settings = read_config(config)
        self._settings |= {name: _plain(value) for name, value in settings.items() if value is not None}

    @cached_property
    def world(self) -> "World":
        return make_world(self._source, self._settings.get("world"), self._agents, self._world_settings)

    @cached_property
    def given(self) -> dict[str, Any]:
        """The file's settings with the others on top. Any of the world's come in full, so that a run needs no file."""
        if not (self._settings.get("world") or self._agents or self._world_settings):
            return self._settings
        return self._settings | {"world": _storable(self.world.spec.settings)}


def _plain(value: Any) -> Any:
    """Python's own form of a NumPy number, as a loop over np.logspace gives."""
    return value.tolist() if hasattr(value, "tolist") else value


def _storable(world_settings: Mapping[str, Any]) -> dict[str, Any]:
    """The settings as they will come back from a run's files."""
    stored = {}
    for name, value in world_settings.items():
        try:
            stored[name] = msgspec.json.decode(msgspec.json.encode(value))
            msgspec.toml.encode({name: stored[name]})
        except TypeError:
            raise CoveyError(
                f"A run cannot store the world's setting {name} = {value!r:.80}. Give a number, text, a list or a "
                "dictionary, or fix that argument inside the factory."
            ) from None
    return stored
