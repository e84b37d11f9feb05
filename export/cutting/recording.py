"""Lists the tensor operations that one call of the user's module runs.

torch's own tracers would not do. Those that keep sizes symbolic fail on such common code as `len(x)`, and none says
in which layer an operation ran once its in-place writes have been removed.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

import torch
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

from .interface import Interface
from .refusal import CodePlace, NotExportable, batch_statistics, describe_error

aten = torch.ops.aten


@dataclass(frozen=True)
class Ref:
    """A tensor, by its place in `Recording.tensors`."""

    index: int


@dataclass(frozen=True)
class RecordedStep:
    function: Any
    """An ATen operator."""
    arguments: Any
    """(args, kwargs), with a Ref in place of each tensor."""
    results: list[Ref]
    place: CodePlace
    name: str
    """The torch function that the user called."""

    @property
    def repeatable_function(self) -> Any:
        """When the step is run again its arguments may lie otherwise in memory, where a view would fail."""
        return (
            aten.reshape.default if self.function in (aten.view.default, aten._unsafe_view.default) else self.function
        )

    @property
    def operands(self) -> list[Ref]:
        return [leaf for leaf in tree_leaves(self.arguments) if isinstance(leaf, Ref)]


@dataclass
class Recording:
    tensors: list[Tensor] = field(default_factory=list)
    steps: list[RecordedStep] = field(default_factory=list)
    inputs: list[Ref] = field(default_factory=list)
    constants: list[Ref] = field(default_factory=list)
    """The tensors that were there before the call, such as weights."""
    outputs: list[Ref] = field(default_factory=list)
    derived: set[Ref] = field(default_factory=set)
    """The inputs, and all that was computed from them."""
    conditions: list[int] = field(default_factory=list)
    """The places in `steps` at which Python was handed a tensor's value as a bool."""


def record(interface: Interface, inputs: Sequence[Tensor]) -> Recording:
    """Call the module. Whatever it raises is passed on."""
    recorder = _Recorder(inputs, interface.places.current)
    return recorder.finish(_call(interface, inputs, recorder))


def _call(interface: Interface, inputs: Sequence[Tensor], recorder: "_Recorder") -> list[Tensor]:
    with _plain_kernels(), _PythonWatch(recorder), recorder:
        return interface.call(*inputs)


def without_assertions(recording: Recording, interface: Interface, inputs: Sequence[Tensor]) -> Recording:
    """Leave out conditions such as `assert x.isfinite().all()`, which decide nothing but whether to raise."""
    assertions = {number for number in recording.conditions if _raises_if_negated(interface, inputs, number)}
    steps = [step for number, step in enumerate(recording.steps) if number not in assertions]
    return replace(recording, steps=steps, conditions=[])


def _raises_if_negated(interface: Interface, inputs: Sequence[Tensor], condition: int) -> bool:
    """The exception must come at once. A real branch might fail later on, only because its condition is false."""
    copies = [tensor.clone() for tensor in inputs]
    recorder = _Recorder(copies, CodePlace, negated_step=condition)
    try:
        _call(interface, copies, recorder)
    except (AssertionError, ValueError, RuntimeError):
        return recorder.steps_begun == condition + 1
    except Exception:  # the user's code can raise anything
        return False
    return False


def without_mutation(recording: Recording, inputs: Sequence[Tensor]) -> Recording:
    """The same call, with each write into a tensor or a view of it turned into an operation that gives a new tensor."""
    place = CodePlace()
    recorder = _Recorder(inputs, lambda: place)

    def replay(*given: Tensor) -> list[Tensor]:
        nonlocal place
        known = {ref: tensor.clone() for ref, tensor in zip(recording.inputs + recording.constants, given, strict=True)}
        for step in recording.steps:
            place = step.place
            recorder.name = step.name
            args, kwargs = tree_map_only(Ref, known.__getitem__, step.arguments)
            known.update(zip(step.results, _tensors_in(step.repeatable_function(*args, **kwargs)), strict=True))
        return [known[ref] for ref in recording.outputs]

    constants = [recording.tensors[ref.index].detach() for ref in recording.constants]
    try:
        with torch.no_grad(), recorder:
            outputs = torch.func.functionalize(replay)(*inputs, *constants)
    except RuntimeError as error:
        raise NotExportable(place, f"torch cannot follow an operation ({describe_error(error)}).") from error
    return recorder.finish(outputs)


_OPERATORS = {"__getitem__": "indexing", "__setitem__": "indexing", "__get__": "transpose"}


