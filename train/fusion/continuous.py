"""MRF on a task with continuous actions: SAC with a head for each reward, and equation 14 as the actor's loss."""

import torch
from torch import Tensor

from ...onboard.policy.world_spec import Group
from ..learners import sac
from ..learners.continuous import ContinuousSac, Transitions
from ..learners.continuous_model import ContinuousModel, MlpEnsemble
from ..learners.distributions import SquashedNormal
from ..learners.objectives import LossTerms
from ..settings import Settings
from . import losses
from .pcgrad import pcgrad_sum

LOG_INTERVAL_UPDATES = 20


class FusionModel(ContinuousModel):
    """SAC's networks, with the teachers and the network that weighs them."""

    def __init__(self, group: Group, settings: Settings, teachers: int) -> None:
        super().__init__(group, settings, heads=teachers + 1)
        self.teachers = teachers
        self.auxiliary = MlpEnsemble(1, group.inputs, settings.network.width, teachers * 2 * group.actions)
        self.weigher = MlpEnsemble(1, group.inputs + group.actions, settings.network.width, teachers)

    def teacher_distributions(self, observation: Tensor, frozen: bool = False) -> SquashedNormal:
        """[rows, teachers, actions]."""
        return SquashedNormal(self.auxiliary(observation, frozen)[0].unflatten(1, (self.teachers, -1)))

    def weights(self, observation: Tensor, action: Tensor) -> Tensor:
        """The teachers' weights [rows, teachers], which start near equal shares."""
        weights: Tensor = self.weigher(torch.cat([observation, action], -1))[0]
        return weights + 1 / self.teachers


class ContinuousFusion(ContinuousSac):
    model: FusionModel

    def _make_model(self) -> FusionModel:
        return FusionModel(self.world.spec.groups[0], self.settings, teachers=len(self.world.shaping_names) + 1)

    def update(self, batch: Transitions) -> None:
        super().update(batch)
        with torch.no_grad():  # α_o is not in equation 14, so its tuning has no brake but this
            self.model.log_alphas[-1].clamp_(max=self.model.log_alphas[-2])

    def _head_rewards(self, stored: Tensor) -> Tensor:
        return losses.head_rewards(stored[:, 0], stored[:, 1:])

    def _critic_loss(self, errors: Tensor) -> Tensor:
        return pcgrad_sum(errors, self.model.critics.trunk(), self.model.critics.head())

    def _actor_losses(self, batch: Transitions, q: Tensor, alphas: Tensor) -> tuple[LossTerms, Tensor]:
        output = self.model.distribution(batch.observation)
        drawn = output.draw()
        log_output = output.log_probability(drawn)
        teachers_loss, log_teachers = self._teachers_loss(batch.observation, alphas[:-1])
        terms = {
            "teachers": teachers_loss,
            "weights": self._weights_loss(batch, q.detach().amin(0)),
            "policy": self._output_loss(batch.observation, output.mean.detach(), drawn, log_output, alphas[:-1]),
        }
        return terms, torch.cat([log_teachers, log_output[:, None]], 1)

    def _teachers_loss(self, observation: Tensor, alphas: Tensor) -> tuple[Tensor, Tensor]:
        """Each teacher is SAC's actor on its own head's Q. All their actions go through the critics at once."""
        model = self.model
        teachers = model.teacher_distributions(observation)
        drawn = teachers.draw()
        log_teachers = teachers.log_probability(drawn)
        q = model.q(observation.repeat_interleave(model.teachers, 0), drawn.tanh().flatten(0, 1))
        own_q = q.unflatten(0, (-1, model.teachers)).diagonal(dim1=1, dim2=2)
        # A cost depends only on its own teacher's scores, so one backward pass through the critics serves them all.
        costs = sac.action_cost(log_teachers, own_q, alphas).mean(0)
        (slopes,) = torch.autograd.grad(costs.sum(), teachers.scores)
        linearised = (slopes * (teachers.scores - teachers.scores.detach())).sum((0, 2)) + costs.detach()
        return pcgrad_sum(linearised, model.auxiliary.trunk(), model.auxiliary.head()), log_teachers

    def _weights_loss(self, batch: Transitions, q: Tensor) -> Tensor:
        weights = self.model.weights(batch.observation, batch.action)
        if self.progress.updates % LOG_INTERVAL_UPDATES == 0:
            self._log(losses.head_figures(losses.head_names(self.world.shaping_names), weights, q))
        return losses.weights_loss(weights, q, self.settings.fusion.regulariser)

    def _output_loss(
        self, observation: Tensor, mean: Tensor, drawn: Tensor, log_output: Tensor, alphas: Tensor
    ) -> Tensor:
        """Equation 14. No gradient goes through w: its slope, times a whole Q, would drown the slope of Q."""
        model = self.model
        settings = self.settings.fusion
        action = drawn.tanh()
        teachers = model.teacher_distributions(observation, frozen=True)
        log_teachers = teachers.log_probability(drawn[:, None])
        weights_at_mean = model.weights(observation, mean.tanh()).detach()
        cost = losses.distillation_cost(log_output, log_teachers, losses.shares(weights_at_mean))
        if not settings.second_term:
            return cost.mean()
        q = model.q(observation, action)[:, :-1]
        if settings.centred:
            q = q - model.q(observation, mean.tanh())[:, :-1]
            log_teachers = log_teachers - teachers.log_probability(mean[:, None]).detach()
            weights = weights_at_mean
        else:
            weights = model.weights(observation, action).detach()
        return (cost + losses.correction_cost(log_teachers, weights, q, alphas, limited=settings.centred)).mean()
