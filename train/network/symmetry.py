"""Ties weights so that a policy acts the same on a rotated or mirrored map. Each step then teaches eight.

The eight symmetries of a square permute the offsets of a `Layout`. Hidden units come in runs of eight that
the symmetries permute among themselves. A layer commutes with all eight exactly when weights that they map onto
each other are equal. The tied network is still a plain HGRN, and exports as one.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from ...onboard.policy.world_spec import Group
from ...worlds.contract import TrainingHints
from ...worlds.layout import RING, SCALAR, Layout, picks
from ..fusion.heads import FusionHeads
from .baseline import Baseline
from .hgrn import Hgrn
from .layers import BINS
from .shape import Shape

Permutations = NDArray[np.int64]
"""[8 symmetries, units]: where each symmetry sends each unit."""

_ROTATIONS = 4
"""The rotations come first among the symmetries."""
_SYMMETRIES = np.array(
    [np.linalg.matrix_power([[0, 1], [-1, 0]], turn) @ np.diag([1, sign]) for sign in (1, -1) for turn in range(4)]
)

_AXES = np.abs(_SYMMETRIES).argmax(1)
_PLANAR_SCORES: Permutations = np.concatenate([_AXES, 2 + _AXES], 1)
"""The scores of a continuous action (x, y) on the map: its means, then its log standard deviations."""
_PLANAR_SIGNS = np.concatenate([_SYMMETRIES.sum(1), np.ones((8, 2))], 1)
"""A symmetry may reverse a mean, but no spread. A critic's slopes and curvatures change in the same way."""


def _concat(*parts: Permutations) -> Permutations:
    """The permutations of several runs of units, laid one after another."""
    shifted = [np.zeros((8, 0), np.int64)]
    start = 0
    for part in parts:
        shifted.append(part + start)
        start += part.shape[1]
    return np.concatenate(shifted, 1)


def _of_layout(layout: Layout) -> Permutations:
    parts = []
    for offsets in layout.parts:
        rounded = offsets.round(6)
        parts.append(np.array([picks(rounded @ symmetry.T, rounded).argmax(1) for symmetry in _SYMMETRIES]))
    return _concat(*parts)


_RING = _of_layout(RING)
_MULTIPLICATION_TABLE: Permutations = (_RING[:, _RING][:, :, None] == _RING).all(-1).argmax(-1)