class _Recorder(TorchDispatchMode):
    def __init__(
        self, inputs: Sequence[Tensor], current_place: Callable[[], CodePlace], negated_step: int = -1
    ) -> None:
        """The module is told the opposite of the bool that the `negated_step` gives."""
        super().__init__()  # type: ignore[no-untyped-call]
        self.current_place = current_place
        self.name = ""
        """The torch function that is running."""
        self.steps_begun = 0
        self._negated_step = negated_step
        self._recording = Recording()
        self._refs: dict[int, Ref] = {}
        self._recording.inputs = [self._add(tensor) for tensor in inputs]
        self._recording.derived.update(self._recording.inputs)

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        number = self.steps_begun
        self.steps_begun += 1
        place = self.current_place()
        _refuse_training_mode(func, args, place, self.name)
        arguments = tree_map_only(Tensor, self._ref, (args, kwargs))
        if func is aten.lift_fresh.default:  # torch.tensor([...]), which the network may go on to write into
            func = aten.clone.default
        result = func(*args, **kwargs)
        step = RecordedStep(func, arguments, [self._add(tensor) for tensor in _tensors_in(result)], place, self.name)
        self._recording.steps.append(step)
        if not self._recording.derived.isdisjoint(step.operands):
            self._recording.derived.update(step.results)
        if isinstance(result, bool):
            self._recording.conditions.append(number)
        return not result if number == self._negated_step else result

    def is_constant(self, tensor: Tensor) -> bool:
        return self._refs.get(id(tensor)) not in self._recording.derived

    def finish(self, outputs: Sequence[Tensor]) -> Recording:
        self._recording.outputs = [self._ref(tensor) for tensor in outputs]
        return self._recording

    def _ref(self, tensor: Tensor) -> Ref:
        if id(tensor) not in self._refs:
            self._recording.constants.append(self._add(tensor))
        return self._refs[id(tensor)]

    def _add(self, tensor: Tensor) -> Ref:
        self._refs[id(tensor)] = Ref(len(self._recording.tensors))
        self._recording.tensors.append(tensor)
        return self._refs[id(tensor)]


class _PythonWatch(TorchFunctionMode):
    """Sees the calls that never reach an ATen operator, or that reach it in a form that cannot be followed."""

    def __init__(self, recorder: _Recorder) -> None:
        super().__init__()
        self._recorder = recorder

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        self._recorder.name = _OPERATORS.get(func.__name__, func.__name__.strip("_"))
        if func in (Tensor.tolist, Tensor.numpy, Tensor.__array__) and not self._recorder.is_constant(args[0]):
            raise NotExportable(
                self._recorder.current_place(),
                f"`{func.__name__}` takes values out of torch, where the export cannot follow them. "
                "Compute with torch operations throughout.",
            )
        if func is Tensor.fill_diagonal_ and args[0].dim() == 2:
            return args[0].masked_fill_(torch.eye(*args[0].shape, dtype=torch.bool), args[1])
        if func is torch.nn.functional.one_hot:
            return _one_hot(*args, **kwargs)
        return func(*args, **kwargs)


def _one_hot(tensor: Tensor, num_classes: int = -1) -> Tensor:
    """torch's own reads the largest index of all agents, even when it is told the number of classes."""
    classes = num_classes if num_classes >= 0 else int(tensor.max()) + 1
    return (tensor[..., None] == torch.arange(classes)).long()


def _refuse_training_mode(function: Any, args: Any, place: CodePlace, name: str) -> None:
    if function is aten.native_batch_norm.default and args[5] and args[3] is not None:
        raise batch_statistics(place)
    if torch.Tag.nondeterministic_seeded in function.tags:
        raise NotExportable(
            place,
            f"`{name}` draws random numbers, as dropout does while it is left on. Call "
            "network.eval() before the export, and give F.dropout training=self.training. To sample actions, return "
            'their logits and export with choice="sample".',
        )


@contextmanager
def _plain_kernels() -> Iterator[None]:
    """Have torch spell out LSTMs and attention, which it would otherwise run as single fused operations."""
    mkldnn_was_enabled = torch.backends.mkldnn.enabled
    torch.backends.mkldnn.enabled = False  # type: ignore[assignment]
    try:
        with sdpa_kernel(SDPBackend.MATH):
            yield
    finally:
        torch.backends.mkldnn.enabled = mkldnn_was_enabled


def _tensors_in(result: Any) -> list[Tensor]:
    return [leaf for leaf in tree_leaves(result) if isinstance(leaf, Tensor)]
