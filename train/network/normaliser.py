"""Brings observations in any unit (metres, volts, pascals) near 0, with a spread near 1."""

import torch
from torch import Tensor, nn

LARGEST_INPUT = 5.0
"""No value that training has seen lies further from 0 than this, once it is normalised."""
RELATIVE_ROUNDING = 1e-6
ABSOLUTE_ROUNDING = 1e-12
"""An input that varies by less than these is a constant with rounding errors, which must not be magnified."""


class Normaliser(nn.Module):
    """Shifts and scales each input. It is part of the network, and is exported with it."""

    mean: Tensor
    inverse_scale: Tensor

    def __init__(self, inputs: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(inputs))
        self.register_buffer("inverse_scale", torch.ones(inputs))

    def forward(self, observation: Tensor) -> Tensor:
        # The subtraction comes first, and in fp32: a pressure of 101,325 ± 10 Pa would not survive another order.
        return (observation - self.mean) * self.inverse_scale


class InputStatistics(nn.Module):
    """Running statistics of all the observations that one group has made in training."""

    count: Tensor
    mean: Tensor
    variance: Tensor
    lowest: Tensor
    highest: Tensor

    def __init__(self, inputs: int) -> None:
        super().__init__()
        self.register_buffer("count", torch.zeros((), dtype=torch.float64))
        for name in ("mean", "variance", "lowest", "highest"):
            self.register_buffer(name, torch.zeros(inputs, dtype=torch.float64))

    def add(self, observations: Tensor) -> None:
        """Take in observations [rows, inputs], by Chan's formula for merging two variances."""
        if not len(observations):
            return
        observations = observations.double()
        lowest, highest = observations.aminmax(dim=0)
        self.lowest = torch.minimum(self.lowest, lowest) if self.count else lowest
        self.highest = torch.maximum(self.highest, highest) if self.count else highest

        variance, mean = torch.var_mean(observations, 0, correction=0)
        self.count += len(observations)
        share = len(observations) / self.count
        shift = mean - self.mean
        self.mean += share * shift
        self.variance = (1 - share) * self.variance + share * variance + share * (1 - share) * shift.square()

    def apply_to(self, normaliser: Normaliser) -> None:
        """The scale is the standard deviation, or more for an input whose rare values would otherwise be huge."""
        farthest = torch.maximum(self.highest - self.mean, self.mean - self.lowest)
        scale = torch.maximum(self.variance.sqrt(), farthest / LARGEST_INPUT)
        constant = farthest <= RELATIVE_ROUNDING * self.mean.abs() + ABSOLUTE_ROUNDING
        scale = torch.where(constant, self.mean.abs().clamp(min=1), scale)
        normaliser.mean.copy_(self.mean)
        normaliser.inverse_scale.copy_(1 / scale)
