"""A policy's distribution over actions, and the expectations over it that the losses need.

With vector actions, Q is a sum of one term for each part or dimension of the action. The policy draws those
independently, so its gradient needs no more than each one's own effect on Q.
"""

import math
from collections.abc import Callable, Sequence
from typing import Protocol

import numpy as np
import torch
from torch import Tensor, nn

from ...onboard.policy.choice import LOG_SPREAD
from ...onboard.policy.world_spec import Group
from ...worlds.actions import action_size, part_slices
from ..network.hgrn import NO_ACTION
from . import losses, sac

LEVELS = 32
"""For its entropy's target, a continuous dimension counts as a choice among so many evenly spaced values."""
_NODES, _NODE_WEIGHTS = np.polynomial.hermite_e.hermegauss(5)
"""Gauss-Hermite quadrature, which stands in for the exact sum over discrete actions."""


class Distribution(Protocol):
    """One distribution for each row. `q` is the critic's scores, which have the length of the policy's."""

    def sample(self, epsilon: float, random: np.random.Generator) -> Tensor:
        """An action for each row, or with chance `epsilon` any that the agent may take."""

    def log_probability(self, action: Tensor) -> Tensor: ...

    def entropy(self) -> Tensor: ...

    def entropy_target(self, share: float) -> Tensor:
        """That share of the largest entropy."""

    def q_of(self, q: Tensor, action: Tensor) -> Tensor: ...

    def state_value(self, q: Tensor, alpha: float) -> Tensor:
        """The expectation of Q − α·log π (S3). No gradient reaches the policy."""

    def actor_loss(self, q: Tensor, alpha: float) -> Tensor:
        """A loss with the gradient of minus that expectation. No gradient reaches Q."""


class Categorical:
    """One discrete choice. An action is its number."""

    def __init__(self, log_policy: Tensor, allowed: Tensor) -> None:
        self.log_policy = log_policy
        self.allowed = allowed

    def only(self, rows: Tensor) -> "Categorical":
        return Categorical(self.log_policy[rows], self.allowed[rows])

    def sample(self, epsilon: float, random: np.random.Generator) -> Tensor:
        probabilities = self.log_policy.exp()
        if epsilon:
            uniform_share = epsilon * self.allowed / self.allowed.sum(-1, keepdim=True)
            probabilities = (1 - epsilon) * probabilities + uniform_share
        totals = probabilities.cumsum(-1).cpu().numpy()
        actions = (totals < random.random((*totals.shape[:-1], 1)) * totals[..., -1:]).sum(-1)
        return torch.from_numpy(actions).to(probabilities.device)

    def log_probability(self, action: Tensor) -> Tensor:
        return losses.taken(self.log_policy, action)

    def entropy(self) -> Tensor:
        return losses.entropy(self.log_policy)

    def entropy_target(self, share: float) -> Tensor:
        return share * self.allowed.sum(-1).log()

    def q_of(self, q: Tensor, action: Tensor) -> Tensor:
        return losses.taken(q, action)

    def state_value(self, q: Tensor, alpha: float) -> Tensor:
        return sac.state_value(self.log_policy.detach(), q, alpha)

    def actor_loss(self, q: Tensor, alpha: float) -> Tensor:
        return sac.actor_loss(self.log_policy, q, alpha)


class MultiCategorical:
    """Several discrete choices. An action has a number for each, as a float."""

    def __init__(self, scores: Tensor, parts: Sequence[slice]) -> None:
        self._slices = parts
        self._parts = [Categorical(scores[..., part].log_softmax(-1), scores[..., part] > NO_ACTION) for part in parts]

    def sample(self, epsilon: float, random: np.random.Generator) -> Tensor:
        return torch.stack([part.sample(epsilon, random) for part in self._parts], -1).float()

    def log_probability(self, action: Tensor) -> Tensor:
        return self._sum(lambda n, part: part.log_probability(action[..., n].long()))

    def entropy(self) -> Tensor:
        return self._sum(lambda n, part: part.entropy())

    def entropy_target(self, share: float) -> Tensor:
        return self._sum(lambda n, part: part.entropy_target(share))

    def q_of(self, q: Tensor, action: Tensor) -> Tensor:
        return self._sum(lambda n, part: part.q_of(q[..., self._slices[n]], action[..., n].long()))

    def state_value(self, q: Tensor, alpha: float) -> Tensor:
        return self._sum(lambda n, part: part.state_value(q[..., self._slices[n]], alpha))

    def actor_loss(self, q: Tensor, alpha: float) -> Tensor:
        return self._sum(lambda n, part: part.actor_loss(q[..., self._slices[n]], alpha))

    def _sum(self, term: Callable[[int, Categorical], Tensor]) -> Tensor:
        return torch.stack([term(number, part) for number, part in enumerate(self._parts)]).sum(0)


