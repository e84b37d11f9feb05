"""Turns torch modules into stages: ONNX models that every back end can load."""

import io
import logging
import sys
import threading
import warnings
from collections.abc import Iterator, Mapping, MutableSequence, Sequence
from contextlib import ExitStack, contextmanager, redirect_stderr
from typing import NamedTuple, TextIO

import onnx
import onnx_ir as ir
import onnxscript.optimizer
import torch
from onnx_ir.passes.common import ClearMetadataAndDocStringPass, InlinePass, NameFixPass
from torch import Tensor, nn

from ..onboard.errors import CoveyError

OPSET = 17
"""With IR version 8, this loads on every JetPack 6 and 7."""
IR_VERSION = 8
TORCH_OPSET = 18
"""The lowest that torch's exporter writes. A stage keeps it only if one of its operators changed in that version."""
LARGEST_CONSTANT = 1 << 31
"""Whatever depends on the weights alone is folded, so that every product in the graph has its matrix at hand."""

FreeAxes = Mapping[str, Mapping[int, str]]
"""For a tensor's name, the symbol of each axis whose size may change."""


class TorchStage(NamedTuple):
    """`module(*inputs.values())` returns a tuple with one tensor for each of `outputs`."""

    module: nn.Module
    inputs: Mapping[str, Tensor]
    """An example of each. A free axis must have a size of 2 or more."""
    outputs: Sequence[str]
    axes: FreeAxes


def stages_to_onnx(stages: Sequence[TorchStage]) -> list[bytes]:
    """One model for each stage. They are traced together, since each call of the exporter has a fixed cost of 0.7 s."""
    models = []
    with _quietly(), torch.no_grad():
        traced = _trace(stages)
        first_input = 0
        first_output = 0
        for stage in stages:
            graph = traced.graph.clone()
            _keep_only(graph.outputs, first_output, len(stage.outputs))
            model = ir.Model(graph, ir_version=traced.ir_version)
            onnxscript.optimizer.remove_unused_nodes(model)
            _keep_only(graph.inputs, first_input, len(stage.inputs))
            models.append(_finish(model, stage))
            first_input += len(stage.inputs)
            first_output += len(stage.outputs)
    return models


class _SideBySide(nn.Module):
    """Runs each stage on its own inputs."""

    def __init__(self, stages: Sequence[TorchStage]) -> None:
        super().__init__()
        self.stages = nn.ModuleList(stage.module for stage in stages)

    def forward(self, inputs: list[list[Tensor]]) -> list[Tensor]:
        return [output for stage, given in zip(self.stages, inputs, strict=True) for output in stage(*given)]


def _trace(stages: Sequence[TorchStage]) -> ir.Model:
    # The examples are copied, because torch takes one tensor that is given twice for one input.
    examples = [[example.clone() for example in stage.inputs.values()] for stage in stages]
    free_axes = [
        [dict.fromkeys(stage.axes.get(name, ()), torch.export.Dim.DYNAMIC) for name in stage.inputs] for stage in stages
    ]
    try:
        program = torch.onnx.export(
            _SideBySide(stages),
            (examples,),
            dynamic_shapes=(free_axes,),
            opset_version=TORCH_OPSET,
            dynamo=True,
            optimize=False,
            verbose=False,
        )
    except torch.onnx.OnnxExporterError as error:
        cause = error.__cause__ or error
        first_line = str(cause).strip().partition("\n")[0]
        raise CoveyError(f"torch cannot export this network to ONNX. {type(cause).__name__}: {first_line}") from error
    assert program is not None
    InlinePass()(program.model)
    return program.model


def _keep_only(ports: MutableSequence[ir.Value], first: int, count: int) -> None:
    kept = list(ports)[first : first + count]
    ports.clear()
    ports.extend(kept)


def _finish(model: ir.Model, stage: TorchStage) -> bytes:
    """Optimise one stage's model, name its ports and their axes, and set its versions."""
    onnxscript.optimizer.optimize(model, input_size_limit=LARGEST_CONSTANT, output_size_limit=LARGEST_CONSTANT)
    # The ports are named only now, since a name is lost where one tensor is two outputs, or an input as well.
    for value, name in zip([*model.graph.inputs, *model.graph.outputs], [*stage.inputs, *stage.outputs], strict=True):
        value.name = name
    NameFixPass()(model)
    ClearMetadataAndDocStringPass()(model)  # the metadata holds this machine's paths, which would enter the policy's id
    if not any(_needs_torchs_opset(node) for node in model.graph.all_nodes()):
        model.opset_imports[""] = OPSET
    proto = ir.to_proto(model)
    proto.ir_version = IR_VERSION
    del proto.graph.value_info[:]
    for tensor in proto.graph.initializer:
        del tensor.metadata_props[:]
    for port in [*proto.graph.input, *proto.graph.output]:
        del port.metadata_props[:]
        for place, symbol in stage.axes.get(port.name, {}).items():
            port.type.tensor_type.shape.dim[place].dim_param = symbol
    return bytes(proto.SerializeToString())


def _needs_torchs_opset(node: ir.Node) -> bool:
    """ONNX's own version converter cannot tell: it refuses every Split."""
    if node.op_type == "Split":
        return "num_outputs" in node.attributes  # all that opset 18 added to it
    return bool(onnx.defs.get_schema(node.op_type, TORCH_OPSET).since_version > OPSET)


class _OtherThreadsOnly(io.StringIO):
    """In place of standard error. It drops what this thread prints, and lets a progress display through."""

    def __init__(self, target: TextIO) -> None:
        super().__init__()
        self._target = target
        self._muted_thread = threading.get_ident()

    def write(self, text: str) -> int:
        return len(text) if threading.get_ident() == self._muted_thread else self._target.write(text)


@contextmanager
def _quietly() -> Iterator[None]:
    """The exporter warns, logs and prints about its own workings."""
    with warnings.catch_warnings(), redirect_stderr(_OtherThreadsOnly(sys.stderr)), ExitStack() as stack:
        warnings.simplefilter("ignore")
        stack.callback(logging.disable, logging.root.manager.disable)
        logging.disable(logging.CRITICAL)
        yield
