"""Writes each stage of a plan as an ONNX model for one agent."""

import re
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from ...onboard.errors import CoveyError
from ..to_onnx import TorchStage, stages_to_onnx
from .cut import Cut
from .layout import OWN, SLOTS
from .nodes import Read, TensorNode
from .refusal import CodePlace, NotExportable

EXAMPLE_SLOTS = 3


def onnx_models(cut: Cut) -> list[bytes]:
    try:
        return stages_to_onnx([ModuleStage(cut, number).for_exporter() for number in range(len(cut.stages))])
    except CoveyError as error:
        raise _without_onnx_form(cut, error) from error


class ModuleStage(nn.Module):
    """Its tensors have the names that a policy file gives their roles; docs/formats.md lists them."""

    def __init__(self, cut: Cut, number: int) -> None:
        super().__init__()
        self._analysis = cut.analysis
        self._plan = cut.stages[number]
        self._number = number
        self._is_last = number == len(cut.stages) - 1
        kept = [node for plan in cut.stages for node in plan.keeps]
        self._kept_names = {node: f"kept.{index}" for index, node in enumerate(kept)}

    def example_inputs(self) -> dict[str, Tensor]:
        if self._number:
            inputs = {f"heard.{self._number - 1}": torch.zeros(EXAMPLE_SLOTS, self._plan.message_length)}
        else:
            inputs = {"observation": torch.zeros(self._analysis.observation.layout.row_size)}
            if self._analysis.state:
                inputs["state"] = torch.zeros(sum(node.layout.row_size for node in self._analysis.state))
        for node in self._plan.takes:
            inputs[self._kept_names[node]] = torch.zeros(node.layout.shape([1]), dtype=_kept_type(node))
        return inputs

    def output_names(self) -> list[str]:
        if not self._is_last:
            return [f"message.{self._number}", *(self._kept_names[node] for node in self._plan.keeps)]
        return ["scores", "next_state"] if self._analysis.state else ["scores"]

    def forward(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        if self._number:
            heard, *taken = inputs
            slots = torch.arange(heard.shape[0])
            known = _unpack(heard, self._plan.hears, per_slot=True)
            for node, value in zip(self._plan.takes, taken, strict=True):
                known[Read(node, (OWN,))] = _as_type(value, node.dtype)
        else:
            slots = torch.arange(1)
            known = _unpack(inputs[0][None], [self._analysis.observation], per_slot=False)
            if self._analysis.state:
                known |= _unpack(inputs[1][None], self._analysis.state, per_slot=False)
        for read in self._plan.computes:
            sources = [known[source] for source in read.node.reads(read.parts)]
            known[read] = read.node.compute(sources, read.parts, slots)
        results = [known[Read(node, (OWN,))] for node in self._plan.results]
        if self._is_last:
            return (_pack(results[:1]), _pack(results[1:])) if self._analysis.state else (_pack(results),)
        kept = [known[Read(node, (OWN,))].to(_kept_type(node), copy=True) for node in self._plan.keeps]
        return _pack(results), *kept

    def for_exporter(self) -> TorchStage:
        axes = {f"heard.{self._number - 1}": {0: "slots"}} if self._number else {}
        return TorchStage(self.eval(), self.example_inputs(), self.output_names(), axes)


def _without_onnx_form(cut: Cut, error: CoveyError) -> NotExportable:
    """Name the operation, if torch's exporter does."""
    failed = re.findall(r"target=torch\.ops\.\w+\.(\w+)", str(error))
    for node in cut.nodes:
        operator = getattr(getattr(node, "function", None), "overloadpacket", None)
        if operator and operator.__name__ in failed:
            return NotExportable(node.place, f"`{node.operation}` has no form in ONNX, which a policy file holds.")
    return NotExportable(CodePlace(), f"a stage has no form in ONNX, which a policy file holds. {error}")


def _pack(tensors: list[Tensor]) -> Tensor:
    """One agent's values, side by side."""
    if not tensors:
        return torch.zeros(1)
    return torch.cat([_as_type(tensor.reshape(-1), torch.float32) for tensor in tensors])


def _unpack(rows: Tensor, nodes: Sequence[TensorNode], per_slot: bool) -> dict[Read, Tensor]:
    """The inverse of `_pack`, for the rows [rows, length] of several agents at once."""
    values = {}
    start = 0
    for node in nodes:
        end = start + node.layout.row_size
        value = node.layout.from_rows(rows[:, start:end] if len(nodes) > 1 else rows)
        values[Read(node, (SLOTS if per_slot else OWN,))] = _as_type(value, node.dtype)
        start = end
    return values


def _kept_type(node: TensorNode) -> torch.dtype:
    """A policy file keeps float32, int64 and bool between stages."""
    if node.dtype.is_floating_point:
        return torch.float32
    return torch.bool if node.dtype == torch.bool else torch.int64


def _as_type(tensor: Tensor, dtype: torch.dtype) -> Tensor:
    """`Tensor.to` would leave an operation in the exported graph even where it changes nothing."""
    return tensor if tensor.dtype == dtype else tensor.to(dtype)
