"""Checks that a manifest makes sense and is true of its ONNX models, so that the back ends can rely on it."""

from collections.abc import Sequence

from ..errors import CoveyError
from .choice import score_count
from .manifest import (
    AGENTS,
    ATTENTION,
    ENTRIES,
    GIVEN,
    HEARD,
    MASK,
    MESSAGE,
    NEXT_STATE,
    OBSERVATION,
    SCORES,
    SLOTS,
    STATE,
    VALUES,
    Manifest,
    Network,
    Stage,
    Tensor,
)
from .onnx_ports import read_ports
from .world_spec import Group

MAX_NUMBERS = 1 << 24
"""In one tensor, for one agent and one slot."""
MESSAGE_TYPES = ("float32", "uint8")
KEPT_TYPES = ("float32", "float64", "int64", "int32", "uint8", "bool")
RESERVED_ROLES = (OBSERVATION, ENTRIES, VALUES, STATE, MESSAGE, HEARD, MASK, ATTENTION, SCORES)
"""No stage keeps a tensor under one of these."""


def check_manifest(manifest: Manifest, models: Sequence[Sequence[bytes]]) -> None:
    """`models` has each group's ONNX models. Raises CoveyError at the first fault."""
    groups = manifest.world.groups
    if not len(groups) == len(manifest.networks) == len(models):
        raise CoveyError(f"The world has {len(groups)} groups, but the policy has {len(manifest.networks)} networks.")
    for group, network, group_models in zip(groups, manifest.networks, models, strict=True):
        if not len(network.stages) == len(group_models) == manifest.exchanges + 1:
            raise CoveyError(f"The group {group.name} must have {manifest.exchanges + 1} stages, as the first has.")
        if group.continuous != (network.choice in ("continuous", "direct")):
            kind = "continuous" if group.continuous else "discrete"
            raise CoveyError(f"The choice {network.choice!r} does not suit the {kind} actions of {group.name}.")
        if not 1 <= group.inputs <= MAX_NUMBERS:
            raise CoveyError(f"The group {group.name} observes {group.inputs:,} numbers, not 1 to {MAX_NUMBERS:,}.")
        checker = _NetworkChecker(manifest, group, network)
        for number, model in enumerate(group_models):
            try:
                checker.check_stage(number)
                _check_against_model(network.stages[number], model)
            except CoveyError as error:
                raise CoveyError(f"In stage {number} of the group {group.name}, {error}") from None


