"""The presets, each as the settings that it changes from the defaults in `settings.py`."""

from typing import Any

PRESETS: dict[str, dict[str, Any]] = {
    "fast": {},
    "paper": {  # Table S1, for UAV-MBS
        "minutes": 0,
        "episodes": 50_000,
        "width": 256,
        "head_width": 256,
        "deep": False,
        "aids": False,
        "symmetry": False,
        "credit": False,
        "note": 0,
        "centred": False,
        "reward_scale": 1,
        "gamma": 0.99,
        "optimizer": "adam",
        "learning_rate": 1e-4,
        "decay": False,
        "precision": "fp32",
        "alpha": 0.1,
        "entropy": 0.7,
        "final_entropy": 0.7,
        "loss": 0,
        "other_teams": 0,
        "replay": 50_000,
        "sequence": 16,
        "batch": 128,
        "clip": 0,
        "worlds": 8,
        "validation": 16,
    },
}

_LONG_EPISODES = {
    "other_teams": 0,
    "worlds": 4,
    "validation": 8,
    "learning_rate": 4e-3,
    "note": 16,
    "reward_scale": 0.5,
}

BUILT_IN_WORLDS: dict[str, dict[str, dict[str, Any]]] = {
    "surviving": {
        "fast": _LONG_EPISODES | {"worlds": 2, "validation": 12, "batch": 40, "final_entropy": 0.15},
        "paper": {"episodes": 20_000, "entropy": 0.9, "final_entropy": 0.9},
    },
    "pursuit": {
        "fast": _LONG_EPISODES | {"worlds": 12, "validation": 24, "batch": 160, "final_entropy": 0.05},
        "paper": {"episodes": 40_000, "entropy": 0.05, "final_entropy": 0.05},
    },
    "ctc": {
        "fast": _LONG_EPISODES | {"batch": 100, "gamma": 0.95},
        "paper": {"episodes": 20_000, "entropy": 0.3, "final_entropy": 0.3, "epsilon_hold": 20},
    },
    "navigation": {
        "fast": {
            "minutes": 9.5,
            "exchanges": 1,
            "heads": 1,
            "note": 16,
            "worlds": 48,
            "validation": 128,
            "other_teams": 0.75,
            "loss": 0.6,
            "batch": 400,
            "sequence": 10,
            "gamma": 0.98,
            "reward_scale": 0.3,
            "entropy": 0.85,
            "final_entropy": 0.65,  # with less exploration the gradient is mostly noise, and a longer run gets worse
        },
        "paper": {},
    },
    "random-walk": {
        "fast": {"warm_up": 1000, "alpha": 0.01},  # at α = 0.1, the entropy of walking on is worth more than the goal
        "paper": {"warm_up": 1000},
    },
}
"""Where a world's presets differ from UAV-MBS's, or a task's from those of all continuous tasks."""

_CONTINUOUS = {
    "algo": "mrf",
    "aids": False,
    "optimizer": "adam",
    "decay": False,
    "clip": 0,
    "precision": "fp32",
    "threads": 1,
    "gamma": 0.99,
    "reward_scale": 1,
    "replay": 10**6,
    "worlds": 10,
    "validation": 10,
}
CONTINUOUS_TASKS: dict[str, dict[str, Any]] = {
    "fast": {
        **_CONTINUOUS,
        "minutes": 5,
        "learning_rate": 1e-3,
        "alpha": 0.1,
        "update_every": 2,
        "persistence": 20,
        "batch": 128,
        "tau": 0.02,
    },
    "paper": {  # MRF's Table 1
        **_CONTINUOUS,
        "total_steps": 10**6,
        "episodes": 0,
        "learning_rate": 3e-4,
        "alpha": 1,
        "batch": 256,
    },
}

USERS_WORLDS: dict[str, dict[str, Any]] = {
    # A round of short episodes is smaller than a batch or two, and would hardly move the weights without round_updates.
    "fast": {
        "other_teams": 0,
        "batch": 400,
        "round_updates": 24,
        "validation": 48,
        "learning_rate": 3e-3,
        "sequence": 25,
    },
    "paper": {},
}

VECTOR_ACTIONS: dict[str, dict[str, Any]] = {
    "fast": {
        "algo": "ppo",
        "precision": "fp32",
        "normalise": True,
        "reward_scale": 0,
        "entropy": 0.6,
        "final_entropy": 0.2,
    },
    "paper": {"algo": "sac-hgrn"},
}
"""For a swarm in which some group's actions are continuous or multi-discrete."""

USERS_VECTOR_ACTIONS: dict[str, dict[str, Any]] = {
    # A round's play costs as much as its updates, so each round moves the policy far. Found on vmas/navigation.
    "fast": {
        "width": 32,
        "log_spread": 0,
        "trust": 0.4,
        "learning_rate": 0.015,
        "full_rate_updates": 60,
        "round_updates": 12,
        "sequence": 10,
        "gamma": 0.95,
        "trace": 0.7,
        "entropy": 0.4,
    },
    "paper": {},
}
"""On top of both of those."""

UNKNOWN_UNITS = {"normalise": True, "reward_scale": 0}
"""In every user's world or task, under either preset, the scales of observations and rewards are measured."""
