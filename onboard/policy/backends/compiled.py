"""The default back end. It calls the machine code that `compiler` makes of a policy, as `compiler.layout` describes.

That code trusts its arguments, so every length is checked here before a call.
"""

import ctypes
import threading

import llvmlite
import numpy as np

from ...errors import CoveyError
from ..compiler.cache import aligned_bytes, cached_program
from ..compiler.layout import (
    ACTION,
    ALLOWED,
    KEY,
    PROBABILITIES,
    TICK,
    TILE_ROWS,
    EntryPoint,
    Fault,
    tensor_port,
)
from ..compiler.machine_code import LoadedCode
from ..manifest import Manifest
from ..policy_file import PolicyFile
from ..world_spec import Action, Array
from .contract import Arithmetic, bad_observation, bad_scores

READY_SLOTS = 16
"""A workspace starts with room for so many, unless that would be large, and doubles when it is outgrown."""
READY_BYTES = 16 << 20
MAX_WORKSPACE_BYTES = 4 << 30
MAX_SLOTS = 1 << 24
"""The code takes the count as a C int."""

_FLOAT32 = np.dtype(np.float32)
_FLOAT64 = np.dtype(np.float64)


class Compiled:
    name = "compiled"
    version = f"llvmlite {llvmlite.__version__}"

    def __init__(self, file: PolicyFile) -> None:
        """Raises NotCovered."""
        self.precision: Arithmetic = file.manifest.precision
        self._file = file
        self._for_one_agent = _LoadedProgram(file, for_batches=False)
        self._for_batches: _LoadedProgram | None = None
        self._lock = threading.Lock()

    def agent_runner(self, group: int, key: int) -> "_CompiledAgent":
        return _CompiledAgent(self._file.manifest, group, _Frames(self._for_one_agent, group, 1), key)

    def batch_runner(self, group: int, agents: int) -> "_CompiledBatch":
        with self._lock:
            self._for_batches = self._for_batches or _LoadedProgram(self._file, for_batches=True)
        return _CompiledBatch(self._file.manifest, group, _Frames(self._for_batches, group, agents))


class _LoadedProgram:
    def __init__(self, file: PolicyFile, for_batches: bool) -> None:
        program, self.weights = cached_program(file.manifest, file.stages, for_batches)
        self.groups = program.groups
        self.code = LoadedCode(program.machine_code, program.function_names)
        self.tile = TILE_ROWS if for_batches else 1


class _Frames:
    """The memory of so many agents of one group."""

    def __init__(self, program: _LoadedProgram, group: int, agents: int) -> None:
        self.program = program
        self.layout = program.groups[group]
        in_whole_tiles = agents + -agents % program.tile
        self.memory = aligned_bytes(in_whole_tiles * self.layout.frame_bytes).reshape(in_whole_tiles, -1)[:agents]

    def port(self, name: str) -> Array:
        """[agents, length]."""
        port = self.layout.ports[name]
        end = port.offset_bytes + port.length * np.dtype(port.type).itemsize
        return self.memory[:, port.offset_bytes : end].view(port.type)


class _Call:
    """An entry point, with a workspace of its own."""

    def __init__(self, frames: _Frames, entry: EntryPoint) -> None:
        self.function = frames.program.code.function(entry.name)
        self._frames = frames
        self._entry = entry
        self._allocate(READY_SLOTS if entry.workspace_bytes(READY_SLOTS) <= READY_BYTES else 1)

    def make_room(self, slots: int) -> None:
        if not 1 <= slots <= MAX_SLOTS or self._entry.workspace_bytes(slots) > MAX_WORKSPACE_BYTES:
            raise CoveyError(
                f"This policy cannot take {slots - 1:,} neighbours within {MAX_WORKSPACE_BYTES >> 30} GB of memory."
            )
        if slots > self.capacity:
            self._allocate(max(slots, min(2 * self.capacity, MAX_SLOTS)))

    def _allocate(self, slots: int) -> None:
        self.workspace = aligned_bytes(self._entry.workspace_bytes(slots))
        blocks = self._frames.program.weights, self._frames.memory, self.workspace
        self.memory = ctypes.byref((ctypes.c_void_p * 3)(*(block.ctypes.data for block in blocks)))
        self.capacity = slots


