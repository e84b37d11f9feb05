"""The tensors of a network, each of which knows how one pilot computes its part.

A pilot has a slot for itself and one for each neighbour that it heard. So where the network has a row for each link,
the pilot has a row for each slot. Where the network has a row for each agent, the pilot has its own row, or
again one for each slot. A node's `parts` say which is wanted of each of its axes.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.utils._pytree import tree_map_only

from .layout import OWN, SLOTS, RowLayout, RowPart
from .refusal import CodePlace, NotExportable, wrong_direction

Parts = tuple[RowPart, ...]


class Read(NamedTuple):
    node: "TensorNode"
    parts: Parts


@dataclass(eq=False, kw_only=True, repr=False)
class TensorNode:
    """Nodes have no generated repr: it would spell out every path back to the inputs, which doubles at each branch."""

    layout: RowLayout
    samples: Sequence[Tensor]
    """The whole tensor in each of the two recordings."""
    place: CodePlace = field(default_factory=CodePlace)
    operation: str = ""
    sensed: bool = False
    """Whether it depends on an observation, the state or an exchange, so that a neighbour must be told of it."""
    uniform: bool = False
    """Whether all rows are alike, as in `zeros(agents, 4)`. It then fits any axis of the same length."""
    numbering: bool = False
    """Whether its entries are agents' indices. A pilot uses slot numbers in their place."""
    when_unlinked: float | None = None
    """Its one value for two agents that have no link, if that is known."""

    @property
    def dtype(self) -> torch.dtype:
        return self.samples[0].dtype

    @property
    def per_agent(self) -> bool:
        axes = self.layout.axes
        return len(axes) == 1 and not axes[0].is_links

    def reads(self, parts: Parts) -> list[Read]:
        """What `compute` needs."""
        return []

    def compute(self, inputs: list[Tensor], parts: Parts, slots: Tensor) -> Tensor:
        """`slots` is [0, 1, ..., neighbours]."""
        raise NotImplementedError

    def local_shape(self, parts: Parts, slots: Tensor) -> list[int]:
        return self.layout.shape([slots.shape[0] if part.per_slot else 1 for part in parts])


class Input(TensorNode):
    """The observation, or one tensor of the state. A stage is given its value."""


class Constant(TensorNode):
    """A weight, or something that follows from the weights alone."""

    def compute(self, inputs: list[Tensor], parts: Parts, slots: Tensor) -> Tensor:
        return self.samples[0]


@dataclass(eq=False, kw_only=True, repr=False)
class Unknowable(TensorNode):
    """A tensor that no pilot can compute. The network is refused only if its output depends on one."""

    refusal: NotExportable
    counts_agents: bool = False
    """Whether it is the largest agent index, by which PyG works out a size."""


@dataclass(eq=False, kw_only=True, repr=False)
class Filled(TensorNode):
    value: float

    def compute(self, inputs: list[Tensor], parts: Parts, slots: Tensor) -> Tensor:
        return torch.full(self.local_shape(parts, slots), self.value, dtype=self.dtype)


class AgentIndices(TensorNode):
    """`torch.arange(agents)`."""

    def compute(self, inputs: list[Tensor], parts: Parts, slots: Tensor) -> Tensor:
        return slots.to(self.dtype) if parts[0].per_slot else torch.zeros(1, dtype=self.dtype)


@dataclass(eq=False, kw_only=True, repr=False)
class EdgeIndex(TensorNode):
    reverse: bool
    """Whether the receivers come first, as with PyG's flow="target_to_source"."""

    def compute(self, inputs: list[Tensor], parts: Parts, slots: Tensor) -> Tensor:
        receivers = torch.zeros_like(slots)
        return torch.stack([receivers, slots] if self.reverse else [slots, receivers]).to(self.dtype)


@dataclass(eq=False, kw_only=True, repr=False)
class Adjacency(TensorNode):
    reverse: bool
    """Whether a receiver has a column, where it usually has a row."""
    self_links: bool

    def compute(self, inputs: list[Tensor], parts: Parts, slots: Tensor) -> Tensor:
        if parts == (OWN, OWN):
            return torch.full((1, 1), self.self_links, dtype=self.dtype)
        linked = slots >= (0 if self.self_links else 1)
        return linked.to(self.dtype).reshape(self.local_shape(parts, slots))

    def is_read_backwards(self, parts: Parts) -> bool:
        """Whether these parts say who hears the agent, which a pilot does not know."""
        return parts == ((OWN, SLOTS) if self.reverse else (SLOTS, OWN))


SUMMED = -1
"""In `Operand.axes`: this axis is summed or otherwise reduced over the neighbours."""


@dataclass(frozen=True)
class Operand:
    """A node as the argument of an operation."""

    node: TensorNode
    axes: tuple[int, ...]
    """For each of the node's axes, which of the result's axes it becomes, or SUMMED."""


@dataclass(frozen=True)
class LocalShape:
    """Among an operation's arguments: the shape of the pilot's part of the result."""


@dataclass(eq=False, kw_only=True, repr=False)
class Operation(TensorNode):
    """A torch operation that gives the same for a pilot's rows as for the whole swarm's."""

    function: Any
    """An ATen operator, or a torch function."""
    arguments: Any
    """(args, kwargs), with an Operand in place of each tensor."""
    operands: list[Operand]
    output: int | None = None
    """Which result is meant, if the operation has several."""

    @property
    def aggregates(self) -> bool:
        return any(SUMMED in operand.axes for operand in self.operands)

    def reads(self, parts: Parts) -> list[Read]:
        return [
            Read(operand.node, tuple(SLOTS if axis == SUMMED else parts[axis] for axis in operand.axes))
            for operand in self.operands
        ]

    def compute(self, inputs: list[Tensor], parts: Parts, slots: Tensor) -> Tensor:
        given = iter(inputs)
        arguments = tree_map_only(Operand, lambda _: next(given), self.arguments)
        args, kwargs = tree_map_only(LocalShape, lambda _: self.local_shape(parts, slots), arguments)
        result = self.function(*args, **kwargs)
        tensor: Tensor = result if self.output is None else result[self.output]
        return tensor


@dataclass(eq=False, kw_only=True, repr=False)
class NeighbourSoftmax(Operation):
    """A softmax along one axis of a matrix of pairs, which must be the senders' axis."""

    axis: int

    def reads(self, parts: Parts) -> list[Read]:
        if not parts[self.axis].per_slot:
            raise wrong_direction(self.place, self.operation)
        return super().reads(parts)


@dataclass(eq=False, kw_only=True, repr=False)
class Selection(TensorNode):
    """Rows that a pilot takes from other nodes: the ends of links, a list's segments, or links that pass a filter."""

    sources: dict[RowPart, Read]
    """For each segment of the links."""

    def reads(self, parts: Parts) -> list[Read]:
        return [self.sources[parts[0]]]

    def compute(self, inputs: list[Tensor], parts: Parts, slots: Tensor) -> Tensor:
        source_parts = self.sources[parts[0]].parts
        if any(part.per_slot for part in source_parts) == parts[0].per_slot:
            return inputs[0].reshape(self.local_shape(parts, slots))
        return inputs[0].reshape(self.layout.shape([1])).expand(self.local_shape(parts, slots))


def constant(value: Tensor) -> Constant:
    return Constant(layout=RowLayout.fixed(value.shape), samples=[value, value], uniform=True)


def compute_unsensed(read: Read, slots: Tensor) -> Tensor:
    """A node that follows from the links and the weights alone."""
    inputs = [compute_unsensed(each, slots) for each in read.node.reads(read.parts)]
    return read.node.compute(inputs, read.parts, slots)
