"""The networks of SAC with continuous actions. Only the policy is exported."""

import itertools
import math

import torch
from torch import Tensor, nn

from ...onboard.policy.world_spec import Group
from ..network.hgrn import Hgrn
from ..network.shape import Shape
from ..settings import Settings
from .distributions import SquashedNormal, network_outputs

HIDDEN_LAYERS = 3


class MlpEnsemble(nn.Module):
    """Several networks side by side, each with a trunk that all its outputs share."""

    def __init__(self, count: int, inputs: int, width: int, outputs: int) -> None:
        super().__init__()
        sizes = list(itertools.pairwise([inputs, *[width] * HIDDEN_LAYERS, outputs]))
        self.weights = nn.ParameterList(_uniform((count, fan_in, fan_out), fan_in) for fan_in, fan_out in sizes)
        self.biases = nn.ParameterList(_uniform((count, 1, fan_out), fan_in) for fan_in, fan_out in sizes)
        self._count = count
        self._layers = list(zip(self.weights, self.biases, strict=True))

    def trunk(self) -> list[Tensor]:
        return [tensor for layer in self._layers[:-1] for tensor in layer]

    def head(self) -> list[Tensor]:
        return list(self._layers[-1])

    def forward(self, rows: Tensor, frozen: bool = False) -> Tensor:
        """[rows, inputs] -> [count, rows, outputs]. If `frozen`, a gradient reaches only the inputs."""
        rows = rows.expand(self._count, -1, -1)
        for index, (weights, bias) in enumerate(self._layers):
            if frozen:
                rows = torch.baddbmm(bias.detach(), rows, weights.detach())
            else:
                rows = torch.baddbmm(bias, rows, weights)
            if index < HIDDEN_LAYERS:
                rows = rows.relu()
        return rows


def _uniform(shape: tuple[int, ...], fan_in: int) -> Tensor:
    return torch.empty(shape).uniform_(-1, 1) / math.sqrt(fan_in)


class ContinuousModel(nn.Module):
    """A policy, twin critics and a temperature. The methods take observations that have been through `preprocess`.

    SAC has one head. MRF has a Q and a temperature for each of several, of which the last is the policy's own.
    """

    def __init__(self, group: Group, settings: Settings, heads: int = 1) -> None:
        super().__init__()
        shape = Shape(
            inputs=(group.inputs,),
            outputs=(network_outputs(group),),
            width=settings.network.width,
            heads=1,
            head_width=1,
            exchanges=0,
            gru=False,
            deep=True,
            norm=False,
            normalised=settings.network.normalise,
        )
        self.policy = Hgrn(shape)
        self.critics = MlpEnsemble(2, group.inputs + group.actions, shape.width, heads)
        self.log_alphas = nn.Parameter(torch.full((heads,), math.log(settings.learner.alpha)))

    def preprocess(self, observation: Tensor) -> Tensor:
        return self.policy.group(0).preprocess(observation)

    def distribution(self, observation: Tensor) -> SquashedNormal:
        network = self.policy.group(0)
        return SquashedNormal(network.head(network.neck(network.encoder(observation))))

    def q(self, observation: Tensor, action: Tensor) -> Tensor:
        """The lesser of the twin critics [rows, heads]. No gradient reaches their weights."""
        return torch.minimum(*self.critics(torch.cat([observation, action], -1), frozen=True))
