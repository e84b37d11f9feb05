"""Delivers offers between the rows of a batch, each as old as the radio made it."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from ...onboard.radio.model import ABSENT, MAX_AGE_TICKS
from .layers import Heard, Offer
from .neighbourhood import Links

Ages = NDArray[np.int8]
Index = NDArray[np.int64]


def _heard(receiver: Index, sender: Index, receivers: int, offer: Offer, group: Tensor, groups: int) -> Heard:
    links = Links(torch.from_numpy(receiver).to(group.device), torch.from_numpy(sender).to(group.device), receivers)
    if groups == 1:
        return [(links, offer)]
    picks = [group[links.sender % len(group)] == sender_group for sender_group in range(groups)]
    return [(Links(links.receiver[pick], links.sender[pick], receivers), offer) for pick in picks]


def _list(ages: Ages) -> tuple[Index, Index, Index, Index]:
    """ages [n, receiver, sender] -> each link's index along n, receiver, sender and age."""
    found = np.flatnonzero(ages != ABSENT)
    row, sender = np.divmod(found, ages.shape[2])
    return *np.divmod(row, ages.shape[1]), sender, ages.reshape(-1)[found].astype(np.int64)


class WindowPost:
    """For many steps at once. The teams stand side by side along the agents' axis.

    Each team's ages are [steps, exchange, receiver, sender]. A message from before the window is replaced by the
    sender's first one inside it.
    """

    def __init__(self, teams: Sequence[Ages], group: Tensor, groups: int) -> None:
        self._teams, self._group, self._groups = teams, group, groups

    def deliver(self, exchange: int, offer: Offer) -> Heard:
        agents, first = len(self._group), 0
        receivers, senders = [], []
        for ages in self._teams:
            step, receiver, sender, age = _list(ages[:, exchange])
            receivers.append(step * agents + first + receiver)
            senders.append(np.maximum(step - age, 0) * agents + first + sender)
            first += ages.shape[-1]
        return _heard(
            np.concatenate(receivers), np.concatenate(senders), len(offer.key), offer, self._group, self._groups
        )


class TickPost:
    """For one step at a time; it remembers the offers of the last few."""

    def __init__(self, group: Tensor, groups: int) -> None:
        self._group, self._groups = group, groups
        self._kept: dict[int, Offer] = {}
        self._tick = -1

    def advance(self, batches: Sequence[Ages]) -> None:
        """Begin a step with each batch of worlds' ages [exchange, worlds, receiver, sender]."""
        self._batches = batches
        self._tick += 1

    def deliver(self, exchange: int, offer: Offer) -> Heard:
        agents, span, first = len(self._group), MAX_AGE_TICKS + 1, 0
        if exchange not in self._kept:
            self._kept[exchange] = Offer(*(part.new_zeros(span * agents, part.shape[1]) for part in offer))
        now = self._tick % span * agents
        for kept, part in zip(self._kept[exchange], offer, strict=True):
            kept[now : now + agents] = part
        receivers, senders = [], []
        for ages in self._batches:
            world, receiver, sender, age = _list(ages[exchange])
            start = first + world * ages.shape[2]
            receivers.append(start + receiver)
            senders.append((self._tick - age) % span * agents + start + sender)
            first += ages.shape[1] * ages.shape[2]
        return _heard(
            np.concatenate(receivers), np.concatenate(senders), agents, self._kept[exchange], self._group, self._groups
        )
