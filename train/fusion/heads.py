"""MRF's heads on HGRN's critic, for discrete actions: a Q for each reward, the teachers, and their weights."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from ..learners import sac
from ..network.hgrn import NO_ACTION
from ..network.layers import concat


class FusionOutput(NamedTuple):
    """Each is [steps, agents, ...]. The last head is the output policy's, and the others are the teachers'."""

    q: Tensor  # [actions, heads]
    value: Tensor  # [heads]
    log_teachers: Tensor  # [actions, teachers]
    weights: Tensor  # [actions, teachers]


class FusionHeads(nn.Module):
    """Like the baseline, the heads are not exported, so they may see the true map."""

    def __init__(
        self, summary_size: int, privileged_size: int, width: int, groups: int, actions: int, heads: int
    ) -> None:
        super().__init__()
        self.groups = groups
        self.teachers = heads - 1
        self.channels = [heads, self.teachers, self.teachers]
        """For each action: the advantages, the teachers' logits, and the teachers' weights."""
        self.body = nn.Sequential(nn.Linear(summary_size + privileged_size, width), nn.ReLU())
        self.value_head = nn.Linear(width, groups * heads)
        self.head = nn.Linear(width, groups * actions * sum(self.channels))
        nn.init.zeros_(self.head.weight)
        nn.init.zeros_(self.head.bias)

    def features(self, summary: Tensor, privileged: Tensor) -> Tensor:
        """All that the heads share."""
        hidden: Tensor = self.body(concat(summary, privileged))
        return hidden.float()

    def forward(
        self, features: Tensor, group: Tensor, log_policy: Tensor, allowed: Tensor, alpha: float
    ) -> FusionOutput:
        """Each Q is a value, plus advantages that average out under the output policy, as S3 has it."""
        value = self._for_own_group(self.value_head, features, group)
        advantages, logits, _ = self._per_action(features, group)
        # The weights' losses are relative, and so large at first that they would undo what the critics learn.
        _, _, weights = self._per_action(features.detach(), group)
        centre = sac.state_value(log_policy.detach()[..., None], advantages, alpha, axis=-2)
        q = value[..., None, :] + advantages - centre[..., None, :]
        log_teachers = logits.where(allowed[..., None], NO_ACTION).log_softmax(-2)
        return FusionOutput(q, value, log_teachers, weights + 1 / self.teachers)

    def _per_action(self, features: Tensor, group: Tensor) -> tuple[Tensor, ...]:
        outputs = self._for_own_group(self.head, features, group)
        return tuple(outputs.unflatten(-1, (-1, sum(self.channels))).split(self.channels, -1))

    def _for_own_group(self, layer: nn.Linear, features: Tensor, group: Tensor) -> Tensor:
        """The layer has outputs for every group, and each agent takes those of its own."""
        with torch.autocast(features.device.type, enabled=False):
            outputs: Tensor = layer(features).unflatten(-1, (self.groups, -1))
        return outputs[:, :, 0] if self.groups == 1 else outputs[:, torch.arange(len(group)), group]
