"""How the user's module is called, as its example shows, for a swarm of any size."""

import copy
import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils._pytree import TreeSpec, tree_flatten, tree_leaves, tree_unflatten

from ...onboard.errors import CoveyError
from .places import Places
from .refusal import NotExportable, describe_error

EXAMPLE_FORM = "example=(observation, graph), or example=(observation, graph, state) for a network with a state"


@dataclass(frozen=True)
class AgentTensor:
    """The shape of a tensor that has a row for each agent, such as nn.GRU's state [layers, agents, width]."""

    before: tuple[int, ...]
    after: tuple[int, ...]

    @staticmethod
    def candidates(tensor: Tensor, agents: int) -> list["AgentTensor"]:
        """One for each dimension that may be the agents'."""
        shape = tuple(tensor.shape)
        return [AgentTensor(shape[:dim], shape[dim + 1 :]) for dim, size in enumerate(shape) if size == agents]

    @property
    def size(self) -> int:
        return int(np.prod(self.before + self.after))

    def shape(self, agents: int) -> tuple[int, ...]:
        return (*self.before, agents, *self.after)

    def from_rows(self, rows: Tensor) -> Tensor:
        unfolded = rows.reshape(len(rows), *self.before, *self.after)
        return unfolded.movedim(0, len(self.before)).clone(memory_format=torch.contiguous_format)

    def to_rows(self, tensor: Tensor, agents: int) -> Tensor:
        return tensor.reshape(self.shape(agents)).movedim(len(self.before), 0).reshape(agents, self.size)


@dataclass(frozen=True)
class GraphForm:
    is_matrix: bool
    dtype: torch.dtype
    self_links: bool
    reverse: bool = False
    """Whether the network takes each link from the receiver to the sender."""

    def tensor(self, hears: Tensor) -> Tensor:
        """`hears[i, j]` is true if agent i hears agent j. Its diagonal is ignored."""
        links = hears.clone().fill_diagonal_(self.self_links)
        if self.is_matrix:
            return (links.T if self.reverse else links).to(self.dtype).contiguous()
        return (links if self.reverse else links.T).nonzero().T.to(self.dtype).contiguous()


@dataclass(frozen=True)
class Interface:
    module: nn.Module
    """A copy of the user's."""
    places: Places
    example_rows: Tensor
    """The example's observations [agents, inputs]."""
    observation: AgentTensor
    graph: GraphForm
    state: tuple[AgentTensor, ...]
    state_structure: TreeSpec | None
    """How the state's tensors are nested, or None if the network takes no state."""

    @property
    def example_spread(self) -> Tensor:
        """Each input's standard deviation in the example, or 1 where all agents have the same value."""
        spread = self.example_rows.std(0, correction=0)
        return spread.where(spread > 0, 1)

    @property
    def state_size(self) -> int:
        return sum(tensor.size for tensor in self.state)

    def inputs(self, observations: Tensor, hears: Tensor, state: Tensor | None = None) -> list[Tensor]:
        """The observation, the graph and each tensor of the state, from one row for each agent."""
        if state is None:
            state = torch.zeros(len(observations), self.state_size)
        pieces = state.split([tensor.size for tensor in self.state], 1) if self.state else ()
        tensors = [tensor.from_rows(piece) for tensor, piece in zip(self.state, pieces, strict=True)]
        return [self.observation.from_rows(observations), self.graph.tensor(hears), *tensors]

    def call(self, observation: Tensor, graph: Tensor, *state: Tensor) -> list[Tensor]:
        """The output, then each tensor of the next state."""
        arguments = [observation, graph]
        if self.state_structure is not None:
            arguments.append(tree_unflatten(state, self.state_structure))
        with torch.no_grad():
            result = self.module(*arguments)
        return _read_result(result, len(state), has_state=self.state_structure is not None)

    def failure(self, error: Exception, swarm: str) -> NotExportable:
        """The refusal for an exception that the module raised when it was called for this swarm."""
        return NotExportable(
            self.places.of_error(error),
            f"the network fails for {swarm} ({describe_error(error)}). It must work for any number of agents and "
            "any graph, so nothing in it may be sized for, or cached from, one swarm.",
        )


def read_example(network: nn.Module, example: Sequence[Any], layers: Sequence[Callable[..., Any]]) -> Interface:
    """Checks the arguments of `export_module`. The user's own module is never called."""
    if not isinstance(example, tuple | list) or len(example) not in (2, 3):
        raise CoveyError(f"The example is {_kind(example)}. Give {EXAMPLE_FORM}.")
    module, copied_layers = _copy_module(network, layers)
    observation = _float_tensor(example[0], "The example's observation")
    if observation.dim() < 2 or not observation.numel() or not observation.isfinite().all():
        raise CoveyError(
            f"The example's observation is {_kind(observation)}. It must be [agents, inputs], with finite numbers."
        )
    agents = len(observation)
    graph = _read_graph(example[1], agents)
    leaves, structure = tree_flatten(example[2]) if len(example) == 3 else ([], None)
    state = [_float_tensor(leaf, "Each part of the example's state") for leaf in leaves]
    row_shape = AgentTensor((), tuple(observation.shape[1:]))
    choices = [AgentTensor.candidates(tensor, agents) for tensor in state]
    for tensor, candidates in zip(state, choices, strict=True):
        if not candidates or not tensor.numel():
            raise CoveyError(
                f"The example's state holds {_kind(tensor)}, which has no row for each of the {agents} agents. "
                "Pilots share no state, so give each agent its own."
            )
    places = Places(module, copied_layers)
    interfaces = [
        Interface(module, places, observation.flatten(1), row_shape, graph, shapes, structure)
        for shapes in itertools.product(*choices)
    ]
    return _working_interface(interfaces)


