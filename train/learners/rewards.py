"""What happens to a world's rewards before a learner sees them."""

import torch
from torch import Tensor

from . import losses
from .experience import Experience, broadcastable

REWARD_COLUMNS = ("reward", "shaping")
RETURN_SIZE = 2.0
"""What a swarm's unknown reward is scaled to: the root mean square of its first discounted returns."""


def credit_late_rewards(experience: Experience, gamma: float) -> None:
    """Move each reward that an agent is paid after it has left to its last action, discounted for the wait.

    That payment is the agent's real future, so the agent counts as terminated and no estimate is added to it.
    """
    active = experience.columns.get("active")
    if active is None:
        return
    last_step = active.sum(0) - 1  # an agent never comes back
    step = torch.arange(len(active), device=active.device)[:, None]
    discount = gamma ** (step - last_step).clamp(min=0)
    for name in experience.columns.keys() & REWARD_COLUMNS:
        rewards = experience[name]
        late = rewards * broadcastable(~active, rewards)
        if not late.any():
            continue
        rewards -= late
        rewards += (late * broadcastable(discount, late)).sum(0) * broadcastable(step == last_step, rewards)
        paid_late = late.reshape(*active.shape, -1).any(2).any(0)
        experience["terminated"].logical_or_(~active & paid_late)


def scale_for_returns(rewards: Tensor, gamma: float) -> float:
    """The factor that brings the returns of rewards [steps, agents] to RETURN_SIZE; 0 if all of them are 0."""
    nothing = torch.zeros_like(rewards)
    return scale_to(RETURN_SIZE, losses.returns(rewards[:-1], nothing, nothing, gamma, trace=1))


def scale_to(size: float, values: Tensor) -> float:
    """The factor that gives the nonzero values this root mean square; 0 if there are none."""
    nonzero = values[values != 0].double()  # the squares of large or tiny rewards do not fit fp32
    return size / nonzero.square().mean().sqrt().item() if len(nonzero) else 0.0
