"""Gathers kernels into the entry points that `layout` describes, and gives each buffer its place in memory."""

from collections.abc import Sequence

import numpy as np

from ..world_spec import Array
from .cpu import CACHE_LINE_BYTES, Cpu
from .kernel import Kernel
from .layout import BATCH, GROUPS, INCOMING, EntryPoint, Port
from .llvm_ir import INT32, INT64, Function, Index, Pointer, Value, Variable
from .sizes import Size, coefficients, evaluate, fixed, polynomial
from .tensors import Buffer, Stored

_ARGUMENTS = "ptr %memory, ptr %incoming, ptr %groups"
_ADDRESS_BYTES = 8


class Frame:
    """One group's ports."""

    def __init__(self) -> None:
        self.ports: dict[str, Port] = {}
        self.size_bytes = 0

    def add(self, buffer: Buffer) -> None:
        assert buffer.port is not None
        port = Port(self.size_bytes, fixed(buffer.size), buffer.dtype.name)
        known = self.ports.setdefault(buffer.port, port)
        if known is port:
            self.size_bytes += fixed(bytes_in_lines(buffer))
        elif (known.length, known.type) != (port.length, port.type):
            raise ValueError(f"{buffer.port} has two sizes or types")


class Module:
    """A whole policy's LLVM IR, and its weights."""

    def __init__(self, cpu: Cpu) -> None:
        self._cpu = cpu
        self._declarations: set[str] = set()
        self._kernel_names: dict[str, str] = {}
        """By their definitions, so that equal kernels share their code."""
        self._entry_points: list[str] = []
        self._weight_offsets: dict[Buffer, int] = {}
        self._weight_bytes = 0

    def text(self) -> str:
        kernels = [f"define internal i32 @{name}{definition}" for definition, name in self._kernel_names.items()]
        return "\n".join([*sorted(self._declarations), *kernels, *self._entry_points])

    def weights(self) -> Array:
        """As bytes, in the order in which they are first read."""
        block = np.zeros(self._weight_bytes, np.uint8)
        for buffer, offset in self._weight_offsets.items():
            assert buffer.content is not None
            block[offset : offset + buffer.content.nbytes] = buffer.content.view(np.uint8)
        return block

    def add_entry_point(self, name: str, results: Sequence[Buffer], frame: Frame, incoming_bytes: int) -> EntryPoint:
        """Write the code that fills these buffers. Those that are no ports come first in the workspace.

        The frame must have all of its ports by now. `incoming_bytes` is for one slot.
        """
        code = Function()
        places = _Places(code, frame)
        for buffer in results:
            self._address(places, buffer)
        faults = code.literal(0, INT32)
        for kernel in self._schedule(results):
            self._declarations |= kernel.declarations
            callee = self._kernel_names.setdefault(kernel.definition(), f"kernel{len(self._kernel_names)}")
            pointers = [self._view_address(places, view) for view in kernel.views]
            faults |= code.emit(f"call i32 @{callee}({', '.join(map(str, [places.slots, *pointers]))})", INT32)
        self._entry_points += [
            f"define internal i32 @{name}_agent({_ARGUMENTS}, i64 %slots, i64 %agent) noinline {code.body(faults)}",
            f"define i32 @{name}({_ARGUMENTS}, i32 %slots) {_one_agent(name)}",
            f"define i32 @{name}{BATCH}({_ARGUMENTS}, ptr %slots, i32 %agents) {_each_agent(name, incoming_bytes)}",
        ]
        return EntryPoint(name, coefficients(places.workspace_bytes))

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
                    kernel = Kernel(self._cpu)
                    step(kernel)
                    pending += [kernel, *(view.buffer for view in reversed(kernel.views))]
        return ordered

    def _view_address(self, places: "_Places", view: Stored) -> Pointer:
        return self._address(places, view.buffer).advance(evaluate(view.offset, places.slots), view.dtype)

    def _address(self, places: "_Places", buffer: Buffer) -> Pointer:
        if buffer.content is None or buffer.steps:
            return places.address(buffer)
        if buffer not in self._weight_offsets:
            self._weight_offsets[buffer] = self._weight_bytes
            self._weight_bytes += fixed(bytes_in_lines(buffer))
        return places.weights + self._weight_offsets[buffer]


class _Places:
    """Where one entry point finds its ports and its temporary buffers."""

    def __init__(self, code: Function, frame: Frame) -> None:
        memory = Pointer(code, "%memory")
        self.slots = Value(code, "%slots", INT64)
        self.weights = memory.load_pointer()
        self.workspace_bytes: Size = 0
        self._ports = frame.ports
        self._frame = (memory + _ADDRESS_BYTES).load_pointer() + Value(code, "%agent", INT64) * frame.size_bytes
        self._workspace = (memory + 2 * _ADDRESS_BYTES).load_pointer()
        self._arguments = {INCOMING: Pointer(code, "%incoming"), GROUPS: Pointer(code, "%groups")}
        self._temporaries: dict[Buffer, Pointer] = {}

    def address(self, buffer: Buffer) -> Pointer:
        if buffer.port in self._arguments:
            return self._arguments[buffer.port]
        if buffer.port is not None:
            return self._frame + self._ports[buffer.port].offset_bytes
        if buffer not in self._temporaries:
            self._temporaries[buffer] = self._workspace + evaluate(self.workspace_bytes, self.slots)
            self.workspace_bytes += bytes_in_lines(buffer)
        return self._temporaries[buffer]


def bytes_in_lines(buffer: Buffer) -> Size:
    """Enough whole cache lines for any number of slots. This never falls as the slots grow."""
    terms = coefficients(buffer.size * buffer.dtype.itemsize)
    return polynomial([-(-max(term, 0) // CACHE_LINE_BYTES) * CACHE_LINE_BYTES for term in terms])


def _one_agent(name: str) -> str:
    code = Function()
    slots = Value(code, "%slots", INT32).cast(INT64)
    return code.body(code.emit(f"call i32 @{name}_agent({_ARGUMENTS}, {slots}, i64 0)", INT32))


def _each_agent(name: str, incoming_bytes: int) -> str:
    code = Function()
    faults = Variable(code.literal(0, INT32))
    first_slot = Variable(code.literal(0, INT64))
    agent: Index
    for agent in code.loop(0, Value(code, "%agents", INT32).cast(INT64)):
        slots = Pointer(code, "%slots").advance(agent, INT64).load(INT64)
        incoming = Pointer(code, "%incoming") + first_slot.get() * incoming_bytes
        groups = Pointer(code, "%groups") + first_slot.get()
        fault = code.emit(f"call i32 @{name}_agent(ptr %memory, {incoming}, {groups}, {slots}, {agent})", INT32)
        faults.set(faults.get() | fault)
        first_slot.set(first_slot.get() + slots)
    return code.body(faults.get())