class _NetworkChecker:
    """Goes through one group's stages in order. Each fault is worded to follow "In stage 2, "."""

    def __init__(self, manifest: Manifest, group: Group, network: Network) -> None:
        self._group = group
        self._network = network
        self._groups = len(manifest.world.groups)
        self._messages = [stage.sends for stage in manifest.networks[0].stages[:-1]]
        self._kept = {state.name: state for state, _ in network.states}
        """What the next stage may read, besides what the runtime gives it."""

    def check_stage(self, number: int) -> None:
        stage = self._network.stages[number]
        names = [tensor.name for tensor in stage.reads + stage.writes]
        for tensor in stage.reads + stage.writes:
            if names.count(tensor.name) > 1:
                raise CoveyError(f"two tensors have the name {tensor.name}.")
            self._check_axes(tensor)
        self._check_reads(stage, number)
        self._check_sends(stage.sends, number)
        if stage.attention is not None:
            self._check_attention(stage.attention, number)
        for tensor in stage.keeps:
            self._keep(tensor)

    def _check_axes(self, tensor: Tensor) -> None:
        """The free axes come first, so that each agent's and each slot's numbers lie together."""
        free: list[int | str] = []
        if self._network.batched and tensor.name != ENTRIES:
            free.append(AGENTS)
        if tensor.role in (HEARD, MASK, ATTENTION):
            free.append(SLOTS)
        if tensor.role in (ENTRIES, VALUES):
            free.append(GIVEN)
        axes = [axis for axis in tensor.shape if axis != 1]
        fixed = axes[len(free) :]
        if axes[: len(free)] != free or not all(isinstance(axis, int) and axis > 0 for axis in fixed):
            wanted = ", ".join(map(str, [*free, "fixed sizes above 0"]))
            raise CoveyError(f"{tensor} must have the axes [{wanted}].")
        if tensor.length > MAX_NUMBERS:
            raise CoveyError(f"{tensor} holds more than {MAX_NUMBERS:,} numbers.")

    def _check_reads(self, stage: Stage, number: int) -> None:
        given = self._given_by_runtime(stage, number)
        missing = given.keys() - {tensor.name for tensor in stage.reads}
        if missing:
            raise CoveyError(f"the input {min(missing)} is missing.")
        for tensor in stage.reads:
            source = given.get(tensor.name) or self._kept.get(tensor.name)
            if source is None:
                raise CoveyError(f"{tensor.name} is read, but neither the runtime nor an earlier stage gives it.")
            _expect(tensor, source)

    def _given_by_runtime(self, stage: Stage, number: int) -> dict[str, Tensor]:
        if number > 0:
            message = self._messages[number - 1]
            given = [Tensor(f"{HEARD}.{number - 1}", (message.length,), message.type)]
            if self._network.batched or stage.input(MASK):
                given.append(Tensor(f"{MASK}.{number - 1}", (self._groups,)))
        elif stage.input(ENTRIES):
            given = [Tensor(ENTRIES, (), "int64"), Tensor(VALUES, ())]
        else:
            given = [Tensor(OBSERVATION, (self._group.inputs,))]
        return {tensor.name: tensor for tensor in given}

    def _check_sends(self, tensor: Tensor, number: int) -> None:
        if number == len(self._messages):
            _expect(tensor, Tensor(SCORES, (score_count(self._group, self._network.choice),)))
            return
        if tensor.type not in MESSAGE_TYPES:
            raise CoveyError(f"{tensor} must be {' or '.join(MESSAGE_TYPES)}.")
        first_groups = self._messages[number]
        _expect(tensor, Tensor(f"{MESSAGE}.{number}", (first_groups.length,), first_groups.type))

    def _check_attention(self, tensor: Tensor, number: int) -> None:
        if number == 0:
            raise CoveyError(f"{tensor.name} is given before any exchange.")
        heads = max(1, tensor.length // self._groups)
        _expect(tensor, Tensor(f"{ATTENTION}.{number - 1}", (self._groups, heads)))

    def _keep(self, tensor: Tensor) -> None:
        if tensor.role in RESERVED_ROLES or tensor.name in self._kept:
            raise CoveyError(f"a tensor is kept as {tensor.name}, but that name is taken.")
        types = ("float32",) if tensor.role == NEXT_STATE else KEPT_TYPES
        if tensor.type not in types:
            raise CoveyError(f"{tensor} must be {' or '.join(types)}.")
        self._kept[tensor.name] = tensor


def _expect(tensor: Tensor, wanted: Tensor) -> None:
    """Shapes may differ, as long as they hold equally many numbers."""
    if (tensor.name, tensor.length, tensor.type) != (wanted.name, wanted.length, wanted.type):
        raise CoveyError(f"{tensor} must be {wanted.name}, with {wanted.length} numbers of type {wanted.type}.")


def _check_against_model(stage: Stage, model: bytes) -> None:
    try:
        ports = read_ports(model)
    except CoveyError:
        raise CoveyError("the model is not an ONNX model.") from None
    for kind, listed, found in ("inputs", stage.reads, ports.inputs), ("outputs", stage.writes, ports.outputs):
        listed_names = sorted(tensor.name for tensor in listed)
        found_names = sorted(port.name for port in found)
        if listed_names != found_names:
            raise CoveyError(f"the manifest lists the {kind} {listed_names}, but the model has {found_names}.")
        by_name = {port.name: port for port in found}
        for tensor in listed:
            if not _describes(tensor, by_name[tensor.name]):
                raise CoveyError(f"the manifest lists {tensor}, but the model has {by_name[tensor.name]}.")


def _describes(tensor: Tensor, port: Tensor) -> bool:
    """A model may leave a size open under a symbol of its own. The back end checks that size as the model runs."""
    if tensor.type != port.type or len(tensor.shape) != len(port.shape):
        return False
    return all(
        listed == found or (isinstance(found, str) and found not in (AGENTS, SLOTS, GIVEN))
        for listed, found in zip(tensor.shape, port.shape, strict=True)
    )
