"""What each algorithm minimises for a swarm. MRF's objective is in `../fusion/discrete.py`.

An objective takes the model's prediction for a window of experience, that window with its `target` column, the
temperature, and the setting `trust`. It returns the terms of its loss by name.
"""

from collections.abc import Callable

from torch import Tensor

from ..algorithms import Objective
from . import losses
from .experience import Experience
from .model import Prediction

LossTerms = dict[str, Tensor]


def q_learning(prediction: Prediction, window: Experience, alpha: float, trust: float) -> LossTerms:
    return {"q": losses.q_loss(prediction.q_of(window["action"]), window["target"])}


def soft_q_learning(prediction: Prediction, window: Experience, alpha: float, trust: float) -> LossTerms:
    """Where a baseline gives V, the network's scores are logits. Each then learns from its own part of the error."""
    if not prediction.from_baseline:
        return q_learning(prediction, window, alpha, trust)
    log_taken = prediction.policy.log_probability(window["action"])
    value_loss, policy_loss = losses.split_soft_q_loss(
        prediction.value, log_taken, window["log_played"], window["target"], alpha, trust
    )
    return {"q": value_loss, "policy": policy_loss}


def ppo(prediction: Prediction, window: Experience, alpha: float, trust: float) -> LossTerms:
    log_taken = prediction.policy.log_probability(window["action"])
    soft_target = window["target"] - alpha * window["log_played"]
    return {
        "q": losses.q_loss(prediction.value, soft_target),
        "policy": losses.ppo_loss(log_taken, window["log_played"], soft_target - window["value"], trust),
    }


def soft_actor_critic(prediction: Prediction, window: Experience, alpha: float, trust: float) -> LossTerms:
    critic_loss = q_learning(prediction, window, alpha, trust)["q"]
    actor_loss = prediction.policy.actor_loss(prediction.q, alpha).mean()
    return {"q": critic_loss, "policy": actor_loss / losses.error_size(critic_loss)}


OBJECTIVES: dict[Objective, Callable[[Prediction, Experience, float, float], LossTerms]] = {
    "greedy-q": q_learning,
    "soft-q": soft_q_learning,
    "ppo": ppo,
    "sac": soft_actor_critic,
}
