"""Rebuilds the actor of a BenchMARL experiment as a module that `export_module` can cut.

BenchMARL's models are made for one number of agents and one graph. The module has their weights, takes any swarm, and
is compared with the experiment's own policy before it is used.
"""

import copy
from typing import Any

import torch
from benchmarl.environments import VmasClass  # type: ignore[import-untyped]
from benchmarl.experiment import Experiment  # type: ignore[import-untyped]
from benchmarl.models import Gnn, Gru, Lstm, Mlp, SequenceModel  # type: ignore[import-untyped]
from benchmarl.models.common import Model  # type: ignore[import-untyped]
from torch import Tensor, nn
from torchrl.envs.utils import ExplorationType, set_exploration_type  # type: ignore[import-untyped]

from ..onboard.errors import CoveyError

COMPARED_STEPS = 10
LARGEST_ACTION_GAP = 1e-4
OWN_MODULE = "Write the actor as a torch module, and give that to export_module."


class _Mlp(nn.Module):
    """Like the other blocks, it takes and returns a list of states, one for each of its `state_widths`."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.layers = model.mlp.get_stateful_net(copy=True)
        self.state_widths: list[int] = []

    def forward(self, hidden: Tensor, edge_index: Tensor, state: list[Tensor]) -> tuple[Tensor, list[Tensor]]:
        return self.layers(hidden), []


class _Recurrent(nn.Module):
    """Layers of GRU or LSTM cells, and then an MLP. An LSTM cell's two states lie side by side."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        is_lstm = isinstance(model, Lstm)
        trained = model.lstm.params["lstms"] if is_lstm else model.gru.params["grus"]
        self.cells = nn.ModuleList()
        for layer in range(model.n_layers):
            inputs = model.hidden_size if layer else model.input_features
            cell = (nn.LSTMCell if is_lstm else nn.GRUCell)(inputs, model.hidden_size, model.bias)
            cell.load_state_dict(dict(trained[str(layer)].items()))
            self.cells.append(cell)
        self.head = model.mlp.get_stateful_net(copy=True)
        self.state_widths = [model.hidden_size * (2 if is_lstm else 1)] * model.n_layers

    def forward(self, hidden: Tensor, edge_index: Tensor, state: list[Tensor]) -> tuple[Tensor, list[Tensor]]:
        next_state = []
        for cell, memory in zip(self.cells, state, strict=True):
            if isinstance(cell, nn.LSTMCell):
                hidden, cell_state = cell(hidden, memory.chunk(2, 1))
                next_state.append(torch.cat([hidden, cell_state], 1))
            else:
                hidden = cell(hidden, memory)
                next_state.append(hidden)
        return self.head(hidden), next_state


class _Gnn(nn.Module):
    def __init__(self, model: Any) -> None:
        super().__init__()
        if model.topology != "full":
            raise CoveyError(f'The GNN has the topology "{model.topology}", and only "full" is taken. {OWN_MODULE}')
        self.convolution = copy.deepcopy(model.gnns[0])
        self.self_links = model.self_loops
        self.state_widths: list[int] = []

    def forward(self, hidden: Tensor, edge_index: Tensor, state: list[Tensor]) -> tuple[Tensor, list[Tensor]]:
        if self.self_links:
            edge_index = torch.cat([edge_index, torch.arange(len(hidden)).expand(2, -1)], 1)
        return self.convolution(hidden, edge_index), []


_BLOCKS = {Mlp: _Mlp, Gru: _Recurrent, Lstm: _Recurrent, Gnn: _Gnn}


