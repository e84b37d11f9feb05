"""Which back end a node flies on. `deploy flash` chooses it once, so that a node's start times nothing."""

import contextlib
from pathlib import Path

import msgspec
from msgspec import Struct

from ..errors import CoveyError
from . import backends, policy_file
from .loading import Policy, checked, load_default

FLASH_REPORT = "bench.json"
"""The report of `covey bench` that a flash leaves beside the policy file."""


class _Choice(Struct):
    policy: str
    chosen: str


def load_for_flight(policy: str | Path, backend: str, group: int | None = None) -> Policy:
    """Like `load_policy`, but it tests only one group's stages if it is given a group.

    For FASTEST it takes the back end that a flash chose for this policy. If there is none, or it no longer works, the
    UAV can still fly on the default.
    """
    path = policy_file.locate(policy)
    file = policy_file.read(path)
    if backend != backends.FASTEST:
        return checked(Policy(file, backend), group)
    with contextlib.suppress(OSError, msgspec.DecodeError, CoveyError):
        choice = msgspec.json.decode(path.with_name(FLASH_REPORT).read_bytes(), type=_Choice)
        if choice.policy == file.id and choice.chosen in backends.EXACT:
            return checked(Policy(file, choice.chosen), group)
    return load_default(file, group)
