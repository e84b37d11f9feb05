"""Brings observations in any unit (metres, volts, pascals) near 0, with a spread near 1."""

import torch
from torch import Tensor, nn

LARGEST_INPUT = 5.0
"""No value that training has seen lies further from 0 than this, once it is normalised."""


class Normaliser(nn.Module):
    """Shifts and scales each input by running statistics. It is part of the network, and is exported with it."""

    mean: Tensor
    inverse_scale: Tensor

    def __init__(self, inputs: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(inputs))
        self.register_buffer("inverse_scale", torch.ones(inputs))

    def forward(self, observation: Tensor) -> Tensor:
        # The subtraction comes first, and in fp32: a pressure of 101,325 ± 10 Pa would not survive another order.
        return (observation - self.mean) * self.inverse_scale
