"""Who hears whom, in two forms: an edge list for training, and padded rows for the exported stages.

The layers are written once, against `Neighbourhood`. Tensors "per link" are [links, ...] in the first form and
[receivers, slots, ...] in the second.
"""

from dataclasses import dataclass
from typing import Protocol

import numpy as np
import torch
from torch import Tensor


class Neighbourhood(Protocol):
    def offsets(self, receivers: Tensor, senders: Tensor) -> Tensor:
        """The receivers' and the senders' positions -> sender minus receiver, per link [..., 2]."""

    def exp(self, exponents: Tensor) -> Tensor:
        """The exponential per link, which is 0 where there is no sender."""

    def attention(self, query: Tensor, key: Tensor, heads: int, width: int) -> Tensor:
        """query and key [..., heads·width] -> the softmax over senders of q·k / √width, per link [..., heads]."""

    def sum_by_head(self, weights: Tensor, values: Tensor, heads: int, width: int) -> Tensor:
        """Each head's weighted sum of its own part of the senders' values [receivers, heads·width]."""

    def sum_by_bin(self, weights: Tensor, values: Tensor) -> Tensor:
        """Weights per link [..., bins] -> each bin's weighted sum of the senders' values [receivers, bins·width]."""


@dataclass(frozen=True)
class EdgeList:
    """Link i carries row `sender[i]` to row `receiver[i]`."""

    receiver: Tensor
    sender: Tensor
    receivers: int

    def offsets(self, receivers: Tensor, senders: Tensor) -> Tensor:
        return senders.index_select(0, self.sender) - receivers.index_select(0, self.receiver)

    def exp(self, exponents: Tensor) -> Tensor:
        return exponents.exp()

    def attention(self, query: Tensor, key: Tensor, heads: int, width: int) -> Tensor:
        products = query.index_select(0, self.receiver) * key.index_select(0, self.sender)
        scores: Tensor = products.unflatten(1, (heads, width)).sum(-1).float() * width**-0.5
        index = self.receiver[:, None].expand_as(scores)
        highest = scores.new_zeros(self.receivers, heads).scatter_reduce_(0, index, scores.detach(), "amax")
        weights = (scores - highest.index_select(0, self.receiver)).exp()
        return weights / self._sum_by_receiver(weights).index_select(0, self.receiver)

    def sum_by_head(self, weights: Tensor, values: Tensor, heads: int, width: int) -> Tensor:
        sent = values.index_select(0, self.sender).unflatten(1, (heads, width))
        return self._sum_by_receiver((weights.to(values.dtype)[..., None] * sent).flatten(1))

    def sum_by_bin(self, weights: Tensor, values: Tensor) -> Tensor:
        bins = weights.shape[1]
        rows = (self.receiver[:, None] * bins + torch.arange(bins, device=values.device)).flatten()
        indices = torch.stack([rows, self.sender.repeat_interleave(bins)])
        size = (self.receivers * bins, len(values))
        with torch.autocast(values.device.type, enabled=False):
            sparse = torch.sparse_coo_tensor(indices, weights.flatten(), size, check_invariants=False)
            return torch.mm(sparse, values.float()).reshape(self.receivers, -1).to(values.dtype)

    def _sum_by_receiver(self, per_link: Tensor) -> Tensor:
        return per_link.new_zeros(self.receivers, per_link.shape[1]).index_add_(0, self.receiver, per_link)


@dataclass(frozen=True)
class PaddedNeighbours:
    """Each receiver has its own senders [receivers, slots, ...], of which some may be padding.

    The receiver's own query and position are [receivers, 1, ...].

    A small network's tick costs about as much as its graph has nodes. So heads are summed and spread by constant
    matrices, which need no reshaping, and the mask is simply added.
    """

    mask: Tensor
    """[receivers, slots, 1]: 0 for a sender, and a large negative number for padding."""
    maybe_empty: bool
    """A receiver may have no sender at all."""

    def offsets(self, receivers: Tensor, senders: Tensor) -> Tensor:
        return senders - receivers

    def exp(self, exponents: Tensor) -> Tensor:
        return (exponents + self.mask).exp()

    def attention(self, query: Tensor, key: Tensor, heads: int, width: int) -> Tensor:
        scores: Tensor = (query * key) @ (_units_of_heads(heads, width).T * width**-0.5)
        weights = (scores + self.mask).softmax(1)
        return weights * self.mask.exp() if self.maybe_empty else weights

    def sum_by_head(self, weights: Tensor, values: Tensor, heads: int, width: int) -> Tensor:
        return (weights @ _units_of_heads(heads, width) * values).sum(1)

    def sum_by_bin(self, weights: Tensor, values: Tensor) -> Tensor:
        return (weights.transpose(1, 2) @ values).flatten(1)


def _units_of_heads(heads: int, width: int) -> Tensor:
    """[heads, heads·width]: ones where a unit belongs to a head."""
    return torch.from_numpy(np.eye(heads, dtype=np.float32).repeat(width, axis=1))
