"""Compiles a whole policy: for each group, an entry point for each stage and one that ends the tick."""

from collections.abc import Sequence

import numpy as np

from .. import manifest as roles
from ..manifest import MASKED, Manifest, Stage
from ..world_spec import Array
from .cpu import Cpu
from .decision import choose
from .graph import MALFORMED, trace
from .layout import ACTION, ALLOWED, GROUPS, INCOMING, KEY, PROBABILITIES, TICK, GroupLayout, Program, tensor_port
from .llvm_ir import BOOL, FLOAT32, INT64, UINT8, UINT64
from .machine_code import compile_module
from .memory import Frame
from .module import Module
from .not_covered import NotCovered
from .reductions import checked_finite
from .shaping import positions, reshape
from .sizes import SLOTS, Shape, Size
from .tensors import Buffer, Stored, Tensor, broadcast, constant, empty, where

MAX_FRAME_BYTES = 1 << 28
MOST_ACTION_PARTS = 256


def compile_policy(
    manifest: Manifest, models: Sequence[Sequence[bytes]], cpu: Cpu, for_batches: bool
) -> tuple[Program, Array]:
    """The program and its weights. `models` has each group's ONNX models. Raises NotCovered."""
    module = Module(cpu, for_batches)
    try:
        groups = [_GroupCompiler(manifest, group).write(module, stages) for group, stages in enumerate(models)]
    except MALFORMED as error:
        raise NotCovered(f"this policy's inputs and outputs ({error})") from error
    return Program(groups, compile_module(module.text(), cpu)), module.weights.as_bytes()


class _GroupCompiler:
    def __init__(self, manifest: Manifest, group: int) -> None:
        self._number = group
        self._group = manifest.world.groups[group]
        self._groups = len(manifest.world.groups)
        self._network = manifest.networks[group]
        self._incoming_bytes = [self._group.inputs * FLOAT32.itemsize, *manifest.message_bytes]
        self._frame = Frame()

    def write(self, module: Module, models: Sequence[bytes]) -> GroupLayout:
        by_stage = [
            self._stage_results(stage, model) for stage, model in zip(self._network.stages, models, strict=True)
        ]
        decision = self._decision_results()
        if self._frame.size_bytes > MAX_FRAME_BYTES:
            raise NotCovered(f"a policy that keeps more than {MAX_FRAME_BYTES >> 20} MB for each agent")
        stages = [
            module.add_entry_point(f"group{self._number}_stage{number}", results, self._frame, incoming_bytes)
            for number, (results, incoming_bytes) in enumerate(zip(by_stage, self._incoming_bytes, strict=True))
        ]
        decide = module.add_entry_point(f"group{self._number}_decide", decision, self._frame, 0)
        return GroupLayout(stages, decide, self._frame.ports, self._frame.size_bytes)

    def _stage_results(self, stage: Stage, model: bytes) -> list[Buffer]:
        inputs = {listed.name: self._input(listed) for listed in stage.reads}
        outputs = trace(model, inputs, [listed.name for listed in stage.writes])
        results = []
        if stage.attention:
            attention = empty(self._shape(stage.attention), FLOAT32)
            attention.assign(outputs[stage.attention.name])
            results.append(attention.buffer)
        for listed in *stage.keeps, stage.sends:
            port = self._port(tensor_port(listed.name), self._shape(listed), listed.dtype)
            port.assign(outputs[listed.name])
            results.append(port.buffer)
        if observation := stage.input(roles.OBSERVATION) or stage.input(roles.VALUES):
            results.append(checked_finite(inputs[observation.name]).buffer)
        return results

    def _input(self, listed: roles.Tensor) -> Tensor:
        """A sparse observation is given whole, since the product with it skips the zeros anyway."""
        shape = self._shape(listed)
        if listed.role in (roles.OBSERVATION, roles.VALUES, roles.HEARD):
            return empty(shape, listed.dtype, INCOMING)
        if listed.role == roles.ENTRIES:
            return reshape(positions((self._group.inputs,), 0), shape)
        if listed.role != roles.MASK:
            return self._port(tensor_port(listed.name), shape, listed.dtype)
        if self._groups == 1:
            return broadcast(constant(0, FLOAT32), shape)
        is_senders_group = empty((SLOTS, 1), UINT8, GROUPS).cast(INT64).equals(positions((self._groups,), 0))
        return reshape(where(is_senders_group, 0, constant(MASKED, FLOAT32)).stored(), shape)

    def _decision_results(self) -> list[Buffer]:
        if len(self._group.action_counts) > MOST_ACTION_PARTS:
            raise NotCovered(f"an action of more than {MOST_ACTION_PARTS} parts")
        scores = self._port(tensor_port(roles.SCORES), (self._network.stages[-1].sends.length,), FLOAT32)
        key = self._port(KEY, (), UINT64)
        tick = self._port(TICK, (), UINT64)
        allowed = self._port(ALLOWED, (self._group.actions,), BOOL)
        action, probabilities = choose(self._group, self._network, scores, key, tick, allowed)
        is_finite = checked_finite(scores)
        updates = {ACTION: action, PROBABILITIES: probabilities}
        for state, update in self._network.states:
            old, new = (self._port(tensor_port(listed.name), (listed.length,), FLOAT32) for listed in (state, update))
            updates[tensor_port(state.name)] = where(is_finite, new, old)
        results = [is_finite.buffer]
        for name, tensor in updates.items():
            port = self._port(name, tensor.shape, tensor.dtype)
            port.assign(tensor)
            results.append(port.buffer)
        return results

    def _port(self, name: str, shape: Shape, dtype: np.dtype[np.generic]) -> Stored:
        port = empty(shape, dtype, name)
        self._frame.add(port.buffer)
        return port

    def _shape(self, listed: roles.Tensor) -> Shape:
        free: dict[str, Size] = {roles.AGENTS: 1, roles.SLOTS: SLOTS, roles.GIVEN: self._group.inputs}
        return tuple(free[axis] if isinstance(axis, str) else axis for axis in listed.shape)
