"""The values of `--algo`. Each is an objective and a few settings. `learners/__init__.py` says how to add one."""

from typing import Any, Literal, NamedTuple

Objective = Literal["soft-q", "greedy-q", "sac", "ppo", "mrf"]


class Algorithm(NamedTuple):
    objective: Objective
    settings: dict[str, Any]


ALGORITHMS = {
    "soft-hgrn": Algorithm("soft-q", {}),
    "sac-hgrn": Algorithm("sac", {}),
    "hgrn": Algorithm("greedy-q", {}),
    "dgn": Algorithm("greedy-q", {"gru": False}),
    "dqn": Algorithm("greedy-q", {"gru": False, "exchanges": 0}),
    "maac": Algorithm("sac", {"gru": False, "exchanges": 0, "central_critic": True}),
    "ppo": Algorithm("ppo", {"replay": 0}),
    "mrf": Algorithm("mrf", {}),
    "sac": Algorithm("sac", {}),  # sac-hgrn, by the name that it has as MRF's baseline
}
FOR_VECTOR_ACTIONS = ("ppo", "sac-hgrn", "maac", "sac")
"""Those that learn a swarm's continuous and multi-discrete actions. The others need a Q for every action."""
