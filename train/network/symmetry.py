"""Ties weights so that a policy acts the same on a turned or mirrored map. Each step then teaches eight.

The eight symmetries of a square permute the offsets of a `Layout`. Hidden units come in runs of eight that
the symmetries permute among themselves. A layer commutes with all eight exactly when weights that they map onto
each other are equal. The tied network is still a plain HGRN, and exports as one.
"""

from collections.abc import Iterator

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from ...worlds.contract import TrainingHints
from ...worlds.layout import RING, SCALAR, Layout, picks
from ..fusion.heads import FusionHeads
from .baseline import Baseline
from .hgrn import Hgrn
from .layers import BINS

Moves = NDArray[np.int64]
"""[8 symmetries, units]: where each symmetry sends each unit."""

_TURNS = np.array(
    [np.linalg.matrix_power([[0, 1], [-1, 0]], turn) @ np.diag([1, sign]) for sign in (1, -1) for turn in range(4)]
)


def _beside(*parts: Moves) -> Moves:
    starts = np.cumsum([0, *(part.shape[1] for part in parts)])
    return np.concatenate([np.zeros((8, 0), int), *(part + at for part, at in zip(parts, starts, strict=False))], 1)


def compass(layout: Layout) -> Moves:
    parts = (offsets.round(6) for offsets in layout.parts)
    return _beside(*(np.array([picks(part @ turn.T, part).argmax(1) for turn in _TURNS]) for part in parts))


_RING = compass(RING)
_RUN: Moves = (_RING[:, _RING][:, :, None] == _RING).all(-1).argmax(-1)  # the group's multiplication table


def hidden(units: int) -> Moves:
    return _beside(*[_RUN] * (units // 8))


def _pairs(rows: Moves, columns: Moves) -> Moves:
    return np.reshape(rows[:, :, None] * columns.shape[1] + columns[:, None], (8, -1))


def _borders(model: nn.Module, aids: TrainingHints) -> Iterator[tuple[nn.Module, Moves | None, Moves | None]]:
    """The layers whose inputs or outputs (None: hidden units) are not all hidden units."""
    for network in (module for module in model.modules() if isinstance(module, Hgrn)):
        shape = network.shape
        belief = compass(aids.belief)[:, : shape.belief]
        summary = _beside(hidden(network.member(0).summary_size - shape.belief), belief)
        for group, actions in enumerate(aids.actions):
            member = network.member(group)
            yield member.encoder[0], compass(aids.features), None
            for index in range(shape.exchanges):
                if (read := member.exchange(index).read) is not None:
                    yield read, _beside(hidden(shape.width), _pairs(compass(BINS), hidden(shape.note))), None
            if member.belief is not None:
                yield member.belief, None, belief
            if isinstance(member.neck, nn.Sequential):
                yield member.neck[0], summary, None
            yield member.head, None if shape.deep else summary, compass(actions)
    for baseline in (module for module in model.modules() if isinstance(module, Baseline)):  # it reads the last network
        yield baseline.body[0], _beside(summary, compass(aids.privileged)), None
        yield baseline.head, None, compass(SCALAR * len(aids.actions))
    for heads in (module for module in model.modules() if isinstance(module, FusionHeads)):
        most = max(layout.size for layout in aids.actions)
        padded = _beside(*(compass(layout + SCALAR * (most - layout.size)) for layout in aids.actions))
        yield heads.body[0], _beside(summary, compass(aids.privileged)), None
        yield heads.value_head, None, compass(SCALAR * heads.value_head.out_features)
        yield heads.head, None, _pairs(padded, compass(SCALAR * sum(heads.channels)))


class Symmetry:
    """Ties a model's weights now, and keeps them tied through each update."""

    def __init__(self, model: nn.Module, aids: TrainingHints) -> None:
        borders = {layer: (inputs, outputs) for layer, inputs, outputs in _borders(model, aids)}
        self._orbits: dict[Tensor, Tensor] = {}
        for layer in model.modules():
            inputs, outputs = borders.get(layer, (None, None))
            for weights in layer.parameters(recurse=False):
                moves = hidden(len(weights)) if outputs is None else outputs
                if weights.dim() == 2:
                    moves = _pairs(moves, hidden(weights.shape[1]) if inputs is None else inputs)
                self._orbits[weights] = torch.from_numpy(moves.min(axis=0)).to(weights.device)
        self.tie_weights()

    @torch.no_grad()
    def tie_weights(self) -> None:
        for weights, orbit in self._orbits.items():
            weights.view(-1).copy_(weights.view(-1).index_select(0, orbit))

    def tie_gradients(self) -> None:
        """Give each weight the summed gradient of all that are tied to it."""
        for weights, orbit in self._orbits.items():
            if weights.grad is not None:
                flat = weights.grad.reshape(-1)
                weights.grad = torch.zeros_like(flat).index_add_(0, orbit, flat).index_select(0, orbit).view_as(weights)
