"""The networks that a swarm's learner trains, and what their outputs mean under each objective."""

from collections.abc import Mapping
from typing import NamedTuple

import msgspec
import torch
from torch import Tensor, nn

from ...onboard.policy.world_spec import WorldSpec
from ...worlds.contract import TrainingHints
from ..fusion.heads import FusionHeads, FusionOutput
from ..network.baseline import Baseline
from ..network.hgrn import NO_ACTION, GroupNetwork, Hgrn, Output
from ..network.routing import Router
from ..network.shape import Shape
from ..settings import Settings
from . import losses
from .distributions import Categorical, VectorActions, network_outputs

CENTRAL_CRITIC_EXCHANGES = 2


class Prediction(NamedTuple):
    """What a model computes for some steps. Each tensor is [steps, agents, ...]."""

    policy: Categorical | VectorActions
    q: Tensor
    """Each action's Q. With vector actions, what `policy.q_of` makes it from."""
    value: Tensor
    outputs: dict[str, Output]
    """Each network's own outputs, by its name."""
    from_baseline: bool = False
    """The value is the baseline's, not one that follows from Q."""
    fusion: FusionOutput | None = None
    """Under MRF, where `q` and `value` have a last axis of heads."""
    fusion_features: Tensor | None = None
    """What MRF's heads share."""
    q_offset: Tensor | None = None
    """With vector actions, the term of Q that does not depend on the action."""

    def q_of(self, action: Tensor) -> Tensor:
        q = self.policy.q_of(self.q, action)
        return q if self.q_offset is None else q + self.q_offset

    def only(self, rows: Tensor) -> "Prediction":
        """`rows` [steps, agents] is true for those to keep, which then lie along one axis."""
        return self._replace(
            policy=self.policy.only(rows),
            q=self.q[rows],
            value=self.value[rows],
            outputs={name: Output(*(part[rows] for part in output)) for name, output in self.outputs.items()},
            fusion=None if self.fusion is None else FusionOutput(*(part[rows] for part in self.fusion)),
            q_offset=None if self.q_offset is None else self.q_offset[rows],
        )


