"""The state value that the `fast` preset measures actions against. It is not exported, so it may see the true map."""

import torch
from torch import Tensor, nn

from .layers import concat


class Baseline(nn.Module):
    def __init__(self, summary_size: int, privileged_size: int, width: int, groups: int) -> None:
        super().__init__()
        self.body = nn.Sequential(nn.Linear(summary_size + privileged_size, width), nn.ReLU())
        self.head = nn.Linear(width, groups)

    def forward(self, summary: Tensor, privileged: Tensor, group: Tensor) -> Tensor:
        """summary and privileged [steps, agents, ...], group [agents] -> [steps, agents]."""
        hidden = self.body(concat(summary, privileged))
        with torch.autocast(hidden.device.type, enabled=False):
            values: Tensor = self.head(hidden.float())
        return values.take_along_dim(group.view(1, -1, 1), 2).squeeze(2)
