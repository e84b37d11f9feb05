"""The node that combines the values on an agent's incoming links, as a scatter does for the whole swarm."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce
from typing import Literal

import torch
from torch import Tensor

from .layout import OWN, Segment
from .nodes import Parts, Read, TensorNode

Reduction = Literal["sum", "mean", "prod", "amax", "amin", "overwrite"]

_COMBINE: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "sum": torch.add,
    "mean": torch.add,
    "overwrite": torch.add,
    "prod": torch.mul,
    "amax": torch.maximum,
    "amin": torch.minimum,
}


@dataclass(eq=False, kw_only=True, repr=False)
class Aggregation(TensorNode):
    initial: TensorNode
    """The tensor that is scattered into."""
    values: TensorNode
    segments: tuple[Segment, ...]
    dim: int
    reduction: Reduction
    """"overwrite" is only for lists that hold at most one link for each agent."""
    include_initial: bool

    def reads(self, parts: Parts) -> list[Read]:
        reads = [Read(self.initial, (OWN,))]
        for segment in self.segments:
            reads += [Read(self.values, (segment.part,)), *segment.conditions]
        return reads

    def compute(self, inputs: list[Tensor], parts: Parts, slots: Tensor) -> Tensor:
        given = iter(inputs)
        initial = next(given)
        partial_results = [initial] if self.include_initial else []
        count = torch.tensor(int(self.include_initial))
        for segment in self.segments:
            values = next(given)
            present = self._presence([next(given) for _ in segment.conditions], values)
            if segment.conditions:
                values = torch.where(present, values, self._neutral_value())
            partial_results.append(self._reduce(values) if segment.part.per_slot else values)
            count = count + present.long().sum()
        result = reduce(_COMBINE[self.reduction], partial_results)
        if self.reduction == "mean":
            result = result / count.clamp(min=1)
        return result if self.include_initial else torch.where(count > 0, result, initial)

    def _presence(self, conditions: list[Tensor], values: Tensor) -> Tensor:
        """Which of the rows of `values` are links of the list, in a shape that broadcasts over them."""
        shape = [1] * values.dim()
        shape[self.dim] = values.shape[self.dim]
        if not conditions:
            return torch.ones(shape, dtype=torch.bool)
        return reduce(torch.logical_and, [condition.reshape(shape) for condition in conditions])

    def _neutral_value(self) -> float:
        largest = math.inf if self.dtype.is_floating_point else torch.iinfo(torch.int32).max
        return {"prod": 1, "amax": -largest, "amin": largest}.get(self.reduction, 0)

    def _reduce(self, values: Tensor) -> Tensor:
        name = self.reduction if self.reduction in ("prod", "amax", "amin") else "sum"
        reduced: Tensor = getattr(values, name)(self.dim, keepdim=True)
        return reduced.to(self.dtype)
