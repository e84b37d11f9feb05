"""Routes messages between the rows of a batch, each as old as the radio model made it."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from ...onboard.radio.model import ABSENT, MAX_AGE_TICKS
from .layers import Messages, Received
from .neighbourhood import EdgeList

Ages = NDArray[np.int8]
"""[..., receiver, sender]: the age in ticks of the newest message on each link, or ABSENT."""
Index = NDArray[np.int64]


class Router(Protocol):
    def route(self, exchange: int, messages: Messages) -> Received:
        """Take every row's message, and say what the rows receive."""


class WindowRouter:
    """Routes many steps at once. The teams stand side by side along the agents' axis.

    Each team's ages are [steps, exchange, receiver, sender]. A message from before the window is replaced by the
    sender's first one inside it.
    """

    def __init__(self, teams: Sequence[Ages], group: Tensor, groups: int) -> None:
        self._teams = teams
        self._group = group
        self._groups = groups

    def route(self, exchange: int, messages: Messages) -> Received:
        agents = len(self._group)
        first_agent = 0
        receivers = []
        senders = []
        for ages in self._teams:
            step, receiver, sender, age = _list_links(ages[:, exchange])
            receivers.append(step * agents + first_agent + receiver)
            senders.append(np.maximum(step - age, 0) * agents + first_agent + sender)
            first_agent += ages.shape[-1]
        links = _edge_list(receivers, senders, len(messages.key), self._group.device)
        return _by_sender_group(links, messages, self._group, self._groups)


class TickRouter:
    """Routes one tick at a time. It keeps the messages of the last few ticks in a ring buffer."""

    def __init__(self, group: Tensor, groups: int) -> None:
        self._group = group
        self._groups = groups
        self._history: dict[int, Messages] = {}
        self._ages: Sequence[Ages] = ()
        self._tick = -1

    def advance(self, ages: Sequence[Ages]) -> None:
        """Begin a tick, with the ages [exchange, copies, receiver, sender] of each world that is being played."""
        self._ages = ages
        self._tick += 1

    def route(self, exchange: int, messages: Messages) -> Received:
        agents = len(self._group)
        span = MAX_AGE_TICKS + 1
        if exchange not in self._history:
            self._history[exchange] = Messages(*(part.new_zeros(span * agents, part.shape[1]) for part in messages))
        history = self._history[exchange]
        newest = self._tick % span * agents
        for kept, part in zip(history, messages, strict=True):
            kept[newest : newest + agents] = part

        first_agent = 0
        receivers = []
        senders = []
        for ages in self._ages:
            copy, receiver, sender, age = _list_links(ages[exchange])
            start = first_agent + copy * ages.shape[2]
            receivers.append(start + receiver)
            senders.append((self._tick - age) % span * agents + start + sender)
            first_agent += ages.shape[1] * ages.shape[2]
        links = _edge_list(receivers, senders, agents, self._group.device)
        return _by_sender_group(links, history, self._group, self._groups)


def _list_links(ages: Ages) -> tuple[Index, Index, Index, Index]:
    """ages [n, receiver, sender] -> each link's index along n, its receiver, its sender and its age."""
    found = np.flatnonzero(ages != ABSENT)
    row, sender = np.divmod(found, ages.shape[2])
    index, receiver = np.divmod(row, ages.shape[1])
    return index, receiver, sender, ages.reshape(-1)[found].astype(np.int64)


def _edge_list(receivers: Sequence[Index], senders: Sequence[Index], rows: int, device: torch.device) -> EdgeList:
    receiver = torch.from_numpy(np.concatenate(receivers)).to(device)
    sender = torch.from_numpy(np.concatenate(senders)).to(device)
    return EdgeList(receiver, sender, rows)


def _by_sender_group(links: EdgeList, messages: Messages, group: Tensor, groups: int) -> Received:
    if groups == 1:
        return [(links, messages)]
    sender_group = group[links.sender % len(group)]
    masks = [sender_group == number for number in range(groups)]
    return [(EdgeList(links.receiver[mask], links.sender[mask], links.receivers), messages) for mask in masks]