class SquashedNormal:
    """The tanh of a normal, as the pilot draws it, from scores [..., means and log standard deviations].

    An action is kept as it was drawn, before the tanh. Q is a parabola in each dimension of the squashed action, and
    the critic's scores are the parabolas' slopes at 0 and their curvatures.
    """

    def __init__(self, scores: Tensor) -> None:
        self.scores = scores
        self.mean, log_spread = scores.chunk(2, -1)
        self._log_spread = log_spread.clamp(*LOG_SPREAD)

    def draw(self) -> Tensor:
        """A sample from torch's generator, through which a gradient reaches the scores."""
        return self._at(torch.randn_like(self.mean))

    def sample(self, epsilon: float, random: np.random.Generator) -> Tensor:
        drawn = self._at(self.mean.new_tensor(random.standard_normal(self.mean.shape, np.float32)))
        if not epsilon:
            return drawn
        explores = self.mean.new_tensor(random.random((*drawn.shape[:-1], 1))) < epsilon
        return self.mean.new_tensor(np.arctanh(random.uniform(-1, 1, drawn.shape))).where(explores, drawn)

    def log_probability(self, action: Tensor) -> Tensor:
        """The log density of tanh(action)."""
        normal = -0.5 * ((action - self.mean) * (-self._log_spread).exp()).square() - self._log_spread
        squash = 2 * (math.log(2) - action - nn.functional.softplus(-2 * action))
        return (normal - squash - 0.5 * math.log(2 * math.pi)).sum(-1)

    def entropy(self) -> Tensor:
        return -self._expectation(self.log_probability)

    def entropy_target(self, share: float) -> Tensor:
        for_each_dimension = share * math.log(LEVELS) + math.log(2 / LEVELS)
        return torch.full_like(self.mean, for_each_dimension).sum(-1)

    def q_of(self, q: Tensor, action: Tensor) -> Tensor:
        slope, curvature = q.chunk(2, -1)
        squashed = action.tanh()
        return (squashed * (slope + curvature * squashed)).sum(-1)

    def state_value(self, q: Tensor, alpha: float) -> Tensor:
        return -SquashedNormal(self.scores.detach())._expected_cost(q, alpha)

    def actor_loss(self, q: Tensor, alpha: float) -> Tensor:
        return self._expected_cost(q.detach(), alpha)

    def _at(self, standard: Tensor) -> Tensor:
        return self.mean + self._log_spread.exp() * standard

    def _expected_cost(self, q: Tensor, alpha: float) -> Tensor:
        return self._expectation(lambda drawn: sac.action_cost(self.log_probability(drawn), self.q_of(q, drawn), alpha))

    def _expectation(self, function: Callable[[Tensor], Tensor]) -> Tensor:
        """`function` is a sum over the dimensions, so all of them may take the same node."""
        nodes = self.mean.new_tensor(_NODES).view(-1, *[1] * self.mean.dim())
        weights = self.mean.new_tensor(_NODE_WEIGHTS / _NODE_WEIGHTS.sum()).view(nodes.shape[:-1])
        return (weights * function(self._at(nodes))).sum(0)


class VectorActions:
    """Each row's distribution is of its group's kind. Actions are [..., width], padded as `World.step` takes them."""

    def __init__(self, groups: Sequence[Group], scores: Tensor, group: Tensor, allowed: Tensor | None) -> None:
        """scores [..., scores] and `allowed` are padded to the widest group's, and `group` has each row's number."""
        self._groups = groups
        self._scores = scores
        self._group = group.expand(scores.shape[:-1])
        self._allowed = allowed
        self._rows = [... if len(groups) == 1 else self._group == number for number in range(len(groups))]
        self._distributions = [self._of_group(number) for number in range(len(groups))]

    def only(self, rows: Tensor) -> "VectorActions":
        allowed = None if self._allowed is None else self._allowed[rows]
        return VectorActions(self._groups, self._scores[rows], self._group[rows], allowed)

    def sample(self, epsilon: float, random: np.random.Generator) -> Tensor:
        actions = self._scores.new_zeros(*self._group.shape, max(map(action_size, self._groups)))
        for rows, distribution in zip(self._rows, self._distributions, strict=True):
            drawn = distribution.sample(epsilon, random)
            actions[..., : drawn.shape[-1]][rows] = drawn
        return actions

    def log_probability(self, action: Tensor) -> Tensor:
        return self._by_group(lambda n, own: own.log_probability(self._own_actions(n, action)))

    def entropy(self) -> Tensor:
        return self._by_group(lambda n, own: own.entropy())

    def entropy_target(self, share: float) -> Tensor:
        return self._by_group(lambda n, own: own.entropy_target(share))

    def q_of(self, q: Tensor, action: Tensor) -> Tensor:
        return self._by_group(lambda n, own: own.q_of(self._own_scores(n, q), self._own_actions(n, action)))

    def state_value(self, q: Tensor, alpha: float) -> Tensor:
        return self._by_group(lambda n, own: own.state_value(self._own_scores(n, q), alpha))

    def actor_loss(self, q: Tensor, alpha: float) -> Tensor:
        return self._by_group(lambda n, own: own.actor_loss(self._own_scores(n, q), alpha))

    def _of_group(self, number: int) -> Distribution:
        group = self._groups[number]
        scores = self._own_scores(number, self._scores)
        if group.continuous:
            return SquashedNormal(scores)
        if self._allowed is not None:
            scores = scores.where(self._own_scores(number, self._allowed), NO_ACTION)
        return MultiCategorical(scores, part_slices(group))

    def _own_scores(self, number: int, padded: Tensor) -> Tensor:
        return padded[self._rows[number]][..., : network_outputs(self._groups[number])]

    def _own_actions(self, number: int, padded: Tensor) -> Tensor:
        return padded[self._rows[number]][..., : action_size(self._groups[number])]

    def _by_group(self, function: Callable[[int, Distribution], Tensor]) -> Tensor:
        """Put each group's value for each of its rows back in the rows' order."""
        values = self._scores.new_zeros(self._group.shape)
        for number, distribution in enumerate(self._distributions):
            values[self._rows[number]] = function(number, distribution)
        return values


def network_outputs(group: Group) -> int:
    """How many scores a network gives for an agent of this group."""
    return 2 * group.actions if group.continuous else group.actions