class _CompiledAgent:
    def __init__(self, manifest: Manifest, group: int, frames: _Frames, key: int) -> None:
        network = manifest.networks[group]
        spec = manifest.world.groups[group]
        self._stages = network.stages
        self._calls = [_Call(frames, entry) for entry in frames.layout.stages]
        self._decide = _Call(frames, frames.layout.decide)
        self._observation_bytes = spec.inputs * _FLOAT32.itemsize
        self._message_bytes = manifest.message_bytes
        self._results: list[memoryview] = [
            frames.port(tensor_port(stage.sends.name))[0].data for stage in network.stages
        ]
        self._states = [frames.port(tensor_port(state.name))[0] for state, _ in network.states]
        self._tick = frames.port(TICK)[0].data
        self._action = frames.port(ACTION)[0].data
        self._probabilities = frames.port(PROBABILITIES)[0].data
        self._is_one_number = not spec.has_vector_action
        self._allowed = frames.port(ALLOWED)[0]
        self._allowed[:] = True
        self._was_masked = False
        frames.port(KEY)[:] = key

    def observe(self, observation: Array) -> bytes:
        content = observation.tobytes()
        if len(content) != self._observation_bytes:
            raise _wrong_length("observation")
        call = self._calls[0]
        if fault := call.function(call.memory, content, None, 1):
            raise _error(fault, bad_observation())
        return self._results[0].tobytes()

    def receive(self, exchange: int, payloads: bytes, groups: bytes) -> bytes:
        slots = len(groups)
        if len(payloads) != slots * self._message_bytes[exchange] or exchange < 0:
            raise _wrong_length("messages")
        call = self._calls[exchange + 1]
        if not 0 < slots <= call.capacity:
            call.make_room(slots)
        if call.function(call.memory, payloads, groups, slots):
            raise _bad_index()
        return self._results[exchange + 1].tobytes()

    def decide(self, tick: int, allowed: Array | None) -> tuple[Array, Action, Array]:
        if allowed is not None or self._was_masked:
            self._was_masked = allowed is not None
            self._allowed[:] = True if allowed is None else allowed
        self._tick[0] = tick
        call = self._decide
        if call.function(call.memory, None, None, 1):
            raise bad_scores()
        scores = np.frombuffer(self._results[-1].tobytes(), _FLOAT32)
        action = self._action[0] if self._is_one_number else self._action.tolist()
        return scores, action, np.frombuffer(self._probabilities.tobytes(), _FLOAT64)

    def attention(self, exchange: int, slots: int) -> Array | None:
        reported = self._stages[exchange + 1].attention
        if reported is None:
            return None
        workspace = self._calls[exchange + 1].workspace
        return workspace.view(_FLOAT32)[: slots * reported.length].reshape(slots, -1)

    def get_state(self) -> bytes:
        return b"".join(self._states)

    def set_state(self, state: bytes) -> None:
        offset = 0
        for port in self._states:
            port[:] = np.frombuffer(state, "<f4", len(port), offset)
            offset += port.nbytes


class _CompiledBatch:
    """It does for each agent the very arithmetic that a pilot does, so the two agree to the bit."""

    def __init__(self, manifest: Manifest, group: int, frames: _Frames) -> None:
        spec = manifest.world.groups[group]
        self._calls = [_Call(frames, entry) for entry in frames.layout.stages]
        self._decide = _Call(frames, frames.layout.decide)
        self._results = [frames.port(tensor_port(stage.sends.name)) for stage in manifest.networks[group].stages]
        self._messages = [stage.sends for stage in manifest.networks[group].stages[:-1]]
        self._inputs = spec.inputs
        self._agents = len(frames.memory)
        self._keys, self._ticks, self._allowed = (frames.port(name) for name in (KEY, TICK, ALLOWED))
        self._actions = frames.port(ACTION) if spec.has_vector_action else frames.port(ACTION)[:, 0]

    def observe(self, observations: Array) -> Array:
        if observations.shape != (self._agents, self._inputs):
            raise _wrong_length("observations")
        if fault := self._run(self._calls[0], np.ascontiguousarray(observations, _FLOAT32)):
            raise _error(fault, bad_observation())
        return self._results[0]

    def receive(self, exchange: int, messages: Array, groups: Array, slots: Array) -> Array:
        sent = self._messages[exchange]
        call = self._calls[1:][exchange]
        slots = np.array(slots, np.int64)
        rows = int(slots.sum())
        shapes = slots.shape, messages.shape, groups.shape
        if slots.min() < 1 or shapes != ((self._agents,), (rows, sent.length), (rows,)):
            raise _wrong_length("messages")
        if self._run(call, np.ascontiguousarray(messages, sent.dtype), np.ascontiguousarray(groups, np.uint8), slots):
            raise _bad_index()
        return self._results[1:][exchange]

    def decide(self, keys: Array, ticks: Array, allowed: Array | None) -> Array:
        self._keys[:, 0] = keys
        self._ticks[:, 0] = ticks
        self._allowed[:] = True if allowed is None else allowed
        if self._run(self._decide):
            raise bad_scores()
        return self._actions.copy()

    def _run(
        self, call: _Call, incoming: Array | None = None, groups: Array | None = None, slots: Array | None = None
    ) -> int:
        first_slots = np.arange(self._agents + 1, dtype=np.int64)
        most_slots = 1
        if slots is not None:
            slots.cumsum(out=first_slots[1:])
            most_slots = int(slots.max())
        call.make_room(most_slots)
        arguments = _address(incoming), _address(groups), most_slots, _address(first_slots), self._agents
        return call.function(call.memory, *arguments)


def _address(array: Array | None) -> ctypes.c_void_p | None:
    return None if array is None else ctypes.c_void_p(array.ctypes.data)


def _error(fault: int, not_finite: CoveyError) -> CoveyError:
    return not_finite if fault & Fault.NOT_FINITE else _bad_index()


def _bad_index() -> CoveyError:
    return CoveyError("This policy used an index that is out of range, which it took from its inputs or a message.")


def _wrong_length(what: str) -> CoveyError:
    return CoveyError(f"The length of the {what} does not fit this policy.")
