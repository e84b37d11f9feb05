"""MRF's losses, for continuous and discrete actions alike. Equation numbers are the appendix's.

Teachers run along the last axis: one for each shaping term, then an unshaped one. A cost is for one action; the
caller averages it over sampled actions, or sums it over all.
"""

from collections.abc import Sequence

import torch
from torch import Tensor

TINY = 1e-8
SIMILARITY_TEMPERATURE = 0.25
GAP_LIMIT = 1.0


def head_rewards(reward: Tensor, shaping: Tensor) -> Tensor:
    """Equations 15, 17 and 19: r_o + [shaping, 0, 0]. The last is the output policy's."""
    return reward[..., None] + torch.nn.functional.pad(shaping, (0, 2))


def head_names(shaping: Sequence[str]) -> list[str]:
    return [*shaping, "unshaped", "output"]


def head_figures(names: Sequence[str], weights: Tensor, q: Tensor) -> dict[str, float]:
    """Which reward is trusted, for a run's figures, from weights [..., teachers] and Q [..., heads]."""
    q = q.detach().flatten(0, -2)
    by_head = {
        "lambda": shares(weights.detach()).flatten(0, -2).mean(0),
        "q_mean": q.mean(0),
        "q_variance": q.var(0, correction=0),
    }
    return {
        f"{figure}/{name}": value
        for figure, values in by_head.items()
        for name, value in zip(names, values.tolist(), strict=False)
    }


def shares(weights: Tensor) -> Tensor:
    """Equation 12's λ, each teacher's share of trust. At w = 0 it is uniform."""
    sizes = weights.abs() + TINY
    return sizes / sizes.sum(-1, keepdim=True)


def signed_q(weights: Tensor, q: Tensor) -> Tensor:
    """Equation 12's q, for which Σ λ·q = Σ w·Q. At w = 0 it is 0."""
    return weights.sign() * (weights.abs() + TINY).sum(-1, keepdim=True) * q


def weights_loss(weights: Tensor, q: Tensor, regulariser: float) -> Tensor:
    """`q` has the teachers' Q and then the output policy's."""
    q_teachers = q[..., :-1]
    q_own = q[..., -1]
    return fit_loss(weights, q_teachers, q_own) + regulariser * similarity_loss(weights, q_teachers, q_own)


def fit_loss(weights: Tensor, q: Tensor, q_own: Tensor) -> Tensor:
    """Fits Σ w·Q to Q_o. The error is relative, so that the regulariser weighs the same in every task."""
    return ((weights * q).sum(-1) - q_own).square().mean() / (q_own.square().mean() + 1e-4)


def similarity_loss(weights: Tensor, q: Tensor, q_own: Tensor) -> Tensor:
    """Our guess at the regulariser: the KL from λ to a softmax of each Q's cosine with Q_o over the batch."""
    cosines = torch.cosine_similarity(q.flatten(0, -2), q_own.reshape(-1, 1), dim=0)
    trust = shares(weights)
    return (trust * (trust.log() - (cosines / SIMILARITY_TEMPERATURE).log_softmax(0))).sum(-1).mean()


def distillation_cost(log_output: Tensor, log_teachers: Tensor, trust: Tensor) -> Tensor:
    """Equation 14's first term, whose mean under π_o is Σ λ·KL(π_o ‖ π_i)."""
    return (trust * (log_output[..., None] - log_teachers)).sum(-1)


def correction_cost(log_teachers: Tensor, weights: Tensor, q: Tensor, alphas: Tensor, limited: bool) -> Tensor:
    """Equation 14's second term: the mean under λ of log π_i − q_i/α_i, plus Jensen's gap.

    If `limited`, each teacher counts for no more than GAP_LIMIT in the gap. The bound of equation 12 still holds.
    """
    trust = shares(weights)
    misfits = log_teachers - signed_q(weights, q) / alphas
    if not limited:
        return (trust.log() + misfits).logsumexp(-1)
    clamped = misfits.clamp(-GAP_LIMIT, GAP_LIMIT)
    return (trust * (misfits - clamped)).sum(-1) + (trust.log() + clamped).logsumexp(-1)
