"""The networks that a learner trains, and what their outputs mean under each loss."""

from collections.abc import Mapping
from typing import NamedTuple

import msgspec
import torch
from torch import Tensor, nn

from ...onboard.policy.world_spec import WorldSpec
from ...worlds.contract import TrainingHints
from ..fusion.heads import Fused, FusionHeads
from ..network.baseline import Baseline
from ..network.hgrn import NO_ACTION, Hgrn, Output
from ..network.routing import Router
from ..network.shape import Shape
from ..settings import Settings
from . import losses


class Verdict(NamedTuple):
    """What a model makes of some steps; each [steps, agents, ...]."""

    log_policy: Tensor
    q: Tensor
    value: Tensor
    outputs: dict[str, Output]
    fused: Fused | None = None
    """Under MRF, where `q` and `value` have a last axis of heads. `features` is what those share."""
    features: Tensor | None = None

    def only(self, rows: Tensor) -> "Verdict":
        """`rows` is true [steps, agents] for those to keep, which then lie along one axis."""
        outputs = {name: Output(*(part[rows] for part in output)) for name, output in self.outputs.items()}
        fused = self.fused and Fused(*(part[rows] for part in self.fused))
        return Verdict(self.log_policy[rows], self.q[rows], self.value[rows], outputs, fused, self.features)


class Model(nn.Module):
    """The `policy` network, which flies; a `critic` for the actor-critics; and, without replay, a baseline.

    With a baseline V, Q is V plus the network's advantages, and a stochastic policy's scores are logits.
    """

    def __init__(self, settings: Settings, spec: WorldSpec, aids: TrainingHints | None, shaping_terms: int = 0) -> None:
        super().__init__()
        self.objective = settings.objective
        self.central_critic = settings.central_critic
        shape = _shape(settings, spec, aids)
        self.networks: dict[str, Hgrn] = {"policy": Hgrn(shape)}
        if self.objective in ("sac", "mrf"):
            central = {"exchanges": 2, "spatial_width": 0} if settings.central_critic else {}
            self.networks["critic"] = Hgrn(msgspec.structs.replace(shape, **central))
        for name, network in self.networks.items():
            self.add_module(name, network)
            for group in range(len(spec.groups)):
                _initialise(network, group, aids)
        self.judge = list(self.networks)[-1]
        summary, privileged = self.networks[self.judge].member(0).summary_size, aids.privileged.size if aids else 0
        sizes = summary, privileged, settings.width, len(spec.groups)
        self.fusion = FusionHeads(*sizes, max(shape.outputs), shaping_terms + 2) if self.objective == "mrf" else None
        self.baseline = None if settings.replay or self.fusion else Baseline(*sizes)

    def temperature(self, alpha: float) -> float:
        """The policy is softmax(scores / temperature); 0 stands for the best score alone."""
        if self.objective == "greedy-q":
            return 0.0
        return alpha if self.objective == "soft-q" and self.baseline is None else 1.0

    def forward(self, seen: Mapping[str, Tensor], group: Tensor, posts: Mapping[str, Router], alpha: float) -> Verdict:
        """`seen` holds `sensed`, `privileged`, any `allowed`, and each network's GRU states under its name."""
        outputs = {name: net(seen["sensed"], seen[name], group, posts[name]) for name, net in self.networks.items()}
        if "allowed" in seen:
            outputs = {
                name: output._replace(scores=output.scores.where(seen["allowed"], NO_ACTION))
                for name, output in outputs.items()
            }
        q, log_policy = outputs[self.judge].scores, outputs["policy"].scores
        log_policy = (log_policy / (self.temperature(alpha) or 1e-6)).log_softmax(-1)
        if self.fusion:
            features = self.fusion.features(outputs[self.judge].summary, seen["privileged"])
            fused = self.fusion(features, group, log_policy, q > NO_ACTION, alpha)
            return Verdict(log_policy, fused.q, fused.value, outputs, fused, features)
        if self.objective == "sac":
            value = losses.actor_value(q, log_policy.detach(), alpha)
        elif self.objective == "greedy-q":
            value = q.amax(-1)
        elif self.baseline is None:
            value = losses.soft_value(q, alpha)
        else:
            q, value = alpha * log_policy, q.new_zeros(q.shape[:-1])
        if self.baseline is not None:
            baseline = self.baseline(outputs[self.judge].summary, seen["privileged"], group)
            q, value = q + (baseline - value).unsqueeze(-1), baseline
        return Verdict(log_policy, q, value, outputs)


def _shape(settings: Settings, spec: WorldSpec, aids: TrainingHints | None) -> Shape:
    return Shape(
        inputs=tuple(group.inputs for group in spec.groups),
        outputs=tuple(group.actions for group in spec.groups),
        width=settings.width,
        heads=settings.heads,
        head_width=settings.head_width,
        exchanges=settings.exchanges,
        gru=settings.gru,
        skip=settings.skip,
        deep=settings.deep,
        features=aids.features.size if aids else 0,
        spatial_width=settings.note if aids and settings.exchanges else 0,
        r_com=spec.r_com or 1,
        belief=aids.belief.size if aids and settings.belief else 0,
        hierarchy=settings.hierarchy,
    )


@torch.no_grad()
def _initialise(network: Hgrn, group: int, aids: TrainingHints | None) -> None:
    member = network.member(group)
    for layer in member.modules():
        if isinstance(layer, nn.Linear):
            nn.init.normal_(layer.weight, std=layer.in_features**-0.5)
            nn.init.zeros_(layer.bias)
    member.head.weight.mul_(0.01)
    if aids:
        member.first_map.copy_(torch.from_numpy(aids.feature_weights[group]))
        member.first_bias.copy_(torch.from_numpy(aids.feature_biases[group]))
