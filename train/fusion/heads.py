"""MRF's heads on HGRN's critic, for discrete actions: a Q for each reward, the auxiliary policies, and the weights."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from ..network.hgrn import NO_ACTION
from ..network.layers import concat


class Fused(NamedTuple):
    """Each [steps, agents, ...]. The last head is the output policy's, and the others are teachers."""

    q: Tensor  # [actions, heads]
    value: Tensor  # [heads]
    log_teachers: Tensor  # [actions, teachers]
    weights: Tensor  # [actions, teachers]


class FusionHeads(nn.Module):
    """Like the baseline, they never fly, so they may see the true map."""

    def __init__(self, summary: int, privileged: int, width: int, groups: int, actions: int, heads: int) -> None:
        super().__init__()
        self.heads, self.groups = heads, groups
        self.channels = [heads, heads - 1, heads - 1]
        self.body = nn.Sequential(nn.Linear(summary + privileged, width), nn.ReLU())
        self.value_head = nn.Linear(width, groups * heads)
        self.head = nn.Linear(width, groups * actions * sum(self.channels))
        nn.init.zeros_(self.head.weight)
        nn.init.zeros_(self.head.bias)

    def features(self, summary: Tensor, privileged: Tensor) -> Tensor:
        """All that the heads share."""
        hidden: Tensor = self.body(concat(summary, privileged))
        return hidden.float()

    def forward(self, features: Tensor, group: Tensor, log_policy: Tensor, allowed: Tensor, alpha: float) -> Fused:
        """Each Q is a value, plus advantages that average out under the output policy, as S3 has it."""

        def own_group(head: nn.Linear, features: Tensor = features) -> Tensor:
            with torch.autocast(features.device.type, enabled=False):
                every: Tensor = head(features).unflatten(-1, (self.groups, -1))
            return every[:, :, 0] if self.groups == 1 else every[:, torch.arange(len(group)), group]

        value, per_action = own_group(self.value_head), own_group(self.head).unflatten(-1, (-1, sum(self.channels)))
        advantages, logits, _ = per_action.split(self.channels, -1)
        # The weights' losses are relative, and so large at first that they would undo what the critics learn.
        weights = own_group(self.head, features.detach()).view_as(per_action).split(self.channels, -1)[-1]
        log_output = log_policy.detach()[..., None]
        centre = (log_output.exp() * (advantages - alpha * log_output)).sum(-2, keepdim=True)
        log_teachers = logits.where(allowed[..., None], NO_ACTION).log_softmax(-2)
        return Fused(value[..., None, :] + advantages - centre, value, log_teachers, weights + 1 / (self.heads - 1))
