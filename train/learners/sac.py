"""Soft actor-critic, for discrete and continuous actions, and for MRF's teachers.

All of SAC follows from one cost for each action, α·log π − Q. The actor minimises its expectation, and the critic's
target takes minus that expectation as the next state's value. With continuous actions the expectation is over a
sampled action, and with discrete ones it is an exact sum. Equation numbers are those of the Soft-HGRN supplement.
"""

from torch import Tensor


def action_cost(log_policy: Tensor, q: Tensor, alpha: Tensor | float) -> Tensor:
    """The policy that minimises the mean of this cost is proportional to exp(Q/α)."""
    return alpha * log_policy - q


def state_value(log_policy: Tensor, q: Tensor, alpha: float, axis: int = -1) -> Tensor:
    """S3, as an exact sum over the actions' axis."""
    return -(log_policy.exp() * action_cost(log_policy, q, alpha)).sum(axis)


def expected_cost_loss(log_policy: Tensor, costs: Tensor) -> Tensor:
    """[..., actions] -> [...]: a loss with the gradient of the expected cost. It is S4 with S5's baseline."""
    policy = log_policy.detach().exp()
    costs = costs.detach().where(policy > 0, 0)
    excess = costs - (policy * costs).sum(-1, keepdim=True)
    return (policy * excess * log_policy).sum(-1)


def actor_loss(log_policy: Tensor, q: Tensor, alpha: Tensor | float) -> Tensor:
    """The discrete actor's loss in each state. Its gradient is that of −S3."""
    return expected_cost_loss(log_policy, action_cost(log_policy, q, alpha))
