"""Combines the heads' gradients by PCGrad where they meet."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torchjd.aggregation import PCGradWeighting

_WEIGHTING = PCGradWeighting()


def pcgrad_sum(losses: Tensor, shared: Sequence[Tensor], separate: Sequence[Tensor]) -> Tensor:
    """A loss with the value of `losses.sum()`. Its gradient is PCGrad's in `shared`, and the plain one in `separate`.

    All heads' gradients come from one batched backward pass.
    """
    tensors = [*shared, *separate]
    one_per_head = torch.eye(len(losses), device=losses.device)
    jacobians = torch.autograd.grad(losses, tensors, one_per_head, retain_graph=True, is_grads_batched=True)
    matrices = [jacobian.flatten(1).float() for jacobian in jacobians]
    of_shared = matrices[: len(shared)]
    of_separate = matrices[len(shared) :]
    weights = _WEIGHTING(torch.stack([matrix @ matrix.T for matrix in of_shared]).sum(0))
    gradients = [weights @ matrix for matrix in of_shared] + [matrix.sum(0) for matrix in of_separate]
    linear = torch.cat([tensor.flatten().float() for tensor in tensors]) @ torch.cat(gradients)
    return linear - linear.detach() + losses.sum().detach()
