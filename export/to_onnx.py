"""Turns a torch module into one stage: an ONNX model that every back end can load."""

import gc
import io
import logging
import sys
import threading
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, redirect_stderr
from typing import TextIO

import onnx
import onnx_ir as ir
import onnxscript.optimizer
import torch
from onnx_ir.passes.common import ClearMetadataAndDocStringPass, NameFixPass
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


def to_onnx(module: nn.Module, inputs: Mapping[str, Tensor], outputs: Sequence[str], axes: FreeAxes) -> bytes:
    """`module(*inputs.values())` returns one tensor for each of `outputs`.

    In the example `inputs`, a free axis must have a size of 2 or more.
    """
    with _quietly(), torch.no_grad():
        model = _trace(module, inputs, axes)
        onnxscript.optimizer.optimize(model, input_size_limit=LARGEST_CONSTANT, output_size_limit=LARGEST_CONSTANT)
    # The ports are named only now, since torch loses a name where one tensor is two outputs, or an input as well.
    for value, name in zip([*model.graph.inputs, *model.graph.outputs], [*inputs, *outputs], strict=True):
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
        for place, symbol in axes.get(port.name, {}).items():
            port.type.tensor_type.shape.dim[place].dim_param = symbol
    return bytes(proto.SerializeToString())


def _trace(module: nn.Module, inputs: Mapping[str, Tensor], axes: FreeAxes) -> ir.Model:
    examples = tuple(example.clone() for example in inputs.values())  # torch takes one tensor given twice for one input
    free_axes = torch.export.ShapesCollection()
    for name, example in zip(inputs, examples, strict=True):
        free_axes[example] = dict(axes.get(name, {}))
    try:
        program = torch.onnx.export(
            module,
            examples,
            dynamic_shapes=free_axes.dynamic_shapes(module, examples),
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
    return program.model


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
    """The exporter warns, logs and prints about its own workings. It is also faster with no garbage collection."""
    with warnings.catch_warnings(), redirect_stderr(_OtherThreadsOnly(sys.stderr)), ExitStack() as stack:
        warnings.simplefilter("ignore")
        stack.callback(logging.disable, logging.root.manager.disable)
        logging.disable(logging.CRITICAL)
        if gc.isenabled():
            stack.callback(gc.enable)
            gc.disable()
        yield
