"""Puts kernels in order, and calls them from the entry points that `layout` describes.

A batch takes its agents in tiles. Each kernel runs for every agent of a tile, except that a product with weights runs
once for all their rows. That reads the weights less often, and changes no result.
"""

from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple

from .cpu import Cpu
from .kernel import Kernel
from .layout import GROUPS, INCOMING, TILE_ROWS, EntryPoint
from .llvm_ir import FLOAT32, INT32, INT64, Function, Index, Pointer, Value, Variable
from .maths import smaller
from .memory import Frame, Weights, Workspace, bytes_in_lines
from .products import Product
from .sizes import coefficients, evaluate
from .tensors import Buffer, Step, Stored

_ADDRESS_BYTES = 8


class Module:
    """A whole policy's LLVM IR, and its weights."""

    def __init__(self, cpu: Cpu, for_batches: bool = False) -> None:
        self.cpu = cpu
        self.for_batches = for_batches
        self.weights = Weights()
        self._declarations: set[str] = set()
        self._kernel_names: dict[str, str] = {}
        """By their definitions, so that equal kernels share their code."""
        self._entry_points: list[str] = []

    def text(self) -> str:
        kernels = [f"define internal i32 @{name}{definition}" for definition, name in self._kernel_names.items()]
        return "\n".join([*sorted(self._declarations), *kernels, *self._entry_points])

    def add_kernel(self, kernel: Kernel) -> str:
        """Returns its name."""
        self._declarations |= kernel.declarations
        return self._kernel_names.setdefault(kernel.definition(), f"kernel{len(self._kernel_names)}")

    def add_entry_point(self, name: str, results: Sequence[Buffer], frame: Frame, incoming_bytes: int) -> EntryPoint:
        """Write the code that fills these buffers. Those that are no ports come first in the workspace.

        The frame must have all of its ports by now. `incoming_bytes` is for one slot.
        """
        writer = _EntryPointWriter(self, frame, results)
        definition = writer.for_a_batch(incoming_bytes) if self.for_batches else writer.for_one_agent()
        self._entry_points.append(f"define i32 @{name}{definition}")
        return EntryPoint(name, coefficients(writer.workspace.size_bytes))


class _Agent(NamedTuple):
    """Whom a kernel is called for."""

    number: Index
    place_in_tile: Index
    slots: Value
    incoming: Pointer
    groups: Pointer


