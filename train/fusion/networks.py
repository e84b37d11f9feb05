"""The networks of continuous SAC and MRF. Only the output policy is exported."""

import itertools
import math

import torch
from torch import Tensor, nn

from ...onboard.policy.choice import LOG_SPREAD
from ...onboard.policy.world_spec import Group
from ..network.hgrn import Hgrn
from ..network.shape import Shape

HIDDEN_LAYERS = 3


class Mlps(nn.Module):
    """Several networks side by side, each with a trunk that all its outputs share."""

    def __init__(self, count: int, inputs: int, width: int, outputs: int) -> None:
        super().__init__()
        sizes = [inputs, *[width] * HIDDEN_LAYERS, outputs]
        pairs = list(itertools.pairwise(sizes))
        self.weights = nn.ParameterList(torch.empty(count, n, m).uniform_(-1, 1) / math.sqrt(n) for n, m in pairs)
        self.biases = nn.ParameterList(torch.empty(count, 1, m).uniform_(-1, 1) / math.sqrt(n) for n, m in pairs)
        self._layers = list(zip(self.weights, self.biases, strict=True))

    def trunk(self) -> list[Tensor]:
        return [tensor for layer in self._layers[:-1] for tensor in layer]

    def head(self) -> list[Tensor]:
        return list(self._layers[-1])

    def forward(self, rows: Tensor, frozen: bool = False) -> Tensor:
        """[rows, inputs] -> [count, rows, outputs]. If `frozen`, a gradient reaches only the inputs."""
        rows = rows.expand(len(self._layers[0][0]), -1, -1)
        for index, (weights, bias) in enumerate(self._layers):
            rows = (
                torch.baddbmm(bias.detach(), rows, weights.detach()) if frozen else torch.baddbmm(bias, rows, weights)
            )
            rows = rows.relu() if index < HIDDEN_LAYERS else rows
        return rows


class Gaussian:
    """The tanh of a normal, as the pilot draws it, from scores [..., means and log standard deviations]."""

    def __init__(self, scores: Tensor) -> None:
        self.scores = scores
        self.mean, log_spread = scores.chunk(2, -1)
        self._log_spread = log_spread.clamp(*LOG_SPREAD)

    def draw(self) -> Tensor:
        """Before the tanh."""
        return self.mean + self._log_spread.exp() * torch.randn_like(self.mean)

    def log_density(self, drawn: Tensor) -> Tensor:
        normal = -0.5 * ((drawn - self.mean) * (-self._log_spread).exp()).square() - self._log_spread
        squash = 2 * (math.log(2) - drawn - nn.functional.softplus(-2 * drawn))
        return (normal - squash - 0.5 * math.log(2 * math.pi)).sum(-1)


class TaskModel(nn.Module):
    """With no teachers it is SAC. The last head and the last temperature are the output policy's."""

    def __init__(self, group: Group, width: int, teachers: int, alpha: float) -> None:
        super().__init__()
        inputs, actions, self.teachers = group.inputs, group.actions, teachers
        self.policy = Hgrn(Shape((inputs,), (2 * actions,), width, 1, 1, 0, gru=False, deep=True, norm=False))
        self.critics = Mlps(2, inputs + actions, width, teachers + 1)
        self.log_alphas = nn.Parameter(torch.full((teachers + 1,), math.log(alpha)))
        if teachers:
            self.auxiliary = Mlps(1, inputs, width, teachers * 2 * actions)
            self.weigher = Mlps(1, inputs + actions, width, teachers)

    def output(self, observation: Tensor) -> Gaussian:
        member = self.policy.member(0)
        return Gaussian(member.head(member.neck(member.encoder(observation))))

    def teaching(self, observation: Tensor, frozen: bool = False) -> Gaussian:
        """[rows, teachers, actions]."""
        return Gaussian(self.auxiliary(observation, frozen)[0].unflatten(1, (self.teachers, -1)))

    def q(self, observation: Tensor, action: Tensor) -> Tensor:
        """The lesser of the twin critics [rows, heads]."""
        return torch.minimum(*self.critics(torch.cat([observation, action], -1), frozen=True))

    def weights(self, observation: Tensor, action: Tensor) -> Tensor:
        """They start near equal shares."""
        weights: Tensor = self.weigher(torch.cat([observation, action], -1))[0]
        return weights + 1 / self.teachers
