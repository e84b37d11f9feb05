"""Makes changes to the ONNX model of a stage."""

from collections.abc import Sequence
from graphlib import TopologicalSorter
from typing import Any

import numpy as np
import onnx
from onnx import NodeProto, helper, numpy_helper

from ..onboard.policy.manifest import Tensor
from ..onboard.policy.world_spec import Array

Input = str | float | Array
"""A tensor's name, or a constant. A plain number becomes float32."""


class GraphEditor:
    """Nodes may be added in any order. `finish` sorts them, and drops whatever no output needs."""

    def __init__(self, model: bytes, prefix: str) -> None:
        """The names of new tensors start with `prefix`."""
        self._model = onnx.load_from_string(model)
        self._graph = self._model.graph
        self._prefix = prefix
        self._names_made = 0
        self.nodes = list(self._graph.node)
        self.constants = {tensor.name: numpy_helper.to_array(tensor) for tensor in self._graph.initializer}

    @property
    def opset(self) -> int:
        return int(next(each.version for each in self._model.opset_import if not each.domain))

    def add(self, operator: str, *inputs: Input, output: str = "", domain: str = "", **attributes: Any) -> str:
        """Add a node, and return the name of its output. It replaces any node that gave this `output`."""
        output = output or self._new_name()
        self.nodes = [node for node in self.nodes if output not in node.output]
        names = [each if isinstance(each, str) else self._constant(each) for each in inputs]
        self.nodes.append(helper.make_node(operator, names, [output], domain=domain or None, **attributes))
        if domain and all(each.domain != domain for each in self._model.opset_import):
            self._model.opset_import.append(helper.make_opsetid(domain, 1))
        return output

    def slice(self, name: str, start: int, end: int, axis: int = -1) -> str:
        return self.add("Slice", name, np.array([start]), np.array([end]), np.array([axis]))

    def rename(self, old: str, new: str = "") -> str:
        """Rename a tensor in all the nodes, but not among the ports, and return its new name."""
        new = new or self._new_name()
        for node in self.nodes:
            for names in node.input, node.output:
                names[:] = [new if name == old else name for name in names]
        if old in self.constants:
            self.constants[new] = self.constants.pop(old)
        return new

    def set_ports(self, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> None:
        for ports, tensors in (self._graph.input, inputs), (self._graph.output, outputs):
            del ports[:]
            for tensor in tensors:
                element_type = helper.np_dtype_to_tensor_dtype(tensor.dtype)
                ports.append(helper.make_tensor_value_info(tensor.name, element_type, tensor.shape))

    def finish(self) -> bytes:
        nodes = self._needed_nodes()
        needed = {name for node in nodes for name in node.input} | {port.name for port in self._graph.output}
        constants = [numpy_helper.from_array(value, name) for name, value in self.constants.items() if name in needed]
        graph = helper.make_graph(nodes, self._graph.name, self._graph.input, self._graph.output, constants)
        model = helper.make_model(graph, ir_version=self._model.ir_version, opset_imports=self._model.opset_import)
        return bytes(model.SerializeToString())

    def _needed_nodes(self) -> list[NodeProto]:
        """Those that the outputs need, each after those that it reads."""
        producers = {name: number for number, node in enumerate(self.nodes) for name in node.output}
        sources: dict[int, list[int]] = {}
        waiting = [producers[port.name] for port in self._graph.output if port.name in producers]
        while waiting:
            number = waiting.pop()
            if number not in sources:
                sources[number] = [producers[name] for name in self.nodes[number].input if name and name in producers]
                waiting += sources[number]
        return [self.nodes[number] for number in TopologicalSorter(sources).static_order()]

    def _constant(self, value: float | Array) -> str:
        name = self._new_name()
        self.constants[name] = value if isinstance(value, np.ndarray) else np.array(value, np.float32)
        return name

    def _new_name(self) -> str:
        self._names_made += 1
        return f"{self._prefix}/{self._names_made}"