def _of_hidden(units: int) -> Permutations:
    return _concat(*[_MULTIPLICATION_TABLE] * (units // 8))


def _of_matrix(rows: Permutations, columns: Permutations) -> Permutations:
    """The permutations of a flattened matrix's entries."""
    return np.reshape(rows[:, :, None] * columns.shape[1] + columns[:, None], (8, -1))


class _Sides(NamedTuple):
    """How the symmetries permute a layer's inputs and outputs. None stands for plain hidden units."""

    inputs: Permutations | None = None
    outputs: Permutations | None = None
    signs: NDArray[np.float64] | None = None
    """[8 symmetries, outputs]: −1 where a symmetry reverses an output, and otherwise 1. None stands for all ones."""


def _of_belief(shape: Shape, hints: TrainingHints) -> Permutations:
    return _of_layout(hints.belief)[:, : shape.belief]


def _of_summary(network: Hgrn, hints: TrainingHints) -> Permutations:
    hidden_units = network.group(0).summary_size - network.shape.belief
    return _concat(_of_hidden(hidden_units), _of_belief(network.shape, hints))


def _outer_layers_of_hgrn(
    network: Hgrn, hints: TrainingHints, groups: Sequence[Group]
) -> Iterator[tuple[nn.Module, _Sides]]:
    shape = network.shape
    summary = _of_summary(network, hints)
    binned = _of_matrix(_of_layout(BINS), _of_hidden(shape.spatial_width))
    for number, actions in enumerate(hints.actions):
        group = network.group(number)
        yield group.encoder[0], _Sides(inputs=_of_layout(hints.features))
        for index in range(shape.exchanges):
            read = group.exchange(index).read
            if read is not None:
                yield read, _Sides(inputs=_concat(_of_hidden(shape.width), binned))
        if group.belief is not None:
            yield group.belief, _Sides(outputs=_of_belief(shape, hints))
        if isinstance(group.neck, nn.Sequential):
            yield group.neck[0], _Sides(inputs=summary)
        head_inputs = None if shape.deep else summary
        if groups[number].continuous:
            yield group.head, _Sides(head_inputs, _PLANAR_SCORES, _PLANAR_SIGNS)
        else:
            yield group.head, _Sides(head_inputs, _of_layout(actions))


def _outer_layers(
    model: nn.Module, hints: TrainingHints, groups: Sequence[Group]
) -> Iterator[tuple[nn.Module, _Sides]]:
    """The layers whose inputs or outputs are not all hidden units."""
    networks = [module for module in model.modules() if isinstance(module, Hgrn)]
    for network in networks:
        yield from _outer_layers_of_hgrn(network, hints, groups)
    # The baseline and MRF's heads read the last network: the critic, if there is one.
    value_inputs = _concat(_of_summary(networks[-1], hints), _of_layout(hints.privileged))
    for module in model.modules():
        if isinstance(module, Baseline):
            yield module.body[0], _Sides(inputs=value_inputs)
            yield module.head, _Sides(outputs=_of_layout(SCALAR * len(hints.actions)))
        elif isinstance(module, FusionHeads):
            most = max(layout.size for layout in hints.actions)
            actions = _concat(*(_of_layout(layout + SCALAR * (most - layout.size)) for layout in hints.actions))
            yield module.body[0], _Sides(inputs=value_inputs)
            yield module.value_head, _Sides(outputs=_of_layout(SCALAR * module.value_head.out_features))
            yield module.head, _Sides(outputs=_of_matrix(actions, _of_layout(SCALAR * sum(module.channels))))


def _signs_in_orbits(permutations: Permutations, output_signs: NDArray[np.float64]) -> NDArray[np.float64]:
    """For each entry, the mean sign of the symmetries that send it to the first entry of its orbit."""
    signs = output_signs.repeat(permutations.shape[1] // output_signs.shape[1], axis=1)
    return np.asarray(np.mean(signs, axis=0, where=permutations == permutations.min(axis=0)))


class Symmetry:
    """Ties a model's weights now, and keeps them tied through each update."""

    def __init__(self, model: nn.Module, hints: TrainingHints, groups: Sequence[Group]) -> None:
        symmetries = len(_SYMMETRIES) if hints.mirrored else _ROTATIONS
        outer_layers = dict(_outer_layers(model, hints, groups))
        self._orbits: dict[Tensor, Tensor] = {}
        """For each entry of a tensor of weights, the first entry that it is tied to."""
        self._signs: dict[Tensor, Tensor] = {}
        """For the tensors that need it, each entry's sign beside that first one, or 0 if it is its own opposite."""
        for layer in model.modules():
            inputs, outputs, signs = outer_layers.get(layer, _Sides())
            for weights in layer.parameters(recurse=False):
                permutations = _of_hidden(len(weights)) if outputs is None else outputs
                if weights.dim() == 2:
                    permutations = _of_matrix(permutations, _of_hidden(weights.shape[1]) if inputs is None else inputs)
                permutations = permutations[:symmetries]
                self._orbits[weights] = torch.from_numpy(permutations.min(axis=0)).to(weights.device)
                if signs is not None:
                    self._signs[weights] = weights.new_tensor(_signs_in_orbits(permutations, signs[:symmetries]))
        self.tie_weights()

    @torch.no_grad()
    def tie_weights(self) -> None:
        for weights, orbit in self._orbits.items():
            weights.view(-1).copy_(self._signed(weights, weights.view(-1).index_select(0, orbit)))

    def tie_gradients(self) -> None:
        """Give each weight the summed gradient of all that are tied to it."""
        for weights, orbit in self._orbits.items():
            if weights.grad is not None:
                flat = self._signed(weights, weights.grad.reshape(-1))
                summed = torch.zeros_like(flat).index_add_(0, orbit, flat).index_select(0, orbit)
                weights.grad = self._signed(weights, summed).view_as(weights)

    def _signed(self, weights: Tensor, entries: Tensor) -> Tensor:
        return entries * self._signs[weights] if weights in self._signs else entries