def _working_interface(interfaces: list[Interface]) -> Interface:
    """A state of [2, 2, 64] for two agents can be read in two ways, and a swarm of another size tells which."""
    if len(interfaces) == 1:
        return interfaces[0]
    example_rows = interfaces[0].example_rows
    observations = torch.cat([example_rows, example_rows, example_rows[:1]])
    hears = torch.ones(len(observations), len(observations), dtype=torch.bool)
    for interface in interfaces:
        inputs = interface.inputs(observations, hears)
        try:
            outputs = replace(interface, module=copy.deepcopy(interface.module)).call(*inputs)
        except Exception:  # the user's code can raise anything for a state of the wrong shape
            continue
        if [tensor.shape for tensor in outputs[1:]] == [tensor.shape for tensor in inputs[2:]]:
            return interface
    return interfaces[0]


def _copy_module(network: nn.Module, layers: Sequence[Callable[..., Any]]) -> tuple[nn.Module, list[Any]]:
    if not isinstance(network, nn.Module):
        raise CoveyError(f"The network is {_kind(network)}, but it must be a torch.nn.Module.")
    for name, tensor in itertools.chain(network.named_parameters(), network.named_buffers()):
        if nn.parameter.is_lazy(tensor):
            raise CoveyError(f"The network's `{name}` has no values yet. Load the trained weights before the export.")
        if tensor.is_floating_point() and tensor.dtype != torch.float32:
            raise CoveyError(f"The network's `{name}` is {tensor.dtype}, but pilots use float32. Call network.float().")
    members = set(network.modules())
    if not isinstance(layers, list | tuple | nn.ModuleList):
        raise CoveyError(f"`layers` is {_kind(layers)}. Give a list, as in layers=[network.attend].")
    for layer in layers:
        if not callable(layer) or (isinstance(layer, nn.Module) and layer not in members):
            raise CoveyError(
                f"`layers` holds {_kind(layer)}, which is not part of the network. Give the network's own modules "
                "or methods, as in layers=[network.attend]."
            )
    # deepcopy refuses a tensor that is still part of an autograd graph, such as attention weights kept for a plot.
    attributes = tree_leaves([vars(member) for member in members])
    detached = {id(each): each.detach().clone() for each in attributes if isinstance(each, Tensor) and not each.is_leaf}
    try:
        module, copied_layers = copy.deepcopy((network, list(layers)), detached)
    except Exception as error:  # an attribute of the user's can raise anything
        raise CoveyError(
            f"The export works on a copy of the network, and copy.deepcopy fails on it ({describe_error(error)}). "
            "Remove that attribute before the export."
        ) from error
    return module.cpu(), copied_layers


def _read_graph(graph: Any, agents: int) -> GraphForm:
    forms = f"Give PyG's edge_index [2, links] of integers, or a bool matrix [{agents}, {agents}]."
    if not isinstance(graph, Tensor) or graph.layout != torch.strided or graph.dim() != 2:
        raise CoveyError(f"The example's graph is {_kind(graph)}. {forms}")
    graph = graph.detach().cpu()
    if graph.dtype in (torch.int64, torch.int32) and len(graph) == 2:
        if graph.numel() and not 0 <= int(graph.min()) <= int(graph.max()) < agents:
            raise CoveyError(f"The example's edge_index names agents outside its observation's {agents} rows.")
        is_matrix = False
        self_linked = len(graph[0][graph[0] == graph[1]].unique())
    elif graph.shape == (agents, agents) and ((graph == 0) | (graph == 1)).all():
        is_matrix = True
        self_linked = int(graph.diagonal().sum())
    else:
        raise CoveyError(f"The example's graph is {_kind(graph)}. {forms} Compute any link weights in the network.")
    if self_linked not in (0, agents):
        raise CoveyError(
            f"In the example's graph {self_linked} of the {agents} agents are linked to themselves. The example shows "
            "whether the network expects self-links, so give one to every agent or to none."
        )
    return GraphForm(is_matrix, graph.dtype, self_links=self_linked > 0)


def _read_result(result: Any, state_tensors: int, has_state: bool) -> list[Tensor]:
    if not has_state:
        if not isinstance(result, Tensor):
            raise CoveyError(
                f"The network returns {_kind(result)}, but without a state it must return one tensor with a row for "
                f"each agent. Give {EXAMPLE_FORM}."
            )
        return [result]
    if not isinstance(result, tuple | list) or len(result) != 2 or not isinstance(result[0], Tensor):
        raise CoveyError(f"The network returns {_kind(result)}, but with a state it must return (output, state).")
    state = tree_leaves(result[1])
    if len(state) != state_tensors or not all(isinstance(tensor, Tensor) for tensor in state):
        raise CoveyError(
            f"The network takes a state of {state_tensors} tensors, but returns {_kind(result[1])} as the next. "
            "The two must have the same form."
        )
    return [result[0], *state]


def _float_tensor(value: Any, subject: str) -> Tensor:
    if not isinstance(value, Tensor) or value.dtype != torch.float32:
        cure = " A state starts at zero, so give zeros of its shape." if value is None else ""
        raise CoveyError(f"{subject} must be a float32 tensor, but is {_kind(value)}.{cure}")
    return value.detach().cpu()


def _kind(value: Any) -> str:
    if isinstance(value, Tensor):
        return f"a {value.dtype} tensor {list(value.shape)}"
    if isinstance(value, tuple | list):
        return f"a {type(value).__name__} of {len(value)}"
    return "None" if value is None else f"a {type(value).__name__}"
