"""MRF on HGRN, from fresh episodes. A world's reward parts are its shaping terms, and sums over actions are exact."""

import torch
from torch import Tensor

from ...worlds.contract import World
from ..learners import sac
from ..learners.distributions import Categorical
from ..learners.experience import Experience
from ..learners.fresh import FreshLearner, ResizedWorld
from ..learners.losses import entropy, error_size
from ..learners.model import Prediction
from ..learners.objectives import LossTerms
from ..settings import Settings
from . import losses
from .heads import FusionOutput
from .pcgrad import pcgrad_sum


class DiscreteFusion(FreshLearner):
    def __init__(self, world: World, settings: Settings, resized_world: ResizedWorld) -> None:
        super().__init__(world, settings, resized_world)
        self._head_names = losses.head_names(world.shaping_names)
        self.progress.teacher_alphas = [settings.learner.alpha] * (len(self._head_names) - 1)

    def _rewards(self, played: Experience) -> Tensor:
        return losses.head_rewards(played["reward"], played["shaping"])

    def _objective(self, prediction: Prediction, window: Experience) -> LossTerms:
        fused = prediction.fusion
        policy = prediction.policy
        assert fused and isinstance(policy, Categorical)
        alphas = torch.tensor(self.progress.teacher_alphas, device=self.device)
        action = window["action"]
        q_taken = _taken(fused.q, action)
        errors = (q_taken - window["target"]).square().flatten(0, -2).mean(0)
        heads_loss = self._heads_loss(prediction, errors, alphas)

        weights = _taken(fused.weights, action)
        q_to_fit = _taken(self._centred(fused.q.detach(), policy.log_policy), action)
        weights_loss = losses.weights_loss(weights, q_to_fit, self.settings.fusion.regulariser)
        output_loss = self._output_loss(policy.log_policy, fused, alphas) / error_size(errors[-1])

        self._log(losses.head_figures(self._head_names, weights, q_taken))
        entropies = entropy(fused.log_teachers.detach().movedim(-1, 0))
        self.progress.teacher_alphas = [
            self._tuned_alpha(alpha, teacher_entropy, policy)
            for alpha, teacher_entropy in zip(self.progress.teacher_alphas, entropies, strict=True)
        ]
        return {"q": heads_loss, "weights": weights_loss, "policy": output_loss}

    def _heads_loss(self, prediction: Prediction, errors: Tensor, alphas: Tensor) -> Tensor:
        """The critics' errors, with the gradients of their teachers, each of which is SAC's actor on its head's Q."""
        fused = prediction.fusion
        heads = self.model.fusion
        assert fused and heads and prediction.fusion_features is not None
        costs = sac.action_cost(fused.log_teachers, fused.q[..., :-1], alphas)
        by_state = sac.expected_cost_loss(fused.log_teachers.movedim(-1, 0), costs.movedim(-1, 0))
        teacher_losses = by_state.flatten(1).mean(1) / error_size(errors[:-1])
        gradients_only = torch.nn.functional.pad(teacher_losses - teacher_losses.detach(), (0, 1))
        separate = [*heads.head.parameters(), *heads.value_head.parameters()]
        return pcgrad_sum(errors + gradients_only, [prediction.fusion_features], separate)

    def _output_loss(self, log_policy: Tensor, fused: FusionOutput, alphas: Tensor) -> Tensor:
        """Equation 14, times the teachers' mean temperature, which puts it in the unit of Q."""
        settings = self.settings.fusion
        weights = fused.weights.detach()
        trust = losses.shares(weights)
        log_teachers = self._centred(fused.log_teachers.detach(), log_policy)
        cost = losses.distillation_cost(log_policy.detach(), log_teachers, trust)
        if settings.second_term:
            q = self._centred(fused.q[..., :-1].detach(), log_policy)
            cost = cost + losses.correction_cost(log_teachers, weights, q, alphas, limited=settings.centred)
        return sac.expected_cost_loss(log_policy, cost).mean() / (trust / alphas).sum(-1).mean()

    def _centred(self, values: Tensor, log_policy: Tensor) -> Tensor:
        """values [..., actions, heads], less their mean under the output policy if the run is `centred`."""
        if not self.settings.fusion.centred:
            return values
        return values - (log_policy.detach().exp()[..., None] * values).sum(-2, keepdim=True)


def _taken(values: Tensor, action: Tensor) -> Tensor:
    """[..., actions, heads] -> the values [..., heads] of the action that was taken."""
    return values.take_along_dim(action[..., None, None], -2).squeeze(-2)
