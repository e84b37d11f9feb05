"""Refuses a network whose result depends on anything but its arguments, such as a hidden state or a clock."""

import pickle
import random
from collections import deque
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_leaves

from ...onboard.errors import CoveyError
from .interface import Interface
from .recording import Recording, Ref, record
from .refusal import CodePlace, NotExportable, describe_error

DEEPEST_ATTRIBUTE = 4
STATE_CURE = (
    "Pass whatever must last between ticks as the state: forward(observation, graph, state) -> (output, state)."
)


def check_repeatable(interface: Interface, inputs: list[Tensor]) -> None:
    """Call the module three times on the example. The first call may set things up; the others must be alike."""
    generators = _generator_states()
    first = _record_example(interface, inputs)
    attributes = _attributes(interface.module)
    versions = _versions(attributes)
    second = _record_example(interface, inputs)
    _check_no_leftovers(first, second, attributes)
    _check_attributes(attributes, versions, second, _attributes(interface.module))
    if _generator_states() != generators:
        raise NotExportable(
            CodePlace(),
            "the forward pass draws random numbers from Python or NumPy, which a pilot cannot repeat. To sample "
            'actions, return their logits and export with choice="sample".',
        )
    _check_same_steps(second, _record_example(interface, inputs))


def _record_example(interface: Interface, inputs: list[Tensor]) -> Recording:
    try:
        return record(interface, [tensor.clone() for tensor in inputs])
    except CoveyError:
        raise
    except Exception as error:  # the user's code can raise anything
        form = "observation, graph" if interface.state_structure is None else "observation, graph, state"
        raise CoveyError(
            f"network({form}) fails on the example, in {interface.places.of_error(error)} "
            f"({describe_error(error)}). Give an example that the network takes."
        ) from error


def _check_no_leftovers(earlier: Recording, later: Recording, attributes: dict[str, Any]) -> None:
    """No tensor that one call computed from its inputs may be read by the next."""
    leftovers = {_memory(earlier.tensors[ref.index]) for ref in earlier.derived} - {0}
    for ref in later.constants:
        tensor = later.tensors[ref.index]
        if _memory(tensor) in leftovers:
            names = [name for name, value in attributes.items() if value is tensor]
            holder = f"the attribute `{names[0]}`" if names else "a variable outside the network"
            cure = "Make the layer with cached=False." if "_cached" in holder else STATE_CURE
            raise NotExportable(_first_reader(later, ref), f"{holder} keeps a hidden state between calls. {cure}")


def _check_attributes(
    before: dict[str, Any], versions: dict[str, int], recording: Recording, after: dict[str, Any]
) -> None:
    """A tensor that is only written, such as attention weights kept for a plot, does no harm."""
    read = {id(recording.tensors[ref.index]) for ref in recording.constants}
    for name in sorted(before.keys() | after.keys()):
        old = before.get(name)
        new = after.get(name)
        if isinstance(old, Tensor):
            changed = id(old) in read and (new is not old or _versions({name: old})[name] != versions[name])
        else:
            changed = isinstance(new, Tensor) or old != new
        if changed:
            raise NotExportable(
                CodePlace(), f"the attribute `{name}` changes with each call, so it is a hidden state. {STATE_CURE}"
            )


def _check_same_steps(earlier: Recording, later: Recording) -> None:
    for before, after in zip(earlier.steps, later.steps, strict=False):
        same = before.function == after.function and repr(before.arguments) == repr(after.arguments)
        constants = [ref.index for ref in before.operands if ref in earlier.constants]
        if not same or not all(same_values(earlier.tensors[index], later.tensors[index]) for index in constants):
            raise NotExportable(
                after.place,
                f"`{after.name}` differs between two calls on the same arguments, so the "
                f"network reads a hidden state, a clock or random numbers. {STATE_CURE}",
            )


def same_values(first: Tensor, second: Tensor) -> bool:
    return first.shape == second.shape and bool(torch.isclose(first, second, 0, 0, equal_nan=True).all())


def _attributes(module: nn.Module) -> dict[str, Any]:
    """Each tensor, number and text that the network's modules hold, by its full name."""
    found: dict[str, Any] = {}
    for path, member in module.named_modules():
        own = vars(member) | dict(member.named_parameters(recurse=False)) | dict(member.named_buffers(recurse=False))
        for name, value in own.items():
            if name not in ("_parameters", "_buffers", "_modules"):
                found.update(_leaves(f"{path}.{name}".lstrip("."), value, DEEPEST_ATTRIBUTE))
    return found


def _leaves(name: str, value: Any, depth: int) -> Iterator[tuple[str, Any]]:
    if isinstance(value, Tensor):
        yield name, value
    elif isinstance(value, np.ndarray | np.generic):
        yield name, value.tobytes()
    elif isinstance(value, int | float | str | bytes | None | set):
        yield name, repr(value)
    elif isinstance(value, np.random.Generator | np.random.RandomState | random.Random):
        yield name, pickle.dumps(value)
    elif not depth or isinstance(value, nn.Module | type):
        return
    elif isinstance(value, list | tuple | deque | dict):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _leaves(f"{name}[{key!r}]", item, depth - 1)
    elif not type(value).__module__.startswith(("torch", "logging", "builtins")):
        for key, item in getattr(value, "__dict__", {}).items():
            yield from _leaves(f"{name}.{key}", item, depth - 1)


def _versions(attributes: dict[str, Any]) -> dict[str, int]:
    """A checksum of each tensor. torch's own version counter misses writes through `.data`."""
    tensors = {name: value for name, value in attributes.items() if isinstance(value, Tensor)}
    return {name: hash(tensor.detach().to_dense().numpy().tobytes()) for name, tensor in tensors.items()}


def _generator_states() -> bytes:
    return pickle.dumps((random.getstate(), np.random.get_state()))


def _memory(tensor: Tensor) -> int:
    return tensor.untyped_storage().data_ptr() if tensor.layout == torch.strided else 0


def _first_reader(recording: Recording, ref: Ref) -> CodePlace:
    return next((step.place for step in recording.steps if ref in tree_leaves(step.arguments)), CodePlace())
