"""Targets and losses, apart from SAC's, which are in `sac.py`.

Equation numbers are those of the Soft-HGRN supplement. Actions run along the last axis.
"""

import torch
from torch import Tensor


def taken(per_action: Tensor, action: Tensor) -> Tensor:
    """Pick each row's value for the action that was taken."""
    return per_action.gather(-1, action.unsqueeze(-1)).squeeze(-1)


def entropy(log_policy: Tensor) -> Tensor:
    return -(log_policy.exp() * log_policy).sum(-1)


def soft_value(q: Tensor, alpha: float) -> Tensor:
    """A state's value under soft Q-learning (S2)."""
    return alpha * (q / alpha).logsumexp(-1)


def returns(
    reward: Tensor, value: Tensor, bonus: Tensor, gamma: float, trace: float, active: Tensor | None = None
) -> Tensor:
    """The target of each step's Q [steps, ...], bootstrapped through the time limit.

    value and bonus (−α·log π of the action taken) are [steps + 1, ...]. With trace = 0 this is r + γ·V′. Where an
    agent is no longer `active`, its value stands for all that follows; the caller makes that 0 if it has terminated.
    """
    targets = torch.empty_like(reward)
    ahead = value[-1]
    for step in reversed(range(len(reward))):
        targets[step] = reward[step] + gamma * ahead
        ahead = (1 - trace) * value[step] + trace * (targets[step] + bonus[step])
        if active is not None:
            ahead = ahead.where(active[step], value[step])
    return targets


def q_loss(q: Tensor, target: Tensor) -> Tensor:
    """Algorithm 1, line 22."""
    return (q - target).square().mean()


def split_soft_q_loss(
    value: Tensor, log_taken: Tensor, log_played: Tensor, target: Tensor, alpha: float, trust: float
) -> tuple[Tensor, Tensor]:
    """`q_loss` for Q = V + α·log π, as its part for V and its part for π.

    The second has the squared error's gradient divided by 2α and by the errors' spread, which makes its size
    independent of α and of the rewards' scale. That makes its steps large, so a sample is left out once π has
    moved by the ratio `trust` in its direction since it was played.
    """
    error = _standardised(target - value - alpha * log_taken).detach()
    trusted = error.sign() * ((log_taken - log_played).exp() - 1) < trust
    return q_loss(value + alpha * log_taken.detach(), target), -(trusted * error * log_taken).mean()


def ppo_loss(log_taken: Tensor, log_played: Tensor, advantage: Tensor, trust: float) -> Tensor:
    """The clipped objective of Schulman et al. (2017), on standardised advantages."""
    ratio = (log_taken - log_played).exp()
    advantage = _standardised(advantage)
    return -torch.minimum(ratio * advantage, ratio.clamp(1 - trust, 1 + trust) * advantage).mean()


def error_size(squared_error: Tensor) -> Tensor:
    """A critic's root mean square error. An actor's loss is divided by it, to be independent of the rewards' scale."""
    return squared_error.detach().sqrt() + 1e-8


def _standardised(advantage: Tensor) -> Tensor:
    return (advantage - advantage.mean()) / (advantage.std(correction=0) + 1e-8)
