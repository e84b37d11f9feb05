"""Finds the back ends that work on this machine, and the fastest of them."""

from collections.abc import Sequence
from pathlib import Path

from ..errors import CoveyError
from . import backends, policy_file
from .loading import Policy, checked
from .timing import measure

USUAL_NEIGHBOURS = 4
"""Back ends are compared with so many."""


def load_on_each(
    policy: str | Path, names: Sequence[str], group: int | None = None
) -> tuple[list[Policy], dict[str, str]]:
    """The policy on each of these back ends that passes its self-test here, and why each of the others does not."""
    file = policy_file.read(policy)
    working = []
    failures = {}
    for name in names:
        try:
            working.append(checked(Policy(file, name), group))
        except CoveyError as error:
            failures[name] = str(error)
    if not working:
        raise CoveyError(failures[names[0]])
    return working, failures


def load_for_flight(policy: str | Path, backend: str, group: int | None = None) -> Policy:
    """Like `load_policy`, but it also takes FASTEST, and loads only one group's stages if it is given a group."""
    names = backends.EXACT if backend == backends.FASTEST else [backend]
    working, _ = load_on_each(policy, names, group)
    if len(working) == 1:
        return working[0]

    def median_us(candidate: Policy) -> float:
        return measure(candidate, USUAL_NEIGHBOURS, ticks=30, rate_hz=100, group=group or 0).tick.median_us

    return min(working, key=median_us)