class Model(nn.Module):
    """The `policy` network, which is exported; a `critic` for the actor-critics; and a baseline.

    With a baseline V, Q is V plus the network's advantages, and a stochastic policy's scores are logits. Only a
    discrete action that is learned from replay has none.
    """

    def __init__(
        self, settings: Settings, spec: WorldSpec, hints: TrainingHints | None, shaping_terms: int = 0
    ) -> None:
        super().__init__()
        self.objective = settings.objective
        self.central_critic = settings.network.central_critic
        self._groups = spec.groups
        self._has_vector_actions = spec.has_vector_actions
        shape = _policy_shape(settings, spec, hints)
        self.networks: dict[str, Hgrn] = {"policy": Hgrn(shape)}
        if self.objective in ("sac", "mrf"):
            self.networks["critic"] = Hgrn(_critic_shape(shape, self.central_critic))
        for name, network in self.networks.items():
            self.add_module(name, network)
            for group in range(len(spec.groups)):
                _initialise(network.group(group), group, hints)
        for number, described in enumerate(spec.groups):
            if described.continuous:
                self.networks["policy"].group(number).head.bias.data[described.actions :] = settings.learner.log_spread

        self.q_network = "critic" if "critic" in self.networks else "policy"
        """The name of the network whose scores give Q."""
        summary_size = self.networks[self.q_network].group(0).summary_size
        privileged_size = hints.privileged.size if hints else 0
        sizes = (summary_size, privileged_size, shape.width, len(spec.groups))
        self.fusion: FusionHeads | None = None
        self.baseline: Baseline | None = None
        if self.objective == "mrf":
            self.fusion = FusionHeads(*sizes, actions=max(shape.outputs), heads=shaping_terms + 2)
        elif self._has_vector_actions or not settings.replay.replay:
            self.baseline = Baseline(*sizes)

    def temperature(self, alpha: float) -> float:
        """The policy is softmax(scores / temperature); 0 stands for the best score alone."""
        if self.objective == "greedy-q":
            return 0.0
        return alpha if self.objective == "soft-q" and self.baseline is None else 1.0

    def forward(
        self, columns: Mapping[str, Tensor], group: Tensor, routers: Mapping[str, Router], alpha: float
    ) -> Prediction:
        """`columns` holds `inputs`, `privileged`, any `allowed`, and each network's GRU states under its name."""
        outputs = self._run_networks(columns, group, routers)
        if self._has_vector_actions:
            return self._predict_vector_actions(outputs, columns, group, alpha)
        q = outputs[self.q_network].scores
        summary = outputs[self.q_network].summary
        log_policy = (outputs["policy"].scores / (self.temperature(alpha) or 1e-6)).log_softmax(-1)
        policy = Categorical(log_policy, outputs["policy"].scores > NO_ACTION)
        if self.fusion:
            features = self.fusion.features(summary, columns["privileged"])
            fused = self.fusion(features, group, log_policy, q > NO_ACTION, alpha)
            return Prediction(policy, fused.q, fused.value, outputs, fusion=fused, fusion_features=features)

        if self.objective == "sac":
            value = policy.state_value(q, alpha)
        elif self.objective == "greedy-q":
            value = q.amax(-1)
        elif self.baseline is None:
            value = losses.soft_value(q, alpha)
        else:  # the scores are logits, so they give only the advantages
            q = alpha * log_policy
            value = q.new_zeros(q.shape[:-1])
        if self.baseline is None:
            return Prediction(policy, q, value, outputs)
        baseline = self.baseline(summary, columns["privileged"], group)
        return Prediction(policy, q + (baseline - value).unsqueeze(-1), baseline, outputs, from_baseline=True)

    def _predict_vector_actions(
        self, outputs: dict[str, Output], columns: Mapping[str, Tensor], group: Tensor, alpha: float
    ) -> Prediction:
        assert self.baseline
        policy = VectorActions(self._groups, outputs["policy"].scores, group, columns.get("allowed"))
        q = outputs[self.q_network].scores
        privileged = columns.get("privileged", q[..., :0])  # a replay buffer keeps none
        value = self.baseline(outputs[self.q_network].summary, privileged, group)
        q_offset = value - policy.state_value(q, alpha) if self.objective == "sac" else None
        return Prediction(policy, q, value, outputs, from_baseline=True, q_offset=q_offset)

    def _run_networks(
        self, columns: Mapping[str, Tensor], group: Tensor, routers: Mapping[str, Router]
    ) -> dict[str, Output]:
        outputs = {}
        for name, network in self.networks.items():
            inputs = columns["inputs"]
            if network.shape.normalised:  # hand-made features, in contrast, come ready from the world
                inputs = network.preprocess(inputs, group)
            output = network(inputs, columns[name], group, routers[name])
            if "allowed" in columns and not self._has_vector_actions:
                output = output._replace(scores=output.scores.where(columns["allowed"], NO_ACTION))
            outputs[name] = output
        return outputs


def _policy_shape(settings: Settings, spec: WorldSpec, hints: TrainingHints | None) -> Shape:
    network = settings.network
    return Shape(
        inputs=tuple(group.inputs for group in spec.groups),
        outputs=tuple(network_outputs(group) for group in spec.groups),
        width=network.width,
        heads=network.heads,
        head_width=network.head_width,
        exchanges=network.exchanges,
        gru=network.gru,
        skip=network.skip,
        deep=network.deep,
        features=hints.features.size if hints else 0,
        spatial_width=network.note if hints and network.exchanges else 0,
        r_com=(hints and hints.bin_reach) or spec.r_com or 1,
        belief=hints.belief.size if hints and settings.learner.belief else 0,
        hierarchy=network.hierarchy,
        normalised=network.normalise and not hints,
    )


def _critic_shape(policy: Shape, central: bool) -> Shape:
    return msgspec.structs.replace(policy, exchanges=CENTRAL_CRITIC_EXCHANGES, spatial_width=0) if central else policy


@torch.no_grad()
def _initialise(network: GroupNetwork, group: int, hints: TrainingHints | None) -> None:
    for layer in network.modules():
        if isinstance(layer, nn.Linear):
            nn.init.normal_(layer.weight, std=layer.in_features**-0.5)
            nn.init.zeros_(layer.bias)
    network.head.weight.mul_(0.01)
    if hints:
        network.feature_weights.copy_(torch.from_numpy(hints.feature_weights[group]))
        network.feature_bias.copy_(torch.from_numpy(hints.feature_biases[group]))