class BenchmarlActor(nn.Module):
    """Gives the action that BenchMARL takes when it evaluates, or with discrete actions each one's score."""

    low: Tensor
    high: Tensor

    def __init__(self, experiment: Any, group: str) -> None:
        super().__init__()
        members = experiment.group_policies[group].modules()
        models = [each for each in members if isinstance(each, Model) and not isinstance(each, SequenceModel)]
        for model in models:
            if type(model) not in _BLOCKS:
                raise CoveyError(f"The actor has a {type(model).__name__}, not Mlp, Gru, Lstm or Gnn. {OWN_MODULE}")
        blocks: list[Any] = [_BLOCKS[type(model)](model) for model in models]
        self.blocks = nn.ModuleList(blocks)
        self.state_widths = [block.state_widths for block in blocks]
        self.continuous = experiment.continuous_actions
        algorithm = experiment.algorithm
        self.squashes = getattr(algorithm, "use_tanh_normal", getattr(algorithm, "use_tanh_mapping", False))
        if self.continuous:
            space = experiment.action_spec[group, "action"].space
            self.register_buffer("low", space.low[0].clone())
            self.register_buffer("high", space.high[0].clone())

    def zero_state(self, agents: int) -> list[list[Tensor]]:
        return [[torch.zeros(agents, width) for width in widths] for widths in self.state_widths]

    def forward(self, observation: Tensor, edge_index: Tensor, state: Any) -> tuple[Tensor, list[list[Tensor]]]:
        hidden = observation
        next_state = []
        for block, its_state in zip(self.blocks, state, strict=True):
            hidden, its_next_state = block(hidden, edge_index, its_state)
            next_state.append(its_next_state)
        if not self.continuous:
            return hidden, next_state
        mean = hidden[:, : len(self.low)]
        return (self.low + (self.high - self.low) * (mean.tanh() + 1) / 2 if self.squashes else mean), next_state


def module_arguments(experiment: Any) -> dict[str, Any]:
    """The arguments of `export_module` for this experiment's policy."""
    group = _only_group(experiment)
    with torch.random.fork_rng([]), torch.no_grad():
        actor = BenchmarlActor(experiment, group).cpu().eval()
        with set_exploration_type(ExplorationType.DETERMINISTIC):
            episode = experiment.test_env.rollout(COMPARED_STEPS, experiment.policy, auto_cast_to_device=True)[0].cpu()
        observations = episode[group, "observation"]
        agents = observations.shape[1]
        edge_index = (~torch.eye(agents, dtype=torch.bool)).nonzero().T
        _compare(actor, observations, edge_index, episode[group, "action"])
    return {
        "network": actor,
        "example": (observations[-1], edge_index, actor.zero_state(agents)),
        "choice": "direct" if actor.continuous else "greedy",
        "world": f"vmas/{experiment.task.name.lower()}",
        "set": experiment.task.config | {"continuous_actions": actor.continuous},
    }


def _only_group(experiment: Any) -> str:
    """Refuses an experiment whose agents do not all run one network on VMAS's own observations."""
    if not isinstance(experiment, Experiment):
        raise CoveyError(f"The experiment is a {type(experiment).__name__}. Give a benchmarl.experiment.Experiment.")
    task = experiment.task
    if not isinstance(task, VmasClass):
        raise CoveyError(f"The experiment's task is a {type(task).__name__}, and not one of VMAS's. {OWN_MODULE}")
    if task.get_env_transforms(experiment.test_env):
        raise CoveyError(f"The experiment's task transforms its environment, which a pilot would not do. {OWN_MODULE}")
    groups = list(experiment.group_map)
    if len(groups) > 1:
        raise CoveyError(f"The experiment has a policy for each of the groups {groups}, and only one is taken.")
    if not experiment.config.share_policy_params:
        raise CoveyError("Each agent of the experiment has weights of its own. Train with share_policy_params=True.")
    if list(experiment.observation_spec[groups[0]].keys(True, True)) != ["observation"]:
        raise CoveyError(f"The experiment's observation is a dictionary, and not one vector. {OWN_MODULE}")
    return str(groups[0])


def _compare(actor: BenchmarlActor, observations: Tensor, edge_index: Tensor, actions: Tensor) -> None:
    """`observations` and `actions` are BenchMARL's [steps, agents, ...]."""
    state = actor.zero_state(observations.shape[1])
    for step, (observation, theirs) in enumerate(zip(observations, actions, strict=True)):
        output, state = actor(observation, edge_index, state)
        ours = output if actor.continuous else output.argmax(1)
        if ours.shape != theirs.shape or not (ours - theirs).abs().max() <= LARGEST_ACTION_GAP:
            raise CoveyError(
                f"At step {step}, the experiment's policy does not act as its models' weights alone would, so nothing "
                f"was written. {OWN_MODULE}"
            )
