"""One operation of the network, as both recordings show it, on its way to becoming a node."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

from torch import Tensor
from torch.utils._pytree import tree_leaves, tree_map_only

from .layout import RowLayout
from .nodes import Operand, Operation, TensorNode
from .refusal import CodePlace, NotExportable

if TYPE_CHECKING:
    from .analysis import Analysis

RECORDINGS = range(2)


@dataclass(frozen=True)
class Varying:
    """A plain number among the arguments that differs between the recordings, as a size does."""

    values: tuple[Any, ...]


@dataclass(frozen=True)
class Call:
    analysis: "Analysis"
    function: Any
    """An ATen operator."""
    args: tuple[Any, ...]
    """With a node in place of each tensor."""
    kwargs: dict[str, Any]
    place: CodePlace
    name: str
    """What the user knows the operation as."""
    output: int | None = None
    """Which result is meant, if the operator has several."""

    @property
    def nodes(self) -> list[TensorNode]:
        return [leaf for leaf in tree_leaves((self.args, self.kwargs)) if isinstance(leaf, TensorNode)]

    @property
    def varies(self) -> bool:
        return any(isinstance(leaf, Varying) for leaf in tree_leaves((self.args, self.kwargs)))

    @cached_property
    def samples(self) -> list[Tensor]:
        return [self.run(recording) for recording in RECORDINGS]

    def run(self, recording: int, value_of: Callable[[TensorNode], Tensor] | None = None) -> Any:
        """The result in one recording, or on other values of the nodes."""
        arguments = tree_map_only(
            TensorNode, value_of or (lambda node: node.samples[recording]), (self.args, self.kwargs)
        )
        args, kwargs = tree_map_only(Varying, lambda varying: varying.values[recording], arguments)
        result = self.function(*args, **kwargs)
        return result if self.output is None else result[self.output]

    def argument(self, name: str, default: Any = None) -> Any:
        """By its name in the operator's schema."""
        names = [argument.name for argument in self.function._schema.arguments]
        return (dict(zip(names, self.args, strict=False)) | self.kwargs).get(name, default)

    def apply(self, function: Any, *args: Any, **kwargs: Any) -> TensorNode:
        """The node of another operation, by which a rule spells this one out."""
        return self.analysis.node_for(Call(self.analysis, function, args, kwargs, self.place, self.name))

    def fields(self, layout: RowLayout, **known: bool) -> dict[str, Any]:
        """What every kind of node records about the operation that gave it. `known` overrules its arguments' flags."""
        if any(list(self.samples[each].shape) != layout.recorded_shape(each) for each in RECORDINGS):
            raise self.refuse("mixes up the rows of different agents or links, so no pilot has a row of its own.")
        return {
            "layout": layout,
            "samples": self.samples,
            "place": self.place,
            "operation": self.name,
            "sensed": any(node.sensed for node in self.nodes),
            "uniform": all(node.uniform for node in self.nodes),
            **known,
        }

    def operation(
        self,
        layout: RowLayout,
        axes: list[tuple[int, ...]] | None = None,
        local_call: tuple[Any, tuple[Any, ...]] | None = None,
    ) -> Operation:
        """A node that a pilot computes by running the operation on its own rows.

        `axes` says, for each node among the arguments, which of the result's axes its own become. By default they
        keep their order. `local_call` is a function and its arguments, for the pilot to run instead.
        """
        function, arguments = self.function, (self.args, self.kwargs)
        if local_call:
            function, arguments = local_call[0], (local_call[1], {})
        mappings = iter(axes or [tuple(range(len(node.layout.axes))) for node in self.nodes])
        arguments = tree_map_only(TensorNode, lambda node: Operand(node, next(mappings)), arguments)
        operands = [leaf for leaf in tree_leaves(arguments) if isinstance(leaf, Operand)]
        fields = self.fields(layout)
        return Operation(**fields, function=function, arguments=arguments, operands=operands, output=self.output)

    def refuse(self, reason: str) -> NotExportable:
        return NotExportable(self.place, f"`{self.name}` {reason}")
