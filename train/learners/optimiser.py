"""Turns a loss into one step of a model's weights."""

from contextlib import nullcontext

import torch
from torch import Tensor, nn

from ...onboard.errors import CoveyError
from ..network.precision import WithoutBf16, has_bf16
from ..network.symmetry import Symmetry
from ..settings import Settings


class Diverged(CoveyError):
    """A loss, a gradient or the weights are no longer finite."""


class Optimiser:
    """Adam, or Muon for the hidden matrices and Adam for the rest."""

    def __init__(self, model: nn.Module, settings: Settings, symmetry: Symmetry | None = None) -> None:
        self._weights = list(model.parameters())
        self._symmetry = symmetry
        self._clip = settings.optimiser.clip
        in_bf16 = settings.run.precision == "auto" and has_bf16(self._weights[0].device)
        self._precision = nullcontext if in_bf16 else WithoutBf16
        for_muon: list[Tensor] = []
        for_adam: list[Tensor] = []
        for name, weights in model.named_parameters():
            if settings.optimiser.optimizer == "muon" and weights.dim() == 2 and not name.endswith("head.weight"):
                for_muon.append(weights)
            else:
                for_adam.append(weights)
        self._optimisers: list[torch.optim.Optimizer] = [torch.optim.Adam(for_adam, fused=True)]
        if for_muon:
            muon = torch.optim.Muon(for_muon, weight_decay=0.1, momentum=0.9, adjust_lr_fn="match_rms_adamw")
            self._optimisers.append(muon)

    def step(self, loss: Tensor, learning_rate: float) -> None:
        """Raises Diverged, with the weights untouched, if the loss or its gradient is not finite."""
        for weights in self._weights:
            weights.grad = None
        loss.backward()
        if self._symmetry:
            self._symmetry.tie_gradients()
        norm = torch.cat([weights.grad.flatten() for weights in self._weights if weights.grad is not None]).norm()
        if not (loss + norm).isfinite():
            raise Diverged(f"The loss became {loss.item()}, with a gradient of {norm.item()}")
        if 0 < self._clip < norm:
            nn.utils.clip_grads_with_norm_(self._weights, self._clip, norm)
        for optimiser in self._optimisers:
            optimiser.param_groups[0]["lr"] = learning_rate
            with self._precision():
                optimiser.step()
        if self._symmetry:
            self._symmetry.tie_weights()  # Muon's rounding would let them drift apart

    def tensors(self) -> dict[str, Tensor]:
        """The optimisers' moments, for a checkpoint."""
        return {
            f"{optimiser_index}.{weights_index}.{name}": moment
            for optimiser_index, optimiser in enumerate(self._optimisers)
            for weights_index, moments in optimiser.state_dict()["state"].items()
            for name, moment in moments.items()
        }

    def restore(self, tensors: dict[str, Tensor]) -> None:
        states = [optimiser.state_dict() for optimiser in self._optimisers]
        for key, moment in tensors.items():
            optimiser_index, weights_index, name = key.split(".")
            states[int(optimiser_index)]["state"].setdefault(int(weights_index), {})[name] = moment
        for optimiser, state in zip(self._optimisers, states, strict=True):
            optimiser.load_state_dict(state)
