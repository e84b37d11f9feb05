"""The layers of HGRN: one group's part of an HGAT layer, the spatial bins beside it, and the GRU."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn

from ...worlds.layout import DIRECTIONS, RING, SCALAR
from .neighbourhood import Neighbourhood
from .shape import Shape

BINS = RING + SCALAR
"""The layout of the spatial bins: eight around the agent, and one on it."""


class Messages(NamedTuple):
    """What each sender's message gives its receivers. The last two are unused in a network with no spatial part."""

    key: Tensor
    value: Tensor
    spatial: Tensor
    position: Tensor


Received = Sequence[tuple[Neighbourhood, Messages]]
"""For each group of senders: who hears them, and their messages."""


def concat(first: Tensor, *more: Tensor) -> Tensor:
    """Join rows side by side, in the first tensor's precision. Empty tensors add no node to an exported graph."""
    parts = [first]
    for part in more:
        if part.shape[-1]:
            parts.append(part if part.dtype == first.dtype else part.to(first.dtype))
    return first if len(parts) == 1 else torch.cat(parts, -1)


class Hgat(nn.Module):
    """Hierarchical graph attention: attention within each group of neighbours, then a layer across the groups."""

    def __init__(self, shape: Shape, group: int) -> None:
        super().__init__()
        groups = shape.attention_groups
        own_group = group % groups
        self.order = [own_group, *(other for other in range(groups) if other != own_group)]
        self.query = nn.Linear(shape.width, shape.attention_width)
        self.key = nn.Linear(shape.width, shape.attention_width)
        self.value = nn.Linear(shape.width, shape.attention_width)
        self.outs = nn.ModuleList(nn.Linear(shape.attention_width, shape.width) for _ in range(groups))
        self.across = nn.Linear(groups * shape.width, shape.width) if groups > 1 else None

    def keys_and_values(self, embedding: Tensor) -> Tensor:
        """Each row's key and value, side by side, from one product."""
        weights = torch.cat([self.key.weight, self.value.weight])
        bias = torch.cat([self.key.bias, self.value.bias])
        return nn.functional.linear(embedding, weights, bias).relu()

    def queries(self, embedding: Tensor) -> Tensor:
        query: Tensor = self.query(embedding).relu()
        return query

    def combine(self, attended: Sequence[Tensor]) -> Tensor:
        """Each sender group's weighted values [rows, heads·head width] -> [rows, width]."""
        results: list[Tensor] = [self.outs[group](attended[group]).relu() for group in self.order]
        return results[0] if self.across is None else self.across(torch.cat(results, -1))


def attend(query: Tensor, received: Received, shape: Shape) -> tuple[list[Tensor], list[Tensor]]:
    """For each group of senders: the attention on each link, and the weighted sum of their values."""
    attentions = [links.attention(query, messages.key, shape.heads, shape.head_width) for links, messages in received]
    attended = [
        links.sum_by_head(attention, messages.value, shape.heads, shape.head_width)
        for attention, (links, messages) in zip(attentions, received, strict=True)
    ]
    return attentions, attended


class SpatialBins(nn.Module):
    """Sums the spatial parts of messages by where their senders are.

    Attention alone cannot tell where a neighbour is, and learns to ignore the radio. Each bin is a Gaussian: one
    lies on the agent, and eight on a ring near R_com.
    """

    exponent: Tensor
    constant: Tensor

    def __init__(self, shape: Shape) -> None:
        super().__init__()
        centres = torch.cat([torch.tensor(DIRECTIONS * 0.85 * shape.r_com), torch.zeros(1, 2)]).float()
        falloff = -1 / (2 * (0.36 * shape.r_com) ** 2)
        # |offset − centre|², multiplied out into terms in x, y, x² and y².
        exponent = falloff * torch.cat([-2 * centres.T, torch.ones(2, BINS.size)])
        self.register_buffer("exponent", exponent, persistent=False)
        self.register_buffer("constant", falloff * centres.square().sum(1), persistent=False)

    def forward(self, position: Tensor, received: Received) -> Tensor:
        """The receivers' positions -> [rows, bins·spatial width]."""
        sums = []
        for links, messages in received:
            offsets = links.offsets(position, messages.position)
            with torch.autocast(offsets.device.type, enabled=False):
                weights = links.exp(torch.cat([offsets, offsets * offsets], -1) @ self.exponent + self.constant)
            sums.append(links.sum_by_bin(weights, messages.spatial))
        return sum(sums[1:], sums[0])


class Gru(nn.Module):
    """The same as torch's GRUCell, but with the inputs of all steps projected at once."""

    def __init__(self, inputs: int, width: int) -> None:
        super().__init__()
        self.width = width
        self.from_input = nn.Linear(inputs, 3 * width)
        self.from_state = nn.Linear(width, 3 * width)
        for weights in self.parameters():
            nn.init.uniform_(weights, -1 / math.sqrt(width), 1 / math.sqrt(width))

    def forward(self, inputs: Tensor, state: Tensor) -> Tensor:
        """inputs [steps·agents, inputs], the state before them [agents, width] -> each step's state."""
        if torch.onnx.is_in_onnx_export():
            return self._fused_step(inputs, state)
        projected: Tensor = self.from_input(inputs)
        states = [state.to(projected.dtype)]
        for step in projected.split(len(state)):
            states.append(self._step(step, states[-1]))
        return torch.cat(states[1:])

    def _step(self, projected: Tensor, state: Tensor) -> Tensor:
        sizes = [2 * self.width, self.width]
        input_gates, input_new = projected.split(sizes, -1)
        state_gates, state_new = self.from_state(state).split(sizes, -1)
        reset, update = (input_gates + state_gates).sigmoid().split([self.width] * 2, -1)
        new = 2 * (2 * (input_new + reset * state_new)).sigmoid() - 1  # tanh, which torch is eight times slower at
        mixed: Tensor = new + update * (state - new)
        return mixed

    def _fused_step(self, inputs: Tensor, state: Tensor) -> Tensor:
        """The same step in fewer graph nodes: each product takes its sum and its activation with it."""

        def thirds(weights: Tensor) -> list[Tensor]:
            # The exporter folds a slice of constant weights, but not a split.
            return [weights.detach()[n * self.width : (n + 1) * self.width] for n in range(3)]

        input_weights = thirds(self.from_input.weight)
        input_biases = thirds(self.from_input.bias)
        state_weights = thirds(self.from_state.weight)
        state_biases = thirds(self.from_state.bias)
        both = torch.cat([inputs, state], -1)

        def gate(index: int) -> Tensor:
            weights = torch.cat([input_weights[index], state_weights[index]], 1)
            return nn.functional.linear(both, weights, input_biases[index] + state_biases[index]).sigmoid()

        reset = gate(0)
        update = gate(1)
        recalled = reset * nn.functional.linear(state, state_weights[2], state_biases[2]) + input_biases[2]
        new = torch.addmm(recalled, inputs, input_weights[2].T).tanh()
        return new + update * (state - new)