class _EntryPointWriter:
    def __init__(self, module: Module, frame: Frame, results: Sequence[Buffer]) -> None:
        self.workspace = Workspace(TILE_ROWS if module.for_batches else 1)
        for buffer in results:
            if buffer.port is None:
                self.workspace.offset(buffer)
        self._module = module
        self._frame = frame
        self._first_copies: dict[Buffer, Buffer] = {}
        """For a buffer that spans a tile's copies of another, that other."""
        self._kernels = self._schedule(results)

        self._code = code = Function()
        self._faults = Variable(code.literal(0, INT32))
        self._most_slots = Value(code, "%slots", INT32).cast(INT64)
        self._first_agent = _Agent(0, 0, self._most_slots, Pointer(code, "%incoming"), Pointer(code, "%groups"))
        addresses = [(Pointer(code, "%memory") + number * _ADDRESS_BYTES).load_pointer() for number in range(3)]
        self._weights_start, self._frames_start, self._workspace_start = addresses

    def for_one_agent(self) -> str:
        for kernel in self._kernels:
            self._call(kernel, self._first_agent)
        return f"(ptr %memory, ptr %incoming, ptr %groups, i32 %slots) {self._code.body(self._faults.get())}"

    def for_a_batch(self, incoming_bytes: int) -> str:
        code = self._code
        agents = Value(code, "%agents", INT32).cast(INT64)
        for first in code.loop(0, agents, TILE_ROWS):
            assert isinstance(first, Value)
            for spans_tile, kernels in groupby(self._kernels, self._spans_tile):
                for number in [first] if spans_tile else code.loop(first, smaller(first + TILE_ROWS, agents)):
                    agent = self._agent_of_batch(number, number - first, incoming_bytes)
                    for kernel in kernels:
                        self._call(kernel, agent)
        parameters = "ptr %memory, ptr %incoming, ptr %groups, i32 %slots, ptr %first_slots, i32 %agents"
        return f"({parameters}) {code.body(self._faults.get())}"

    def _agent_of_batch(self, number: Index, place_in_tile: Index, incoming_bytes: int) -> _Agent:
        first_slots = Pointer(self._code, "%first_slots")
        start = first_slots.advance(number, INT64).load(INT64)
        stop = first_slots.advance(number + 1, INT64).load(INT64)
        incoming = self._first_agent.incoming + start * incoming_bytes
        return _Agent(number, place_in_tile, stop - start, incoming, self._first_agent.groups + start)

    def _schedule(self, results: Sequence[Buffer]) -> list[Kernel]:
        """Write the kernels that the results need. Each comes after those that fill the buffers which it reads."""
        ordered: list[Kernel] = []
        seen: set[Buffer] = set()
        pending: list[Buffer | Kernel] = [*reversed(results)]
        while pending:
            task = pending.pop()
            if isinstance(task, Kernel):
                ordered.append(task)
            elif task not in seen:
                seen.add(task)
                for step in reversed(task.steps):
                    kernel = Kernel(self._module.cpu)
                    self._for_whole_tile(step)(kernel)
                    pending.append(kernel)
                    pending += [self._first_copies.get(view.buffer, view.buffer) for view in reversed(kernel.views)]
        return ordered

    def _for_whole_tile(self, step: Step) -> Step:
        """A product of one row for each agent becomes one of a row for every agent. Other steps stay as they are."""
        if self._module.for_batches and isinstance(step, Product) and step.inputs.dtype == FLOAT32:
            inputs = self._across_tile(step.inputs)
            result = self._across_tile(step.result)
            if inputs is not None and result is not None:
                return Product(inputs, step.weights, result)
        return step

    def _across_tile(self, row: Stored) -> Stored | None:
        """All of a tile's copies of one row, if they lie a fixed distance apart."""
        buffer = row.buffer
        distance_bytes = bytes_in_lines(buffer) if buffer.port is None else self._frame.size_bytes
        is_fixed = all(isinstance(size, int) for size in (buffer.size, row.offset, *row.strides))
        if row.shape[0] != 1 or not is_fixed or buffer.port == INCOMING or buffer.content is not None:
            return None
        assert isinstance(distance_bytes, int)
        distance = distance_bytes // row.dtype.itemsize
        copies = Buffer(row.dtype, (TILE_ROWS - 1) * distance + buffer.size)
        self._first_copies[copies] = buffer
        return Stored(copies, (TILE_ROWS, row.shape[1]), (distance, row.strides[1]), row.offset)

    def _spans_tile(self, kernel: Kernel) -> bool:
        return any(view.buffer in self._first_copies for view in kernel.views)

    def _call(self, kernel: Kernel, agent: _Agent) -> None:
        arguments: list[Value | Pointer] = [agent.slots]
        for view in kernel.views:
            start = self._address(self._first_copies.get(view.buffer, view.buffer), agent)
            arguments.append(start.advance(evaluate(view.offset, agent.slots), view.dtype))
        call = f"call i32 @{self._module.add_kernel(kernel)}({', '.join(map(str, arguments))})"
        fault = self._code.emit(call, INT32)
        if kernel.can_fault:
            self._faults.set(self._faults.get() | fault)

    def _address(self, buffer: Buffer, agent: _Agent) -> Pointer:
        if buffer.port == INCOMING:
            return agent.incoming
        if buffer.port == GROUPS:
            return agent.groups
        if buffer.port is not None:
            frame_start = self._frames_start + agent.number * self._frame.size_bytes
            return frame_start + self._frame.ports[buffer.port].offset_bytes
        if buffer.content is not None and not buffer.steps:
            return self._weights_start + self._module.weights.offset(buffer)
        first_copy: Pointer = self._workspace_start + evaluate(self.workspace.offset(buffer), self._most_slots)
        if agent.place_in_tile == 0:
            return first_copy
        offset_bytes: Index = agent.place_in_tile * evaluate(bytes_in_lines(buffer), self._most_slots)
        return first_copy + offset_bytes
